"""Measures the cost of a trial's own folder, in a project with a venv, a .git and much data.

The project has 60 modules and 100,000 data files of 1 KiB. Each trial reads one of them and writes
a line. `katib run` of 30 trials, one at a time, is timed against the same Experiment with a
`workingDir`, whose trials get no folder. The snapshot and the start of the run are in both.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.figures import KATIB, Table, Time, byte_code_kept, median_run, timed
from benchmarks.local_run import experiment
from katib_controller.local.workspace.workspaces import NO_OVERLAY

TRIALS = 30
LIMIT_MS = 50
# A copy of the data would take over 100,000 KiB.
LIMIT_KIB = 200
TRAINER = """
import sys
open("data/7/7").read()
open("model.txt", "w").write(sys.argv[1])
print("loss=" + sys.argv[1])
"""


def make_project(folder: Path) -> None:
    for part in range(100):
        (folder / f"data/{part}").mkdir(parents=True)
        for number in range(1000):
            (folder / f"data/{part}/{number}").write_text("x" * 1024)
    (folder / "src").mkdir()
    for number in range(60):
        (folder / f"src/module{number}.py").write_text("VALUE = 1\n" * 500)
    (folder / "train.py").write_text(TRAINER)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    commit = "git init -q && git add src && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(commit, shell=True, cwd=folder, check=True)


def run(project: Path, variables: dict[str, str], **fields: str) -> tuple[Time, int]:
    """Return the time of a run, and the KiB of disk that its snapshot and trials keep."""
    trainer = [".venv/bin/python", "train.py", "${trialParameters.x}"]
    search = experiment(TRIALS, parallel=1, command=trainer, **fields)
    (project / "bench.yaml").write_text(json.dumps(search))
    with tempfile.TemporaryDirectory(dir=project) as state, tempfile.TemporaryFile("w+") as log:
        command = [*KATIB, "run", f"{project}/bench.yaml", f"--state={state}"]
        environment = {**os.environ, **variables}
        taken = timed(lambda: subprocess.run(command, env=environment, stdout=log, stderr=log))
        log.seek(0)
        if (output := log.read()).count("Succeeded: loss=") != TRIALS:
            sys.exit(f"Not every trial succeeded:\n{output[-2000:]}")
        sizes = subprocess.check_output(["du", "-skc", "code", "trials"], cwd=state, text=True)
    return taken, int(sizes.split()[-2])


def main() -> None:
    with byte_code_kept(), tempfile.TemporaryDirectory() as name, Table() as table:
        project = Path(name, "home", "project")
        make_project(project)
        ways = {"an overlay if allowed": {}, "links": {NO_OVERLAY: "1"}}
        shared: list[Time] = []
        runs: dict[str, list[tuple[Time, int]]] = {way: [] for way in ways}
        for _ in range(3):
            shared.append(run(project, {}, workingDir=".")[0])
            for way, variables in ways.items():
                runs[way].append(run(project, variables))
        base = median_run(shared)
        table.add(f"{TRIALS} trials in a workingDir", base, 1000 * base.wall / TRIALS, "ms each")
        for way, results in runs.items():
            taken = median_run([time for time, _ in results])
            extra = 1000 * (taken.wall - base.wall) / TRIALS
            table.add(f"Own folders, {way}", taken, extra, "ms more", at_most=LIMIT_MS)
            kept = results[0][1] / TRIALS
            table.add("  kept on disk", taken, kept, "KiB each", at_most=LIMIT_KIB)


if __name__ == "__main__":
    main()
