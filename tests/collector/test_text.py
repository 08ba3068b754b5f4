import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.metrics.scoring import counted_series, score
from katib_collector.text import TextReader

KATIB_FILTER = r"([\w|-]+)\s*=\s*([+-]?\d*(\.\d+)?([Ee][+-]?\d+)?)"
NO_EXPONENT = r"(\w+)=((-?\d+)(\.\d+)?)"


def read(*chunks, metrics=("loss",), filters=(), rule=2):
    reader = TextReader(metrics, filters, rule)
    points = [point for chunk in chunks for point in reader.feed(chunk)] + reader.finish()
    attempt = reader.describe()
    attempt.closed, attempt.source = True, "the output"
    return points, attempt


def values(output, metric="loss", filters=()):
    """The values that count, in order."""
    points, attempt = read(output, metrics=[metric], filters=filters)
    counted = {series.id for _, series in counted_series([attempt])}
    return [point.value for point in points if point.series_id in counted]


def result(output, metrics=("loss",), strategy="min", filters=()):
    return score([read(output, metrics=metrics, filters=filters)[1]], metrics, strategy)


def in_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.parametrize(
    ("output", "steps"),
    [
        (b"loss=2\nepoch 3 loss=1\n", [None, 3]),
        (b"loss=2 step=7\n{'loss': 1, 'global_step': 8}\n", [7, 8]),
        (b"Epoch [5/9] loss=1 (best epoch 3)\n", [5]),
        (b"EPOCH 4\n---\nloss=2\nEpoch: 5, best epoch: 4\nsaved\nloss=1\n", [4, 5]),
        (b"Epoch 2/9\n4/4 - 1s/epoch - 2ms/step - loss: 1\n", [2]),
        (b"Epoch 2/9\nstep 70 loss=1\n", [70]),
        (b"epochs=9 max_epoch=9\nloss=1, seconds per step: 2\n", [None]),
    ],
)
def test_a_values_step_is_on_its_line_or_is_the_last_epoch_above(output, steps):
    for size in (1, len(output)):
        assert [point.step for point in read(*in_chunks(output, size))[0]] == steps


@pytest.mark.parametrize("number", ["-7.5e-05", "888.33", "5.e-3", ".5", "+1E3", "2"])
@pytest.mark.parametrize("separator", ["=", " = ", ": ", ":"])
def test_the_whole_number_is_read(number, separator):
    assert result(f"m{separator}{number}\n".encode(), ["m"]).objective_value == number


@pytest.mark.parametrize(
    "output",
    [
        b"|loss=0.5|",
        b"[loss=0.5, acc=0.9]",
        b"acc=0.9,loss=0.5,7 left",
        b"acc=0.9/loss=0.5",
        b"training...loss=0.5.",
        b"\x1b[1;32mloss\x1b[0m=\x1b[33m0.5\x1b(B\x1b[m",
        b"loss=0.5\r\n",
        b"\xff\xfeloss=0.5\xc3\n",
        "損失loss=0.5".encode(),
        b"loss=tensor(0.5)",
        b"loss=tensor(0.5, device='cuda:0', grad_fn=<NllLossBackward0>)",
        b"loss=tensor([0.5])",
        b"loss=tf.Tensor(0.5, shape=(), dtype=float32)",
        b"loss=np.float32(0.5)",
        b"{'loss': 0.5}",
        b'{"loss": 0.5}',
        b"{'loss': '0.5'}",
        b"train/loss=0.3 loss=0.5 aux.loss=0.9",
        b"kl_loss=0.3 loss=0.5 loss_scale=128 --loss=1 top-loss=2",
        b"loss: 0.1\nloss=0.5\nloss: 0.2\n",
        b"loss=mse\nloss = f(x)\nloss==1\nloss>=2\nloss=info\nloss: 0.5",
        b"Tensor('loss:0')\nloss:\nloss: 0.5",
    ],
)
def test_ordinary_ways_to_print_one_value(output):
    assert values(output) == ["0.5"]
    assert result(output).warnings == []


def test_a_keras_progress_line():
    metrics = result(b"12/12 - 1s - loss: 0.41 - val_loss: 3.2e-04\n", ["loss", "val_loss"]).metrics
    assert [float(metric.latest) for metric in metrics] == [0.41, 0.00032]


@pytest.mark.parametrize("name", ["val/loss", "Validation accuracy", "acc@1", "a+b", "точность"])
def test_any_name_can_be_a_metric(name):
    assert values(f"epoch 1 {name}=0.5\n".encode(), name) == ["0.5"]


@pytest.mark.parametrize("name", ["val/loss", "eval.loss", "val_loss", "policy/loss"])
def test_a_sole_name_that_has_the_metric_in_it_is_used_and_named(name):
    scored = result(f"{name}=0.3\n".encode())
    assert (scored.objective_value, scored.origins[0].name) == ("0.3", name)


