import math
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.metrics.scoring import identity, is_certain, score
from katib_api.rpc.tfevents_pb2 import Event, Summary, Tensor, Value
from katib_collector.events import EventReader
from tests.collector.event_bytes import record, scalar

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def read(*chunks):
    reader = EventReader(["loss"])
    points = [point for chunk in chunks for point in reader.feed("file", chunk)]
    points += reader.finish("file")
    return [value for _, value, _, _ in points], list(reader.describe().warnings)


def result(runs, metric, strategy="max"):
    """Score `{folder: {tag: value}}`."""
    reader = EventReader([metric], root="/logs")
    for folder, tags in runs.items():
        for tag, value in tags.items():
            reader.feed(f"{folder}/file".lstrip("/"), scalar(tag, value))
    attempt = reader.describe()
    attempt.closed = True
    return score([attempt], [metric], strategy)


def shaped(*sizes):
    return Tensor.Shape(dimensions=[Tensor.Dimension(size=size) for size in sizes])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.9, "0.9"),
        (0.0, "0.0"),
        (3.2e-7, "3.2e-07"),
        (16777215.0, "16777215.0"),
        (float("nan"), "nan"),
        (Tensor(type=Tensor.FLOAT32, float_val=[0.9]), "0.9"),
        (Tensor(type=Tensor.FLOAT32, float_val=[0.9], shape=shaped(1, 1)), "0.9"),
        (Tensor(type=Tensor.FLOAT32, tensor_content=struct.pack("<f", 0.9)), "0.9"),
        (Tensor(type=Tensor.FLOAT32), "0.0"),
        (Tensor(type=Tensor.FLOAT64, double_val=[0.1 + 0.2]), "0.30000000000000004"),
        (Tensor(type=Tensor.FLOAT64, tensor_content=struct.pack("<d", 0.9)), "0.9"),
        (Tensor(type=Tensor.FLOAT16, tensor_content=struct.pack("<e", 0.9)), "0.9"),
        (Tensor(type=Tensor.FLOAT16, half_val=[0x3B33]), "0.9"),
        (Tensor(type=Tensor.BFLOAT16, half_val=[0x3F40]), "0.75"),
        (Tensor(type=Tensor.INT32, int_val=[-3]), "-3"),
        (Tensor(type=Tensor.INT64, tensor_content=struct.pack("<q", 2**60 + 1)), str(2**60 + 1)),
    ],
)
def test_a_scalar_is_read_in_any_encoding(value, expected):
    assert read(scalar("loss", value)) == ([expected], [])


@seeded
@given(st.floats(width=32, allow_nan=False, allow_subnormal=False))
def test_a_float32_is_formatted_as_numpy_formats_it(number):
    (text,), _ = read(scalar("loss", number))
    assert np.float32(text) == np.float32(number)
    if not number.is_integer():
        assert float(text) == float(str(np.float32(number)))


def test_so_is_each_float32_at_which_the_precision_changes():
    powers = np.float32(2.0) ** np.arange(-149, 23, dtype=np.float32)
    numbers = [*np.nextafter(powers, np.float32(0)), *np.nextafter(powers, np.float32("inf"))]
    texts, _ = read(*(scalar("loss", float(number)) for number in numbers))
    assert [float(text) for text in texts] == [float(str(number)) for number in numbers]


def test_a_power_of_two_keeps_its_value_though_the_gap_below_it_is_narrower():
    powers = [sign * 2.0**exponent for exponent in range(-149, 0) for sign in (1, -1)]
    texts, _ = read(b"".join(scalar("loss", power) for power in powers))
    assert [float(np.float32(text)) for text in texts] == powers
    assert max(map(len, texts)) <= len("-1.23456789e-30")


def test_scalars_of_all_kinds_and_tags_keep_their_order_and_steps():
    merged = [
        Value(tag=b"acc", simple_value=1),
        Value(tag=b"loss", tensor=Tensor(type=Tensor.FLOAT32, shape=shaped(3))),
        Value(tag=b"other", simple_value=0.3),
        Value(tag=b"loss", tensor=Tensor(type=Tensor.FLOAT64, double_val=[1 / 3])),
    ]
    records = [
        scalar("loss", 1 / 3, step=1),
        record(Event(step=2).SerializeToString()),
        record(Event(step=3, summary=Summary(values=merged)).SerializeToString()),
        scalar("acc", Tensor(type=Tensor.INT32, int_val=[0]), step=4),
        scalar("loss", -math.inf, step=5),
        scalar("acc", 0.9, step=6),
    ]

    points = EventReader(["loss", "acc"]).feed("file", b"".join(records))

    assert [point[:3] for point in points] == [
        (1, "0.33333334", 1),
        (2, "1.0", 3),
        (1, "0.3333333333333333", 3),
        (2, "0", 4),
        (1, "-inf", 5),
        (2, "0.9", 6),
    ]


