"""Population Based Training (Jaderberg et al., 2017), with no member waiting for another.

A member of the population is a chain of trials, one at a time. Each starts from the checkpoints of
its parent: the member's last trial or, if that did badly, a winner. A generation counts ancestors,
and so measures how much training a result has behind it.
"""

import math
from typing import NamedTuple

from katib_api.algorithms.search import PbtSettings
from katib_api.models.labels import PBT_GENERATION, PBT_MEMBER, PBT_PARENT
from katib_suggestion._batch import Batch, BatchStatus
from katib_suggestion._history import Outcome, Trial
from katib_suggestion._space import Point

_FACTORS = (0.8, 1.2)


class _MemberTrial(NamedTuple):
    name: str
    trial: Trial
    generation: int


def schedule(batch: Batch[PbtSettings]) -> BatchStatus:
    size = batch.settings.n_population
    # In the order of their turns: members with no trial, then the one that last started earliest.
    chains: dict[int, list[_MemberTrial]] = {member: [] for member in range(size)}
    for name, trial in batch.history.trials.items():
        member = trial.int_label(PBT_MEMBER)
        if member is not None and member < size:
            chains[member] = chains.pop(member)
            chains[member].append(_MemberTrial(name, trial, trial.int_label(PBT_GENERATION) or 0))

    idle = [m for m, chain in chains.items() if not chain or _has_ended(chain[-1])]
    for member in idle[: batch.wanted]:
        last = chains[member][-1] if chains[member] else None
        parent = _choose_parent(batch, last, list(chains.values())) if last else None
        generation = parent.generation + 1 if parent else 0
        labels = {PBT_MEMBER: str(member), PBT_GENERATION: str(generation)}
        if parent is None:
            batch.add(_new_point(batch), labels)
        else:
            point = parent.trial.point if parent is last else _explore(batch, parent.trial.point)
            batch.add(point, labels | {PBT_PARENT: parent.name})
    if len(idle) >= batch.wanted:
        return BatchStatus()
    return BatchStatus(
        awaiting=f"pbt runs one trial at a time for each of its {size} members (n_population)."
    )


def _has_ended(entry: _MemberTrial) -> bool:
    return entry.trial.outcome is not Outcome.PENDING


def _choose_parent(
    batch: Batch[PbtSettings], last: _MemberTrial, chains: list[list[_MemberTrial]]
) -> _MemberTrial | None:
    # A member that lags is not measured against results with more training behind them.
    ranked = _latest_results(chains, last.generation)
    share = round(len(ranked) * batch.settings.truncation_threshold, 9)
    cut = min(math.ceil(share), len(ranked) // 2)
    if last.trial.outcome is not Outcome.SCORED:
        winners = (ranked or _latest_results(chains, math.inf))[: max(cut, 1)]
        return batch.rng("parent").choice(winners) if winners else None
    worse = sum(entry.trial.rank > last.trial.rank for entry in ranked)
    winners = [entry for entry in ranked[:cut] if entry.trial.rank < last.trial.rank]
    return batch.rng("parent").choice(winners) if worse < cut and winners else last


def _latest_results(chains: list[list[_MemberTrial]], generation: float) -> list[_MemberTrial]:
    """Return each member's latest result up to that generation, best first."""

    def counts(entry: _MemberTrial) -> bool:
        return entry.generation <= generation and entry.trial.outcome is Outcome.SCORED

    latest = (next(filter(counts, reversed(chain)), None) for chain in chains)
    return sorted(filter(None, latest), key=lambda entry: (entry.trial.rank, entry.name))


def _new_point(batch: Batch[PbtSettings]) -> Point:
    return batch.random_point() if batch.untried else batch.space.draw(batch.rng("point"))


def _explore(batch: Batch[PbtSettings], point: Point) -> Point:
    rng = batch.rng("explore")
    return tuple(
        dimension.at_quantile(rng.random())
        if rng.random() < batch.settings.resample_probability
        else dimension.perturbed(index, rng.choice(_FACTORS))
        for dimension, index in zip(batch.space.dimensions, point, strict=True)
    )
