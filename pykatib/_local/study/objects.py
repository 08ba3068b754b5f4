"""A Study's Experiment and Trials, as its session has stored them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Key
from katib_api.kube.objects import status_of, uid_of
from katib_api.models.conditional import Defaults
from katib_api.models.declared import parameters_of
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.trial import TrialStatus
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_controller.local.file_lock import FileLock
from katib_controller.local.store import LocalCluster

# Trials that are told in quick succession share one write of the counts.
_COUNTS_SECONDS = 0.1


@dataclass(frozen=True)
class Committed:
    stored: Object
    # Its counts may be newer than the stored ones.
    status: ExperimentStatus
    trial_writes: int

    @cached_property
    def experiment(self) -> Object:
        return {**self.stored, "status": self.status.to_json()}


class StudyObjects:
    """Other threads may use `committed` and `trials_between`, and nothing else."""

    def __init__(self, cluster: LocalCluster, experiment: Object, lock: FileLock) -> None:
        cluster.confine_to(experiment)
        self._cluster, self._lock = cluster, lock
        self.key, self._uid = Key.of(experiment), uid_of(experiment)
        self._defaults = Defaults.of(parameters_of(experiment))
        # Nothing else writes these objects, so the caches need no watch.
        self.experiments, self.trials = Cache(cluster, EXPERIMENT), Cache(cluster, TRIAL)
        self.indexes = TrialIndexes(self.trials)
        self._written: list[Key] = []
        self.trials.on_change(lambda trial: self._written.append(Key.of(trial)))
        self._status = self._stored_status = ExperimentStatus.model_validate(status_of(experiment))
        self._counts_due = 0.0
        self.committed = Committed(experiment, self._status, 0)
        self._why_out_of_step = ""

    async def load(self) -> None:
        await self.experiments.load()
        await self.trials.load()

    @property
    def experiment(self) -> Object:
        found = self.experiments.get(self.key)
        assert found
        return found

    @property
    def index(self) -> TrialIndex:
        index = self.indexes.of(self._uid, self.key.namespace)
        index.use_defaults(self._defaults)
        return index

    def trials_between(self, start: int, end: int) -> list[Object]:
        """Return the Trials that changed between two values of `committed.trial_writes`."""
        return [*filter(None, map(self.trials.get, dict.fromkeys(self._written[start:end])))]

    @contextmanager
    def commit(self) -> Iterator[None]:
        """Store the block's writes together, so that no kill parts a result from the best."""
        try:
            with self._cluster.one_commit():
                yield
        except Exception as error:  # The caches now have writes that the store lacks.
            self._why_out_of_step = f"{self.key.name} was closed by an error: {error}"
            raise
        self.committed = Committed(self.experiment, self._status, len(self._written))

    async def write_status(self, status: ExperimentStatus, *, may_wait: bool = False) -> bool:
        """Return whether it was stored. With `may_wait`, one with only new counts may not be."""
        self._status, now = status, time.monotonic()
        if may_wait and now < self._counts_due and _result(status) == _result(self._stored_status):
            return False
        await self.experiments.update_status({**self.experiment, "status": status.to_json()})
        self._stored_status, self._counts_due = status, now + _COUNTS_SECONDS
        return True

    async def write_trial(self, trial: Object, status: TrialStatus) -> Object:
        return await self.trials.update_status({**trial, "status": status.to_json()})

    def seems_usable(self) -> bool:
        """Make the checks of `why_unusable` that need no query."""
        return self._lock.is_in_place() and not self._why_out_of_step

    async def why_unusable(self) -> str:
        """Return why no more can be stored, or "" if it can."""
        if not self._lock.is_in_place():  # SQLite would go on writing to files that have no name.
            return f"the state folder of {self.key.name} was moved or deleted."
        stored = await self._cluster.get(EXPERIMENT, self.key)
        if stored is None or uid_of(stored) != self._uid:
            return f"{self.key.name} has been deleted."
        return self._why_out_of_step


def _result(status: ExperimentStatus) -> tuple[object, ...]:
    front = status.pareto_optimal_trials, status.trials_pareto_optimal
    return status.completion_time, status.current_optimal_trial, *front
