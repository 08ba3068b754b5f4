"""Several runners in one state folder."""

import fcntl
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from katib_controller.local.peers import run_lock
from pykatib._errors import BadInput
from pykatib._local.state_folder import AlreadyRunning, StateFolder
from tests.cli.conftest import in_one_folder
from tests.scenarios.manifests import X, container, experiment, replica, tfjob
from tests.waiting import wait_until

# It fails if another trainer has its GPU. Its first attempt leaves a file, and waits for `go-RUN`.
ON_A_GPU = """
    exec 9> "gpu-$CUDA_VISIBLE_DEVICES"; flock -n 9 || exit 9
    touch "began-RUN-$1"; until [ -e "go-RUN" ] || [ -e "go-RUN-$1" ]; do sleep 0.05; done
    echo "loss=$1"
"""

NESTED = """
import sys, pykatib

def tune(command):
    return pykatib.tune(command, {"x": [1]}, minimize="loss", max_trials=1, algorithm="grid")

try:
    print(tune([sys.executable, __file__]).best.value)
except pykatib.Error as error:
    if "__main__" in str(error):  # This is the trial.
        print(f"loss={tune(['sh', '-c', 'cat result']).best.value}")
"""


def gpu_search(katib, name, values, **spec):
    gpu = {"limits": {"nvidia.com/gpu": 1}}
    job = tfjob(Worker=replica(container(ON_A_GPU.replace("RUN", name), X, resources=gpu)))
    search = experiment(job, values, name=name, maxFailedTrialCount=0, **spec)
    return katib.write(in_one_folder(search), name=f"{name}.yaml")


def began(katib, name):
    return sorted(path.name[-1] for path in katib.folder.glob(f"began-{name}-*"))


def succeeded(katib, runner):
    status = json.loads(katib.finish(runner, 0).stdout)["items"][0]["status"]
    assert not status.get("trialsFailed")
    return status["trialsSucceeded"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs flock(1) and /proc")
def test_a_later_run_gets_its_share_of_the_gpus_and_outlives_the_first(katib):
    katib.environment["CUDA_VISIBLE_DEVICES"] = "4,6"
    first = katib.start("run", gpu_search(katib, "first", "12345", parallelTrialCount=5))
    wait_until(lambda: len(began(katib, "first")) == 2)
    katib.environment["CUDA_VISIBLE_DEVICES"] = "6, 04"
    later = katib.start("run", gpu_search(katib, "later", "123", maxTrialCount=2), "-o", "json")
    assert any("the GPUs are held by first" in line for line in later.stderr)

    (katib.folder / f"go-first-{began(katib, 'first')[0]}").touch()
    wait_until(lambda: began(katib, "later"))
    assert len(began(katib, "first")) == 2

    first.kill()
    wait_until(lambda: len(began(katib, "later")) == 2)
    katib("delete", "first")

    edited = katib.start("run", gpu_search(katib, "later", "123"), "-o", "json")
    assert any("This one follows it" in line for line in edited.stderr)
    (katib.folder / "go-later").touch()
    assert succeeded(katib, later) == succeeded(katib, edited) == 3
    assert not list((katib.folder / ".katib/locks").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_unnamed_runs_start_together_and_one_ends_while_the_other_is_suspended(katib):
    script = 'touch "began-$KATIB_TRIAL_NAME"; until [ -e go ]; do sleep 0.05; done; echo loss=$1'
    search = in_one_folder(experiment(script)) | {"metadata": {"generateName": "twin-"}}
    command = [sys.executable, "-m", "pykatib", "run", katib.write(search), "-o", "json"]
    # In a process group of its own, as a shell starts it, or else SIGTSTP may be ignored.
    own_group = "import os, sys; os.setpgid(0, 0); os.execv(sys.executable, sys.argv[1:])"
    one, other = (katib.start_program([sys.executable, "-c", own_group, *command]) for _ in "12")
    wait_until(lambda: len(list(katib.folder.glob("began-*"))) == 2)

    one.send_signal(signal.SIGTSTP)
    wait_until(lambda: ") T " in Path(f"/proc/{one.pid}/stat").read_text())
    (katib.folder / "go").touch()

    assert succeeded(katib, other) == 1
    one.send_signal(signal.SIGCONT)
    assert succeeded(katib, one) == 1


def test_a_trial_may_start_a_search_but_not_its_own(katib):
    (katib.folder / "result").write_text("loss=3\n")
    (katib.folder / "search.py").write_text(NESTED)

    ended = katib.finish(katib.start_program([sys.executable, "search.py"]), 0)

    assert ended.stdout == "3.0\n"


def test_a_run_stays_locked_while_its_watchdog_lives(tmp_path):
    state = StateFolder(tmp_path)
    program = f"""
import os, pathlib, subprocess
from pykatib._local.state_folder import StateFolder
with StateFolder(pathlib.Path({str(tmp_path)!r})).running("a") as lock:
    subprocess.Popen(["cat"], pass_fds=[lock.fileno()])
    os.kill(os.getpid(), 9)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as killed:
        killed.wait()
        with pytest.raises(AlreadyRunning), state.running("a", wait=False):
            pass
        with state.running("b"):
            assert sorted(state.running_uids()) == ["a", "b"]
    with state.running("a"):
        assert state.running_uids() == ["a"]
    assert not state.running_uids()


def test_the_folder_is_not_shared_with_the_last_release_or_another_machine(tmp_path):
    state = StateFolder(tmp_path)
    with (tmp_path / "lock").open("a+") as as_the_last_release:
        with state.running("a"):
            with pytest.raises(BlockingIOError):
                fcntl.flock(as_the_last_release, fcntl.LOCK_EX | fcntl.LOCK_NB)
            run_lock(tmp_path, "a").write_text("elsewhere")
            with pytest.raises(BadInput, match="another machine"):
                state.cluster(to_run=True)
        fcntl.flock(as_the_last_release, fcntl.LOCK_EX)
        with pytest.raises(BadInput, match="an earlier release"), state.running("a"):
            pass


def test_threads_can_make_one_folder_at_the_same_instant(tmp_path):
    def start(state):
        state.create()
        with state.cluster(to_run=True), state.db_manager():
            pass

    with ThreadPoolExecutor(4) as threads:
        for number in range(5):
            list(threads.map(start, [StateFolder(tmp_path / str(number))] * 4))
