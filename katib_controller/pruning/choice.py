"""Chooses the trials whose files are no longer needed, from an Experiment's present state."""

from collections.abc import Iterator, Sequence

from katib_api.algorithms.parents import PastTrial, parent_in, possible_parents
from katib_api.kube.conditions import MAX_TRIALS_REACHED, SUCCEEDED
from katib_api.kube.objects import labels_of
from katib_api.models.experiment import ExperimentSpec, ExperimentStatus
from katib_api.models.job_fields import value_at
from katib_api.models.suggestion import TrialAssignment
from katib_api.models.trial import continued_trial
from katib_api.results.totals import Totals
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import EARLY_STOPPED, TrialState

_UNREPEATED_LEADERS = 3


def files_state(trial: TrialState) -> str | None:
    state: str | None = value_at(trial.object, "status", "files", "state")
    return state


def to_prune(
    spec: ExperimentSpec,
    status: ExperimentStatus,
    trials: TrialIndex,
    records: Sequence[TrialAssignment],
) -> list[TrialState]:
    """Return the finished trials that lose their files now, in order of creation.

    `records` are the Suggestion's. No later result brings one of these trials back among the best,
    except that under a noisy objective each leader may prove poor, which `_leaders` allows for.
    """
    if not (spec.artifacts and spec.artifacts.keep_best):
        return []
    whole = [t for t in trials.in_order if t.is_finished and files_state(t) != "Pruned"]
    if len(whole) <= spec.artifacts.keep_best:
        return []
    totals = Totals(spec, trials, status)
    kept = {
        *_winners(spec, status, totals),
        *_leaders(spec, status, totals),
        *_best(spec, totals, whole, spec.artifacts.keep_best),
        *_parents(spec, status, trials, [r for r in records if r.name not in trials]),
    }
    return [trial for trial in whole if trial.name not in kept]


def _winners(spec: ExperimentSpec, status: ExperimentStatus, totals: Totals) -> Iterator[str]:
    """Yield the best trial and the whole front, also as a status that lags still names them."""
    trials = totals.trials
    if best := totals.best:
        yield best.name
    if spec.objective.additional_objectives:
        yield from (trial.name for trial in trials.front(len(trials)))
    shown = (status.current_optimal_trial, *(status.pareto_optimal_trials or ()))
    yield from (result.best_trial_name for result in shown if result)


def _leaders(spec: ExperimentSpec, status: ExperimentStatus, totals: Totals) -> Iterator[str]:
    """Yield a trial of each point that repeats may yet make the best."""
    if spec.objective.noisy and (totals.unfinished or not status.completion_time):
        yield from (trial.name for trial in totals.points.leaders(_UNREPEATED_LEADERS))


def _best(
    spec: ExperimentSpec, totals: Totals, finished: list[TrialState], count: int
) -> Iterator[str]:
    """Yield the best until `count` have all their files. Those without a result fill up."""
    trials = totals.trials

    def rank(trial: TrialState) -> tuple[bool, bool, float, tuple[float, ...]]:
        loss = _loss(spec, trial)
        if loss is None:
            return True, True, 0, ()
        costs = trial.evaluation.costs if trial.evaluation else None
        return False, not trial.is_result, trial.tier(trials.ranking), costs or (loss,)

    # A text result, such as an architecture, is no worse than any other.
    yield from (trial.name for trial in finished if trial.is_result and trial.score is None)
    winner = totals.best if spec.objective.noisy else None  # Others may have had more luck.
    for trial in sorted(finished, key=lambda each: (each is not winner, rank(each))):
        yield trial.name
        count -= files_state(trial) != "Incomplete"
        if not count:
            return


def _parents(
    spec: ExperimentSpec,
    status: ExperimentStatus,
    trials: TrialIndex,
    records: list[TrialAssignment],
) -> Iterator[str | None]:
    """Yield the trials that another continues, or may. One that has ended has had its copy."""
    yield from (continued_trial(trial.object) for trial in trials.unfinished)
    may_go_on = not status.completion_time or spec.resume_policy != "Never"
    if spec.trial_template.resumable and may_go_on:
        yield from (parent_in(record.labels or {}) for record in records)
        past = [_as_past(spec, trial) for trial in trials.in_order]
        past += [PastTrial(record.name, record.labels or {}) for record in records]
        # After any other ending, the algorithm may be in the middle of a choice.
        ended = status.condition(SUCCEEDED)
        is_spent = ended is not None and ended.reason == MAX_TRIALS_REACHED
        yield from possible_parents(spec, past, is_running=not is_spent)


def _as_past(spec: ExperimentSpec, trial: TrialState) -> PastTrial:
    loss = _loss(spec, trial)
    rank = None if loss is None else (trial.state == EARLY_STOPPED, loss)
    return PastTrial(trial.name, labels_of(trial.object), rank)


def _loss(spec: ExperimentSpec, trial: TrialState) -> float | None:
    if not trial.has_result or (score := trial.score) is None:
        return None
    return score if spec.objective.type == "minimize" else -score
