import json
import subprocess

import pytest
import yaml

from katib_api.results.errors import Rejected
from katib_api.results.shell_forms import as_flags, as_variables
from pykatib import Experiment, When
from pykatib._cli.best import print_best
from pykatib._cli.winner import _manifest
from pykatib._client.client import Client, opened
from pykatib._client.target import Target
from pykatib._errors import BadInput
from tests.cli.conftest import Katib
from tests.fixtures.stored import FULL_GENERATIONS, unpack_state
from tests.scenarios.manifests import X, batch_job, container, experiment

AWKWARD = "a b'\"$(touch owned) `c` $HOME;*\n\\"
TRIAL = "${trialParameters.trial}"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    katib = Katib(tmp_path_factory.mktemp("best"))
    script = 'printf %s "$1" > "$4.txt"; echo "loss=$3" > "$KATIB_METRICS_FILE"'
    trainer = container(script, X, "--depth", "${trialParameters.n}", TRIAL, name="main")
    obj = experiment(
        batch_job(trainer), [AWKWARD], metricsCollectorSpec={"collector": {"kind": "File"}}
    )
    layers = {"name": "layers", "parameterType": "int", "feasibleSpace": {"min": 3, "max": 4}}
    obj["spec"]["parameters"].append(layers)
    obj["spec"]["maxTrialCount"] = 2
    obj["spec"]["trialTemplate"]["trialParameters"] += [
        {"name": "n", "reference": "layers"},
        {"name": "trial", "reference": "${trialSpec.Name}"},
    ]
    katib("run", katib.write(obj))
    return katib


def test_a_function_gets_no_flag_for_an_inactive_parameter():
    space = {"x": ["a", "b"], "y": When("x", ["b"], [1, 2])}
    built = Experiment.build(lambda x, y=0: y, space, minimize="loss")

    assert as_flags(yaml.safe_load(built.to_yaml()), {"x": "a"}) == "--x=a"


def test_a_search_that_has_not_ended_is_warned_of_in_every_form(katib):
    unpack_state(FULL_GENERATIONS[0], katib.folder)

    for form in ("json", "flags"):
        assert "only its best trial so far" in katib("best", "interrupted", "-o", form).stderr


def test_values_are_typed_json(finished):
    printed = finished("best", "search", "-o", "values").stdout

    assert json.loads(printed) == {"x": AWKWARD, "layers": 3}


def test_a_shell_reads_flags_and_variables_as_text(finished):
    result = finished.in_shell(
        """eval "set -- $(katib best search -o flags)"; eval "$(katib best search -o env)"
        printf '%s\\0' "$@" "$X" "$LAYERS" """
    )

    assert result.stdout.split("\0")[:-1] == [f"--x={AWKWARD}", "--depth", "3", AWKWARD, "3"]
    assert not (finished.folder / "owned").exists()


def test_manifest_runs_by_itself_under_its_own_name(finished):
    printed = finished("best", "search", "-o", "manifest").stdout
    (finished.folder / "full.yaml").write_text(printed)

    finished("run", "full.yaml", "--state", "other")

    job = yaml.safe_load(printed)
    assert job["metadata"] == {"name": "search-best"}
    assert "initContainers" not in printed and "katib.kubeflow.org" not in printed
    assert (finished.folder / "search-best.txt").read_text() == AWKWARD


async def test_pbt_has_no_job_to_hand_over():
    settings = [{"name": "suggestion_trial_dir", "value": "/checkpoints"}]
    obj = experiment("true", algorithm={"algorithmName": "pbt", "algorithmSettings": settings})

    with pytest.raises(BadInput, match="checkpoints of other trials"):
        await _manifest(None, obj, "search-1", None)


async def test_the_best_is_printed_without_listing_trials(finished, monkeypatch, capsys):
    monkeypatch.delattr(Client, "view")

    async with opened(Target(finished.folder / ".katib", False, None, None)) as client:
        await print_best(client, "search", None, "json", None)

    assert json.loads(capsys.readouterr().out)["objectiveValue"] == "3"


def test_job_name_must_be_one(finished):
    result = finished("best", "search", "-o", "manifest", "--job-name", "Full Run", expect=2)

    assert "lower-case" in result.stderr


@pytest.mark.parametrize(
    ("trainer", "flags", "variables"),
    [
        ({"args": [f"--rate={X}"]}, "--rate=1", "X=1"),
        ({"args": [f"+opt.rate={X}"]}, "+opt.rate=1", "X=1"),
        ({"command": ["sh", "-c", f'train -r "{X}" && true']}, "-r 1", "X=1"),
        ({"command": ["sh", "-c", f"RATE={X} train"]}, "--x=1", "RATE=1"),
        ({"env": [{"name": "RATE", "value": X}]}, "--x=1", "RATE=1"),
        ({"args": [f"--out={X}/model"]}, "--x=1", "X=1"),
        ({"command": ["train", "--fit", X], "args": [f"--test={X}"]}, "--fit 1 --test=1", "X=1"),
        ({"command": ["sh", "-c", f"train -r {X}; echo rate={X}"]}, "-r 1", "X=1"),
        ({"command": ["sh", "-c", f"train -r {X} \\\n -s {X}\nls -l {X}"]}, "-r 1 -s 1", "X=1"),
        ({"env": [{"name": name, "value": X} for name in "AB"]}, "--x=1", "A=1\nB=1"),
    ],
)
def test_names_are_spelt_as_in_the_template(trainer, flags, variables):
    obj = experiment(batch_job({"name": "main", **trainer}))

    assert as_flags(obj, {"x": "1"}) == flags
    assert as_variables(obj, {"x": "1"}) == f"{variables}\n"


def test_variables_neither_clash_nor_replace_the_shells_own():
    obj = experiment("true")
    lines = as_variables(obj, {"path": "p", "2nd-rate": "r", "a;b": "c"})

    script = f'{lines}env true && echo "$PARAMETER_PATH $PARAMETER_2ND_RATE $A_B"'
    assert subprocess.check_output(["sh", "-c", script], text=True) == "p r c\n"
    with pytest.raises(Rejected, match="both be A_B"):
        as_variables(obj, {"a-b": "1", "a_b": "2"})
