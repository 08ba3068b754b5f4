"""A warm start from a CSV on the command line."""

import json

from tests.scenarios.manifests import X, algorithm, bare_pod, container, experiment
from tests.scenarios.schedules import RANGE

TABLE = "x,loss\n50,3\n37,1\n20,2\n"


def search(name="later", **spec):
    fields = {"algorithm": algorithm("auto"), "parameters": [RANGE], "maxTrialCount": 1}
    job = bare_pod(container('echo "loss=$1"', X))
    return experiment(job, name=name, resumePolicy="LongRunning", **fields | spec)


def run(katib, *args):
    root, first, *_ = json.loads(katib("run", *args, "-o", "json").stdout)["items"]
    return root["status"]["borrowedTrials"], first["status"]["objectiveValue"]


def test_imports_come_from_the_flag_the_file_or_its_folder_and_outlive_them(katib):
    for name in ("beside.csv", "flag.csv"):
        (katib.folder / name).write_text(TABLE)
    held = {"kind": "ConfigMap", "metadata": {"name": "held"}, "data": {"t.csv": TABLE}}
    listed = [{"name": "beside.csv"}, {"name": "within", "configMapName": "held"}]

    file = katib.write(held, search(warmStart={"imports": listed}))
    first = run(katib, file, "--warm-start", "flag.csv")
    (katib.folder / "beside.csv").unlink()
    second = run(katib, file, "--warm-start", "flag.csv")
    refused = katib("run", file, "--name", "other", expect=2)

    assert first == second == ({"beside.csv": 3, "within": 3, "flag.csv": 3}, "37")
    assert '"beside.csv" is not on this machine' in refused.stderr
