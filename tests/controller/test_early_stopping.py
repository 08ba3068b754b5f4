import pytest

from katib_api.metrics.scoring import is_certain
from katib_api.models.tuning import Objective, StoppingRule
from katib_api.rpc.results_pb2 import Attempt, AttemptRef, Series
from katib_controller.curves.live_series import LiveSeries, is_outranked
from katib_controller.early_stopping.decision import why_stop
from tests.collector.attempt_builders import attempt

OBJECTIVE = Objective(type="minimize", objective_metric_name="loss", additional_metric_names=["lr"])


def series(metric, *values):
    finite = [float(value) for value in values if value != "nan"]
    bounds = {"min": min(finite), "max": max(finite)} if finite else {}
    return Series(metric=metric, name=metric, count=len(values), latest=str(values[-1]), **bounds)


def rule(value, step=0, name="loss", comparison="greater"):
    return StoppingRule(name=name, value=str(value), comparison=comparison, start_step=step)


RUNGS = [rule(8, 1), rule(4, 3)]
LOW_RATE = rule(0.1, name="lr", comparison="less")


@pytest.mark.parametrize(
    ("rules", "reported", "is_stopped"),
    [
        ([], [series("loss", 9)], False),
        ([rule(5, 2)], [series("loss", 9)], False),
        ([rule(5, 2)], [series("loss", 9, 8)], True),
        ([rule(5, 2)], [series("loss", 9, 8, 7, 6)], True),
        ([rule(5, 2)], [series("loss", 4, 9)], False),
        ([rule(5, 2)], [series("loss", 5, 5)], False),
        ([rule(5)], [series("loss", "nan")], False),
        ([rule(5)], [series("lr", 9)], False),
        (RUNGS, [series("loss", 7, 6)], False),
        (RUNGS, [series("loss", 7, 6, 5)], True),
        ([rule(5), LOW_RATE], [series("loss", 9), series("lr", 0.01, 1)], False),
        ([rule(5), LOW_RATE], [series("loss", 9), series("lr", 1, 0.01)], True),
        ([rule(5), LOW_RATE], [series("loss", 1), series("lr", 0.01)], False),
    ],
)
def test_rules(rules, reported, is_stopped):
    assert (why_stop(rules, reported, OBJECTIVE) is not None) == is_stopped


def test_maximizing_goes_by_the_highest_value():
    objective = Objective(type="maximize", objective_metric_name="loss")
    rules = [rule(5, comparison="less")]

    assert why_stop(rules, [series("loss", 6, 1)], objective) is None
    assert "the best loss is 4.0, which is below 5" in why_stop(
        rules, [series("loss", 4, 1)], objective
    )


def test_trainer_that_has_ended_or_belongs_to_an_earlier_run_is_not_judged():
    def attempt(**fields):
        return Attempt(ref=AttemptRef(pod="a", pod_uid="a"), series=[series("loss", 9)], **fields)

    assert LiveSeries.of([attempt()], run=0).series == [series("loss", 9)]
    assert LiveSeries.of([attempt(closed=True)], run=0).series == []
    assert LiveSeries.of([attempt()], run=1).series == []


@pytest.mark.parametrize(
    ("form", "folder", "expected"),
    [
        (Series.EXACT, "", True),
        (Series.EXACT, "run/validation", True),
        (Series.EXACT, "train", False),
        (Series.FOLDER_AND_TAG, "train", True),
        (Series.COLON, "", False),
        (Series.SUFFIX, "", False),
        (Series.TAG_VARIANT, "validation", False),
    ],
)
def test_only_a_name_that_nothing_can_displace_is_certain(form, folder, expected):
    assert is_certain(Series(form=form, folder=folder), rule=1) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("loss=1", True),
        ("valid's loss: 1", True),
        ("{'eval_loss': 1}", True),
        ("loss: 1", False),
        ("train loss=1", False),
        ("epoch 1 batch 5 loss=1", False),
        ("fold 0 val loss=1", False),
    ],
)
def test_a_trial_is_judged_at_once_only_by_a_series_that_is_likely_to_count(output, expected):
    running = attempt(output, metrics=["loss"])
    running.closed = False

    assert LiveSeries.of([running], run=0).is_certain(["loss"]) == expected


def test_steps_before_a_disruption_are_not_taken_for_progress():
    lost, resumed = attempt("acc=0.5\nacc=0.9", code=143), attempt("acc=0.4", run=1, uid="new")
    resumed.closed = False

    live = LiveSeries.of([lost, resumed], run=1).series

    assert (sum(one.count for one in live), max(one.max for one in live)) == (1, 0.9)


def test_a_training_loss_gives_way_once_a_peer_has_validated():
    def identities(output):
        running = attempt(output, metrics=["loss"])
        running.closed = False
        return LiveSeries.of([running], run=0).identities(["loss"])

    training, validated = identities("loss=1"), identities("loss=1\nval loss=2")

    assert is_outranked(training, training | validated)
    assert not is_outranked(validated, training | validated)
