import json
import math
import re
import shutil
import signal
import sqlite3
from contextlib import closing, suppress

import httpx
import pytest

from katib_db_manager import tables
from tests.cli.conftest import Katib, in_one_folder, katib  # noqa: F401
from tests.scenarios.manifests import X, container, experiment, replica, tfjob
from tests.waiting import wait_until

# A spreadsheet would run it, and MLflow accepts no such key.
ODD = "=top@1"
# Accuracy peaks in the middle, so its last value is not the score.
CURVES = {"1": [0.125, 0.5, 0.25], "2": [0.125, 0.75, 0.0625], "3": [0.125]}
# Writes one scalar, its first argument, to each of the folders that follow.
WRITE_EVENTS = """
import sys, types
sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")
from tensorboard.summary import Writer
for folder in sys.argv[2:]:
    writer = Writer(folder)
    writer.add_scalar("loss", float(sys.argv[1]), step=7)
    writer.close()
"""


def tuning():
    """Three trials. The third fails after its first point."""
    script = """
        echo "accuracy 0.125"; echo "=top@1 nan"
        case $1 in 1) set 0.5 0.25;; 2) set 0.75 0.0625;; 3) exit 1;; esac
        echo "accuracy $1"; echo "accuracy $2"; echo "=top@1 -inf"; echo "=top@1 7"
    """
    names = ["x", "rate", "state"]
    job = tfjob(Worker=replica(container(script, *(f"${{trialParameters.{n}}}" for n in names))))
    template = {"trialParameters": [{"name": name, "reference": name} for name in names]}
    search = experiment(job, list(CURVES), template=template)
    spec = search["spec"]
    spec["objective"] = {
        "type": "maximize",
        "objectiveMetricName": "accuracy",
        "additionalMetricNames": [ODD],
        "metricStrategies": [{"name": ODD, "value": "latest"}],
    }
    spec["metricsCollectorSpec"] = {
        "collector": {"kind": "StdOut"},
        "source": {"filter": {"metricsFormat": [r"^(\S+) (\S+)$"]}},
    }
    spec["parameters"] = [
        {"name": "x", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "3"}},
        {"name": "rate", "parameterType": "discrete", "feasibleSpace": {"list": ["0.001"]}},
        {"name": "state", "parameterType": "categorical", "feasibleSpace": {"list": ["<b>on"]}},
    ]
    return search


def gated(first, then, values=("1",)):
    """Trials that run one after the other. Each runs `first`, waits for a file, and runs `then`."""
    script = f"{first}; until [ -e open-$1 ]; do sleep 0.05; done; {then}"
    job = tfjob(Worker=replica(container(script, X)))
    return in_one_folder(experiment(job, values, parallelTrialCount=1))


def trials_by_x(katib, name="search"):  # noqa: F811
    rows = json.loads(katib("export", name, "-o", "json").stdout)
    return {row["parameters"]["x"]: row["name"] for row in rows}


def lose_points(katib):  # noqa: F811
    with closing(sqlite3.connect(katib.folder / ".katib" / "metrics.db")) as database, database:
        database.execute(f"DELETE FROM {tables.points.name}")


def until_equal(read, expected):
    with suppress(AssertionError):
        wait_until(lambda: read() == expected)
    assert read() == expected


def until_points(katib, count):  # noqa: F811
    """Wait until the Experiment has this many points, and return their values."""

    def values():
        process = katib.start("export", "search", "--curves", "-o", "json")
        points = json.loads(process.communicate()[0] or "[]")
        return len(points) == count and [point["value"] for point in points]

    return wait_until(values)


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    command = Katib(tmp_path_factory.mktemp("tuned"))
    command("run", command.write(tuning()))
    return command.folder, trials_by_x(command)


@pytest.fixture
def finished(katib, tuned):  # noqa: F811
    """The command, in a folder where `tuning` has been run. `trials` has their names by x."""
    folder, katib.trials = tuned
    shutil.copytree(folder, katib.folder, symlinks=True, dirs_exist_ok=True)
    return katib


class Board:
    """A running TensorBoard, read through the routes that its page uses."""

    def __init__(self, process):
        self.process = process
        self.link = re.search(r"http://\S+", self.until_said("http://"))[0]
        self.http = httpx.Client(base_url=self.link.removesuffix("live"), trust_env=False)

    def until_said(self, words):
        said = []
        for line in self.process.stderr:
            if words in line:
                return line
            said.append(line)
        raise AssertionError("".join(said))

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def curves(self, tag):
        """Return the points of each run that has the tag, as (step, value)."""
        runs = [run for run, tags in self.get("data/plugin/scalars/tags").items() if tag in tags]
        path = "data/plugin/scalars/scalars"
        return {run: [(s, v) for _, s, v in self.get(path, run=run, tag=tag)] for run in runs}

    def until_curves(self, tag, expected):
        until_equal(lambda: self.curves(tag), expected)

    def columns(self):
        reply = self.http.post("data/plugin/hparams/experiment", json={}).raise_for_status()
        return {info["name"]: info for info in reply.json()["hparamInfos"]}

    def table(self):
        """Return the HParams table: each trial's cells, with its status."""
        statuses = [f"STATUS_{name}" for name in ("UNKNOWN", "SUCCESS", "FAILURE", "RUNNING")]
        query = {"allowedStatuses": statuses, "sliceSize": 100}
        reply = self.http.post("data/plugin/hparams/session_groups", json=query)
        return {
            group["name"]: group["hparams"]
            | {metric["name"]["tag"]: metric["value"] for metric in group["metricValues"]}
            | {"status": group["sessions"][0]["status"]}
            for group in reply.raise_for_status().json()["sessionGroups"]
        }

    def stop(self, number=signal.SIGINT):
        self.http.close()
        self.process.send_signal(number)
        return Katib.finish(self.process, 0).stderr


def spelt(values):
    """For comparing lists that may have NaN."""
    return [value if math.isfinite(value) else str(value) for value in values]