@pytest.mark.parametrize("line", [b"fold%d/loss=1\n", b"net%d loss=1\n"])
def test_endless_names_do_not_make_endless_series(line):
    _, attempt = read(b"".join(line % n for n in range(1000)))
    assert len(attempt.series) < 10
    assert score([attempt], ["loss"], "min").objective_value is None


@pytest.mark.parametrize(
    "output",
    [
        b"\rloss=0.1\rloss=0.2\rloss=0.5\n",
        b"loss=0.1\rloss=0.5\r\r\n",
        b"loss=0.1\rloss=0.5\r        \r",
        b"loss=0.1\x1b[2K\x1b[1Gloss=0.5\n",
        b"loss=0.1" + b"\b" * 8 + b"\rloss=0.5\n",
        b"loss=0.1" + b"\b" * 8 + b"loss=0.5" + b"\b" * 2 + b"\n",
        b"loss=0.1\b\b\b0.5\n",
        pytest.param(b"\rloss=0.1 " * 100_000 + b"\rloss=0.5\n", id="hours of reframe"),
        pytest.param((b"loss=0.1" + b"\b" * 8) * 50_000 + b"loss=0.5", id="hours of backspaces"),
    ],
)
def test_only_the_last_frame_of_a_line_counts(output):
    assert values(output) == ["0.5"]


@pytest.mark.parametrize(
    "item",
    [
        "loss=1,234",
        "loss=0,5",
        "loss=1.234,5",
        "loss=1.2.3",
        "loss=1_000",
        "loss=0x1F",
        "loss=1'234.5",
        "loss=1\N{NARROW NO-BREAK SPACE}234.5",
        "loss=1.5D-03",
        "loss=3.2e\N{MINUS SIGN}04",
        "loss: 98/100",
        "loss: 12:30",
    ],
)
def test_part_of_a_number_is_never_a_value(item):
    scored = result(f"val/loss: 7\n{item}\n".encode())
    assert (scored.objective_value, scored.reason) == (None, "MetricsUnavailable")
    assert f'"{item}"' in scored.message
    assert f'"{item}"' in scored.warnings[0]


def test_a_list_is_not_a_value():
    assert values(b"loss=tensor([0.5, 0.6])\nloss=[0.5, 0.6]\n") == []


@pytest.mark.parametrize("value", ["nan", "NaN", "inf", "-inf", "1e999", "tensor(nan)", "", " a=1"])
@pytest.mark.parametrize("strategy", ["min", "max", "latest"])
def test_a_value_that_is_not_finite_is_never_the_result(value, strategy):
    line = f"loss={value}\n".encode()
    scored = result(line, strategy=strategy)
    assert (scored.objective_value, scored.reason) == (None, "Diverged")
    assert scored.metrics[0].min == scored.metrics[0].max == "unavailable"

    scored = result(b"loss=0.5\n" + line, strategy=strategy)
    assert (scored.objective_value, scored.reason) == (None, "Diverged")


def test_a_missing_metric_is_explained():
    noise = b"".join(b"option_%d=1 " % n for n in range(100)) + b"\n" + b"warming up\n" * 20_000
    scored = result(noise + b"epoch=1 top_accuracy=0.9\n", ["accuracy"])
    assert (scored.objective_value, scored.reason) == (None, "MetricsUnavailable")
    for part in ('"accuracy"', "the output", '"epoch"', 'nearest is "top_accuracy"'):
        assert part in scored.message


def test_latest_is_the_last_line_whatever_its_time():
    output = b"2024-01-01T00:00:01.5Z acc=0.9\n2024-01-01T01:00:00+01:00 acc=0.7\n"
    points, attempt = read(output, metrics=["acc"])
    assert [point.time_micros for point in points] == [1704067201_500000, 1704067200_000000]
    assert score([attempt], ["acc"], "latest").objective_value == "0.7"
    assert score([attempt], ["acc"], "max").objective_value == "0.9"


def test_a_line_is_not_read_until_it_ends():
    reader = TextReader(["loss"])
    assert reader.feed(b"loss=3.2") == []
    assert [point.value for point in reader.feed(b"e-04\n")] == ["3.2e-04"]


@pytest.mark.parametrize(
    ("expression", "output", "number"),
    [
        (NO_EXPONENT, b"loss=3.2e-04", "3.2e-04"),
        (KATIB_FILTER, b"loss=5.e-3", "5.e-3"),
        (r"(\w+)=(\d+)", b"loss=0.75", "0.75"),
        (r"(loss).*(\d+\.\d+)", b"loss at 7 is -12.5", "-12.5"),
        (r"(loss)\W+([\d.]+)", b"loss=-0.5", "-0.5"),
        (r"(loss).*([\d.]+)", b"loss=3.2e-04", "3.2e-04"),
    ],
)
def test_a_filter_that_catches_a_part_gets_the_whole_number(expression, output, number):
    scored = result(output, filters=[expression])
    assert scored.objective_value == number
    assert number in scored.warnings[0]


