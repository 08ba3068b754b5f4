"""Runs `katib run` into a fault at a moment that a seed picks, and then again to its end.

    python -m tests.cli.fault_sweep kill|limit|fill FOLDER FIRST_SEED COUNT

`kill` is SIGKILL, `limit` sets RLIMIT_FSIZE, and `fill` fills FOLDER, which must be a small file
system of its own. The moments are the writes to either database, to the files, and the starts of
processes. Each run is the command's own `main` in a fork, which spares it the imports.
"""

import fcntl
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import yaml

import katib_db_manager.server  # noqa: F401
import pykatib._cli.app
import pykatib._cli.run  # noqa: F401
from pykatib.__main__ import main as katib
from tests.cli.conftest import in_one_folder
from tests.scenarios.manifests import X, batch_job, container, experiment, replica, tfjob

VALUES = ["1", "2", "3"]
MOMENTS = ("objects.db", "metrics.db", "file", "process")
WRITES = ("CREATE", "ALTER", "INSERT", "UPDATE", "DELETE", "PRAGMA journal_mode")
LARGEST_FILLED_BYTES = 64 * 2**20
# It holds a lock on its value, and stays for a long time if the runner is gone. Its first value is
# one that no finished trial has.
TRAINER = """
    exec 9>> "running-$1"; flock -n 9 || touch twice
    trap '' PIPE; echo loss=99; sleep 0.05; kill -0 "$RUNNER" || sleep 100; echo "loss=$1"
"""
JOBS = (
    tfjob(Worker=replica(container(TRAINER, X))),
    batch_job(container(TRAINER, X), backoffLimit=0),
)


def on_each_moment(state, reach):
    connect, start = sqlite3.connect, subprocess.Popen.__init__

    def traced_connect(path, *args, **options):
        connection = connect(path, *args, **options)
        file = "objects.db" if "objects.db" in str(path) else "metrics.db"
        since_write = 9

        def before(statement):  # A write, its commit, and what follows that.
            nonlocal since_write
            since_write = 0 if statement.lstrip().startswith(WRITES) else since_write + 1
            if since_write <= 2:
                reach(file)

        reach(file)
        connection.set_trace_callback(before)
        return connection

    def traced_start(*args, **options):
        reach("process")
        start(*args, **options)
        reach("process")

    def audit(event, args):
        is_write = event in ("os.mkdir", "os.rename", "os.symlink") or (
            event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        )
        if is_write and str(state) in str(args[:2]):
            reach("file")

    sqlite3.connect = sqlite3.dbapi2.connect = traced_connect
    subprocess.Popen.__init__ = traced_start
    sys.addaudithook(audit)


def strike(fault, folder):
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    else:
        with suppress(OSError), (folder / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))


def run(work, folder, fault=None, moment=None):
    """The exit code, what it printed, and how many moments of each kind it came to."""
    output, theirs = os.pipe()
    if pid := os.fork():
        os.close(theirs)
        # Not to the pipe's end: the next run should start while the watchdog is still at work.
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        os.set_blocking(output, False)
        with os.fdopen(output, "rb") as pipe:
            printed, _, counts = (pipe.read() or b"").decode().partition("\0")
        return code, printed, json.loads(counts or "{}")

    reached, code = Counter(), 70

    def reach(kind):
        reached[kind] += 1
        if (kind, reached[kind]) == moment:
            strike(fault, folder)

    try:
        os.dup2(theirs, 1)
        os.dup2(theirs, 2)
        sys.stdout, sys.stderr = (os.fdopen(number, "w", buffering=1) for number in (1, 2))
        os.environ["RUNNER"] = str(os.getpid())
        signal.alarm(300)
        on_each_moment(folder / "state", reach)
        sys.argv = ["katib", "run", str(work / "file.yaml"), f"--state={folder / 'state'}"]
        katib()
    except SystemExit as exited:
        code = exited.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os.write(theirs, b"\0" + json.dumps(reached).encode())
        os._exit(code)


def check_result(work, state):
    with closing(sqlite3.connect(state / "objects.db")) as db:
        rows = db.execute("SELECT body FROM objects WHERE NOT deleted").fetchall()
    objects = [json.loads(body) for (body,) in rows]
    [status] = [obj["status"] for obj in objects if obj["kind"] == "Experiment"]
    trials = [obj for obj in objects if obj["kind"] == "Trial"]
    assert status["trials"] == status["trialsSucceeded"] == len(trials) == len(VALUES), status
    results = sorted(
        (trial["spec"]["parameterAssignments"][0]["value"], trial["status"]["objectiveValue"])
        for trial in trials
    )
    assert results == list(zip(VALUES, VALUES, strict=True)), results
    assert status["currentOptimalTrial"]["parameterAssignments"][0]["value"] == VALUES[0]
    assert not (work / "twice").exists(), "a trial ran twice at once"
    for lock in work.glob("running-*"):
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Fails if a trainer is left.


def run_to_the_end(folder, job, fault=None, moments=()):
    """Gives the counts of the last run's moments, and how many runs the fault ended."""
    objective = {
        "type": "minimize",
        "objectiveMetricName": "loss",
        "metricStrategies": [{"name": "loss", "value": "latest"}],
    }
    obj = in_one_folder(experiment(job, VALUES, parallelTrialCount=2, objective=objective))
    ended = 0
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "file.yaml").write_text(yaml.safe_dump(obj))
        for moment in (*moments, None):
            code, printed, counts = run(work, folder, fault, moment)
            (folder / "filler").unlink(missing_ok=True)
            assert "Traceback" not in printed and "Failed" not in printed, printed
            if code:
                assert moment and code == (-signal.SIGKILL if fault == "kill" else 2), (
                    code,
                    printed,
                )
                assert fault == "kill" or "space" in printed.rpartition("error: ")[2], printed
                ended += 1
        check_result(work, folder / "state")
    shutil.rmtree(folder / "state")
    return counts, ended


def sweep(fault, folder, seeds):
    if fault == "fill" and shutil.disk_usage(folder).total > LARGEST_FILLED_BYTES:
        sys.exit(f"{folder} is not on a small file system of its own.")
    counts, _ = run_to_the_end(folder, JOBS[0])
    ended = 0
    for seed in seeds:
        chance = random.Random(seed)
        # The first may fall anywhere, and often early. The second hits the run that resumes.
        kinds = MOMENTS[seed % len(MOMENTS)], chance.choice(MOMENTS)
        shares = chance.random() ** chance.choice([1, 3]), chance.random() ** 3
        moments = [(k, 1 + int(share * counts[k])) for k, share in zip(kinds, shares, strict=True)]
        print(f"seed {seed}: {moments}", flush=True)
        ended += run_to_the_end(folder, chance.choice(JOBS), fault, moments)[1]
    print(f"{len(seeds)} seeds passed, and {ended} runs were ended by the fault.")


if __name__ == "__main__":
    first, count = map(int, sys.argv[3:])
    sweep(sys.argv[1], Path(sys.argv[2]).absolute(), range(first, first + count))
