"""Under a noisy objective the best is a point's estimate. Without one, luck is pointed out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.models import labels
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.repeats import trial_seed
from katib_api.results.noise import describe_best
from katib_api.results.trial_index import TrialIndex
from katib_api.validation import PluginNames, check_experiment
from katib_api.validation.edits import forbidden_edits
from tests.controller.test_experiment import trial
from tests.controller.test_objectives import BOTH, BOUNDED
from tests.controller.test_pruning import finished, pruned, with_files
from tests.controller.test_ranking import HYPERBAND, LOSS, ended, status_of
from tests.scenarios.manifests import algorithm, experiment

NOISY = LOSS | {"noisy": True}


def trials_of(words):
    """Each word is a point and a result, as in a=0.5, with ! for a repeat and ~ if stopped."""
    trials = []
    for number, word in enumerate(words.split(), 1):
        point, _, value = word.strip("!~").partition("=")
        obj = trial(number, value) if value == "fail" else ended(number, value, stopped="~" in word)
        obj["spec"]["parameterAssignments"] = [{"name": "x", "value": point}]
        obj["metadata"]["labels"] = {labels.REPEAT: "confirming"} if "!" in word else {}
        trials.append(obj)
    return trials


def best_of(words, objective=NOISY, **fields):
    return status_of(*trials_of(words), objective=objective, **fields).current_optimal_trial


@pytest.mark.parametrize(
    ("words", "name", "value", "count"),
    [
        ("a=3 b=1 c=2", "t2", "1", 1),
        ("a=0.2 b=1.0 b=1.4! b=0.6! b=1.0! c=9", "t4", "1.0", 4),  # One result may be luck,
        ("a=-9 b=1.0 b=1.4! b=0.6! b=1.0! c=9", "t1", "-9", 1),  # but not by this much.
        ("a=1 b=2 a=3! b=1.2! a=2.6! b=1.6!", "t4", "1.6", 3),
        ("a=0.99 b=1 b=1! b=1!", "t1", "0.99", 1),  # There is no noise.
        ("a=1 b=1 b=1!", "t2", "1", 2),
        ("a=1.0 b=1.1 a=1.2! b=1.3! a=fail! c=9", "t2", "1.2", 2),
        ("a=2 a=0~ a=4!", "t1", "3.0", 2),
        ("a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=8 z=1! z=1e30! z=1!", "t1", "1", 1),
        # An unstable point does not win by the noise that it adds, among many points or few.
        ("a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=8 z=2! z=24! z=3!", "t1", "1", 1),
        ("a=1 b=2 z=1 a=1.2! b=2.2! z=1e30! z=1!", "t1", "1.1", 2),
    ],
)
def test_the_best_is_the_best_trial_of_the_point_with_the_best_estimate(words, name, value, count):
    best = best_of(words)

    assert (best.best_trial_name, best.objective_value, best.estimate.count) == (name, value, count)


@pytest.mark.parametrize(
    ("kind", "space", "count"),
    [
        ("double", {"min": "0", "max": "2", "step": "0.5"}, 3),
        ("categorical", {"list": ["1", "1.0"]}, 2),
    ],
)
def test_a_ranges_value_is_one_point_however_it_is_spelt(kind, space, count):
    parameters = [{"name": "x", "parameterType": kind, "feasibleSpace": space}]

    assert best_of("1=0.6 1.0=0.5! 1.0=0.4!", parameters=parameters).estimate.count == count


def test_an_estimate_shows_its_error_its_failures_and_what_the_repeats_alone_gave():
    best = best_of("a=9 a=5! a=7! a=fail! b=-40", NOISY | {"type": "maximize"})

    assert (best.best_trial_name, best.estimate.trials) == ("t1", ["t1", "t2", "t3"])
    stored = {"spec": {"objective": NOISY}, "status": {"currentOptimalTrial": best.to_json()}}
    said = describe_best(stored)
    assert said.startswith("The best values give loss = 7.0 ± 1.2 (mean of 3 trials).")
    assert "repeats alone gave 6.0. 1 more with these values failed." in said


def test_a_repeat_outside_the_constraints_counts_as_failed_and_a_stopped_best_has_no_estimate():
    objective = BOUNDED | {"noisy": True}
    results = (ended(n, n, 0, size, objective=objective) for n, size in enumerate((1, 9, 1), 1))

    estimate = status_of(*results, objective=objective).current_optimal_trial.estimate

    assert (estimate.mean, estimate.count, estimate.failed) == (2, 2, 1)
    assert best_of("a=1~").estimate is None


def test_results_at_the_limit_of_a_float_give_a_status_that_json_can_hold():
    estimate = best_of("a=1.7e308 a=-1.7e308! a=1.7e308!").estimate

    assert (estimate.count, estimate.standard_error) == (3, None)


@pytest.mark.parametrize(
    ("words", "is_reached"),
    [
        ("a=0.1", False),
        ("a=0.1 a=0.9! a=0.8!", False),
        ("a=0.1 a=1.1! a=1.2! a=1.0!", False),
        ("a=0.1 a=0.9! a=1.1! a=0.8!", True),
    ],
)
def test_only_repeats_can_reach_the_goal(words, is_reached):
    status = status_of(*trials_of(words), objective=NOISY | {"goal": 1})

    assert bool(status.completion_time) == is_reached


def test_an_ended_experiment_keeps_its_estimate_as_its_trials_are_deleted():
    trials = trials_of("a=1.2 b=1.0 b=1.4! b=0.6! b=1.0!")
    status = whole = status_of(*trials, objective=NOISY, maxTrialCount=5)

    while trials:
        trials.pop()
        status = status_of(*trials, previous=status, objective=NOISY, maxTrialCount=5)
        assert status.current_optimal_trial == whole.current_optimal_trial


def test_keep_best_spares_the_leaders_until_the_end_and_then_the_winner():
    trials = trials_of("a=0.2 b=1.0 c=2 d=3 e=4 f=5 b=1.4! b=0.6! f=5.5! b=1.0!")
    end = finished("ExperimentMaxTrialsReached")

    assert pruned(trials, objective=NOISY, maxTrialCount=20) == "257910"
    assert pruned(trials, status=end, objective=NOISY, maxTrialCount=10) == "1234567910"
    with_files(trials[7], "Pruned")
    assert status_of(*trials, objective=NOISY).current_optimal_trial.best_trial_name == "t2"


@given(st.lists(st.tuples(st.integers(1, 8), st.sampled_from("abc"), st.integers(-1, 4))))
@settings(max_examples=40, deadline=None)
def test_an_index_that_follows_changes_ranks_as_a_new_one(changes):
    index = TrialIndex()
    points = index.points([], lowest=True)

    for number, point, value in changes:
        if value < 0:
            index.remove(f"t{number}")
        else:
            index.put(ended(number, value, x=point))

    fresh = TrialIndex(each.object for each in index.in_order).points([], lowest=True)
    assert (points.best(), points.estimates()) == (fresh.best(), fresh.estimates())


@pytest.mark.parametrize(
    ("words", "fitted", "said"),
    [
        ("a=1.0 b=1.1 c=5", None, None),
        ("a=1.0 b=1.1 c=5", 0.1, "either noise or a rugged objective"),
        ("a=1.0 b=1.3 c=5", 0.1, None),
        ("a=1.0 b=1.1 c=5 c=5.4", None, "same values differ by about ±0.28, and 1 other result"),
        ("a=1.0 b=1.1 c=5 c=5", 0.1, None),
        ("a=1.0 a=1.1 c=5", None, None),
    ],
)
def test_without_the_field_a_best_within_the_noise_of_others_is_called_luck(words, fitted, said):
    previous = ExperimentStatus(fitted_noise=fitted)

    luck = best_of(words, LOSS, previous=previous, allowDuplicates=True).luck

    assert said in luck if said else luck is None
    assert not luck or "Under a built-in algorithm, objective.noisy" in luck


def test_no_two_trials_share_a_seed():
    seeds = set(map(trial_seed, range(1, 50_000)))

    assert len(seeds) == 49_999
    assert max(seeds) < 2**31


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"maxTrialCount": None}, "there is no budget"),
        ({"algorithm": HYPERBAND}, "hyperband chooses how its trials train"),
        ({"algorithm": algorithm("mine")}, "cannot be asked for repeats"),
        ({"objective": BOTH | {"noisy": True}}, "several objectives"),
        ({"maxTrialCount": None, "activeDeadlineSeconds": 60}, None),
    ],
)
def test_what_cannot_be_repeated_is_refused(fields, said):
    obj = experiment("true", **{"objective": NOISY, "maxTrialCount": 20} | fields)

    errors = check_experiment(obj, PluginNames(["mine"])).errors

    assert [said in str(error) for error in errors] == ([True] if said else [])


def test_an_edit_can_turn_it_on_and_not_off():
    plain, noisy = (experiment("true", objective=each) for each in (LOSS, NOISY))

    assert forbidden_edits(plain, noisy) == []
    assert [problem.path for problem in forbidden_edits(noisy, plain)] == [
        ("spec", "objective", "noisy")
    ]
