"""Authenticates a request's caller, and authorizes what they ask for."""

import hashlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from katib_api.kube.interface import Cluster
from katib_api.models.kinds import Kind, Object
from katib_api.results.errors import Rejected
from katib_api.results.expiring_cache import ExpiringCache
from katib_ui.errors import Forbidden, NotSignedIn

_TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews")
_ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
# A right that is taken away lasts this much longer.
_REVIEW_SECONDS = 10
_SESSION_SECONDS = 12 * 3600
_MOST_REMEMBERED = 10_000
_READING = ("get", "list")


class Credentials(NamedTuple):
    token: str | None = None
    session: str | None = None
    # Set only on the word of a trusted proxy.
    proxy_user: str | None = None


class Right(NamedTuple):
    verb: str
    kind: Kind
    # None for all of them.
    namespace: str | None
    name: str = ""
    subresource: str = ""


@dataclass(frozen=True)
class Caller:
    name: str | None
    # Acts with the caller's own rights.
    cluster: Cluster
    may: Callable[[Right], Awaitable[bool]]
    refusal: Callable[[Right], Rejected]

    async def require(self, right: Right) -> None:
        if not await self.may(right):
            raise self.refusal(right)


class Authenticator(Protocol):
    takes_kubernetes_tokens: bool

    async def authenticate(self, credentials: Credentials) -> Caller: ...

    async def open_session(self, token: str) -> str:
        """Return the value of a cookie that stands for `token`."""
        ...

    def close_session(self, session: str) -> None: ...


class LinkAuthenticator:
    """For one person's own UI: whoever has the token in the printed link acts as that person."""

    takes_kubernetes_tokens = False

    def __init__(self, cluster: Cluster, *, is_open_to_read: bool) -> None:
        self.token = secrets.token_urlsafe(24)
        self._cluster = cluster
        self._is_open_to_read = is_open_to_read

    async def authenticate(self, credentials: Credentials) -> Caller:
        has_token = self._fits(credentials.token or credentials.session or "")
        if not has_token and not self._is_open_to_read:
            raise NotSignedIn("Open the link that `katib ui` has printed, with its token.")

        async def may(right: Right) -> bool:
            return has_token or right.verb in _READING

        refusal = "That takes the token in the link that `katib ui` has printed. Open that link."
        return Caller(None, self._cluster, may, lambda _: NotSignedIn(refusal))

    async def open_session(self, token: str) -> str:
        if not self._fits(token):
            raise NotSignedIn(
                "That is not the token of this `katib ui`. Each start prints a new one."
            )
        return self.token

    def close_session(self, session: str) -> None:
        """Do nothing, as the cookie is the whole session."""

    def _fits(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), self.token.encode())


class SharedCluster(Cluster, Protocol):
    def with_token(self, token: str) -> Cluster: ...

    def impersonating(self, user: str) -> Cluster: ...


class KubernetesAuthenticator:
    """For a UI that many share. Kubernetes says who each is and what they may do."""

    takes_kubernetes_tokens = True

    def __init__(self, cluster: SharedCluster) -> None:
        self._cluster = cluster
        self._users = ExpiringCache[Object](_MOST_REMEMBERED)
        self._answers = ExpiringCache[bool](_MOST_REMEMBERED)
        # Tokens stay here: a cookie for localhost goes to every port of it.
        self._sessions = ExpiringCache[str](_MOST_REMEMBERED)

    async def authenticate(self, credentials: Credentials) -> Caller:
        if name := credentials.proxy_user:
            if name.startswith("system:") or not name.isprintable():
                raise Forbidden("The proxy may not name one of Kubernetes' own users.")
            user: Object = {"user": name, "groups": ["system:authenticated"]}
            return self._caller(user, self._cluster.impersonating(name))
        token = credentials.token or self._sessions.get(credentials.session)
        if not token:
            raise NotSignedIn("Sign in with a Kubernetes token.")
        return self._caller(await self._user_of(token), self._cluster.with_token(token))

    async def open_session(self, token: str) -> str:
        user = await self._user_of(token)
        # One for each token, so that nobody can crowd out the others by signing in again.
        key = (user["user"], _digest(token))
        session = self._sessions.get(key)
        if session is None or self._sessions.get(session) is None:
            session = secrets.token_urlsafe(32)
        self._sessions.put(key, session, _SESSION_SECONDS)
        self._sessions.put(session, token, _SESSION_SECONDS)
        return session

    def close_session(self, session: str) -> None:
        self._sessions.forget(session)

    async def _user_of(self, token: str) -> Object:
        if user := self._users.get(_digest(token)):
            return user
        status = await self._review(_TOKEN_REVIEW, {"token": token}) if token else {}
        if not status.get("authenticated"):
            raise NotSignedIn("Kubernetes does not accept that token. It may have expired.")
        user = {("user" if key == "username" else key): v for key, v in status["user"].items()}
        self._users.put(_digest(token), user, _REVIEW_SECONDS)
        return user

    def _caller(self, user: Object, acting: Cluster) -> Caller:
        async def may(right: Right) -> bool:
            key = (repr(user), right)
            if (answer := self._answers.get(key)) is None:
                attributes = {
                    "verb": right.verb,
                    "group": right.kind.api_version.rpartition("/")[0],
                    "resource": right.kind.plural,
                    "subresource": right.subresource,
                    "namespace": right.namespace or "",
                    "name": right.name,
                }
                spec = {**user, "resourceAttributes": attributes}
                answer = bool((await self._review(_ACCESS_REVIEW, spec)).get("allowed"))
                self._answers.put(key, answer, _REVIEW_SECONDS)
            return answer

        def refusal(right: Right) -> Rejected:
            resource = "/".join(filter(None, (right.kind.plural, right.subresource)))
            roles = "view or edit" if right.verb in _READING else "edit"
            return Forbidden(
                f"{user['user']} may not {right.verb} {resource} in the namespace "
                f"{right.namespace}. Ask for a role there, such as {roles}."
            )

        return Caller(user["user"], acting, may, refusal)

    async def _review(self, kind: Kind, spec: Object) -> Object:
        review = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {}, "spec": spec}
        status: Object = (await self._cluster.create(kind, review)).get("status") or {}
        return status


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
