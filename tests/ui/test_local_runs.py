"""The UI and the commands that change an Experiment, beside runners that come and go."""

import json
import signal
import sqlite3
from contextlib import closing

from tests.cli.conftest import in_one_folder
from tests.scenarios.manifests import X, container, experiment, replica, tfjob
from tests.ui.conftest import Ui
from tests.waiting import wait_until

GATED = 'echo "loss=$1"; touch "began-$1"; until [ -e "go-$1" ]; do sleep 0.1; done'


def test_experiments_run_side_by_side_with_a_katib_run_and_share_its_gpu(katib, start_ui):
    katib.environment["CUDA_VISIBLE_DEVICES"] = "0"
    on_a_gpu = tfjob(
        Worker=replica(container(GATED, X, resources={"limits": {"nvidia.com/gpu": 1}}))
    )
    run = katib.start("run", katib.write(in_one_folder(experiment(on_a_gpu, "1", name="first"))))
    wait_until((katib.folder / "began-1").exists)
    ui = start_ui()

    paths = [ui.create(in_one_folder(experiment(GATED, "2", name="plain")))]
    paths.append(ui.create(in_one_folder(experiment(on_a_gpu, "3", name="gpu"))))
    wait_until((katib.folder / "began-2").exists)
    waiting = ui.wait_for(paths[1], state="Waiting", reason="GpusInUse")
    assert "held by first" in waiting["message"]
    regretted = ui.create(in_one_folder(experiment(on_a_gpu, "5", name="regretted")))
    ui.wait_for(regretted, state="Waiting", reason="GpusInUse")
    ui.api.post(f"{regretted}/stop").raise_for_status()
    ui.wait_for(regretted, reason="ExperimentStopped")

    ui.api.delete("experiments/default/first").raise_for_status()

    assert "was deleted while it ran" in katib.finish(run, 2).stderr
    for value in "23":
        (katib.folder / f"go-{value}").touch()
    for path, value in zip(paths, "23", strict=True):
        assert float(ui.wait_for(path, state="Succeeded")["best"]["value"]) == float(value)


def test_the_ui_resumes_extends_and_clones_in_the_files_own_folder(katib, start_ui):
    work = katib.folder / "work"
    work.mkdir()
    searched = in_one_folder(experiment(GATED, "12", maxTrialCount=1))
    run = katib.start("run", katib.write(searched, name="work/file.yaml"), "--ui")
    first = Ui(run)
    path = "experiments/default/search"
    wait_until(lambda: list(work.glob("began-*")))
    first.wait_for(path, state="Running")
    first.stop(expect=128 + signal.SIGINT)
    for value in "12":
        (work / f"go-{value}").touch()

    ui = start_ui("--allowed-host=tuning.example")
    assert ui.stranger.get(path).status_code == 401, "it may be exposed, so reading takes the token"
    assert ui.api.get(path, headers={"Host": "tuning.example"}).json()["state"] == "Interrupted"
    ui.api.post(f"{path}/resume").raise_for_status()
    ui.wait_for(path, state="Succeeded", finished=1)
    cursor = ui.get(f"{path}/changes")["cursor"]
    ui.api.patch(f"{path}/budget", json={"maxTrialCount": 2}).raise_for_status()
    ui.wait_for(path, state="Succeeded", finished=2)
    # Trials come by a watch, which may be a moment behind the Experiment's status.
    wait_until(
        lambda: 2 in [t["number"] for t in ui.get(f"{path}/changes", since=cursor)["trials"]]
    )

    clone = ui.create({**searched, "metadata": {"name": "clone"}}, origin="default/search")
    ui.wait_for(clone, state="Succeeded")


def test_commands_suspend_resume_stop_and_delete(katib):
    file = katib.write(in_one_folder(experiment(GATED, "123", parallelTrialCount=1)))
    run = katib.start("run", file)
    (began,) = wait_until(lambda: list(katib.folder.glob("began-*")))

    assert "Running trials are left to finish" in katib("suspend", "search").stderr
    wait_until(lambda: "Suspended" in katib("get").stdout)
    began.with_name(began.name.replace("began", "go")).touch()
    wait_until(lambda: "1 succeeded" in katib("get").stdout)
    run.send_signal(signal.SIGINT)
    katib.finish(run, 128 + signal.SIGINT)
    assert len(list(katib.folder.glob("began-*"))) == 1

    run = katib.start("resume", "search")
    wait_until(lambda: len(list(katib.folder.glob("began-*"))) == 2)
    katib("stop", "search")
    assert "ExperimentStopped" in katib.finish(run, 0).stderr
    exported = json.loads(katib("export", "search", "-o", "json").stdout)
    assert [trial["state"] for trial in exported] == ["Succeeded", "Killed"]
    assert "has already ended" in katib("suspend", "search", expect=2).stderr

    run = katib.start("run", katib.write(in_one_folder(experiment(GATED, "7", name="other"))))
    wait_until((katib.folder / "began-7").exists)
    katib("delete", "other")
    assert "was deleted" in katib.finish(run, 2).stderr
    assert stored_trials(katib) == (2, 2)
    katib("delete", "search")
    assert stored_trials(katib) == (0, 0)


def stored_trials(katib):
    """How many have a folder, and how many have rows in the database."""
    with closing(sqlite3.connect(katib.folder / ".katib/metrics.db")) as database:
        (rows,) = database.execute("SELECT count(*) FROM pykatib_trials").fetchone()
    return len(list(katib.folder.glob(".katib/trials/*/*"))), rows


def test_run_with_the_ui_gives_a_script_its_exit_code(katib):
    result = katib("run", katib.write(experiment("exit 1")), "--ui", "-o", "json", expect=1)

    assert "?token=" in result.stderr
    assert json.loads(result.stdout)["kind"] == "List"


def test_a_port_that_is_taken_is_explained(odd_ui, katib):
    port = odd_ui.stranger.base_url.port

    assert "Choose another --port" in katib("ui", f"--port={port}", expect=2).stderr
