"""A callback's exact values count, and not the library's rounded ones beside them."""

import re
from unittest.mock import ANY

import pytest

from katib_api.metrics.scoring import score
from tests.collector.test_text import in_chunks, read, result, values

EPOCHS = (
    b"Epoch 1/2\n4/4 - 0s - loss: 0.9000 - val_loss: 0.5123\n"
    b"[pykatib] step=1 train_loss=0.90001 val_loss=0.512345678\n"
    b"Epoch 2/2\n4/4 - 0s - loss: 0.1000 - val_loss: 0.6123\n"
    b"[pykatib] step=2 train_loss=0.10001 val_loss=0.612345678\n"
)
EXACT = ["0.512345678", "0.612345678"]


@pytest.mark.parametrize("metric", ["val_loss", "loss", "validation loss"])
@pytest.mark.parametrize(
    "after",
    [
        b"",
        b"***** eval metrics *****\n  val_loss   =   0.6123\n",
        b"Test loss: 0.01\n",
        b"Epoch 1: 100%|##########| 4/4 [00:00<00:00, 9it/s, val_loss=0.612]\n",
    ],
)
def test_the_exact_series_counts(metric, after):
    assert values(EPOCHS + after, metric) == EXACT


@pytest.mark.parametrize("line", [b"val_loss=0.7\n", b"mean val_loss: 0.7\n"])
def test_the_trainers_own_result_at_the_end_still_counts(line):
    assert result(EPOCHS + line, ["val_loss"]).objective_value == "0.7"


@pytest.mark.parametrize("line", [b"Test loss: 0.7\n", b"Loss: 0.7\n"])
def test_training_values_never_displace_printed_ones_of_other_data(line):
    output = b"[pykatib] step=1 train_loss=0.2\n[pykatib] step=2 train_loss=0.1\n" + line

    assert result(output).objective_value == "0.7"


def test_folds_need_their_mean():
    folds = b"".join(b"Fold %d\n" % number + EPOCHS for number in (1, 2))

    assert result(folds, ["val_loss"]).objective_value is None
    assert result(folds + b"mean val_loss: 0.7\n", ["val_loss"]).objective_value == "0.7"


def test_a_line_may_follow_a_frame_and_have_any_name_or_number():
    output = (
        b"\rEpoch 0: 100%|##| 4/4 [00:00<00:00, my loss=0.5][pykatib] step=4 my loss=1e-07\n"
        b"[pykatib] step=8 a=-inf my loss=nan b=3\n[pykatib] my loss=2\n"
    )

    points, _ = read(*in_chunks(output, 7), metrics=["my loss"])

    assert [(p.step, p.value) for p in points] == [(4, "1e-07"), (8, "nan"), (None, "2")]


def test_other_metrics_are_read_at_the_best_step():
    assert result(EPOCHS, ["val_loss", "train_loss"]).metrics[1].value == "0.90001"


KEPT = re.sub(rb"(\[pykatib].*)", rb"\1 strategy=latest", EPOCHS)


@pytest.mark.parametrize(
    ("after", "with_strategy", "expected"),
    [
        (b"", [], [EXACT[1], "0.10001"]),
        (b"", ["val_loss"], [EXACT[0], "0.90001"]),
        (b"val_loss=0.7\n", [], ["0.7", ANY]),
    ],
)
def test_the_kept_model_is_scored_unless_the_user_chooses(after, with_strategy, expected):
    metrics = ["val_loss", "train_loss"]
    _, attempt = read(*in_chunks(KEPT + after, 7), metrics=metrics)

    scored = score([attempt], metrics, "min", with_strategy)

    assert [scored.objective_value, scored.metrics[1].value] == expected


def test_a_filter_reads_the_line_as_any_other():
    assert values(EPOCHS, "val_loss", [r"(\w+)=(\S+)"]) == EXACT
