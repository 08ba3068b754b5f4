"""Runs an algorithm on a batch: in this thread if it is instant, or else in a worker."""

from dataclasses import replace
from typing import Any

from katib_api.algorithms import SearchSpec, Settings
from katib_suggestion._algorithms import fill, schedule
from katib_suggestion._algorithms.initial_design import (
    initial_point,
    is_in_initial_design,
    untried_prior_best,
)
from katib_suggestion._batch import Batch, BatchStatus
from katib_suggestion._history import History
from katib_suggestion._space import Space
from katib_suggestion._workers import Deadline, WorkerPool

_LARGEST_BATCH = 10_000


class NotInTime(Exception):
    """The deadline passed before the batch had a point."""


class Search:
    """An algorithm with its settings, over a space."""

    def __init__(
        self,
        spec: SearchSpec,
        settings: Settings,
        space: Space,
        seed: str,
        parallel: int = 1,
        max_trials: int = 0,
    ) -> None:
        self.space = space
        self.spec = spec
        self._max_trials = max_trials
        self._parallel = parallel
        self._settings = settings
        self._seed = seed if settings.random_state is None else str(settings.random_state)

    def batch(
        self, history: History, count: int, allow_duplicates: bool = False, issued: int = 0
    ) -> Batch[Any]:
        """Return an empty batch. `issued` counts the points so far, if the history lacks some."""
        # Whoever runs a one-point space more than once means to repeat it.
        repeats = (allow_duplicates or self.space.size == 1) and not self.spec.never_repeats
        return Batch(
            self.space,
            self._settings,
            self._seed,
            history if self.spec.is_scheduler else history.with_stopped_penalized(),
            first_number=max(len(history.trials), issued),
            wanted=min(max(count, 0), _LARGEST_BATCH),
            allow_duplicates=repeats,
            parallel=self._parallel,
            max_trials=self._max_trials,
        )

    def fill(self, batch: Batch[Any], workers: WorkerPool, deadline: Deadline) -> BatchStatus:
        """Complete the batch, or as much of it as the deadline allows.

        Raises NotInTime if that is nothing, and FitFailed.
        """
        if self.spec.is_scheduler:
            return schedule(batch, self.spec.module)
        self._sample(batch, workers, deadline)
        return BatchStatus(batch.exhausted)

    def _sample(self, batch: Batch[Any], workers: WorkerPool, deadline: Deadline) -> None:
        spec = self.spec
        while not batch.complete and (best := untried_prior_best(batch)):
            batch.add(best)
        while not batch.complete and (self.space.size == 1 or is_in_initial_design(batch, spec)):
            batch.add(initial_point(batch))
        if batch.complete:
            return
        if not spec.needs_worker:
            list(fill(batch, spec.module))
        elif spec.ignores_history:
            self._follow_sequence(batch, workers, deadline)
        else:
            workers.fill(batch, spec.module, deadline)
        if not batch.points:
            raise NotInTime(
                f"{spec.name} had no point ready in time. Give the suggestion service more CPU, "
                "or choose a faster algorithm."
            )

    def _follow_sequence(self, batch: Batch[Any], workers: WorkerPool, deadline: Deadline) -> None:
        sequence = replace(
            batch,
            history=History(),
            first_number=batch.next_number,
            wanted=int(min(batch.wanted - len(batch.points), batch.untried)),
            allow_duplicates=True,
        )
        workers.fill(sequence, self.spec.module, deadline)
        for point in sequence.points:
            # Skipping on would take the place of a later trial, and the next batch could not know.
            batch.add(point if batch.allows(point) else batch.random_point())
