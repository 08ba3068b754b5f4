"""Stores a Study, or finds the one of its name, and holds it while its session is open."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress

from katib_api.kube.interface import Cluster, Conflict, Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.study import is_study
from katib_api.validation import check_experiment
from katib_controller.local.file_lock import FileLock
from katib_controller.runtime.events import Recorder
from katib_controller.suggestion.warm_start import WarmStarts
from pykatib._errors import BadInput
from pykatib._local import submission
from pykatib._local.state_folder import AlreadyRunning, StateFolder
from pykatib._local.study.idle_reader import idle_reader
from pykatib._local.study.metrics_store import MetricsStore
from pykatib._local.study.objects import StudyObjects
from pykatib._local.study.session import Session

# Brings the stored Study in line with the written one, and returns it.
Revise = Callable[[Cluster, Object, Object], Awaitable[Object]]


@asynccontextmanager
async def open_session(
    state: StateFolder, written: Object, revise: Revise
) -> AsyncIterator[Session]:
    state.create()
    with (
        ExitStack() as closed_last,
        state.cluster(to_run=True) as cluster,
        closing(MetricsStore(state)) as store,
    ):
        store.create()
        closed_last.enter_context(idle_reader(state.path))
        obj = submission.as_stored(written)
        with state.exclusive(), suppress(Conflict):
            await cluster.create(EXPERIMENT, obj)
        stored = await cluster.get(EXPERIMENT, Key.of(obj))
        assert stored
        if not is_study(stored):
            raise BadInput(
                f"{name_of(obj)} in {state.path} is an Experiment that runs its trials as jobs. "
                f'Use another name. To learn from it, pass warm_start="{name_of(obj)}".'
            )
        with _holding(state, stored) as lock:
            # Its last holder may have been writing to it until now.
            stored = await cluster.get(EXPERIMENT, Key.of(obj)) or stored
            objects = StudyObjects(cluster, await revise(cluster, stored, obj), lock)
            session = await _session_of(cluster, objects, store)
            await session.begin()
            yield session
            if not await objects.why_unusable():
                await session.end()


@contextmanager
def _holding(state: StateFolder, stored: Object) -> Iterator[FileLock]:
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(state.running(uid_of(stored)))
        except AlreadyRunning:
            raise BadInput(
                f"{name_of(stored)} is open in another process. End that one or close() the Study "
                f'there, or use another name. pykatib.get("{name_of(stored)}") reads it meanwhile.'
            ) from None
        yield lock


async def _session_of(cluster: Cluster, objects: StudyObjects, store: MetricsStore) -> Session:
    await objects.load()
    experiment = check_experiment(objects.experiment).value
    assert experiment, "it has passed validation"
    warm_starts = WarmStarts(cluster, objects.experiments, objects.indexes, Recorder(cluster))
    priors = await warm_starts.of(objects.experiment, experiment)
    return Session(experiment, objects, store, priors)
