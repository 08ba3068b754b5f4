"""Reads an earlier Experiment's Trials for a warm start."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from katib_api.kube.conditions import PAUSED, SUCCEEDED
from katib_api.kube.interface import Cluster, Key, Selector
from katib_api.kube.objects import name_of, owner_uid, uid_of
from katib_api.models import labels
from katib_api.models.conditional import Defaults
from katib_api.models.declared import parameters_of
from katib_api.models.experiment import ExperimentSpec
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import TRIAL, Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import Problem, quote
from katib_api.models.tuning import Objective
from katib_api.prior_trials.selection import EarlierTrial, PriorTrials, explain_directions, select
from katib_api.results import pareto
from katib_api.results.ranking import Ranking
from katib_api.results.states import has_ended
from katib_api.results.trial_state import EARLY_STOPPED, TrialState, in_order


async def list_trials(cluster: Cluster, source: Object) -> list[TrialState]:
    """Read an Experiment's Trials live. On one machine, it may be another run than the caller's."""
    namespace, name = Key.of(source)
    of_source = Selector(namespace, {labels.EXPERIMENT: name}, run=uid_of(source))
    listed = (await cluster.list(TRIAL, of_source)).items
    return in_order([trial for trial in listed if owner_uid(trial) == uid_of(source)])


def from_experiment(
    source: Object, trials: Sequence[TrialState], spec: ExperimentSpec, most: int
) -> PriorTrials:
    """Return at most `most` of an Experiment's trials, scored by the objective of `spec`."""
    ranking = Ranking.of(source, has_tiers=True)
    fill = Defaults.of(parameters_of(source)).fill
    results = [
        EarlierTrial(fill(trial.assignments), _values(trial, spec.objective), trial.tier(ranking))
        for trial in trials
        if trial.state in (SUCCEEDED, EARLY_STOPPED, PAUSED)
    ]
    prior = select(name_of(source), results, spec, most)
    theirs = parse_lenient(Objective, value_at(source, "spec", "objective"))
    warnings = [
        *_explain_missing(source, len(results)),
        *explain_directions(prior.source, theirs.directions if theirs else {}, spec.objective),
        *prior.warnings,
    ]
    return replace(prior, warnings=warnings)


def _values(trial: TrialState, objective: Objective) -> dict[str, float]:
    """Score a source's trial by this objective.

    A stored `value` is from the step of the source's own objective, so it yields to a strategy,
    and to another objective's best value.
    """
    its_objective = value_at(trial.object, "spec", "objective", "objectiveMetricName")
    own = {objective.objective_metric_name} - {its_objective}
    own |= {strategy.name for strategy in objective.metric_strategies}
    metrics = (m | {"value": None} if m.get("name") in own else m for m in trial.metrics)
    return pareto.evaluate(objective, metrics).values


def _explain_missing(source: Object, results: int) -> Iterator[Problem]:
    name = quote(name_of(source))
    if not has_ended(source):
        message = f"{name} has not ended, so only its results so far ({results}) are read"
        yield Problem((), message, "To learn from them all, start this Experiment after it.")
    elif not results:
        message = f"{name} has no trial with a result, so nothing is borrowed from it"
        yield Problem((), message, "Name an Experiment whose Trials succeeded and still exist.")
