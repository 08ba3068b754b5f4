"""Counts an Experiment's Trials and picks the best of them, for the Experiment's status."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from pydantic.alias_generators import to_camel

from katib_api.algorithms import ALGORITHMS
from katib_api.kube.conditions import FAILED, PAUSED, RUNNING, SUCCEEDED, Cause
from katib_api.kube.objects import status_of
from katib_api.models.experiment import ExperimentSpec, ExperimentStatus, OptimalTrial
from katib_api.models.kinds import Object
from katib_api.results import pareto
from katib_api.results.baseline import baseline_record
from katib_api.results.noise import describe_luck, format_mean
from katib_api.results.points import PointIndex
from katib_api.results.ranking import ONLY_PARTIAL, Ranking
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import (
    DIVERGED,
    EARLY_STOPPED,
    KILLED,
    METRICS_UNAVAILABLE,
    PENDING,
    TrialState,
)

# The lists keep the newest names, so that no object grows with the trial count.
NAME_LIST_LIMIT = 100
FRONT_LIMIT = 50
# In a wide space the front is cut shorter, to about this many values.
_FRONT_VALUES = 5000
_SHORTEST_FRONT = 5

# For each state, the status's fields with its count and its list of names.
_STATUS_FIELDS = {
    SUCCEEDED: ("trials_succeeded", "succeeded_trial_list"),
    EARLY_STOPPED: ("trials_early_stopped", "early_stopped_trial_list"),
    FAILED: ("trials_failed", "failed_trial_list"),
    METRICS_UNAVAILABLE: ("trial_metrics_unavailable", "metrics_unavailable_trial_list"),
    KILLED: ("trials_killed", "killed_trial_list"),
    RUNNING: ("trials_running", "running_trial_list"),
    PAUSED: ("trials_paused", "paused_trial_list"),
    PENDING: ("trials_pending", "pending_trial_list"),
}


class Totals:
    def __init__(
        self, spec: ExperimentSpec, trials: TrialIndex, previous: ExperimentStatus | None = None
    ) -> None:
        self._spec, self._objective = spec, spec.objective
        # One that has ended without tiers, under Katib or an earlier release, keeps its best.
        is_settled = previous and previous.completion_time and previous.trials_partial is None
        self._ranking = Ranking.for_algorithm(spec.algorithm, has_tiers=not is_settled)
        trials.rank_by(self._ranking)
        self.trials = trials
        self._resumed_after = previous.resumed_after_trial if previous else None
        self.unfinished = trials.unfinished
        has_front = bool(spec.objective.additional_objectives)
        self._front = trials.front(_front_limit(spec)) if has_front else []
        # Of equals by the first objective, the front has the one that is best by the others.
        self.best = self._front[0] if self._front else self._best_by_objective()

    @property
    def why_best_is_partial(self) -> str:
        """A remark on the best trial if its result is partial, and otherwise empty."""
        why = self.best.why_partial(self._ranking) if self.best else ""
        return why and f"{ONLY_PARTIAL} {why}"

    @property
    def finished(self) -> int:
        return len(self.trials) - len(self.unfinished)

    @property
    def failures(self) -> int:
        """How many trials count against maxFailedTrialCount. One that diverged does not."""
        unavailable = self.trials.with_state(METRICS_UNAVAILABLE)
        silent = sum(not t.cause or t.cause.reason != DIVERGED for t in unavailable)
        return len(self.trials.with_state(FAILED)) + silent

    @property
    def failures_in_a_row(self) -> int:
        """How many consecutive trials gave no result, up to the newest that has ended.

        A running trial breaks the row, as failures end sooner than the trials between them. So
        does a request to resume, which says that the cause has been mended.
        """
        newest_first = dropwhile(lambda t: not t.is_finished, reversed(self.trials.in_order))
        row = takewhile(lambda t: t.state in (FAILED, METRICS_UNAVAILABLE), newest_first)
        return sum(map(self.is_since_resume, row))

    def is_since_resume(self, trial: TrialState) -> bool:
        """Whether the trial was created after the last request to resume, if there was one."""
        return self._resumed_after is None or trial.number > self._resumed_after

    def write_to(self, status: ExperimentStatus) -> None:
        status.trials = len(self.trials)
        for state, (count_field, list_field) in _STATUS_FIELDS.items():
            trials = self.trials.with_state(state)
            setattr(status, count_field, len(trials))
            setattr(status, list_field, [t.name for t in trials[-NAME_LIST_LIMIT:]] or None)
        if self._ranking.has_tiers:
            status.trials_partial = self.trials.partial_results
        status.current_optimal_trial = self._best_record(status.fitted_noise)
        status.baseline = baseline_record(self._spec, self.trials, self._ranking, status.baseline)
        if self._objective.additional_objectives:
            status.pareto_optimal_trials = [*map(self._front_record, self._front)] or None
            status.trials_pareto_optimal = self.trials.front_size()
        if self._objective.constraints:
            status.trials_outside_constraints = self.trials.outside_constraints

    def constraints_broken(self) -> list[str]:
        """Return a sentence for each constraint that a result breaks, with the nearest miss."""
        evaluations = [(trial.name, trial.evaluation) for trial in self.trials.in_order]
        sentences = []
        for bound in self._objective.constraints:
            metric = bound.metric_name
            values = {name: s.values[metric] for name, s in evaluations if s and bound in s.broken}
            if values:
                nearest = min(values, key=lambda name: pareto.excess(bound, values[name]))
                miss = pareto.describe_violation(bound, values[nearest])
                sentences.append(
                    f"{len(values)} of {self.finished} trials broke the constraint on {metric}."
                    f" The nearest is {nearest}: {miss}"
                )
        if sentences and (within := sum(trial.is_result for trial in self.trials.in_order)):
            sentences.append(f"The results within them ({within}) are partial, and do not count.")
        return sentences

    @property
    def points(self) -> PointIndex:
        return self.trials.points(self._spec.parameters, lowest=self._objective.type == "minimize")

    @property
    def _could_repeat(self) -> bool:
        """Whether equal values mean equal training, which under a scheduler they do not."""
        algorithm = self._spec.algorithm
        built_in = ALGORITHMS.find(algorithm.algorithm_name)
        return not ((built_in and built_in.is_scheduler) or algorithm.checkpoint_folder)

    def _best_record(self, fitted_noise: float | None) -> OptimalTrial | None:
        if self.best is None:
            return None
        record = optimal(self.best, self._ranking)
        if not self._objective.noisy:
            record.luck = self._why_luck(self.best, fitted_noise)
        elif estimate := self.points.estimate(self.best):
            record.estimate = estimate
            if estimate.standard_error != 0 and estimate.count > 1:
                record.objective_value = format_mean(estimate)
        return record

    def _why_luck(self, best: TrialState, fitted_noise: float | None) -> str | None:
        """Return a warning if other points' results are within the noise of the best."""
        spec, score = self._spec, best.score
        if score is None or self._front or not self._could_repeat:
            return None
        # Otherwise no two trials have the same values, and the trials need not be grouped.
        points = self.points if spec.allow_duplicates or len(spec.initial_trials) > 1 else None
        measured = points.noise() if points else None
        if not (noise := fitted_noise if measured is None else measured):
            return None
        own = (points.results_like(best) if points else []) or [best]
        rivals = self.trials.count_near(score, 2 * noise)
        rivals -= sum(abs((trial.score or 0.0) - score) <= 2 * noise for trial in own)
        return describe_luck(noise, rivals, is_measured=bool(measured)) if rivals > 0 else None

    def _front_record(self, trial: TrialState) -> OptimalTrial:
        """Return a trial's record without its unlisted metrics, which would swell the status."""
        record, listed = optimal(trial, self._ranking), self._objective.metric_names
        record.observation.metrics = [m for m in record.observation.metrics if m.name in listed]
        return record

    def _best_by_objective(self) -> TrialState | None:
        best = self.points.best() if self._objective.noisy else None
        best = best or self.trials.best(lowest=self._objective.type == "minimize")
        if best or self._objective.is_compound:
            return best
        # A text result, such as an architecture, has no order but is still what the user came for.
        results = (trial for trial in self.trials.in_order if trial.is_result)
        return min(results, key=lambda trial: trial.tier(self._ranking), default=None)


