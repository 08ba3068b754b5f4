"""Opens a state folder or a cluster, and finds objects in it."""

from collections.abc import AsyncIterator, Container, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from katib_api.kube.conditions import Cause
from katib_api.kube.interface import Cluster, NotFound, Refused, Selector
from katib_api.kube.objects import name_of, owner_uid, uid_of
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, JOB, TRIAL, Kind, Object
from katib_api.models.option_names import option, state_option
from katib_api.models.problems import nearest
from katib_api.results.files import OpenFiles
from katib_api.results.rows import RowIndex
from katib_api.results.states import INTERRUPTED, State
from katib_api.results.view import ExperimentView
from pykatib._client.db_manager import reach_db_manager
from pykatib._client.stored_files import open_stored_files
from pykatib._client.target import Target
from pykatib._errors import BadInput
from pykatib._local.state_folder import BARE_JOB_KINDS, StateFolder
from pykatib._local.trial_files import open_local_files

if TYPE_CHECKING:
    from katib_api.results.db_client import OpenDbManager

_NO_RUNNER = State(
    INTERRUPTED, Cause("NoRunner", "Nothing is running it. Start it again as before to resume.")
)


@dataclass(frozen=True)
class Client:
    """An open state folder or cluster."""

    cluster: Cluster
    # None for all of them.
    namespace: str | None
    description: str
    # None on a cluster.
    state_folder: Path | None
    open_db_manager: "OpenDbManager"
    open_files: OpenFiles
    # The UIDs that a process was running when the client was opened. None on a cluster.
    running: Container[str] | None = None

    def refreshed(self) -> Self:
        """Return this client with a new look at what is running."""
        if self.state_folder is None:
            return self
        return replace(self, running=StateFolder(self.state_folder).running_uids())

    async def list_of(self, kind: Kind) -> list[Object]:
        objects = await self._select(kind, Selector(self.namespace))
        return sorted(objects, key=lambda obj: (obj["metadata"]["creationTimestamp"], name_of(obj)))

    async def find(self, name: str, kinds: Sequence[Kind]) -> Object:
        """Return the object of that name, of the first of `kinds` that has one."""
        for kind in kinds:
            selector = Selector(self.namespace, fields={"metadata.name": name})
            found = await self._select(kind, selector)
            if len(found) > 1:
                namespaces = ", ".join(sorted(obj["metadata"]["namespace"] for obj in found))
                fix = f"Pick one with {option('-n', in_python='namespace=')}."
                raise BadInput(f"{name} is in several namespaces: {namespaces}. {fix}")
            if found:
                return found[0]
        meant = nearest(name, [name_of(obj) for kind in kinds for obj in await self.list_of(kind)])
        fix = f"Did you mean {meant}?" if meant else "`katib get` lists what is there."
        sought = " or ".join(kind.name for kind in kinds)
        raise BadInput(f"there is no {sought} named {name} in {self.description}. {fix}")

    async def view(self, experiment: Object) -> ExperimentView:
        """Read an Experiment's trials."""
        namespace = experiment["metadata"]["namespace"]
        selector = Selector(namespace, labels={labels.EXPERIMENT: name_of(experiment)})
        listed = (await self.cluster.list(TRIAL, selector)).items
        trials = RowIndex(trial for trial in listed if owner_uid(trial) == uid_of(experiment))
        return ExperimentView(experiment, trials, self.idle_state(experiment))

    async def find_view(self, name: str) -> ExperimentView:
        return await self.view(await self.find(name, [EXPERIMENT]))

    def idle_state(self, obj: Object) -> State | None:
        """Return the object's state if no process is running it. On a cluster, one always is."""
        is_running = self.running is None or (owner_uid(obj) or uid_of(obj)) in self.running
        return None if is_running else _NO_RUNNER

    @property
    def job_kinds(self) -> Sequence[Kind]:
        """The kinds of job to list and delete. A cluster's batch Jobs are mostly not ours."""
        return [kind for kind in BARE_JOB_KINDS if self.state_folder or kind != JOB]

    async def _select(self, kind: Kind, selector: Selector) -> list[Object]:
        try:
            return (await self.cluster.list(kind, selector)).items
        except (NotFound, Refused):
            if kind in (EXPERIMENT, TRIAL):
                raise
            return []  # One need not have every kind of job to look at Experiments.


def opened(target: Target) -> AbstractAsyncContextManager[Client]:
    return on_cluster(target) if target.is_on_cluster else _on_this_machine(target)


@asynccontextmanager
async def _on_this_machine(target: Target) -> AsyncIterator[Client]:
    state = StateFolder(target.state)
    if not state.exists:
        raise BadInput(
            f"{state.path} holds no runs. Start one, name another folder with {state_option()}, "
            f"or read a cluster with {option('--cluster', in_python='cluster=True')}."
        )
    with state.cluster() as cluster:
        yield Client(
            cluster,
            target.namespace,
            str(target.state),
            state_folder=state.path,
            open_db_manager=state.open_db_manager,
            open_files=partial(open_local_files, state.path),
        ).refreshed()


@asynccontextmanager
async def on_cluster(target: Target) -> AsyncIterator[Client]:
    from katib_api.kube.client import KubernetesCluster

    async with KubernetesCluster.connect(target.context) as cluster:
        namespace = target.namespace or cluster.default_namespace
        try:
            yield Client(
                cluster,
                namespace,
                f"the namespace {namespace}",
                state_folder=None,
                open_db_manager=partial(reach_db_manager, cluster, namespace),
                open_files=open_stored_files,
            )
        except NotFound as error:
            raise BadInput(
                "this cluster does not know Experiments. Install pykatib there, or choose another "
                f"cluster with {option('--context', in_python='cluster=')}."
            ) from error
