import json
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from itertools import count
from pathlib import Path

import pytest

from katib_api.metrics.scoring import counted_series, score
from katib_collector.json_lines import JsonLinesReader
from katib_collector.text import TextReader
from tests.requirements import require

TRAINERS = Path(__file__).parent / "trainers"
VARIABLES = {
    "PYTHONPATH": os.pathsep.join(map(str, [Path(__file__).parents[2], TRAINERS])),
    "OMP_NUM_THREADS": "1",
    # Or each training would compile again what its library imports late.
    "PYTHONDONTWRITEBYTECODE": "",
    "CUDA_VISIBLE_DEVICES": "",
    # As in a trial.
    "TTY_COMPATIBLE": "1",
    "COLUMNS": "300",
    "NO_COLOR": "1",
}


def python_with(library):
    if library in ("lightgbm", "tensorflow"):
        return sys.executable
    python = os.environ.get("KATIB_TEST_CALLBACKS_PYTHON")
    require(python, "KATIB_TEST_CALLBACKS_PYTHON")
    return python


class Attempt:
    """What one start of a trainer has left: its output, its metrics file and its own record."""

    def __init__(self, folder):
        self.log = (folder / "log").read_bytes()
        self._file = folder / "metrics.jsonl"
        record = folder / "record.json"
        self.record = json.loads(record.read_text()) if record.exists() else None

    def read(self, metric):
        """Return the curve and the score, which the output and the metrics file must agree on."""
        found = []
        for kind, content in (TextReader, self.log), (JsonLinesReader, self._file.read_bytes()):
            reader = kind([metric])
            points = reader.feed(content) + reader.finish()
            counted = {series.id for _, series in counted_series([reader.describe()])}
            curve = [(p.step, float(p.value)) for p in points if p.series_id in counted]
            found.append((curve, score([reader.describe()], [metric], "min").metrics[0]))
        assert found[0] == found[1]
        return found[0]

    def score(self, metric):
        """Return what a manifest that minimizes the metric, and names no strategy, is given."""
        summary = self.read(metric)[1]
        return float(summary.value or summary.min)

    def curve(self, metric):
        return self.read(metric)[0]


@pytest.fixture(scope="session")
def importers():
    """A process for each library, which has imported it. That takes longer than the trainings."""
    with ExitStack() as stack:

        @cache
        def importer(library):
            trainer = "with_keras" if library == "tensorflow" else f"with_{library}"
            backend = "tensorflow" if library == "tensorflow" else "torch"
            process = subprocess.Popen(
                [python_with(library), TRAINERS / "forking.py", trainer],
                env={**os.environ, **VARIABLES, "KERAS_BACKEND": backend},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            return stack.enter_context(process)

        yield importer


@pytest.fixture
def train(importers, library, tmp_path):
    """Start a trainer in a new working folder, with the trial's folder of that name."""
    numbers = count()

    def train(trial, function="train", replicas=({},), fails=False, **options):
        folder = tmp_path / f"attempt-{next(numbers)}"
        folder.mkdir()
        given = {"KATIB_METRICS_FILE": str(folder / "metrics.jsonl"), "TMPDIR": str(folder)}
        given |= {"KATIB_TRIAL_DIR": str(tmp_path / trial)} if trial else {}
        request = {
            "folder": str(folder),
            "function": function,
            "replicas": [given | own for own in replicas],
            "options": {"checkpoint": True, "checkpoint_seconds": 0, **options},
        }
        process = importers(library)
        print(json.dumps(request), file=process.stdin, flush=True)
        ending = next(line for line in process.stdout if line.startswith("ended"))
        attempt = Attempt(folder)
        print(attempt.log.decode()[-3000:])  # For the report of a test that fails.
        is_killed = any(name.startswith("killed") for name in options)
        assert ending == ("ended -9\n" if is_killed else "ended 0\n")
        assert (attempt.record is None) == (is_killed or fails)
        return attempt

    return train
