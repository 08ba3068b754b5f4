"""Stores a Study, or finds the one of its name, and holds it while its session is open."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Cluster, Conflict, Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.study import is_study
from katib_api.results.trial_index import TrialIndexes
from katib_api.validation import check_experiment
from katib_controller.local.file_lock import FileLock
from katib_controller.runtime.events import Recorder
from katib_controller.suggestion.warm_start import WarmStarts
from pykatib._errors import BadInput
from pykatib._local import submission
from pykatib._local.state_folder import AlreadyRunning, StateFolder
from pykatib._local.study.metrics_store import MetricsStore
from pykatib._local.study.session import Session

_held: set[FileLock] = set()


def _close_inherited_locks() -> None:
    """Keep a forked worker that outlives its killed parent from making a Study look open."""
    while _held:
        _held.pop().close()


os.register_at_fork(after_in_child=_close_inherited_locks)


@asynccontextmanager
async def open_session(
    state: StateFolder, written: Object, store_imports: Callable[[Cluster, Object], Awaitable[None]]
) -> AsyncIterator[Session]:
    state.create()
    with state.cluster(to_run=True) as cluster, closing(MetricsStore(state)) as store:
        store.create()
        obj = await submission.named(cluster, submission.as_stored(written), lambda _: False)
        with suppress(Conflict):
            await cluster.create(EXPERIMENT, obj)
        stored = await cluster.get(EXPERIMENT, Key.of(obj))
        assert stored
        if not is_study(stored):
            raise BadInput(
                f"{name_of(obj)} in {state.path} is an Experiment that runs its trials as jobs. "
                f'Use another name. To learn from it, pass warm_start="{name_of(obj)}".'
            )
        with _holding(state, stored) as lock:
            stored = await _with_edits(cluster, obj)
            await store_imports(cluster, stored)
            cluster.confine_to(stored)
            session = await _session_of(cluster, stored, store, lock)
            await session.begin()
            yield session
            if not await session.why_gone():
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
        _held.add(lock)
        stack.callback(_held.discard, lock)
        yield lock


async def _with_edits(cluster: Cluster, obj: Object) -> Object:
    """Return the stored Study, once it has the spec of `obj`."""
    if problems := await submission.resume_problems(cluster, obj):
        heading = f"{name_of(obj)} exists, and cannot go on like this:"
        raise BadInput("\n".join([heading, *map(str, problems)]))
    return await submission.submit(cluster, obj)


async def _session_of(
    cluster: Cluster, stored: Object, store: MetricsStore, lock: FileLock
) -> Session:
    experiments, trials = Cache(cluster, EXPERIMENT), Cache(cluster, TRIAL)
    indexes = TrialIndexes(trials)
    await experiments.load()
    await trials.load()
    experiment = check_experiment(stored).value
    assert experiment, "it has passed validation"
    warm_starts = WarmStarts(cluster, experiments, indexes, Recorder(cluster))
    priors = await warm_starts.of(stored, experiment)
    return Session(experiment, experiments, trials, indexes, store, lock, priors)
