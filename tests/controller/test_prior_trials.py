from unittest.mock import AsyncMock, Mock

import pytest

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Change, Listing
from katib_api.models.kinds import EXPERIMENT, TRIAL
from katib_api.prior_trials.experiments import from_experiment
from katib_api.results.trial_index import TrialIndexes
from katib_api.results.trial_state import in_order
from katib_api.validation import check_experiment
from katib_controller.suggestion.warm_start import WarmStarts
from tests.controller.builders import stored
from tests.controller.test_experiment import trial
from tests.controller.test_objectives import result
from tests.scenarios.manifests import algorithm, experiment

ENDED = stored({"status": {"completionTime": "2030-01-01T00:00:00Z"}}, "earlier")


def prior_trials(
    trials, source=ENDED, metric="loss", direction="minimize", most=100, xs="1", **fields
):
    objective = {"type": direction, "objectiveMetricName": metric, **fields}
    spec = check_experiment(experiment("true", xs, objective=objective)).value.spec
    return from_experiment(source, in_order(trials), spec, most)


def values(selected):
    return [value for each in selected.trials for value in each.values.values()]


def test_results_are_valued_by_the_new_experiments_metric_and_strategy():
    # The first breaks a constraint of its own Experiment, which the new one ignores.
    trials = [result(1, (1, 2, 9)), trial(2, "fail"), trial(3, "run")]

    assert values(prior_trials(trials, metric="time")) == [2]
    assert values(prior_trials(trials, metric="time", direction="maximize")) == [99]
    assert prior_trials(trials).warnings == []


def test_a_score_of_the_kept_model_stands_unless_a_strategy_is_named():
    kept = result(1, (1,))
    kept["status"]["observation"]["metrics"][0] |= {"latest": "5", "value": "5"}

    assert values(prior_trials([kept])) == [5]
    assert values(prior_trials([kept], metricStrategies=[{"name": "loss", "value": "min"}])) == [1]


def test_of_too_many_the_best_and_a_spread_are_kept_in_order():
    trials = [result(n, (23 - n,)) for n in range(1, 24)]

    assert values(prior_trials(trials, most=6)) == [16, 9, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("trials", "options", "selected", "words"),
    [
        ([trial(1, "fail")], {}, 0, "no trial with a result"),
        ([trial(1, "0.5")], {}, 0, "shares no parameter"),
        ([result(1, (1,)), result(2, (1, 2))], {"metric": "time"}, 1, '1 of the 2 results of "e'),
        ([result(1, (1,))], {"source": stored({}, "earlier")}, 1, "has not ended"),
        ([result(1, (1,))], {"constraints": [{"metricName": "size", "max": 1}]}, 1, '"size"'),
        ([result(1, (1,))], {"xs": "23"}, 1, "within this search space"),
    ],
)
def test_what_is_not_borrowed_is_explained(trials, options, selected, words):
    found = prior_trials(trials, **options)

    (problem,) = found.warnings
    assert len(found.trials) == selected
    assert words in problem.message


async def test_a_trial_of_another_namespace_that_names_the_source_is_not_borrowed():
    experiments, trials = Cache(None, EXPERIMENT), Cache(None, TRIAL)
    experiments._apply(Change("updated", ENDED, 1))
    for number, namespace in enumerate(["ns", "other"], 1):
        obj = result(number, (number,))
        owner = {"uid": ENDED["metadata"]["uid"], "controller": True}
        obj["metadata"] |= {"namespace": namespace, "ownerReferences": [owner]}
        trials._apply(Change("updated", obj, number))
    search = {"algorithm": algorithm("auto"), "warmStart": {"experiments": ["earlier"]}}
    later = check_experiment(experiment("true", **search)).value
    cluster = AsyncMock(**{"list.return_value": Listing([], 1)})
    warm_starts = WarmStarts(cluster, experiments, TrialIndexes(trials), recorder=Mock())

    [prior] = await warm_starts.of(stored(later.to_json(), "later"), later)

    assert values(prior) == [1]
