"""Tokens for the DB manager. Each says what its bearer may reach, and is signed with a shared key.

Nothing has to be registered first, so a trial can start while the DB manager is down.
"""

import hmac
from dataclasses import dataclass, field
from typing import Literal, cast

Role = Literal["all", "read", "report"]
Metadata = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Grant:
    """What a token's bearer may do."""

    role: Role
    # Empty for every namespace.
    namespace: str = ""
    # The one trial that the role `report` writes for.
    trial_name: str = ""
    trial_uid: str = ""


@dataclass(frozen=True)
class Signer:
    """Signs and verifies tokens. With no key, as on one machine, it issues and accepts none."""

    key: bytes = field(default=b"", repr=False)

    def token(self, grant: Grant) -> str | None:
        claims = f"{grant.role}/{grant.namespace}/{grant.trial_name}/{grant.trial_uid}"
        return f"{claims}/{self._signature(claims)}" if self.key else None

    def metadata(self, grant: Grant) -> Metadata:
        token = self.token(grant)
        return (("authorization", f"Bearer {token}"),) if token else ()

    def verify(self, token: str) -> Grant | None:
        claims, _, signature = token.rpartition("/")
        if not self.key or not hmac.compare_digest(
            signature.encode(), self._signature(claims).encode()
        ):
            return None
        role, *scope = claims.split("/")
        return Grant(cast(Role, role), *scope)

    def _signature(self, claims: str) -> str:
        return hmac.new(self.key, claims.encode(), "sha256").hexdigest()
