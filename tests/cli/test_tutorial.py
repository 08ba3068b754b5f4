"""Runs the tutorial's `sh` blocks. The `shell` block needs a cluster."""

import csv
import re
import shutil

from tests.cli.conftest import ROOT


def test_tutorial_ends_by_training_with_the_best_values(katib):
    shutil.copy(ROOT / "examples/script/train.py", katib.folder)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)

    result = katib.in_shell("set -e\n" + "".join(blocks))

    assert result.returncode == 0, result.stdout + result.stderr
    # The search is unseeded, and may take a rugged corner for noise.
    assert "warning" not in result.stderr.replace("warning: The best may be a matter of luck", "")
    trials = list(csv.DictReader((katib.folder / "trials.csv").read_text().splitlines()))
    best = min(float(trial["loss"]) for trial in trials if trial["partial"] == "false")
    # The trainer is seeded, so the long run begins as the best trial did.
    curve = [float(loss) for loss in re.findall(r"(?m)^epoch=\d+ loss=(\S+)", result.stdout)]
    assert (len(trials), len(curve), min(curve[:30])) == (20, 300, best)
