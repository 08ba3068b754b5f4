"""A request's access to the data. Every read and write is checked against the caller's rights."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request

from katib_api.files.documents import Document
from katib_api.kube.interface import Conflict, Key, Selector
from katib_api.kube.objects import name_of, owner_key, owner_uid, uid_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, POD, TRIAL, Kind, Object
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.results import detail, editing, resuming
from katib_api.results.db_client import DbClient
from katib_api.results.errors import Missing
from katib_api.results.files import FileSource, why_not_stored
from katib_api.results.importance import ImportanceCache
from katib_api.results.overview import summary_of
from katib_api.results.resuming import Budget
from katib_api.results.rows import RowIndexes
from katib_api.results.schemas import Curve, ExperimentSummary, Log, TrialDetail
from katib_api.results.states import has_ended
from katib_api.results.trial_state import TrialState
from katib_api.results.view import ExperimentView
from katib_ui import drafts
from katib_ui.backend import Backend, Origin
from katib_ui.errors import Forbidden
from katib_ui.schemas import Draft, Finding
from katib_ui.web.access import Authenticator, Caller, Credentials, Right
from katib_ui.web.guard import OriginPolicy

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


@dataclass(frozen=True)
class Services:
    backend: Backend
    authenticator: Authenticator
    origin_policy: OriginPolicy
    indexes: RowIndexes
    db: DbClient
    importances: ImportanceCache = field(default_factory=ImportanceCache)


class RequestContext:
    def __init__(self, services: Services, caller: Caller) -> None:
        self.services = services
        self.caller = caller
        self._backend = services.backend

    async def may(self, verb: str, namespace: str | None, name: str = "") -> bool:
        return await self.caller.may(Right(verb, EXPERIMENT, namespace, name))

    async def experiments(self, namespace: str | None = None) -> list[Object]:
        """Return the Experiments of every namespace in which the caller may list them."""
        if namespace:
            await self._require(Right("list", EXPERIMENT, namespace))
        selector = Selector(namespace or self._backend.namespace)
        found = (await self._backend.cluster.list(EXPERIMENT, selector)).items
        allowed = await self._where_allowed(EXPERIMENT, found)
        return [obj for obj in found if obj["metadata"]["namespace"] in allowed]

    async def summaries(self, namespace: str | None = None) -> list[ExperimentSummary]:
        found = await self.experiments(namespace)
        with_trials = await self._where_allowed(TRIAL, found)
        summaries = [
            summary_of(self._view(obj, with_trials=obj["metadata"]["namespace"] in with_trials))
            for obj in found
        ]
        return sorted(summaries, key=lambda summary: (summary.created, summary.name), reverse=True)

    async def get(self, kind: Kind, namespace: str, name: str) -> Object:
        # The right comes first, so that a refusal does not tell whether the object exists.
        await self._require(Right("get", kind, namespace, name))
        found = _NAME.fullmatch(name) and await self._backend.cluster.get(
            kind, Key(namespace, name)
        )
        if not found:
            raise Missing(f"There is no {kind.name} {quote(name)} in the namespace {namespace}.")
        return found

    async def view(self, namespace: str, name: str) -> ExperimentView:
        experiment = await self.get(EXPERIMENT, namespace, name)
        await self._require(Right("list", TRIAL, namespace))
        return self._view(experiment, with_trials=True)

    async def trial_detail(self, trial: Object) -> TrialDetail:
        owner = owner_uid(trial)
        is_idle = bool(owner and self._backend.idle_state(owner))
        reader, db = self.caller.cluster, self.services.db
        experiment = None
        if key := owner_key(trial, EXPERIMENT.name):
            with suppress(Missing, Forbidden):
                experiment = await self.get(EXPERIMENT, *key)
        return await detail.detail_of(trial, experiment, reader, db, is_idle=is_idle)

    async def curves(self, trial: Object) -> list[Curve]:
        is_finished = TrialState.of(trial).is_finished
        return await self.services.db.curves(uid_of(trial), is_finished=is_finished)

    async def logs(self, trial: Object) -> list[Log]:
        await self._require(Right("get", POD, trial["metadata"]["namespace"], subresource="log"))
        return await detail.logs_of(trial, self.caller.cluster, self.services.db)

    @asynccontextmanager
    async def open_files(self, trial: Object) -> AsyncIterator[FileSource]:
        if not self._backend.is_local and not why_not_stored(trial):
            await self._require(Right("create", POD, trial["metadata"]["namespace"]))
        async with self._backend.open_files(self.caller.cluster, trial) as source:
            yield source

    async def edit(self, namespace: str, name: str, edit: editing.Edit) -> ExperimentSummary:
        """Suspend or stop an Experiment."""
        experiment = await self._to_edit(namespace, name)
        edited = await editing.apply(self.caller.cluster, experiment, edit)
        if edit is editing.stop:
            self._backend.ensure_running(edited)
        return summary_of(self._view(edited))

    async def set_budget(self, namespace: str, name: str, budget: Budget) -> ExperimentSummary:
        experiment = await self._to_edit(namespace, name)
        edit = resuming.set_budget(self._view(experiment, with_trials=True).trials, budget)
        if has_ended(experiment):
            return await self._go_on(experiment, edit)
        # A new budget alone does not restart an interrupted Experiment.
        return await self.edit(namespace, name, edit)

    async def resume(self, namespace: str, name: str, budget: Budget) -> ExperimentSummary:
        experiment = await self._to_edit(namespace, name)
        edit = resuming.resume(self._view(experiment, with_trials=True).trials, budget)
        return await self._go_on(experiment, edit, resuming.new_request())

    async def _to_edit(self, namespace: str, name: str) -> Object:
        await self._require(Right("update", EXPERIMENT, namespace, name))
        return await self.get(EXPERIMENT, namespace, name)

    async def _go_on(
        self, experiment: Object, edit: editing.Edit, annotations: Mapping[str, str] | None = None
    ) -> ExperimentSummary:
        def checked(current: Object) -> Mapping[str, Any]:
            changes = edit(current)
            self._backend.check_runnable({**current, "spec": {**current["spec"], **changes}})
            return changes

        edited = await editing.apply(self.caller.cluster, experiment, checked, annotations)
        self._backend.ensure_running(edited)
        return summary_of(self._view(edited))

    async def delete(self, namespace: str, name: str) -> None:
        await self._require(Right("delete", EXPERIMENT, namespace, name))
        await self._backend.delete(self.caller.cluster, await self.get(EXPERIMENT, namespace, name))

    async def origin(self, name: str | None) -> Origin:
        if not name:
            return None
        if "/" in name:
            return await self.get(EXPERIMENT, *name.split("/", 1))
        if name not in drafts.examples():
            raise Missing(
                f"There is no example {quote(name)}. {choose_from(name, drafts.examples())}"
            )
        return drafts.examples()[name].parent

    async def check(self, draft: Draft) -> tuple[Document, list[Finding]]:
        """Parse and validate a draft. Raises InvalidDraft only if it cannot be parsed at all."""
        document = await asyncio.to_thread(drafts.read, draft.yaml)
        origin = await self.origin(draft.origin)
        problems = await asyncio.to_thread(self._backend.problems, document.content, origin)
        return document, drafts.findings(document, [*document.warnings, *problems])

    async def create(self, draft: Draft) -> ExperimentSummary:
        document, findings = await self.check(draft)
        if any(finding.severity == "error" for finding in findings):
            raise drafts.InvalidDraft(findings)
        experiment = drafts.as_written(document.content)
        namespace = experiment["metadata"].setdefault("namespace", self.default_namespace)
        await self._require(Right("create", EXPERIMENT, namespace))
        origin = await self.origin(draft.origin)
        with suppress(Conflict):
            created = await self._backend.create(self.caller.cluster, experiment, origin)
            return summary_of(self._view(created))
        name = value_at(experiment, "metadata", "name")
        taken = Problem(("metadata", "name"), f"{quote(name)} is taken", "Choose another name.")
        raise drafts.InvalidDraft(drafts.findings(document, [taken]))

    async def clone(self, namespace: str, name: str) -> Object:
        experiment = await self.get(EXPERIMENT, namespace, name)
        others = await self.experiments(namespace) if await self.may("list", namespace) else []
        return drafts.clone(experiment, set(map(name_of, others)))

    @property
    def default_namespace(self) -> str:
        """The UI's only namespace if it has one, or else the calling service account's."""
        account = re.fullmatch(r"system:serviceaccount:([^:]+):.*", self.caller.name or "")
        return self._backend.namespace or (account[1] if account else "default")

    def _view(self, experiment: Object, *, with_trials: bool = False) -> ExperimentView:
        uid, namespace = uid_of(experiment), experiment["metadata"]["namespace"]
        trials = self.services.indexes.of(uid, namespace) if with_trials else None
        return ExperimentView(experiment, trials, self._backend.idle_state(uid))

    async def _require(self, right: Right) -> None:
        if not _NAME.fullmatch(right.namespace or ""):
            raise Missing(f"There is no namespace {quote(right.namespace)}.")
        if (only := self._backend.namespace) not in (None, right.namespace):
            raise Forbidden(f"This UI serves only the namespace {only}. Start it with another -n.")
        await self.caller.require(right)

    async def _where_allowed(self, kind: Kind, objects: list[Object]) -> set[str]:
        namespaces = list({obj["metadata"]["namespace"] for obj in objects})
        if not namespaces or await self.caller.may(Right("list", kind, None)):
            return set(namespaces)
        answers = await asyncio.gather(
            *(self.caller.may(Right("list", kind, n)) for n in namespaces)
        )
        return {name for name, is_allowed in zip(namespaces, answers, strict=True) if is_allowed}


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def cookie_name(request: Request) -> str:
    """Return a name for this port's session cookie, as a host's ports share their cookies."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"katib-session-{port}" if port.isdecimal() else "katib-session"


async def _begin(request: Request) -> RequestContext:
    services, headers = services_of(request), request.headers
    scheme, _, token = headers.get("authorization", "").partition(" ")
    users = (
        headers.getlist("kubeflow-userid") if services.origin_policy.is_proxy(request.scope) else []
    )
    if len(users) > 1:
        raise Forbidden("The proxy must replace the header kubeflow-userid, and not add to it.")
    # A Kubernetes token is never taken from an address, which proxies write to their logs.
    is_link = request.scope["path"] == "/" and not services.authenticator.takes_kubernetes_tokens
    linked = request.query_params.get("token") if is_link else None
    credentials = Credentials(
        token=token.strip() if scheme.lower() == "bearer" else linked,
        session=request.cookies.get(cookie_name(request)),
        proxy_user=users[0] if users else None,
    )
    context = request.state.context = RequestContext(
        services, await services.authenticator.authenticate(credentials)
    )
    return context


Context = Annotated[RequestContext, Depends(_begin)]


async def _view_in_path(context: Context, namespace: str, name: str) -> ExperimentView:
    return await context.view(namespace, name)


View = Annotated[ExperimentView, Depends(_view_in_path)]
