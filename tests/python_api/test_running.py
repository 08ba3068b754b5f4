import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import yaml

import pykatib
from tests.cli.conftest import ROOT, Katib, in_one_folder
from tests.scenarios.manifests import FOR_EVER, experiment
from tests.signals import signal_without_waking
from tests.waiting import wait_until

HELD_SCRIPT = """
import os, pathlib, signal, time, pykatib

# A shell's background job, which these tests may be, hands down an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)

HERE = os.getcwd()

def train(x):
    os.chdir(HERE)
    with open("calls", "a") as file:
        print(x, os.getpid(), file=file)
    while len(pathlib.Path("calls").read_text().splitlines()) > 1 and not os.path.exists("go"):
        time.sleep(0.02)
    return x

run = pykatib.tune(train, {"x": [1, 2]}, minimize="loss", algorithm="grid", parallel_trials=1)
print(sorted(trial.value for trial in run.trials))
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_example_gives_values_that_reproduce_its_result():
    result = subprocess.run(
        [sys.executable, ROOT / "examples/python/tune.py"], capture_output=True, text=True
    )

    assert result.returncode == 0, result.stderr
    best, again = re.fullmatch(r"best=(\S+) again=(\S+)\n", result.stdout).groups()
    assert best == again and result.stderr.count("Succeeded: loss=") == 10


async def test_tuning_under_a_running_loop_gives_typed_results(monkeypatch):
    too_large_for_a_cluster = numpy.random.default_rng(0).random(100_000)

    def train(state):
        if state == "bad":
            raise KeyError("no such layer")
        print("loss=-1")
        yield 0
        return {"loss": numpy.float32(state or 9), "rows": len(too_large_for_a_cluster)}

    def tune(function=train, **options):
        options |= {"minimize": "loss", "metrics": ["rows"], "algorithm": "grid", "name": "search"}
        return pykatib.tune(function, {"state": [None, 8, "bad"]}, progress=False, **options)

    with pytest.warns(UserWarning, match=r"1 of the trials .* KeyError: 'no such layer'"):
        run = tune()
        assert tune().trials == run.trials == pykatib.get("search").trials

    best = run.best
    assert (best.parameters, best.value) == ({"state": 8}, 8)
    assert best.metrics == {"loss": 8, "rows": 100_000} and best.started <= best.ended
    outcomes = {(r["parameter.state"], r["state"], r["loss"]) for r in run.to_records()}
    assert outcomes == {(None, "Succeeded", 9), (8, "Succeeded", 8), ("bad", "Failed", None)}
    table = run.to_dataframe()
    assert table["loss"].min() == 8 and set(table["parameter.state"]) == {None, 8, "bad"}

    with pytest.raises(pykatib.Error, match="was started with another function"):
        tune(lambda state: 0)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        run.to_dataframe()

    Katib(Path.cwd())("delete", "search")
    assert list(Path(".katib/functions").iterdir()) == []


def test_conditional_search_gives_typed_values_and_a_front():
    def train(kind, depth=0, gate="unused"):
        assert (depth, gate) == (0, None) if kind == "linear" else gate == "relu"
        return {"loss": [5, 6, 2, 1][depth], "size": depth, "memory": 3 * depth}

    space = {
        "kind": ["linear", "deep"],
        "depth": pykatib.When("kind", ["deep"], pykatib.Int(1, 3)),
        "gate": pykatib.When("kind", ["deep"], ["relu"], default=None),
    }
    aims = {"minimize": ["loss", "size"], "constraints": {"memory": (None, 8)}, "progress": False}
    first = {"kind": "deep", "depth": 3, "gate": "relu"}

    run = pykatib.tune(train, space, algorithm="grid", initial_trials=[first], **aims)

    assert (run.trials[0].parameters, run.trials[0].feasible) == (first, False)
    assert [trial.parameters for trial in run.front] == [{**first, "depth": 2}, {"kind": "linear"}]
    with pytest.raises(pykatib.Error, match="Choose from `front`"):
        _ = run.best
    judged = {r["depth"]: (r["feasible"], r["pareto"]) for r in run.to_records()}
    assert judged == {None: (True, True), 1: (True, False), 2: (True, True), 3: (False, False)}
    depths = run.to_dataframe()["depth"]
    assert (depths.dtype, depths.isna().sum(), depths.sum()) == ("Int64", 1, 6)
    later = pykatib.Experiment.build(train, space, minimize="loss", warm_start=run)
    assert later.manifest["spec"]["warmStart"] == {"experiments": [run.name]}


def test_failed_search_raises_with_the_traceback():
    def train(x):
        return {}["batch"]

    with pytest.raises(pykatib.ExperimentFailed) as raised:
        pykatib.tune(train, {"x": [1]}, minimize="loss", algorithm="grid")

    assert 'return {}["batch"]' in str(raised.value) and "KeyError: 'batch'" in str(raised.value)
    with pytest.raises(pykatib.Error, match=r"No trial .* has given a result"):
        _ = raised.value.run.best


def test_interrupted_script_leaves_no_trainer_and_goes_on():
    Path("tune.py").write_text(HELD_SCRIPT)
    command, calls = [sys.executable, "tune.py"], Path("calls")
    calls.touch()

    def interrupt(number, at_call):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as script:
            try:
                wait_until(lambda: calls.read_text().count("\n") == at_call)
            finally:
                signal_without_waking(script, number)
            said = script.communicate()[1]
        wait_until(lambda: not Path("/proc", calls.read_text().split()[-1]).exists())
        return said

    assert "make the same call again" in interrupt(signal.SIGINT, at_call=2)
    interrupt(signal.SIGKILL, at_call=3)
    Path("go").touch()
    again = subprocess.run(command, capture_output=True, text=True)

    assert again.stdout == "[1.0, 2.0]\n", again.stderr
    first, second, *reruns = calls.read_text().split()[::2]
    assert first != second and reruns == [second, second]


def test_loaded_file_runs_in_its_folder_and_goes_on_with_more_trials():
    project = Path("project")
    project.mkdir()
    (project / "report").write_text('echo "loss=$1"')
    obj = experiment(". ./report", ["1", "2"], maxTrialCount=1, resumePolicy="LongRunning")
    loaded = pykatib.Experiment.load(project / Katib(project).write(obj))
    (first,) = loaded.run().trials

    loaded.manifest["spec"]["maxTrialCount"] = 2
    run = loaded.run()

    assert run.trials[0] == first and run.best.parameters == {"x": "1"} and len(run.trials) == 2
    loaded.manifest["spec"]["objective"]["type"] = "maximize"
    with pytest.raises(pykatib.Error, match=r"objective\.type: cannot be changed"):
        loaded.run()


def test_search_that_another_process_runs_can_be_awaited_and_stopped(tmp_path):
    katib = Katib(tmp_path)
    with katib.start(
        "run", katib.write(in_one_folder(experiment(f"touch started; {FOR_EVER}")))
    ) as runner:
        try:
            wait_until(Path("started").exists)
            run = pykatib.get("search")
            with pytest.raises(TimeoutError):
                run.wait(timeout=0.1)
            assert runner.poll() is None

            assert [trial.state for trial in run.stop().trials] == ["Killed"]
            katib.finish(runner, expect=1)
        finally:
            runner.kill()

    same = pykatib.Experiment(in_one_folder(experiment(f"touch started; {FOR_EVER}")))
    with pytest.raises(pykatib.ExperimentFailed) as raised:
        same.run()
    assert raised.value.run.trials == run.trials


def test_dollars_reach_a_command_as_written():
    written = "$$ $(PATH) $${trialParameters.x} ${trialParameters.x}"
    command = ["sh", "-c", 'printf "%s|%s" "$1" "$WORDS" > seen; echo loss=1', "sh", written]

    pykatib.tune(command, {"x": [7]}, minimize="loss", algorithm="grid", env={"WORDS": written})

    (seen,) = Path().glob(".katib/trials/*/*/work/seen")
    assert seen.read_text() == "$$ $(PATH) $7 7|$$ $(PATH) $7 7"


def test_other_mounts_are_another_search():
    command = ["sh", "-c", "cat /data/result"]
    search = pykatib.Experiment.build(command, {"x": [1]}, minimize="loss", algorithm="grid")
    pod = search.manifest["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    Path("old").mkdir()
    Path("new").mkdir()
    Path("new/result").write_text("loss=2\n")
    unfinished = search._store(
        search._target(False, None, ".katib"), search._location({"data": "old"}, None), False
    )

    run = search.run(mounts={"data": "new"})

    assert run.name != unfinished["metadata"]["name"] and run.best.value == 2
    search.manifest["metadata"] = {"name": run.name}
    with pytest.warns(UserWarning, match="with other mounts"):
        assert search.run(mounts={"data": "old"}).trials == run.trials
    with pytest.raises(pykatib.Error, match="mounts must be a dict"):
        search.run(mounts=["new"])


def test_config_names_a_plugin_that_runs_in_the_configs_folder():
    Path("plugin/code").mkdir(parents=True)
    shutil.copy(ROOT / "examples/plugin/plugin.py", "plugin/code")
    config = yaml.safe_load((ROOT / "examples/plugin/katib-config.yaml").read_text())
    (plugin,) = config["runtime"]["suggestions"]
    plugin |= {"command": [sys.executable, "plugin.py"], "workingDir": "code"}
    Path("plugin/config.yaml").write_text(yaml.safe_dump(config))
    search = pykatib.Experiment.build(
        lambda x: x, {"x": pykatib.Float(0, 1)}, minimize="loss", algorithm="compass", max_trials=1
    )
    with pytest.raises(pykatib.Error, match="compass"):
        search.run()

    best = search.run(config="plugin/config.yaml").best

    assert best.value == best.parameters["x"]
