"""An Experiment that began under scoring rule 1 gives its later trials that rule's values."""

import pytest

from katib_api.metrics.scoring import score
from katib_collector.events import EventReader
from tests.collector.event_bytes import scalar
from tests.collector.test_text import read


@pytest.mark.parametrize(
    ("output", "filters", "expected"),
    [
        (b"Train loss: 0.1 Val loss: 0.6\n", (), "0.1"),
        (b"fold 0 loss=0.1\nfold 1 loss=0.5\nmean loss=0.3\n", (), "0.1"),
        (b"loss=2.3\nloss: 0.5\nloss: 0.4\n", (), "2.3"),
        (b"loss: 0.5\nval/loss=0.7\n", (), "0.7"),
        (b"val/loss=0.3 train/loss=0.1\n", (), None),
        (b"val_loss=0.3 Loss=0.2 loss 0.1\n", (), None),
        (b"loss=0.8\nloss=nan\n", (), "0.8"),
        (b"loss=1.5k\nloss=1,234.5\nloss=95%\n", (), "1.5"),
        (b"\rval loss=0.3\rval loss=0.8\r\n", (), "0.8"),
        (b"<loss is 0.9>\n<loss is 8e-05>\n", [r"<(\w+) is ([\d.]+)>"], "0.9"),
        (b"loss=-0.5\n", [r"(loss)\W+([\d.]+)"], "0.5"),
    ],
)
def test_text(output, filters, expected):
    _, attempt = read(output, filters=filters, rule=1)

    assert score([attempt], ["loss"], "min").objective_value == expected


def test_folders_are_pooled():
    reader = EventReader(["loss"], rule=1)
    reader.feed("one/events", scalar("loss", 2))
    reader.feed("two/events", scalar("loss", 1))

    assert score([reader.describe()], ["loss"], "max").objective_value == "2.0"


def test_another_metric_keeps_its_own_extreme():
    _, attempt = read(b"loss=2 acc=0.1\nloss=1 acc=0.8\n", metrics=["loss", "acc"], rule=1)

    accuracy = score([attempt], ["loss", "acc"], "min").metrics[1]

    assert (accuracy.min, accuracy.value) == ("0.1", None)
