"""How many epochs a poor trial runs past the report that decides its stop, under `katib run`.

Three good trials set `asha`'s cut-off at the fourth epoch, which all later ones miss.
"""

import json
import statistics
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmarks.figures import KATIB

EPOCH_SECONDS = (0.05, 0.25)
RUNG, GOOD, POOR = 4, 3, 8
# Its arguments: its rank, the seconds of an epoch, and a ledger for the time of each.
_TRAINER = f"""
last=60; [ $1 -lt {GOOD} ] && last={RUNG + 1}
echo "$1 $EPOCHREALTIME" >> $3
for ((epoch = 1; epoch <= last; epoch++)); do
  sleep $2; echo "loss=$1.$((900 - epoch))"; echo "$1 $EPOCHREALTIME" >> $3
done
"""


def manifest(epoch_seconds: float, ledger: Path) -> dict[str, object]:
    arguments = ["${trialParameters.rank}", str(epoch_seconds), str(ledger)]
    command = ["bash", "-c", _TRAINER, "trainer", *arguments]
    pod = {
        "restartPolicy": "Never",
        "containers": [{"name": "t", "image": "-", "command": command}],
    }
    ranks = {"min": "0", "max": str(GOOD + POOR - 1)}
    spec = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {"algorithmName": "grid"},
        "earlyStopping": {
            "algorithmName": "asha",
            "algorithmSettings": [{"name": "min_resource", "value": str(RUNG)}],
        },
        "parallelTrialCount": 1,
        "parameters": [{"name": "rank", "parameterType": "int", "feasibleSpace": ranks}],
        "initialTrials": [
            {"parameterAssignments": [{"name": "rank", "value": str(rank)}]} for rank in range(GOOD)
        ],
        "trialTemplate": {
            "trialParameters": [{"name": "rank", "reference": "rank"}],
            "trialSpec": {"apiVersion": "v1", "kind": "Pod", "spec": pod},
        },
    }
    head = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}
    return head | {"metadata": {"name": "reaction"}, "spec": spec}


def poor_trials_times(epoch_seconds: float) -> list[list[float]]:
    """Return, for each poor trial, when it began and when it ended each epoch."""
    with tempfile.TemporaryDirectory() as folder:
        file, ledger = Path(folder, "search.yaml"), Path(folder, "ledger")
        file.write_text(json.dumps(manifest(epoch_seconds, ledger)))
        subprocess.run([*KATIB, "run", file.name], cwd=folder, check=True, capture_output=True)
        times: dict[str, list[float]] = {}
        for rank, time in map(str.split, ledger.read_text().splitlines()):
            times.setdefault(rank, []).append(float(time))
        return list(times.values())[GOOD:]


def main() -> None:
    for seconds in EPOCH_SECONDS:
        trials = poor_trials_times(seconds)
        past = statistics.mean(len(times) - 1 - RUNG for times in trials)
        refill = statistics.median(after[0] - times[RUNG] for times, after in pairwise(trials))
        print(f"epochs of {seconds} s: {past:.1f} too many, next trial after {refill:.2f} s")


if __name__ == "__main__":
    main()
