import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.metrics.scoring import score
from katib_collector.json_lines import JsonLinesReader


def read(*chunks):
    reader = JsonLinesReader(["loss", "note"])
    points = [point for chunk in chunks for point in reader.feed(chunk, 7)] + reader.finish()
    attempt = reader.describe()
    attempt.closed = True
    return points, attempt


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (b'{"loss": -7.5e-05}\n{"loss": " 0.50"}\n{"loss": 3}', ["-7.5e-05", "0.50", "3"]),
        (b'\xef\xbb\xbf{"loss": 1}\r\n\r\n {"x": "\xff", "loss": 2}\r\n', ["1", "2"]),
        (b'{"loss": 1}\r{"loss": 2}\r', ["1", "2"]),
        (b'{"loss": NaN}\n{"loss": "-Infinity"}\n{"loss": 1e999}', ["nan", "-inf", "inf"]),
        (b'{"kl_loss": 1, "other": {"loss": 2}, "\\ud800": 3}', []),
        (b'{"note": "a \\ud800"}', ["a ?"]),
    ],
)
def test_values(content, values):
    points, attempt = read(content)
    assert [point.value for point in points] == values
    assert not attempt.warnings


@pytest.mark.parametrize(
    "content",
    [
        b'{"train_loss": 0.1, "val_loss": 0.6}',
        b'{"split": "val", "loss": 0.6}\n{"split": "train", "loss": 0.1}',
        b'{"event": "val_epoch", "loss": 0.6}\n{"event": "train_epoch", "loss": 0.1}',
        b'{"mode": "train", "split": "val", "loss": 0.6}\n{"mode": "train", "loss": 0.1}',
        b'{"dataset": "cifar_val", "loss": 0.6}\n{"dataset": "cifar_train", "loss": 0.1}',
        b'{"epoch": 1, "batch": 7, "loss": 0.1}\n{"epoch": 1, "loss": 0.6}',
        b'{"epoch": 1, "step": 7, "loss": 0.1}\n{"epoch": 1, "loss": 0.6}',
        b'{"step": 7, "val_loss": 0.6}\n{"val_loss": 0.7}\n{"val_loss": 0.8}',
        b'{"step": 7, "loss": 0.6}\n{"loss": 0.7}',
        b'{"train": {"loss": 0.1}, "validation": {"loss": 0.6}}',
        b'{"fold": 0, "loss": 0.1}\n{"fold": 1, "loss": 1.1}\n{"loss": 0.6}',
    ],
)
def test_values_are_labelled_as_in_text(content):
    assert score([read(content)[1]], ["loss"], "min").objective_value == "0.6"


@pytest.mark.parametrize(
    ("fields", "others"),
    [
        ({"epoch": 1, "step": 9}, {"epoch": 0}),
        ({"step": 9, "split": "val"}, {"split": "val"}),
        ({"epoch": 1, "batch": 32}, {}),
        ({"dataset": "mnist", "task": "classification"}, {}),
        ({"status": "training", "run": "test"}, {"status": "done"}),
    ],
)
def test_a_first_and_a_last_record_with_other_keys_do_not_displace_the_curve(fields, others):
    curve = [{**fields, "loss": loss} for loss in (0.8, 0.3, 0.7)]
    first, last = [{**others, "loss": 2.3}], [{**others, "loss": 0.7}]

    for records in (first + curve, curve + last, first + curve + last):
        _, attempt = read("\n".join(map(json.dumps, records)).encode())
        assert score([attempt], ["loss"], "min").objective_value == "0.3"


@pytest.mark.parametrize("value", ["null", "true", "[0.5]", '{"a": 1}', '"0,5"', '""', '"1_0"'])
def test_objective_that_is_no_number_is_skipped_and_explained(value):
    result = score([read(b'{"loss": %b}' % value.encode())[1]], ["loss"], "latest")
    assert result.objective_value is None
    assert "not one plain number" in result.message


def test_bad_lines_are_skipped_and_counted():
    content = b'{"loss": 1}\nepoch 2\n[1]\n' + b"[" * 100_000 + b'\n{"loss": 2}\n{"loss": 0.'
    points, attempt = read(content)
    assert [point.value for point in points] == ["1", "2"]
    assert "4 in all, the first being line 2" in attempt.warnings[0]


@pytest.mark.parametrize(
    ("stamp", "micros"),
    [
        (1638422847.28721, 1638422847287210),
        ("1638422847.5", 1638422847500000),
        ("2021-12-02T14:27:27.5+09:00", 1638422847500000),
        ("yesterday", 7),
        (1e300, 7),
    ],
)
def test_time_and_step(stamp, micros):
    (point,), _ = read(json.dumps({"loss": 1, "timestamp": stamp, "global_step": "4"}).encode())
    assert (point.time_micros, point.step) == (micros, 4)


def test_the_last_line_is_the_latest_whatever_its_time():
    _, attempt = read(b'{"loss": 1, "timestamp": 200}\n{"loss": 2, "timestamp": 100}')
    assert score([attempt], ["loss"], "latest").objective_value == "2"


def test_memory_stays_flat_on_an_endless_line():
    chunks = [b'{"loss": 1, "pad": "', *[b"x" * 65536] * 160, b'"}\n{"loss": 2}\n']
    tracemalloc.start()
    points, _ = read(*chunks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [point.value for point in points] == ["2"]
    assert peak < 2**21


PIECES = [b'{"loss": 0.5}', b'{"loss":', b'"\xc3\xa9"', b"}", b"\n", b"\r\n", b"1e3", b"\xff"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4)), st.integers(1, 20))
def test_chunking_changes_nothing(pieces, size):
    content = b"".join(pieces)
    assert read(*(content[at : at + size] for at in range(0, len(content), size))) == read(content)
