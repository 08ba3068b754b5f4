"""Which trials lose their files under keepBest."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.kube import conditions
from katib_api.models import labels
from katib_api.models.artifacts import Artifacts
from katib_api.models.experiment import ExperimentStatus, OptimalTrial
from katib_api.models.suggestion import TrialAssignment
from katib_api.results.trial_index import TrialIndex
from katib_api.validation import check_experiment
from katib_controller.pruning.choice import to_prune
from tests.controller.builders import NOW
from tests.controller.test_experiment import trial
from tests.controller.test_objectives import BOTH, BOUNDED
from tests.controller.test_ranking import HYPERBAND, LOSS, ended, status_of
from tests.scenarios.manifests import algorithm, experiment

PBT = algorithm("pbt", n_population=5, truncation_threshold=0.2)


def pruned(trials, keep=1, records=(), status=None, resumable=False, **fields):
    obj = experiment("true", template={"resumable": resumable}, **fields)
    spec = check_experiment(obj).value.spec
    spec.artifacts = Artifacts(keep_best=keep)
    chosen = to_prune(spec, status or ExperimentStatus(), TrialIndex(trials), records)
    return "".join(str(found.number) for found in chosen)


def with_files(obj, state):
    obj["status"]["files"] = {"state": state}
    return obj


def on_rung(obj, rung, bracket=0, parent=None):
    place = {labels.HYPERBAND_BRACKET: str(bracket), labels.HYPERBAND_RUNG: str(rung)}
    obj["metadata"]["labels"] = place
    obj["spec"]["parameterAssignments"] = [{"name": "x", "value": str(3 ** (rung + bracket))}]
    if parent:
        obj["spec"]["parent"] = {"name": parent}
    return obj


def finished(reason):
    status = ExperimentStatus(trials_partial=0)
    conditions.finish(status, "Succeeded", conditions.Cause(reason, ""), NOW)
    return status


@pytest.mark.parametrize(
    ("words", "keep", "expected"),
    [
        ("3 1 2", None, ""),
        ("3 1 2", 1, "13"),
        ("3 1 2", 2, "1"),
        ("3 1 2", 3, ""),
        ("1 1 1", 2, "3"),
        ("run 3 1 run", 1, "2"),
        ("fail none killed 9", 1, "123"),
        ("fail none 9", 2, "2"),
        ("none", 1, ""),
        ("conv dense fail", 1, "3"),
    ],
)
def test_the_best_keep_their_files(words, keep, expected):
    assert pruned([trial(n, word) for n, word in enumerate(words.split(), 1)], keep) == expected


def test_the_direction_tiers_and_constraints_decide_as_for_the_best():
    highest = LOSS | {"type": "maximize"}
    assert pruned([ended(1, 1), ended(2, 2)], objective=highest) == "1"
    tiers = [ended(1, 0.1, stopped=True), ended(2, 0.2, x=1), ended(3, 0.3, x=3), ended(4, 0.4)]
    assert [pruned(tiers, keep, algorithm=HYPERBAND) for keep in (1, 2, 3)] == ["123", "12", "1"]
    bounded = [ended(1, 0.1, 1, 999, objective=BOUNDED), ended(2, 0.5, 1, 1, objective=BOUNDED)]
    assert pruned(bounded, objective=BOUNDED) == "1"
    assert pruned([bounded[0], trial(2, "fail")], objective=BOUNDED) == "2"


def test_the_whole_front_is_kept_though_the_status_lists_only_a_part():
    front = [ended(n, n, 100 - n, 1, objective=BOTH) for n in range(2, 70)]

    assert pruned([ended(1, 50, 99, 1, objective=BOTH), *front], objective=BOTH) == "1"


def test_files_that_are_incomplete_or_gone_use_up_no_place():
    for state in ("Incomplete", "Pruned"):
        assert pruned([with_files(ended(1, 1), state), ended(2, 2), ended(3, 3)]) == "3"


def test_the_trial_that_a_stale_status_names_is_kept():
    shown = OptimalTrial(best_trial_name="t1", parameter_assignments=[], observation={})

    assert (
        pruned([ended(1, 2), ended(2, 1)], status=ExperimentStatus(current_optimal_trial=shown))
        == ""
    )


def test_hyperband_keeps_what_it_may_promote_until_the_promotion_has_ended():
    def of(trials, **fields):
        return pruned(trials, **{"algorithm": HYPERBAND, "resumable": True} | fields)

    first = [on_rung(ended(n, n), 0) for n in range(1, 6)]
    assert of(first) == "45"
    assert of(first, resumable=False) == "2345"
    assert of(first, status=finished("ExperimentGoalReached")) == "2345"
    spent = finished(conditions.MAX_TRIALS_REACHED)
    assert of(first, status=spent, resumePolicy="Never") == "2345"
    assert of(first, status=spent, resumePolicy="LongRunning") == "45"

    promoted = [on_rung(ended(6, 9), 1, parent="t1"), on_rung(trial(7, "run"), 1, parent="t2")]
    third = promoted[0]["metadata"]["labels"] | {labels.HYPERBAND_PARENT: "t3"}
    assert of(first + promoted, records=[TrialAssignment(name="t8", labels=third)]) == "145"


def test_pbt_keeps_two_trials_of_each_member_and_one_after_its_end():
    trials = [ended(n, n) for n in range(1, 21)]
    for index, obj in enumerate(trials):
        generation, member = map(str, divmod(index, 5))
        obj["metadata"]["labels"] = {labels.PBT_MEMBER: member, labels.PBT_GENERATION: generation}

    assert pruned(trials, algorithm=PBT, resumable=True) == "2345678910"
    resumes = {"status": finished(conditions.MAX_TRIALS_REACHED), "resumePolicy": "LongRunning"}
    assert pruned(trials, algorithm=PBT, resumable=True, **resumes) == "23456789101112131415"


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.lists(st.integers(1, 7), min_size=3, max_size=3), st.booleans()), min_size=1
    ),
    st.sampled_from([LOSS, BOTH, BOUNDED]),
    st.integers(1, 3),
    st.randoms(),
)
def test_in_any_order_of_results_no_winner_has_been_pruned(results, objective, keep, rng):
    waiting = [
        ended(number, *values, stopped=stop, objective=objective)
        for number, (values, stop) in enumerate(results[:9], 1)
    ]
    rng.shuffle(waiting)
    trials, gone = {}, set()
    for obj in waiting:
        trials[obj["metadata"]["name"]] = obj
        for number in pruned(trials.values(), keep, objective=objective):
            gone.add(with_files(trials[f"t{number}"], "Pruned")["metadata"]["name"])
        status = status_of(*trials.values(), objective=objective)
        shown = (status.current_optimal_trial, *(status.pareto_optimal_trials or ()))
        winners = {result.best_trial_name for result in shown if result}

        assert not winners & gone
        assert min(keep, len(trials)) <= len(trials) - len(gone) <= keep + len(winners)
