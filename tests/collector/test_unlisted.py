"""The values in a JSON file that the objective does not list are recorded, and change no result."""

import json
from hashlib import sha256

import pytest

import pykatib
from katib_api.jobs.pod_layout import SIGTERM_EXIT_CODE
from katib_api.metrics import unlisted
from katib_api.metrics.scoring import score_objective
from katib_api.metrics.summary import decode_summary, encode_summary
from katib_api.models.tuning import Objective
from katib_api.rpc.results_pb2 import AttemptRef
from katib_collector.json_lines import JsonLinesReader
from katib_collector.metrics_file import MetricsFile

LOSS = Objective(type="minimize", objective_metric_name="loss")


def read(*records, number=1, code=0, rule=2, keeps=True):
    reader = JsonLinesReader(["loss"], rule, keeps_unlisted=keeps)
    points = reader.feed("".join(json.dumps(record) + "\n" for record in records).encode())
    attempt = reader.describe()
    attempt.ref.CopyFrom(AttemptRef(pod="chief", pod_uid="chief", number=number))
    attempt.closed, attempt.exit_code = True, code
    return attempt, points


def values(*attempts):
    return {m.name: m.value or m.min for m in score_objective(attempts, LOSS).metrics}


def test_each_name_keeps_its_last_value_and_its_label():
    attempt, points = read(
        {"epoch": 0, "split": "val", "loss": 0.5, "f1": 0.9, "message": "text is not a metric"},
        {"epoch": 1, "split": "val", "loss": 0.6, "f1": 0.7, "sizes": [1], "done": None},
        {"step": 7, "split": "train", "f1": 1, "_unscored": {"model": "é" * 999, "a/b": 2}},
    )

    assert values(attempt) == {
        "loss": "0.5",
        "epoch": "1",
        "val loss": "0.6",
        "val f1": "0.7",
        "train f1": "1",
        "model": "é" * 199 + "…",
        "a/b": "2",
    }
    (f1,) = (series.id for series in attempt.unlisted if series.metric == "val f1")
    assert [(p.step, p.value) for p in points if p.series_id == f1] == [(0, "0.9"), (1, "0.7")]
    (epoch,) = (series.id for series in attempt.unlisted if series.metric == "epoch")
    assert epoch not in {point.series_id for point in points}


def test_an_objective_of_two_splits_in_one_curve_is_warned_of():
    val, train = ({"loss": 1, "_unscored": {"phase": phase}} for phase in ("val", "train"))

    assert not read(val, val, {"f1": 1, "_unscored": {"phase": "train"}})[0].warnings
    (warning,) = score_objective([read(val, train, val)[0]], LOSS).warnings
    assert '"loss" is reported for both "val" and "train"' in warning


def test_a_missing_objective_is_told_the_nested_names():
    attempt, _ = read({"_unscored": {"val/loss": 1, "note": "text"}})

    assert 'Names seen: "val/loss". The nearest' in score_objective([attempt], LOSS).message


@pytest.mark.parametrize("rule", [1, 2])
def test_an_attempt_with_only_unlisted_values_does_not_displace_the_result(rule):
    def result(keeps):
        first, _ = read({"loss": 0.5, "f1": 1}, code=1, rule=rule, keeps=keeps)
        second, _ = read({"restored": 1}, number=2, rule=rule, keeps=keeps)
        found = score_objective([first, second], LOSS)
        return found.objective_value, found.warnings, found.origins

    assert result(keeps=True) == result(keeps=False) and result(keeps=True)[0] == "0.5"


@pytest.mark.parametrize(("code", "more"), [(1, {}), (SIGTERM_EXIT_CODE, {"rows": "9"})])
def test_an_evicted_attempts_values_count_and_a_crashed_ones_do_not(code, more):
    first, _ = read({"rows": 9, "f1": 0.1}, code=code)
    second, _ = read({"loss": 0.5, "f1": 0.2}, number=2)

    assert values(first, second) == {"loss": "0.5", "f1": "0.2", **more}


def test_the_limits_are_named_and_spare_the_objective(monkeypatch):
    monkeypatch.setattr(unlisted, "MOST_POINTS", 60)
    many = {f"class_{n}": n for n in range(80)}

    attempt, points = read({**many, "loss": 2}, {**many, "class_49": -1, "loss": 1})

    found = values(attempt)
    assert (len(found), found["loss"], found["class_49"], len(points)) == (51, "1", "-1", 62)
    names, curves = attempt.warnings
    assert '"class_50" is not recorded' in names and "end after 60 points" in curves


def test_a_summary_gives_them_up_before_the_result():
    attempt, _ = read({"loss": 1} | {sha256(bytes(n)).hexdigest(): n for n in range(50)})

    assert values(*decode_summary(encode_summary([attempt]))) == {"loss": "1"}
    small, _ = read({"loss": 1, "f1": 2})
    assert values(*decode_summary(encode_summary([small]))) == {"loss": "1", "f1": "2"}


def test_points_of_a_file_that_is_written_anew_count_for_no_series(tmp_path):
    file = tmp_path / "metrics.jsonl"
    followed = MetricsFile(file, lambda: JsonLinesReader(["loss"], keeps_unlisted=True))
    points = []
    for content in ('{"loss": 1, "a": 2, "b": 3}\n', '{"c": 4, "loss": 5}\n'):
        file.write_text(content)
        points += [point for chunk in followed.read() for point in chunk]

    attempt = followed.describe()
    names = {series.id: series.metric for series in (*attempt.series, *attempt.unlisted)}
    kept = {(names[p.series_id], p.value) for p in points if p.series_id in names}
    assert kept == {("loss", "5"), ("c", "4")}


def test_a_timestamp_among_a_functions_values_does_not_reorder_them(tmp_path, monkeypatch):
    monkeypatch.setenv("KATIB_METRICS_FILE", str(file := tmp_path / "metrics.jsonl"))
    monkeypatch.setenv("KATIB_METRIC_NAMES", "loss")
    pykatib.report(loss=1.5, timestamp=1_700_000_000)
    pykatib.report(loss=1, timestamp=1_600_000_000)

    attempt, _ = read(*map(json.loads, file.read_text().splitlines()))

    latest = {m.name: m.latest for m in score_objective([attempt], LOSS).metrics}
    assert latest == {"loss": "1", "timestamp": "1600000000"}
