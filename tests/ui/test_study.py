"""A Study whose process is killed, as the commands, the UI and a later process see it."""

import os
import signal
import subprocess
import sys

import pytest

import pykatib

SPACE = {"x": pykatib.Float(0, 1)}
OPTIONS = {"minimize": "loss", "algorithm": "random", "name": "mine"}
LOOP = f"""
import os, sys
from pykatib import Float, Study

study = Study({SPACE}, **{OPTIONS})
if not os.fork():  # As a data loader's, which outlives its parent.
    os.read(int(sys.argv[1]), 1)
    os._exit(0)
untold = study.ask()
for loss in (3, 2):
    study.tell(study.ask(), loss)
print(flush=True)
sys.stdin.readline()
study.tell(study.ask(), 1)
os.kill(os.getpid(), 9)
"""


def test_a_killed_study_keeps_its_results_and_nothing_runs_it_as_jobs(katib, start_ui):
    state, path = katib.folder / ".katib", "experiments/default/mine"
    gate, gate_keeper = os.pipe()
    command = [sys.executable, "-c", LOOP, str(gate)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [gate]}
    with (
        subprocess.Popen(command, cwd=katib.folder, **pipes) as loop,
        os.fdopen(gate),
        os.fdopen(gate_keeper, "w"),
    ):
        assert loop.stdout.readline()
        ui = start_ui()
        ui.wait_for(path, state="Running", counts={"Running": 1, "Succeeded": 2})
        with pytest.raises(pykatib.Error, match="open in another process"):
            pykatib.Study(SPACE, state=state, **OPTIONS)
        os.write(loop.stdin.fileno(), b"\n")
        assert loop.wait() == -signal.SIGKILL
        left = ui.wait_for(path, state="Interrupted", counts={"Interrupted": 1, "Succeeded": 3})
    assert (left["reason"], left["best"]["value"]) == ("StudyNotOpen", "1")

    for action in ("resume", "stop"):
        assert "mine is a Study" in ui.api.post(f"{path}/{action}").text
    page = ui.api.get(f"{ui.url}{path}").text
    assert 'id="delete"' in page and 'id="resume"' not in page
    assert "mine is a Study" in katib("resume", "mine", expect=2).stderr
    read = pykatib.get("mine", state=state)
    assert [trial.state for trial in read.trials] == ["Interrupted", *["Succeeded"] * 3]
    with pytest.raises(pykatib.Error, match="mine is a Study"):
        read.wait()
    with pytest.raises(pykatib.Error, match="mine is a Study"):
        pykatib.tune(["true"], SPACE, state=state, **OPTIONS)

    study = pykatib.Study(SPACE, state=state, **OPTIONS)
    assert study.ask().parameters == read.trials[0].parameters
    assert ui.get(path)["state"] == "Running"
    ui.api.delete(path).raise_for_status()
    with pytest.raises(pykatib.Error, match="has been deleted"):
        study.ask()
