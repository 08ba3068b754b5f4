"""Times `katib run` of 400 one-line Python trials, 2 in parallel, against the bare commands.

The whole command is timed, with its start, in a new state folder. The bare processes are started by
two threads, which read their output. CPU time includes the trainers'. An argument gives another
number of trials.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.figures import KATIB, Table, Time, byte_code_kept, median_run, timed

TRIALS = 400
PARALLEL = 2
LIMIT_RATIO = 3


def trainer(x: str) -> list[str]:
    return [sys.executable, "-c", f"print('loss=%s' % ({x} - 1) ** 2)"]


def experiment(trials: int, parallel: int = PARALLEL, **fields: object) -> dict[str, object]:
    """Return the Experiment. `fields` go into its container."""
    container = {"name": "trainer", "image": "python", "command": trainer("${trialParameters.x}")}
    pod = {"restartPolicy": "Never", "containers": [container | fields]}
    space = {"min": "-3", "max": "3"}
    spec = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {"algorithmName": "random"},
        "maxTrialCount": trials,
        "parallelTrialCount": parallel,
        "parameters": [{"name": "x", "parameterType": "double", "feasibleSpace": space}],
        "trialTemplate": {
            "primaryContainerName": "trainer",
            "trialParameters": [{"name": "x", "reference": "x"}],
            "trialSpec": {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "spec": {"template": {"spec": pod}},
            },
        },
    }
    kind = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}
    return {**kind, "metadata": {"name": "bench"}, "spec": spec}


def time_katib(trials: int) -> tuple[Time, list[str]]:
    """Return the time of one `katib run`, and the values that it tried."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bench.yaml").write_text(json.dumps(experiment(trials)))
        command = [*KATIB, "run", f"{folder}/bench.yaml", f"--state={folder}/state", "-o", "json"]
        with (folder / "out").open("w") as out, (folder / "log").open("w") as log:
            taken = timed(lambda: subprocess.run(command, stdout=out, stderr=log, check=False))
        root, *items = json.loads((folder / "out").read_text() or '{"items": [{}]}')["items"]
        if root.get("status", {}).get("trialsSucceeded") != trials:
            sys.exit(f"Not every trial succeeded:\n{(folder / 'log').read_text()[-2000:]}")
    return taken, [item["spec"]["parameterAssignments"][0]["value"] for item in items]


def run_bare(values: list[str]) -> None:
    with ThreadPoolExecutor(PARALLEL) as threads:
        list(threads.map(subprocess.check_output, map(trainer, values)))


def compare(table: Table, trials: int, runs: int) -> Time:
    """Add the median of each way's runs to the table, and return that of the bare processes."""

    def both() -> tuple[Time, Time]:
        tuned, values = time_katib(trials)
        return tuned, timed(lambda: run_bare(values))

    time_katib(1)  # For the byte code.
    pairs = [both() for _ in range(runs)]
    tuned, bare = (median_run(list(times)) for times in zip(*pairs, strict=True))
    table.add(f"{trials} bare processes", bare, 1000 * bare.wall / trials, "ms each")
    table.add(
        "  katib run, random", tuned, tuned.wall / bare.wall, "times bare", at_most=LIMIT_RATIO
    )
    return bare


def main() -> None:
    with byte_code_kept(), Table() as table:
        compare(table, int(sys.argv[1]) if sys.argv[1:] else TRIALS, runs=1)


if __name__ == "__main__":
    main()
