from itertools import permutations

import pytest

from katib_api.metrics.scoring import MetricSummary, counted_series, score
from tests.collector.attempt_builders import attempt

BOTH = ("acc", "loss")


@pytest.mark.parametrize(
    ("attempts", "expected", "warning"),
    [
        pytest.param([attempt("acc=0.9"), attempt("acc=0.5", 2)], "0.5", None, id="restarted"),
        pytest.param(
            [attempt("acc=0.9"), attempt("acc=0.5", 2), attempt("nothing to do", 3)],
            "0.5",
            "earlier attempt",
            id="resumed from a final checkpoint",
        ),
        pytest.param(
            [attempt("acc=0.9", 3, uid="z"), attempt("acc=0.5", 1, uid="a", start=10)],
            "0.5",
            None,
            id="pod made again",
        ),
        pytest.param(
            [attempt("acc=0.9", 1, start=10), attempt("acc=0.5", 2, start=5)],
            "0.5",
            None,
            id="clock set back",
        ),
        pytest.param(
            [attempt("acc=0.9"), attempt("acc=0.5", pod="worker")], "0.9", None, id="pooled"
        ),
        pytest.param(
            [attempt("acc=0.9"), attempt("no result", run=1, uid="new")], None, None, id="new run"
        ),
        pytest.param(
            [attempt("acc=0.5"), attempt("acc: 0.9", pod="worker")],
            "0.5",
            None,
            id="equals in one pod silences colons in all",
        ),
        pytest.param(
            [attempt("acc=0.5"), attempt("restored, acc: 0.9", 2)],
            "0.5",
            "earlier attempt",
            id="equals in one attempt silences colons in all",
        ),
        pytest.param(
            [attempt("val/acc=0.5"), attempt("train/acc=0.9", pod="worker")],
            "0.5",
            None,
            id="validation in one pod silences training in all",
        ),
        pytest.param(
            [attempt("acc=0.5\nacc=0.95", code=143), attempt("acc=0.7", 2)],
            "0.95",
            None,
            id="told to stop, and resumed",
        ),
        pytest.param(
            [attempt("acc=0.5\nacc=0.95", code=143), attempt("acc=0.7", run=1, uid="new")],
            "0.95",
            None,
            id="evicted, and resumed in a new run",
        ),
        pytest.param(
            [attempt("acc=0.95", code=None), attempt("acc=0.7", run=1, uid="new")],
            "0.95",
            None,
            id="killed with its node",
        ),
        pytest.param(
            [attempt("acc=0.95", code=None), attempt("acc=0.7", 2)],
            "0.7",
            None,
            id="killed for want of memory",
        ),
        pytest.param(
            [attempt("acc=0.95", code=143), attempt("acc=0.99", 2), attempt("acc=0.7", 3)],
            "0.95",
            None,
            id="evicted, then crashed",
        ),
        pytest.param(
            [attempt("acc=0.95", code=143, rule=1), attempt("acc=0.7", 2, rule=1)],
            "0.7",
            None,
            id="under the first rule only the last counts",
        ),
        pytest.param([attempt("acc=0.9"), attempt("acc=nan", 2)], None, None, id="then diverged"),
        pytest.param([attempt("acc=0.9"), attempt("acc=0,5", 2)], None, "0,5", id="then garbled"),
    ],
)
def test_which_attempts_count(attempts, expected, warning):
    for shuffled in permutations(attempts):
        scored = score(shuffled, ["acc"], "max")
        assert scored.objective_value == expected
        assert [warning in text for text in scored.warnings] == ([True] if warning else [])


def test_an_attempt_that_starts_over_does_not_double_the_curve():
    attempts = [attempt("acc=0.5\nacc=0.6", code=143), attempt("acc=0.5\nacc=0.6\nacc=0.7", 2)]
    assert [series.count for _, series in counted_series(attempts)] == [3]


def test_another_metric_comes_from_the_attempt_that_gave_the_objective():
    attempts = [
        attempt("acc=0.95 loss=2\nacc=0.8 loss=3", code=143, metrics=BOTH),
        attempt("acc=0.7 loss=1", 2, metrics=BOTH),
    ]
    assert float(score(attempts, BOTH, "max").metrics[1].value) == 2


def test_attempts_are_never_mixed_within_a_pod():
    attempts = [attempt("acc=0.9 loss=3", metrics=BOTH), attempt("loss=1", 2, metrics=BOTH)]
    scored = score(attempts, BOTH, "max")
    assert scored.metrics == [MetricSummary("acc"), MetricSummary("loss", "1", "1", "1")]
    assert scored.reason == "MetricsUnavailable"
    assert "Only an earlier attempt" in scored.message


def test_pooled_pods_give_the_extremes_of_all_and_the_newest_value():
    attempts = [attempt("acc=0.1 acc=0.9", start=5), attempt("acc=0.5", pod="a-worker", start=6)]
    assert score(attempts, ["acc"], "latest").metrics == [MetricSummary("acc", "0.1", "0.9", "0.5")]
    assert [each.ref.pod for each, _ in counted_series(attempts)] == ["chief", "a-worker"]


def test_a_missing_additional_metric_is_only_a_warning():
    scored = score([attempt("acc=0 losss=1", metrics=BOTH)], BOTH, "min")
    assert (scored.objective_value, scored.reason, scored.message) == ("0", "", "")
    assert scored.metrics[1] == MetricSummary("loss", "unavailable", "unavailable", "unavailable")
    assert 'nearest is "losss"' in scored.warnings[0]


def test_an_open_attempt_is_scored_as_far_as_it_got():
    running = attempt("acc=0.5")
    running.closed = False
    scored = score([running], ["acc"], "max")
    assert scored.objective_value == "0.5"
    assert "not seen to end" in scored.warnings[0]


def test_no_attempt_at_all():
    scored = score([], ["acc"], "max")
    assert (scored.objective_value, scored.reason) == (None, "MetricsUnavailable")
    assert counted_series([]) == []
