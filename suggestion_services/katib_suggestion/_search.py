"""Runs an algorithm on a batch: in this thread if it is instant, or else in a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from katib_api.algorithms import SearchSpec, Settings
from katib_suggestion._algorithms import fill, initial_design, schedule
from katib_suggestion._algorithms.noisy.plan import Noisy
from katib_suggestion._algorithms.noisy.stages import fill_in_stages
from katib_suggestion._batch import Batch, BatchStatus, TimeBudget
from katib_suggestion._history import History
from katib_suggestion._space import Point, Space
from katib_suggestion._workers import Deadline, Workers

_LARGEST_BATCH = 10_000


class NotInTime(Exception):
    """The deadline passed before the batch had a point."""


@dataclass(frozen=True)
class Search:
    """An algorithm with its settings, over a space."""

    spec: SearchSpec
    settings: Settings
    space: Space
    # Used if the settings have no `random_state`.
    default_seed: str
    parallel: int = 1
    max_trials: int = 0
    time_budget: TimeBudget | None = None
    initial_points: Sequence[Point] = ()
    noisy: Noisy | None = None

    def batch(
        self, history: History, count: int, allow_duplicates: bool = False, issued: int = 0
    ) -> Batch[Any]:
        """Return an empty batch. `issued` counts the points so far, if the history lacks some."""
        # Whoever runs a one-point space more than once means to repeat it.
        repeats = (allow_duplicates or self.space.size == 1) and not self.spec.never_repeats
        seed = self.settings.random_state
        fits_model = self.spec.needs_worker and not self.spec.is_scheduler
        history = history.without_outages() if self.spec.escapes_failures else history
        return Batch(
            self.space,
            self.settings,
            self.default_seed if seed is None else str(seed),
            history.with_stopped_penalized() if fits_model else history,
            first_number=max(len(history.trials), issued),
            wanted=min(max(count, 0), _LARGEST_BATCH),
            allow_duplicates=repeats,
            parallel=self.parallel,
            max_trials=self.max_trials,
            time_budget=self.time_budget,
            initial_points=self.initial_points,
        )

    def fill(self, batch: Batch[Any], workers: Workers, deadline: Deadline) -> BatchStatus:
        """Complete the batch, or as much of it as the deadline allows.

        Raises NotInTime if that is nothing, and FitFailed.
        """
        spec = self.spec
        if spec.is_scheduler:
            return schedule(batch, spec.module)
        search = partial(self._add_points, batch, workers, deadline)
        if self.noisy:
            status = fill_in_stages(batch, self.noisy, search, workers, deadline)
        else:
            search(None)
            status = BatchStatus(batch.exhausted)
        if batch.wanted and not (batch.points or status.exhausted or status.awaiting):
            raise NotInTime(
                f"{spec.name} had no point ready in time. Give the suggestion service more CPU, "
                "or choose a faster algorithm."
            )
        return status

    def _add_points(
        self, batch: Batch[Any], workers: Workers, deadline: Deadline, module: str | None
    ) -> None:
        """Add the initial design's points, and then the algorithm's, or else `module`'s."""
        spec = self.spec
        initial_design.add_points(batch, spec)
        if batch.complete:
            return
        if not spec.needs_worker:
            list(fill(batch, spec.module))
        elif spec.ignores_history:
            self._follow_sequence(batch, workers, deadline)
        else:
            workers.fill(batch, module or spec.module, deadline)

    def _follow_sequence(self, batch: Batch[Any], workers: Workers, deadline: Deadline) -> None:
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