def counts_of(experiment: Object) -> dict[str, int]:
    """Return the number of trials in each state, as the status has it."""
    status = status_of(experiment)
    return {state: status.get(to_camel(count)) or 0 for state, (count, _) in _STATUS_FIELDS.items()}


def commonest_causes(trials: Sequence[TrialState], total: int, most: int = 3) -> list[Cause]:
    """Group the trials' causes, as in "11 of 12 trials: ...", and return the commonest first."""
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], Cause] = {}
    for trial in trials:
        if cause := trial.cause:
            group = cause.reason, _without_numbers(cause.message.replace(trial.name, ""))
            counts[group] += 1
            examples.setdefault(group, cause)
    noun = "trial" if total == 1 else "trials"
    return [
        Cause(examples[group].reason, f"{count} of {total} {noun}: {examples[group].message}")
        for group, count in counts.most_common(most)
    ]


def _without_numbers(message: str) -> str:
    """Remove the numbers that differ from trial to trial, but keep exit codes."""
    return re.sub(r"(code \d+)|\d+", lambda found: found[1] or "", message)


def optimal(trial: TrialState, ranking: Ranking) -> OptimalTrial:
    """Return the record that an Experiment's status keeps of a best trial."""
    return OptimalTrial(
        best_trial_name=trial.name,
        parameter_assignments=[{"name": n, "value": v} for n, v in trial.assignments.items()],
        observation=status_of(trial.object).get("observation") or {},
        objective_value=trial.objective_value,
        partial=trial.why_partial(ranking) or None,
    )


def _front_limit(spec: ExperimentSpec) -> int:
    fitting = _FRONT_VALUES // (len(spec.parameters) + len(spec.objective.metric_names))
    return max(min(fitting, FRONT_LIMIT), _SHORTEST_FRONT)
