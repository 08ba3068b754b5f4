"""Editing a file and running it again."""

import csv
import json

from tests.scenarios.edits import add_y
from tests.scenarios.manifests import X, container, experiment, replica, tfjob


def test_an_edit_goes_on_and_a_refused_one_gives_the_command_that_starts_warm(katib):
    job = tfjob(Worker=replica(container('echo "loss=$1$2 size=$1"', X, "0")))
    search = experiment(job, ["1", "2"], maxTrialCount=9, resumePolicy="LongRunning")
    katib("run", katib.write(search))

    add_y(search["spec"], default="0")
    search["spec"]["objective"]["additionalMetricNames"] = ["size"]
    search["metadata"]["labels"] = {"team": "vision"}
    *_, newest = json.loads(katib("run", katib.write(search), "-o", "json").stdout)["items"]
    assert newest["metadata"]["labels"]["team"] == "vision"

    rows = csv.DictReader(katib("export", "search").stdout.splitlines())
    assert sorted((row["x"], row["y"], row["size"]) for row in rows) == [
        *(("1", "0", ""), ("2", "0", ""), ("2", "5", "2"))
    ]
    assert katib("best", "search", "-o", "flags").stdout.split() == ["--x=1", "--y=0"]

    search["spec"] |= {"maxTrialCount": 1}
    search["spec"]["objective"]["type"] = "maximize"
    *cause, command = katib("run", katib.write(search), expect=2).stderr.strip().splitlines()
    assert "objective.type: cannot be changed" in "".join(cause)
    assert katib.in_shell(command).returncode == 0
    assert katib("best", "search-2", "-o", "flags").stdout.split() == ["--x=2", "--y=5"]
