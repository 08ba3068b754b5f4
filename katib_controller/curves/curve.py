"""One trial's learning curve, and which curves of an Experiment may be held against each other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from katib_api.algorithms.learning_curve import thinned
from katib_api.kube.conditions import PAUSED, SUCCEEDED
from katib_api.kube.objects import status_of
from katib_api.metrics.scoring import Identity, counted_series, is_certain, score_objective, select
from katib_api.models.trial import continued_trial
from katib_api.models.tuning import Objective
from katib_api.results.trial_state import PENDING, TrialState
from katib_api.rpc import search_pb2
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.curves.live_series import curve_identities, is_outranked


@dataclass(frozen=True)
class Curve:
    # By step, as `learning_curve.thinned` gives them.
    scores: dict[int, float] = field(default_factory=dict)
    series: frozenset[Identity] = frozenset()
    # Whether those series are safe to go by before any trial has succeeded.
    is_certain: bool = False
    rule: int = 1
    # The line that has the objective's value, if it was reported just once.
    only_line: str | None = None

    @classmethod
    def of(
        cls, attempts: Sequence[Attempt], values: Sequence[float], objective: Objective
    ) -> "Curve":
        """Return the curve of the objective's `values`, which came from these attempts."""
        name, rule = objective.objective_metric_name, select(attempts).rule
        own = [one for _, one in counted_series(attempts) if one.metric == name]
        origins = score_objective(attempts, objective).origins
        kept_model = next((origin.strategy for origin in origins if origin.metric == name), None)
        scores = thinned(values, kept_model or objective.strategy(name)) if own else {}
        if rule > 1 and all(written.name != name for written in objective.metric_strategies):
            # A trial that ends on such a value has diverged, whatever came before.
            scores |= {step: math.nan for step in scores if not math.isfinite(values[step - 1])}
        return cls(
            scores,
            frozenset(one for one in curve_identities(attempts) if one.metric == name),
            all(is_certain(one, rule) for one in own),
            rule,
            own[0].line if sum(one.count for one in own) == 1 else None,
        )

    @property
    def steps(self) -> int:
        return next(reversed(self.scores), 0)


class TrialCurve(NamedTuple):
    """What the algorithms are told of a trial's training. With no scores, it withdraws a curve."""

    scores: Mapping[int, float]
    is_paused: bool = False
    paused_at: int = 0

    @property
    def steps(self) -> int:
        return max(self.scores, default=0)

    def message(self, trial: str) -> search_pb2.Curve:
        return search_pb2.Curve(
            trial=trial,
            steps=self.scores.keys(),
            scores=self.scores.values(),
            is_paused=self.is_paused,
            paused_at=self.paused_at,
        )


def changed_curves(
    sent: Mapping[str, TrialCurve], curves: Mapping[str, TrialCurve]
) -> list[search_pb2.Curve]:
    """Return the messages that turn the curves which were `sent` into the present ones."""
    present = dict.fromkeys(sent, TrialCurve({})) | dict(curves)
    return [curve.message(name) for name, curve in present.items() if curve != sent.get(name)]


def may_have_curve(trial: TrialState) -> bool:
    """Tell from a trial's status alone whether it may have a curve that is worth reading."""
    if continued_trial(trial.object):
        return False  # Its steps are counted from its own start, and compare with nobody's.
    if trial.state == SUCCEEDED:
        return trial.has_result and status_of(trial.object).get("steps") != 1
    if trial.state == PENDING:
        return bool(trial.paused_at)
    return trial.has_result or not trial.is_finished


def last_step(trial: TrialState) -> int | None:
    """Return the step at which a trial was stopped or paused. Its trainer may have gone further."""
    if trial.state == PAUSED:
        return trial.paused_at
    steps: int | None = status_of(trial.object).get("steps") if trial.is_finished else None
    return steps


def comparable(
    curves: Sequence[tuple[TrialState, Curve]], final: Curve | None
) -> dict[str, TrialCurve]:
    """Return, by trial, the curves that are of the series which will count in the end.

    `final` is that of a trial that has succeeded, and shows which those are.
    """
    seen = frozenset[Identity]().union(*(curve.series for _, curve in curves))

    def counts(trial: TrialState, curve: Curve) -> bool:
        if trial.state == SUCCEEDED or (final and curve.series <= final.series):
            return True
        if final and final.series and curve.rule > 1:
            return False
        return curve.is_certain and not is_outranked(curve.series, seen)

    return {
        trial.name: TrialCurve(curve.scores, trial.state == PAUSED, trial.paused_at)
        for trial, curve in curves
        if curve.scores and counts(trial, curve)
    }