@seeded
@given(st.lists(st.tuples(st.sampled_from(["a", "b"]), st.floats(width=32), st.integers(0, 3))))
def test_a_chunk_is_accumulated_as_its_records_would_be_one_by_one(events):
    records = [scalar(tag, number, at=at) for tag, number, at in events]
    together, apart = EventReader(["a", "b"]), EventReader(["a", "b"])

    points = together.feed("file", b"".join(records))

    assert points == [point for one in records for point in apart.feed("file", one)]
    assert together.describe() == apart.describe()


@pytest.mark.parametrize(
    "tensor",
    [
        Tensor(type=Tensor.FLOAT32, float_val=[0.1], shape=shaped(30, 3)),
        Tensor(type=Tensor.FLOAT32, shape=shaped(0)),
        Tensor(type=Tensor.FLOAT32, tensor_content=b"12345678"),
        Tensor(type=7, tensor_content=b"text"),
    ],
)
def test_a_tensor_that_is_not_one_number_is_skipped(tensor):
    assert read(scalar("loss", tensor), scalar("loss", 0.5)) == (["0.5"], [])


@pytest.mark.parametrize(
    ("runs", "metric", "name"),
    [
        ({"": {"loss": 1, "loss_scale": 2, "loss_1": 3, "epoch_loss": 4}}, "loss", "loss"),
        ({"train": {"epoch_accuracy": 1}}, "accuracy", "train/epoch_accuracy"),
        ({"test": {"accuracy_1": 1, "accuracy_top5": 2}}, "accuracy", "test/accuracy_1"),
        ({"": {"train/loss": 1}, "train": {"loss": 2}}, "train/loss", "train/loss"),
        ({"train": {"loss": 1}, "pretrain": {"loss": 2}}, "train/loss", "train/loss"),
        ({"a/b": {"c/loss": 1}, "b": {"c/loss": 2}}, "a/b/c/loss", "a/b/c/loss"),
        ({"": {"loss": 1}}, "logs/loss", "loss"),
        ({"train": {"epoch_a": 1}, "validation": {"epoch_a": 2}}, "train/a", "train/epoch_a"),
        ({"train": {"epoch_a": 2}, "validation": {"epoch_a": 1}}, "val_a", "validation/epoch_a"),
        ({"train": {"a": 2}, "validation": {"a": 1}}, "a", "validation/a"),
        ({"": {"a": 2}, "eval": {"a": 1}}, "a", "eval/a"),
        ({"train": {"a": 2}, "test": {"a": 1}}, "a", "test/a"),
        (
            {"0101-12/train": {"a": 2}, "0101-12/val": {"a": 1}, "test": {"a": 3}},
            "a",
            "0101-12/val/a",
        ),
        ({"Loss_train": {"Loss": 2}, "Loss_val": {"Loss": 1}}, "loss", "Loss_val/Loss"),
        ({"": {"Loss/train": 2, "Loss/test": 1}}, "Loss", "Loss/test"),
        ({"": {"a": 1}, "hparams-17.5": {"a": 2}}, "a", "a"),
        ({"one": {"a": 2}, "two": {"a": 1}}, "two/a", "two/a"),
    ],
)
def test_which_tag_and_run_count(runs, metric, name):
    scored = result(runs, metric)
    assert (scored.objective_value, scored.origins[0].name) == ("1.0", name)
    assert scored.warnings == []


@pytest.mark.parametrize(
    ("runs", "names"),
    [
        ({"": {"epoch_a": 1, "a_1": 2}}, ["a_1", "epoch_a"]),
        ({"one": {"a": 2}, "two": {"a": 1}}, ["one/a", "two/a"]),
        (
            {"x/validation": {"a": 2}, "y/validation": {"a": 1}},
            ["x/validation/a", "y/validation/a"],
        ),
        ({"fold_0": {"a": 2}, "fold_1": {"a": 1}}, ["fold_0/a"]),
    ],
)
def test_series_that_fit_equally_are_ambiguous(runs, names):
    scored = result(runs, "a")
    assert (scored.objective_value, scored.reason) == (None, "AmbiguousMetric")
    assert all(f'"{name}"' in scored.message for name in names)