@pytest.mark.parametrize(
    ("expression", "output", "value", "warning"),
    [
        (r"(loss)=-([\d.]+)", b"loss=-0.5", "0.5", "without its sign"),
        (r"(loss)=(\S+)", b"loss=0.5, done", "0.5,", "counts as text"),
        (r"(loss)=(\S+)", b"loss=3x3conv", "3x3conv", None),
        (r"(loss)-([\d.]+)", b"7 loss-0.5 8", "0.5", None),
        (r"(loss)\.+(\d+)", b"loss...5", "5", None),
        (r"(loss) \d+-(\d+)", b"loss 3-5", "5", None),
    ],
)
def test_what_a_filter_may_mean_to_catch_is_kept(expression, output, value, warning):
    scored = result(output, filters=[expression])
    assert scored.objective_value == value
    assert [warning in text for text in scored.warnings] == ([True] if warning else [])


def test_a_filter_does_not_take_part_of_a_number():
    assert values(b"loss=1,234.5\n", filters=[NO_EXPONENT]) == []


def test_a_filter_replaces_the_default_notation():
    expression = r"{metricName: ([\w|-]+), metricValue: ((-?\d+)(\.\d+)?)}"
    output = b"loss=9\n{metricName: loss, metricValue: 0.5};{metricName: loss, metricValue: 0.4}\n"
    assert values(output, filters=[expression]) == ["0.5", "0.4"]


def test_two_filters_that_catch_one_value_give_one_point():
    assert values(b"loss=0.5\n", filters=[KATIB_FILTER, NO_EXPONENT]) == ["0.5"]


def test_a_filter_reads_past_bytes_that_are_not_utf8():
    assert values(b"loss \xff is 0.5\n", filters=[r"(loss).* is (\S+)"]) == ["0.5"]


def test_a_filter_that_catches_nothing_of_nan_has_diverged():
    assert result(b"loss=nan\n", filters=[KATIB_FILTER]).reason == "Diverged"


def test_text_that_a_filter_catches_is_kept():
    genotype = "Genotype(normal=[('conv',0)],reduce=[])"
    output = f"Best-Genotype={genotype}\n".encode()
    scored = result(output, ["Best-Genotype"], "max", [r"([\w-]+)=(Genotype.*)"])
    assert (scored.objective_value, scored.reason) == (genotype, "")
    assert (scored.metrics[0].max, scored.metrics[0].latest) == ("unavailable", genotype)


def test_an_enormous_text_value_is_skipped_not_cut():
    scored = result(b"loss=" + b"x" * 1_000_000, filters=["(loss)=(.*)"])
    assert scored.objective_value is None
    assert "longer than" in scored.message


@pytest.mark.parametrize(
    ("expression", "complaint"), [(r"(a)(?=b)(c)", "not valid RE2"), (r"loss=(\d+)", "two groups")]
)
def test_a_bad_filter_is_refused(expression, complaint):
    with pytest.raises(ValueError, match=complaint):
        TextReader(["loss"], [expression])


def test_a_10_mb_line_is_read_in_flat_memory():
    filler = b"x" * 5_000_000
    chunks = in_chunks(b"loss=3 " + filler + b" loss=2 " + filler + b" loss=1\n", 65536)
    tracemalloc.start()
    points, _ = read(*chunks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [point.value for point in points] == ["3", "2", "1"]
    assert peak < 2_000_000


@pytest.mark.parametrize("filters", [(), (NO_EXPONENT,)])
def test_no_value_is_lost_cut_or_doubled_between_the_pieces_of_a_long_line(filters):
    expected = [f"{n}.125" for n in range(20_000)]
    line = " ".join(f"val_loss=7 loss={value}" for value in expected).encode()
    assert values(line, filters=filters) == expected


FRAGMENTS = st.sampled_from(
    [
        b"loss",
        b"val/",
        b"val 1/2 ",
        "Test: [\N{FULLWIDTH DIGIT ONE}/2] ".encode(),
        b"Validation:\n",
        b"epoch loss\n",
        b"=",
        b": ",
        b" ",
        b"0.5",
        b"e-3",
        b",",
        b"7",
        b"nan",
        b"loss=0.25",
        b"\n",
        b"\r",
        b"\x08",
        b"\x1b[0m",
        b"\x1b",
        b"\xff",
        b"tensor(",
        b"x" * 70000,
    ]
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    fragments=st.lists(FRAGMENTS | st.binary(max_size=3), max_size=40),
    filters=st.sampled_from([(), (NO_EXPONENT,)]),
    data=st.data(),
)
def test_chunk_boundaries_change_nothing(fragments, filters, data):
    output = b"".join(fragments)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(output)), max_size=20)))
    chunks = [output[a:b] for a, b in zip([0, *cuts], [*cuts, len(output)], strict=True)]
    whole = read(output, filters=filters)
    assert read(*chunks, filters=filters) == whole
    assert read(*fragments, filters=filters) == whole
