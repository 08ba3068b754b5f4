import json
import re
import shutil

import pytest

from tests.cli.conftest import Katib
from tests.scenarios.manifests import X, container, experiment, replica, tfjob

MARKUP = "[red]x[/red]\x1b[2J"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Two trials that succeed and one that fails, each with a chief and a PS that never ends."""
    katib = Katib(tmp_path_factory.mktemp("finished"))
    served = '"$KATIB_TRIAL_DIR/served"'
    chief = f"""
        until [ -e {served} ]; do sleep 0.05; done
        case "$1" in [0-9]*) echo "loss=$1";; *) echo "KeyError: [bold]$1"; exit 1;; esac
    """
    ps = replica(f"echo serving; touch {served}; sleep 600")
    job = tfjob(Chief=replica(container(chief, X)), PS=ps)
    result = katib("run", katib.write(experiment(job, ["0.25", "4", MARKUP])), "-o", "json")
    trials = json.loads(result.stdout)["items"][1:]
    katib.trials = {
        t["spec"]["parameterAssignments"][0]["value"]: t["metadata"]["name"] for t in trials
    }
    return katib


def test_get_lists_experiments_and_then_trials(finished):
    overview, trials = finished("get").stdout, finished("get", "search").stdout

    assert re.search(r"search +Experiment +Succeeded +2 succeeded, 1 failed +loss=0.25", overview)
    assert re.search(rf"{finished.trials['0.25']} +Succeeded +\d+s +0.25 \* +0.25\n", trials)
    assert r"[red]x[/red]\x1b[2J" in trials and "\x1b" not in trials


def test_best_prints_the_values(finished):
    name = finished.trials["0.25"]
    best, value, series = finished("best", "search").stdout.splitlines()

    assert (best, value) == (f"Best trial {name}: loss = 0.25", "  x = 0.25")
    assert series in {f"Series for loss: loss, as in: loss={x}" for x in ("4", "0.25")}
    assert json.loads(finished("best", "search", "-o", "json").stdout)["bestTrialName"] == name


def test_describe_gives_the_cause_on_the_experiment_and_on_the_trial(finished):
    cause = "chief-0 exited with code 1. Last output: KeyError: [bold]"

    assert f"1 of 3 trials: {cause}" in finished("describe", "search").stdout
    assert f"Failed (TrialFailed). {cause}" in finished("describe", finished.trials[MARKUP]).stdout
    assert re.search(r"loss +4 +4 +4\n", finished("describe", finished.trials["4"]).stdout)


def test_logs_of_every_replica_outlive_the_pods(finished):
    name = finished.trials["4"]

    logs = finished("logs", name).stdout

    assert logs == f"==> {name}-chief-0 <==\nloss=4\n==> {name}-ps-0 <==\nserving\n"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["best", "serch"], "Did you mean search?"),
        (["get", "search", "-n", "elsewhere"], "no Experiment named search"),
        (["logs", "search"], "no Trial"),
        (["get", "--state", "nowhere"], "holds no runs"),
        (["get", "--context", "none"], "KUBECONFIG"),
    ],
)
def test_what_is_not_there_is_named_with_a_way_on(finished, arguments, advice):
    finished.environment["KUBECONFIG"] = str(finished.folder / "no-kubeconfig")

    assert advice in finished(*arguments, expect=2).stderr


def test_state_folder_that_is_read_only_can_be_looked_at(finished, tmp_path):
    for name in ("objects.db", "metrics.db"):
        shutil.copy(finished.folder / ".katib" / name, tmp_path)
    tmp_path.chmod(0o555)

    assert "loss = 0.25\n" in finished("best", "search", "--state", tmp_path).stdout
