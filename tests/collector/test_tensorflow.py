"""The readers against what TensorFlow and Keras really write."""

import json
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from katib_api.metrics.accumulator import Point
from katib_api.metrics.scoring import score
from katib_collector.events import EventFolder
from tests.collector.test_text import values
from tests.requirements import require

require(find_spec("tensorflow") and find_spec("tensorboard"), "the tensorflow extra")


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("tensorflow")
    start_micros = time.time_ns() // 1000
    script = Path(__file__).with_name("write_with_tensorflow.py")
    process = subprocess.run([sys.executable, script, root], capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    history = json.loads((root / "keras" / "history.json").read_text())
    return SimpleNamespace(root=root, start=start_micros, output=process.stdout, history=history)


def read(written, name, metric, strategy="latest"):
    folder = EventFolder(written.root / name, [metric], written.start)
    points = [Point(*point) for chunk in folder.finish() for point in chunk]
    attempt = folder.describe()
    assert attempt.warnings == []
    return points, score([attempt], [metric], strategy)


def test_scalars_among_images_histograms_and_text(written):
    points, scored = read(written, "summaries", "loss", "min")
    assert [(point.step, point.value) for point in points] == [
        (0, "0.9"),
        (1, "0.00032"),
        (2, "0.7"),
    ]
    assert scored.objective_value == "0.00032"


def test_tensors_of_every_numeric_type(written):
    assert [p.value for p in read(written, "summaries", "fraction")[0]] == ["0.9"] * 3 + ["0.75"]
    assert [p.value for p in read(written, "summaries", "whole")[0]] == ["7"] * 8


def test_the_suffix_that_tensorflow_1_adds(written):
    points, scored = read(written, "v1", "accuracy")
    assert [(point.step, point.value) for point in points] == [(5, "0.9")]
    assert scored.origins[0].name.endswith("accuracy_1")


@pytest.mark.parametrize(
    ("metric", "in_history"),
    [("loss", "val_loss"), ("accuracy", "val_accuracy"), ("train/epoch_loss", "loss")],
)
def test_the_keras_callback(written, metric, in_history):
    _, scored = read(written, "keras", metric)
    assert float(scored.objective_value) == pytest.approx(written.history[in_history][-1])


@pytest.mark.parametrize("metric", ["loss", "val_loss"])
def test_keras_progress_bars_give_one_value_an_epoch(written, metric):
    assert list(map(float, values(written.output, metric))) == pytest.approx(
        written.history[metric], abs=1e-4
    )
