"""Whose files a trial starts with, and how a promotion is scored."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.metrics.scoring import score_in_full
from katib_api.models import labels
from katib_api.models.suggestion import TrialAssignment
from katib_api.models.trial import ParentTrial, TrialSpec, TrialStatus
from katib_api.models.tuning import Objective
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_api.validation import check_experiment
from katib_controller.experiment.trial_folders import (
    check_has_store,
    parent_of,
    store_of,
    trial_folder,
)
from katib_controller.suggestion.wire import peers
from katib_controller.trial.promotion import with_parent
from katib_controller.trial.result import record_result
from tests.collector.attempt_builders import attempt
from tests.controller.test_pruning import PBT, with_files
from tests.controller.test_ranking import HYPERBAND, LOSS, ended
from tests.scenarios.manifests import experiment

STORE = {"claimName": "models"}


def checked(algorithm=HYPERBAND, resumable=True, **spec):
    obj = experiment("true", algorithm=algorithm, template={"resumable": resumable}, **spec)
    obj["metadata"]["namespace"] = "ns"
    return check_experiment(obj).value


def parent(obj, label=labels.HYPERBAND_PARENT, **fields):
    record = TrialAssignment(name="child", labels={label: "t1"})
    return parent_of(checked(**fields), record, TrialIndex([obj]))


@pytest.mark.parametrize(
    ("obj", "skipped"),
    [
        (ended(1, 0.5), None),
        (with_files(ended(1, 0.5), "Saved"), None),
        (with_files(ended(1, 0.5), "Incomplete"), "its files are Incomplete."),
        (with_files(ended(1, 0.5), "Pruned"), "its files are Pruned."),
        (ended(1, 0.5, stopped=True), "it ended as EarlyStopped."),
        (ended(2, 0.5), "that Trial has been deleted."),
    ],
)
def test_only_a_whole_folder_is_continued(obj, skipped):
    found, search = parent(obj), checked(artifacts=STORE)
    folder = trial_folder(search, store_of(search), "child", found)

    assert (found.skipped, found.objective_value) == (skipped, None if skipped else "0.5")
    assert folder.path == "ns/search/child"
    assert folder.parent_path == (None if skipped else "ns/search/t1")


def test_only_a_resumable_trainer_continues_and_only_a_promotion_inherits_a_result():
    assert parent(ended(1, 0.5), resumable=False) is None
    assert parent(ended(1, 0.5), labels.PBT_PARENT) == ParentTrial(name="t1")


def test_pbt_falls_back_on_its_claim_and_hyperband_says_that_it_has_no_store():
    def warned(**fields):
        return [problem.path[-1] for problem in check_has_store(checked(**fields))]

    assert store_of(checked(PBT)).claim_name == "search-pbt"
    assert store_of(checked(PBT, artifacts=STORE)).claim_name == "models"
    assert warned(artifacts={"keepBest": 1}) == ["resumable", "keepBest"]
    assert warned(artifacts=STORE | {"keepBest": 1}) == warned(resumable=False) == []


def test_pbt_needs_a_folder_of_checkpoints_unless_the_trainer_is_resumable():
    (problem,) = check_experiment(experiment("true", algorithm=PBT, maxTrialCount=9)).errors

    assert "needs the setting suggestion_trial_dir" in problem.message
    assert "resumable" in problem.fix


def test_a_trial_that_continues_another_sets_no_cut_off():
    fresh, continued, skipped = (ended(number, 0.5) for number in (1, 2, 3))
    continued["spec"]["parent"] = {"name": "t1"}
    skipped["spec"]["parent"] = {"name": "t1", "skipped": "its files are Pruned."}
    trials = list(map(TrialState.of, (fresh, continued, skipped)))

    assert [trial.name for trial in peers(trials, Objective(**LOSS))] == ["t1", "t3"]


def trained(log, objective, earlier=None):
    """The status of a trial that prints `log`, and continues the one whose status is `earlier`."""
    fields = {"objectiveValue", "observation", "series"}
    kept = earlier and {key: value for key, value in earlier.to_json().items() if key in fields}
    spec = TrialSpec(objective=objective, run_spec={}, parent=kept and {"name": "t1", **kept})
    read = attempt(log, code=0, metrics=spec.objective.metric_names)
    status = TrialStatus()
    record_result(status, with_parent(spec, score_in_full([read], spec.objective)))
    return status


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(1, 99), min_size=9, max_size=9, unique=True),
    st.sampled_from(["minimize", "maximize"]),
    st.sampled_from([None, "min", "max", "latest"]),
)
def test_promotions_score_as_one_trial_that_trains_from_scratch(losses, direction, strategy):
    objective = LOSS | {"type": direction, "additionalMetricNames": ["cost"]}
    objective["metricStrategies"] = [{"name": "loss", "value": strategy}] if strategy else []
    lines = [f"loss={loss}.5 cost={epoch}.25\n" for epoch, loss in enumerate(losses)]

    promoted = None
    for first, last in ((0, 1), (1, 3), (3, 9)):
        promoted = trained("".join(lines[first:last]), objective, promoted)

    whole = trained("".join(lines), objective)
    assert promoted.objective_value == whole.objective_value
    assert promoted.observation == whole.observation


def test_a_parents_value_counts_only_on_the_same_series_and_is_said_to_be_its():
    later = "Train loss: 0.2\nVal loss: 0.6\nTrain loss: 0.1\nVal loss: 0.7\n"

    same = trained(later, LOSS, trained("Train loss: 0.3\nVal loss: 0.5\n", LOSS))
    assert same.objective_value == "0.5"
    assert "0.5, was reached in t1" in same.warnings[0]
    assert trained(later, LOSS, trained("Train loss: 0.3\n", LOSS)).objective_value == "0.6"


@pytest.mark.parametrize("curve", ["", "loss: 0.9\nloss: 0.8\n"])
def test_a_final_value_owes_nothing_to_the_parents(curve):
    earlier = trained(f"{curve}loss=0.5\n", LOSS)

    assert trained(f"{curve}loss=0.6\n", LOSS, earlier).objective_value == "0.6"


def test_a_promotion_that_keeps_its_model_is_scored_by_that_model():
    lines = [f"[pykatib] step={n} val_loss=0.{n} strategy=latest\n" for n in (1, 2, 3)]

    promoted = trained("".join(lines), LOSS, trained(lines[0], LOSS))

    assert (promoted.objective_value, promoted.warnings) == ("0.3", None)
    assert promoted.observation.metrics[0].value == "0.3"


def test_a_promotion_that_diverges_has_no_result():
    assert (
        trained("loss=0.4\nloss=nan\n", LOSS, trained("loss=0.5\n", LOSS)).objective_value is None
    )
