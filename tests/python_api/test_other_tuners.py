"""Runs the page that compares pykatib with other tuners: all of our code in it, and Optuna's."""

import json
import os
import re
import subprocess
import sys

from tests.cli.conftest import ROOT, Katib
from tests.katib_sdk import wandb_python

PAGE = (ROOT / "docs/other-tuners.md").read_text()
WANDB_SCRIPT = """
import wandb
with wandb.init() as run:
    run.log({"loss": (run.config.lr - 0.01) ** 2})
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def trials_in(folder):
    """Each Experiment's counts of trials that have a result, and that were borrowed."""
    listed = json.loads(Katib(folder).in_shell("katib get -o json").stdout)["items"]
    return sorted(
        (
            status["trialsSucceeded"] + status.get("trialsEarlyStopped", 0),
            sum(status.get("borrowedTrials", {}).values()),
        )
        for status in (item["status"] for item in listed)
    )


def test_the_python_examples_run_in_order(tmp_path):
    ours = [block for block in blocks("python") if "from ray" not in block]
    (tmp_path / "page.py").write_text("".join(ours))

    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)

    assert trials_in(tmp_path) == [(4, 0), (6, 0), (6, 6)]


def test_the_sweep_runs_a_script_that_is_written_for_wandb(tmp_path):
    (tmp_path / "sweep.yaml").write_text(*blocks("yaml"))
    (tmp_path / "train.py").write_text(WANDB_SCRIPT)
    katib = Katib(tmp_path)
    katib.environment["PATH"] = f"{wandb_python().parent}:{os.environ['PATH']}"
    katib.environment["WANDB_ERROR_REPORTING"] = "false"

    result = katib.in_shell("set -e\n" + "".join(blocks("sh")))

    assert result.returncode == 0, result.stderr
    assert trials_in(tmp_path) == [(2, 0)]
