"""Fills a batch under a noisy objective: by the search, and at its end with repeats."""

from collections.abc import Callable
from typing import Any

from katib_api.models import labels
from katib_api.models.repeats import COMPARING
from katib_suggestion._algorithms.noisy.leaders import Leaders
from katib_suggestion._algorithms.noisy.plan import Noisy, awaits_search, plan_for
from katib_suggestion._batch import Batch, BatchStatus
from katib_suggestion._history import Outcome
from katib_suggestion._workers import Deadline, Workers

_AWAITING = "The repeats wait for the search's last results, which decide what to repeat."


def fill_in_stages(
    batch: Batch[Any],
    noisy: Noisy,
    search: Callable[[str | None], None],
    workers: Workers,
    deadline: Deadline,
) -> BatchStatus:
    """Add the points that can start now. `search` completes the batch, with a module if given."""
    plan, wanted, budget = plan_for(batch, noisy), batch.wanted, batch.max_trials
    is_early = batch.first_number < plan.confirming and wanted and noisy.goal is not None
    if is_early and (point := Leaders(batch.history).near_goal(noisy.goal or 0.0)):
        batch.add(point, {labels.REPEAT: COMPARING})
    # The algorithm plans by the trials that are its own.
    batch.wanted = min(wanted, plan.comparing - batch.first_number)
    batch.max_trials = min(budget, plan.comparing)
    search("noisy.refining" if batch.first_number >= plan.refining else None)
    is_out_of_time = not batch.complete
    batch.wanted, batch.max_trials = wanted, budget
    if is_out_of_time or len(batch.points) >= wanted:
        return BatchStatus()

    if plan.may_wait and awaits_search(batch):
        return BatchStatus(awaiting=_AWAITING)
    if Leaders(batch.history).points:
        generator = "_algorithms.noisy.repeats:choose"
        for point, own_labels in workers.run("repeats", generator, (batch, plan), deadline):
            batch.add(point, own_labels)
        return BatchStatus()
    # With nothing to repeat, the search goes on.
    search(None)
    if batch.exhausted and (batch.points or batch.history.with_outcome(Outcome.PENDING)):
        return BatchStatus(awaiting=_AWAITING)
    return BatchStatus(batch.exhausted)
