"""`katib run` and `katib delete` when the machine signals them, or runs short."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import grpc
import pytest

from katib_api.rpc.results_pb2 import ListAttemptsRequest
from katib_api.rpc.results_pb2_grpc import ResultsStub
from pykatib._local.state_folder import StateFolder
from tests.cli.test_faults import ON_A_SMALL_DISK
from tests.scenarios.manifests import X, batch_job, container, experiment
from tests.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they need /proc and prlimit")

KATIB = [sys.executable, "-m", "pykatib"]
GRACEFUL_PYTHON = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print("loss=9")
time.sleep(0.1)
with open(sys.argv[1], "a") as pids:
    print(os.getpid(), file=pids)
time.sleep(100)
"""


def search(script, count):
    job = batch_job(container(script, X), backoffLimit=0)
    return experiment(job, [str(n + 1) for n in range(count)], parallelTrialCount=count)


def words_in(path):
    return path.read_text().split() if path.exists() else []


def trials_of(finished):
    return json.loads(finished.stdout)["items"][1:]


def values_of(finished):
    return sorted(float(t["status"].get("objectiveValue", 0)) for t in trials_of(finished))


@pytest.fixture
def gate(tmp_path):
    """A trainer that runs `gate.wait` notes its arrival, and sleeps until `gate.open`."""

    class Gate:
        wait = f"echo $$$$ >> {tmp_path}/arrived; read line < {tmp_path}/gate"

        def arrived(self):
            return len(words_in(tmp_path / "arrived"))

        def open(self):
            os.write(fifo, b"\n" * 1000)

    os.mkfifo(tmp_path / "gate")
    fifo = os.open(tmp_path / "gate", os.O_RDWR)
    yield Gate()
    os.close(fifo)


def test_trainers_that_get_sigterm_just_before_the_runner_run_again(katib, tmp_path):
    pids, second_run = tmp_path / "pids", tmp_path / "second-run"
    script = f"""
        [ -e {second_run} ] && echo loss=$1 && exit
        [ $1 = 1 ] && exec {shlex.join([sys.executable, "-c", GRACEFUL_PYTHON, str(pids)])}
        [ $1 = 2 ] && trap 'exit 0' TERM
        echo loss=9; echo $$$$ >> {pids}; sleep 100 >&- 2>&- & wait"""
    file = katib.write(search(script, 3))
    runner = katib.start("run", file)
    wait_until(lambda: len(words_in(pids)) == 3)

    for pid in words_in(pids):
        os.kill(int(pid), signal.SIGTERM)
    time.sleep(0.3)
    runner.terminate()
    katib.finish(runner, expect=143)
    second_run.touch()

    finished = katib("run", file, "-o", "json")
    assert values_of(finished) == [1, 2, 3]
    with (
        StateFolder(tmp_path / ".katib").db_manager() as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        for trial in trials_of(finished):
            request = ListAttemptsRequest(trial_uid=trial["metadata"]["uid"])
            interrupted, resumed = ResultsStub(channel).ListAttempts(request).attempts
            assert (interrupted.exit_code, resumed.exit_code) == (143, 0)
            assert [series.latest for series in interrupted.series] == ["9"]


def test_a_low_soft_limit_on_open_files_is_raised(katib, gate):
    file = katib.write(search(f"{gate.wait}; echo loss=$1", 32))
    runner = katib.start_program(
        ["prlimit", "--nofile=128:4096", *KATIB, "run", file, "-o", "json"]
    )

    wait_until(lambda: gate.arrived() == 32)
    gate.open()

    assert values_of(katib.finish(runner, expect=0)) == list(range(1, 33))


def test_under_a_low_hard_limit_trials_wait_and_say_why(katib, gate):
    file = katib.write(search(f"{gate.wait}; echo loss=$1", 32))
    runner = katib.start_program(["prlimit", "--nofile=128", *KATIB, "run", file, "-o", "json"])

    wait_until(gate.arrived)
    wait_until(lambda: "limit of open files" in katib("describe", "search").stdout)
    gate.open()

    assert values_of(katib.finish(runner, expect=0)) == list(range(1, 33))


def test_a_burst_of_starts_leaves_a_reserve_of_open_files(katib, gate):
    file = katib.write(search(f"{gate.wait}; echo loss=$1", 64))
    runner = katib.start_program(["prlimit", "--nofile=256", *KATIB, "run", file, "-o", "json"])

    wait_until(gate.arrived)
    wait_until(lambda: "limit of open files" in katib("describe", "search").stdout)
    open_files = len(list(Path(f"/proc/{runner.pid}/fd").iterdir()))
    gate.open()

    assert values_of(katib.finish(runner, expect=0)) == list(range(1, 65))
    # The reserve is 64, of which the last start and the services may have taken a few.
    assert open_files <= 256 - 48


def test_hundreds_of_sleeping_trials_cost_no_thread_each(katib, gate):
    file = katib.write(search(f"echo loss=999; {gate.wait}; echo loss=$1", 256))
    runner = katib.start_program([*KATIB, "run", file, "-o", "json"])
    os.set_blocking(runner.stderr.fileno(), False)

    def all_sleep():
        runner.stderr.buffer.read()  # Or its progress would fill the pipe.
        return gate.arrived() == 256

    wait_until(all_sleep, seconds=240)
    assert len(list(Path(f"/proc/{runner.pid}/task").iterdir())) < 128
    gate.open()

    os.set_blocking(runner.stderr.fileno(), True)
    assert values_of(katib.finish(runner, expect=0)) == list(range(1, 257))


@pytest.mark.parametrize(
    ("trainer", "then"),
    [
        ("head -c 2000000 /dev/zero > $KATIB_TRIAL_DIR/model", "rm reserve"),
        ("seq 200000", "rm -r trials"),
    ],
    ids=["files, in a folder with no reserve", "stored logs only"],
)
def test_delete_frees_a_full_disk(katib, tmp_path, trainer, then):
    disk = tmp_path / "disk"
    disk.mkdir()
    prefix = [*ON_A_SMALL_DISK, disk]
    may_mount = shutil.which("unshare") and not subprocess.run([*prefix, "true"]).returncode
    if not may_mount:
        pytest.skip("it needs a mount namespace")
    file = katib.write(search(f"{trainer}; echo loss=$1", 3))
    command = shlex.join(KATIB)
    script = f"""set -e
        {command} run {file} --state disk/state >&2
        (cd disk/state; {then})
        ! cat /dev/zero > disk/filler
        {command} delete search --state disk/state
        stat --file-system --format '%a %S' disk
        {command} get --state disk/state -o json"""

    finished = katib.finish(katib.start_program([*prefix, "sh", "-c", script]), expect=0)

    blocks, block_size, listing = finished.stdout.split(maxsplit=2)
    assert int(blocks) * int(block_size) > 3_000_000
    assert json.loads(listing)["items"] == []
