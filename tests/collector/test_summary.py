import copy
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.metrics.scoring import score
from katib_api.metrics.summary import decode_summary, encode_summary
from tests.collector.attempt_builders import attempt

# What the kubelet leaves of a message in a pod of six containers.
SHARE = 12 * 1024 // 6
MANY = ("acc", *(f"additional_metric_{n}" for n in range(200)))


def objective_values(attempts):
    return [score(attempts, ["acc"], s).objective_value for s in ("min", "max", "latest")]


def test_an_ordinary_result_is_kept_whole_and_readable():
    attempts = [attempt("acc=0.30000000000000004"), attempt("acc=0 acc=0,5 vål=1", 2)]
    attempts[1].exit_code = 0
    text = encode_summary(attempts)
    assert decode_summary(text) == attempts
    assert '"max":0.30000000000000004' in text


def test_a_crash_loop_keeps_the_attempts_that_matter():
    attempts = [attempt(f"acc={n}", n) for n in range(1, 300)] + [attempt("resumed", 300)]
    untouched = copy.deepcopy(attempts)
    decoded = decode_summary(encode_summary(attempts))
    assert decoded == attempts[-2:]
    assert attempts == untouched


def test_warnings_go_before_additional_metrics():
    wordy = attempt("acc=1 loss=2", metrics=("acc", "loss"))
    wordy.warnings.extend(["é" * 900] * 9)
    text = encode_summary([wordy])
    assert len(text.encode()) <= SHARE
    assert decode_summary(text)[0].series == wordy.series


def test_additional_metrics_go_before_the_objective():
    output = " ".join(f"{name}=0.5" for name in reversed(MANY))
    text = encode_summary([attempt(output, metrics=MANY)])
    assert len(text.encode()) <= SHARE
    scored = score(decode_summary(text), MANY, "max")
    assert scored.objective_value == "0.5"
    assert "did not fit" in scored.warnings[0]


WIDE = [chr(code) for code in range(0x100, 0x700)]


@pytest.mark.parametrize(("length", "fits"), [(3000, True), (4000, False)])
def test_a_text_value_is_kept_whole_or_not_at_all(length, fits):
    attempts = [
        attempt(
            "acc=" + "".join(random.Random(0).choices(WIDE, k=length // 2)), filters=["(acc)=(.*)"]
        )
    ]
    text = encode_summary(attempts)
    assert len(text.encode()) <= 4096
    assert [each.series[0].latest for each in decode_summary(text)] == [
        attempts[0].series[0].latest
    ] * fits


def test_metrics_that_were_asked_for_first_stay_though_they_are_printed_last():
    output = " ".join(f"{name}=1" for name in reversed(MANY))

    (kept,) = decode_summary(encode_summary([attempt(output, metrics=MANY)], by_importance=MANY))

    assert 3 < len(kept.series) < len(MANY)
    assert {series.metric for series in kept.series} == set(MANY[: len(kept.series)])


def test_a_summary_that_the_kubelet_cut_is_nothing():
    text = encode_summary([attempt("acc=0.125"), attempt("acc=0.75", 2)])
    assert not any(decode_summary(text[:length]) for length in range(len(text)))


@pytest.mark.parametrize(
    "text",
    [
        "Traceback (most recent call last):",
        "null",
        "[]",
        '{"attempts": [{"ref": {}}]}',
        '{"pykatibSummary": 2, "attempts": [{"ref": {}}]}',
        '{"pykatibSummary": 1, "attempts": [{}]}',
        '{"pykatibSummary": 1, "attempts": [7, "x"]}',
        '{"pykatibSummary": 1, "attempts": [{"ref": {"number": 1e999}}]}',
        '{"pykatibSummary": 1, "attempts": [{"ref": {}, "series": [{"form": "NEW"}]}]}',
        pytest.param("[" * 4096, id="deep"),
    ],
)
def test_other_text_is_nothing(text):
    assert decode_summary(text) == []


ITEMS = ["acc={}", "acc: {}", "val/acc={}", "train/acc={}", "val/acc: {}", "acc=nan", "acc=0,{}"]
EVERY_ADDITIONAL = " ".join(f"{name}=1" for name in MANY[1:16])
OUTPUTS = st.lists(
    st.builds(str.format, st.sampled_from([*ITEMS, EVERY_ADDITIONAL]), st.integers(0, 99)),
    max_size=4,
).map(" ".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(outputs=st.lists(OUTPUTS, max_size=8), other_pods_output=OUTPUTS)
def test_a_summary_scores_as_its_attempts_do_or_is_nothing(outputs, other_pods_output):
    attempts = [attempt(output, n, metrics=MANY[:16]) for n, output in enumerate(outputs, 1)]
    text = encode_summary(attempts)
    assert len(text.encode()) <= 4096
    if decoded := decode_summary(text):
        other = attempt(other_pods_output, pod="worker")
        assert objective_values(decoded) == objective_values(attempts)
        assert objective_values([*decoded, other]) == objective_values([*attempts, other])
