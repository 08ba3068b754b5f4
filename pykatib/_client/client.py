"""Where the look-up commands read: a state folder, or a cluster."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from katib_api.kube.interface import Cluster, ClusterError, Key, NotFound, Refused, Selector
from katib_api.kube.objects import name_of, owner_uid, status_of, uid_of
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, POD, TRIAL, Kind, Object
from katib_api.models.problems import nearest
from katib_api.results.errors import Rejected
from katib_api.results.trial_state import TrialState, in_order
from pykatib._errors import BadInput
from pykatib._home import home_namespace
from pykatib._local.state_folder import StateFolder

if TYPE_CHECKING:
    from katib_api.kube.client import KubernetesCluster

T = TypeVar("T")

_DB_MANAGER_PORT = 6789


@dataclass(frozen=True)
class Where:
    state: Path
    on_cluster: bool
    context: str | None
    namespace: str | None

    @property
    def is_on_cluster(self) -> bool:
        return self.on_cluster or bool(self.context)


@dataclass(frozen=True)
class Source:
    cluster: Cluster
    # None for all of them.
    namespace: str | None
    description: str
    # None on a cluster.
    state_folder: Path | None
    # Gives the DB manager's address.
    open_db_manager: Callable[[], AbstractAsyncContextManager[str]]
    # Whether anything is at work on this object.
    is_attended: Callable[[Object], bool]

    async def list_of(self, kind: Kind) -> list[Object]:
        objects = await self._select(kind, Selector(self.namespace))
        return sorted(objects, key=lambda obj: (obj["metadata"]["creationTimestamp"], name_of(obj)))

    async def find(self, name: str, kinds: Sequence[Kind]) -> Object:
        """The object of that name, of the first of `kinds` that has one."""
        for kind in kinds:
            selector = Selector(self.namespace, fields={"metadata.name": name})
            found = await self._select(kind, selector)
            if len(found) > 1:
                namespaces = ", ".join(sorted(obj["metadata"]["namespace"] for obj in found))
                raise BadInput(f"{name} is in several namespaces: {namespaces}. Pick one with -n.")
            if found:
                return found[0]
        meant = nearest(name, [name_of(obj) for kind in kinds for obj in await self.list_of(kind)])
        fix = f"Did you mean {meant}?" if meant else "`katib get` lists what is there."
        sought = " or ".join(kind.name for kind in kinds)
        raise BadInput(f"there is no {sought} named {name} in {self.description}. {fix}")

    async def trials_of(self, experiment: Object) -> list[TrialState]:
        namespace = experiment["metadata"]["namespace"]
        selector = Selector(namespace, labels={labels.EXPERIMENT: name_of(experiment)})
        trials = (await self.cluster.list(TRIAL, selector)).items
        return in_order([trial for trial in trials if owner_uid(trial) == uid_of(experiment)])

    async def _select(self, kind: Kind, selector: Selector) -> list[Object]:
        try:
            return (await self.cluster.list(kind, selector)).items
        except (NotFound, Refused):
            if kind in (EXPERIMENT, TRIAL):
                raise
            return []  # One need not have every kind of job to look at Experiments.


def look_up(where: Where, command: Callable[[Source], Awaitable[T]]) -> T:
    async def run() -> T:
        try:
            async with opened(where) as source:
                return await command(source)
        except Rejected as error:
            raise BadInput(str(error)) from error

    return asyncio.run(run())


def opened(where: Where) -> AbstractAsyncContextManager[Source]:
    return on_cluster(where) if where.is_on_cluster else _on_this_machine(where)


@asynccontextmanager
async def _on_this_machine(where: Where) -> AsyncIterator[Source]:
    state = StateFolder(where.state)
    if not state.exists:
        raise BadInput(
            f"{state.path} holds no runs. Start one, name another folder with --state, "
            "or read a cluster with --cluster."
        )
    running = state.running_uids()
    with state.cluster() as cluster:
        yield Source(
            cluster,
            where.namespace,
            str(where.state),
            state_folder=state.path,
            open_db_manager=state.open_db_manager,
            is_attended=lambda obj: (owner_uid(obj) or uid_of(obj)) in running,
        )


@asynccontextmanager
async def on_cluster(where: Where) -> AsyncIterator[Source]:
    from katib_api.kube.client import KubernetesCluster

    async with KubernetesCluster.connect(where.context) as cluster:
        namespace = where.namespace or cluster.default_namespace
        try:
            yield Source(
                cluster,
                namespace,
                f"the namespace {namespace}",
                state_folder=None,
                open_db_manager=partial(forward_db_manager, cluster),
                is_attended=lambda _: True,
            )
        except NotFound as error:
            raise BadInput(
                "this cluster does not know Experiments. Install pykatib there, or choose another "
                "cluster with --context."
            ) from error


@asynccontextmanager
async def forward_db_manager(cluster: "KubernetesCluster") -> AsyncIterator[str]:
    namespace = home_namespace()
    selector = Selector(namespace, labels={"katib.kubeflow.org/component": "db-manager"})
    pods = (await cluster.list(POD, selector)).items
    pod = next((pod for pod in pods if status_of(pod).get("phase") == "Running"), None)
    if pod is None:
        raise ClusterError(
            f"no DB manager is running in the namespace {namespace}. If pykatib is installed in "
            "another, name it in KATIB_CORE_NAMESPACE"
        )
    async with cluster.forward(Key.of(pod), _DB_MANAGER_PORT) as address:
        yield address
