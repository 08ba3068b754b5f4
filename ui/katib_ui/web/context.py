"""One request's way to the data. Every read and write passes a check of rights here."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request

from katib_api.files.documents import Document
from katib_api.kube.interface import Conflict, Key, Selector
from katib_api.kube.objects import name_of, owner_key, owner_uid, uid_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, POD, TRIAL, Kind, Object
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.tuning import Objective
from katib_api.results import detail, editing, table
from katib_api.results.columns import columns_of, objective_of
from katib_api.results.errors import Forbidden, Missing
from katib_api.results.importance import Importances
from katib_api.results.overview import overview_of, summary_of
from katib_api.results.ranking import Ranking
from katib_api.results.schemas import (
    Column,
    Curve,
    Draft,
    ExperimentSummary,
    Finding,
    Log,
    Overview,
    TrialDetail,
    TrialRow,
)
from katib_api.results.states import has_ended
from katib_api.results.stored import Results
from katib_api.results.trial_state import TrialState
from katib_api.results.trials import RowIndex, TrialSet
from katib_ui import drafts
from katib_ui.backend import Backend, Origin
from katib_ui.web.access import Caller, Credentials, Gate, Right
from katib_ui.web.guard import OriginPolicy

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


@dataclass(frozen=True)
class Services:
    backend: Backend
    gate: Gate
    origin_policy: OriginPolicy
    index: RowIndex
    results: Results
    importances: Importances = field(default_factory=Importances)


@dataclass(frozen=True)
class Study:
    """An Experiment with its trials."""

    experiment: Object
    trials: TrialSet
    is_attended: bool

    @property
    def objective(self) -> Objective:
        return objective_of(self.experiment)

    @property
    def columns(self) -> list[Column]:
        return columns_of(self.experiment, self.trials.rows())

    def select(self, wanted: table.TrialFilter) -> list[TrialRow]:
        rows = self.trials.rows(is_attended=self.is_attended)
        return table.select(rows, self.columns, set(self.trials.front(self.experiment)), wanted)


class RequestContext:
    def __init__(self, services: Services, caller: Caller) -> None:
        self.services = services
        self.caller = caller
        self._backend = services.backend

    async def may(self, verb: str, namespace: str | None, name: str = "") -> bool:
        return await self.caller.may(Right(verb, EXPERIMENT, namespace, name))

    async def experiments(self, namespace: str | None = None) -> list[Object]:
        """Those of every namespace in which the caller may list them."""
        if namespace:
            await self._require(Right("list", EXPERIMENT, namespace))
        selector = Selector(namespace or self._backend.namespace)
        found = (await self._backend.cluster.list(EXPERIMENT, selector)).items
        allowed = await self._where_allowed(EXPERIMENT, found)
        return [obj for obj in found if obj["metadata"]["namespace"] in allowed]

    async def summaries(self, namespace: str | None = None) -> list[ExperimentSummary]:
        found = await self.experiments(namespace)
        with_trials = await self._where_allowed(TRIAL, found)
        index, absence = self.services.index, self._backend.absence
        summaries = [
            summary_of(
                obj,
                index.of(obj) if obj["metadata"]["namespace"] in with_trials else TrialSet(),
                absence(uid_of(obj)),
            )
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

    async def study(self, namespace: str, name: str) -> Study:
        experiment = await self.get(EXPERIMENT, namespace, name)
        await self._require(Right("list", TRIAL, namespace))
        is_attended = self._backend.absence(uid_of(experiment)) is None
        return Study(experiment, self.services.index.of(experiment), is_attended)

    def overview(self, study: Study) -> Overview:
        absence = self._backend.absence(uid_of(study.experiment))
        return overview_of(study.experiment, study.trials, absence)

    async def trial_detail(self, trial: Object) -> TrialDetail:
        owner = owner_uid(trial)
        is_attended = owner is None or self._backend.absence(owner) is None
        reader, results = self.caller.cluster, self.services.results
        ranking = Ranking()
        if key := owner_key(trial, EXPERIMENT.name):
            with suppress(Missing, Forbidden):
                ranking = Ranking.of(await self.get(EXPERIMENT, *key))
        return await detail.detail_of(trial, ranking, reader, results, is_attended=is_attended)

    async def curves(self, trial: Object) -> list[Curve]:
        is_finished = TrialState.of(trial).is_finished
        return await self.services.results.curves(uid_of(trial), is_finished=is_finished)

    async def logs(self, trial: Object) -> list[Log]:
        await self._require(Right("get", POD, trial["metadata"]["namespace"], subresource="log"))
        return await detail.logs_of(trial, self.caller.cluster, self.services.results)

    async def edit(self, namespace: str, name: str, edit: editing.Edit) -> ExperimentSummary:
        await self._require(Right("update", EXPERIMENT, namespace, name))
        experiment = await self.get(EXPERIMENT, namespace, name)
        # A new budget for one that was interrupted is no order to run it.
        needs_runner = edit in (editing.resume, editing.stop) or has_ended(experiment)
        starts_trials = edit not in (editing.suspend, editing.stop) and needs_runner
        edited = await editing.apply(
            self.caller.cluster, experiment, self._if_runnable(edit) if starts_trials else edit
        )
        if needs_runner:
            self._backend.attend(edited)
        return self._summary(edited)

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
        """Raises Unfit only for a text that cannot be read at all."""
        document = await asyncio.to_thread(drafts.read, draft.yaml)
        origin = await self.origin(draft.origin)
        problems = await asyncio.to_thread(self._backend.problems, document.content, origin)
        return document, drafts.findings(document, [*document.warnings, *problems])

    async def create(self, draft: Draft) -> ExperimentSummary:
        document, findings = await self.check(draft)
        if any(finding.severity == "error" for finding in findings):
            raise drafts.Unfit(findings)
        experiment = drafts.as_written(document.content)
        namespace = experiment["metadata"].setdefault("namespace", self.default_namespace)
        await self._require(Right("create", EXPERIMENT, namespace))
        origin = await self.origin(draft.origin)
        with suppress(Conflict):
            return self._summary(
                await self._backend.create(self.caller.cluster, experiment, origin)
            )
        name = value_at(experiment, "metadata", "name")
        taken = Problem(("metadata", "name"), f"{quote(name)} is taken", "Choose another name.")
        raise drafts.Unfit(drafts.findings(document, [taken]))

    async def clone(self, namespace: str, name: str) -> Object:
        experiment = await self.get(EXPERIMENT, namespace, name)
        others = await self.experiments(namespace) if await self.may("list", namespace) else []
        return drafts.clone(experiment, set(map(name_of, others)))

    @property
    def default_namespace(self) -> str:
        """A service account's own, unless the UI is confined to one."""
        account = re.fullmatch(r"system:serviceaccount:([^:]+):.*", self.caller.name or "")
        return self._backend.namespace or (account[1] if account else "default")

    def _if_runnable(self, edit: editing.Edit) -> editing.Edit:
        def checked(experiment: Object) -> Mapping[str, Any]:
            changes = edit(experiment)
            if not value_at(experiment, "spec", "stop"):
                self._backend.check_can_attend(experiment)
            return changes

        return checked

    def _summary(self, experiment: Object) -> ExperimentSummary:
        return summary_of(experiment, TrialSet(), self._backend.absence(uid_of(experiment)))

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
    """Browsers share cookies between the ports of a host, and each port may be another UI."""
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
    is_link = request.scope["path"] == "/" and not services.gate.takes_kubernetes_tokens
    linked = request.query_params.get("token") if is_link else None
    credentials = Credentials(
        token=token.strip() if scheme.lower() == "bearer" else linked,
        session=request.cookies.get(cookie_name(request)),
        proxy_user=users[0] if users else None,
    )
    context = request.state.context = RequestContext(
        services, await services.gate.admit(credentials)
    )
    return context


Context = Annotated[RequestContext, Depends(_begin)]