def test_a_missing_tag_gets_the_nearest_with_its_run():
    scored = result({"validation": {"epoch_accuracy": 1, "epoch_loss": 2}}, "validation/acc")
    assert 'nearest is "validation/epoch_accuracy"' in scored.message


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_another_tag_is_taken_at_the_objectives_step_whichever_file_is_read_first(order):
    files = {
        "a": b"".join(scalar("loss", v, step) for step, v in [(10, 0.9), (20, 0.4), (30, 0.6)]),
        "b": b"".join(scalar("lr", step, step) for step in range(0, 35, 5)),
    }
    reader = EventReader(["loss", "lr"])
    for name in order:
        reader.feed(name, files[name])
    assert score([reader.describe()], ["loss", "lr"], "min").metrics[1].value == "20.0"


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_latest_across_files_goes_by_date_not_by_order_of_reading(order):
    files = {"a": scalar("loss", 0.7, at=30), "b": scalar("loss", 0.9, at=20)}
    reader = EventReader(["loss"])
    for name in order:
        reader.feed(name, files[name])
    assert reader.describe().series[0].latest == "0.7"


def test_latest_within_a_file_goes_by_order_when_the_clock_steps_back():
    reader = EventReader(["loss"])
    points = reader.feed("a", scalar("loss", 0.9, step=1, at=30) + scalar("loss", 0.7, 2, at=20))
    assert [step for _, _, step, _ in points] == [1, 2]
    assert reader.describe().series[0].latest == "0.7"


def test_nothing_of_one_record_is_carried_into_the_next():
    ends_in_nonsense = record(scalar("loss", 0.1, step=7, at=90)[12:-4] + b"\xff")
    undated = scalar("loss", 0.3, step=0, at=0)
    data = scalar("loss", 0.5, step=5, at=30) + ends_in_nonsense + undated
    points = EventReader(["loss"]).feed("a", data)
    assert [point[1:] for point in points] == [("0.5", 5, 30_000_000), ("0.3", 0, 30_000_000)]


FIRST, MIDDLE, LAST = (scalar("loss", value, at=1) for value in (0.25, 0.5, 0.75))


@pytest.mark.parametrize("position", range(len(MIDDLE)))
def test_one_bad_byte_costs_one_record(position):
    damaged = bytearray(MIDDLE)
    damaged[position] ^= 0x10
    values, warnings = read(FIRST + damaged + LAST)
    assert values == ["0.25", "0.75"]
    assert "Damaged" in warnings[0]


@pytest.mark.parametrize(
    "damage",
    [MIDDLE[:5], MIDDLE[:20], record(b"x" * 1000)[:30], bytes(5000), record(b"\xff not an event")],
    ids=["half a header", "half a record", "half a long record", "a hole", "not an event"],
)
def test_records_after_damage_are_read(damage):
    assert read(FIRST + damage + LAST)[0] == ["0.25", "0.75"]
    assert read(FIRST + damage)[0] == ["0.25"]


def test_a_record_that_lacks_only_a_last_byte_of_zero_is_not_whole_yet():
    records = (scalar("loss", 0.5, step, at=1) for step in range(10_000))
    ends_in_zero = next(data for data in records if data.endswith(b"\0"))
    assert EventReader(["loss"]).feed("file", ends_in_zero[:-1]) == []
    assert read(ends_in_zero[:-1], b"\0") == (["0.5"], [])


@pytest.mark.parametrize(("field", "warns"), [(b"\x22", False), (b"\x2a", True)])
def test_an_oversized_record_is_skipped_with_a_warning_if_it_is_a_summary(field, warns):
    data = FIRST + record(b"\x09" + bytes(8) + field + bytes(5 * 2**20)) + LAST
    values, warnings = read(*(data[at : at + 65536] for at in range(0, len(data), 65536)))
    assert values == ["0.25", "0.75"]
    assert ["over 4 MiB" in warning for warning in warnings] == [True] * warns


@seeded
@given(
    st.lists(st.sampled_from([FIRST, LAST, MIDDLE[:7], MIDDLE[:25]]) | st.binary(max_size=20)),
    st.integers(1, 60),
)
def test_every_good_record_is_read_whatever_the_chunks_and_the_damage(parts, size):
    data = b"".join(parts)
    whole = read(data)
    assert whole[0] == [{FIRST: "0.25", LAST: "0.75"}[p] for p in parts if p in (FIRST, LAST)]
    assert read(*(data[at : at + size] for at in range(0, len(data), size))) == whole


def test_a_tag_at_the_top_is_not_certain_as_an_evaluation_may_follow():
    """An Estimator writes its training loss there, which must not stop a trial early."""
    reader = EventReader(["loss"])
    for folder in ("", "a/eval/", "b/eval/"):
        reader.feed(f"{folder}events.out.tfevents.1", scalar("loss", 1))

    top, first, second = reader.describe().series

    assert (is_certain(top, rule=2), is_certain(first, rule=2)) == (False, True)
    assert identity(top, 2) != identity(first, 2) == identity(second, 2)
