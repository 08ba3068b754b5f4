"""From `katib init` on a config file to the winner's copy of it."""

import json
import re
import sys
from pathlib import Path

import pytest
import yaml

import pykatib
from pykatib._cli.init import write_draft

CONFIG = """\
# Größe
include: base.yaml
optimizer:
  lr: 1e-3   # too low
  name: adam
epochs: 3
note: "$(HOME) $$ ${optimizer.lr}"
"""
TRAIN = """
import pathlib, sys, yaml
path = pathlib.Path(sys.argv[2])
config = yaml.safe_load(path.read_text())
assert config["note"] == "$(HOME) $$ ${optimizer.lr}"
base = yaml.safe_load((path.parent / config["include"]).read_text())
print("loss =", base["offset"] + config["epochs"] - float(config["optimizer"]["lr"]) * 100)
"""


def init(*command):
    write_draft(
        [*command], Path("experiment.yaml"), name=None, minimize=None, maximize=None, force=False
    )


@pytest.fixture
def project(katib, monkeypatch):
    (katib.folder / "conf").mkdir()
    (katib.folder / "conf/run.yaml").write_text(CONFIG)
    (katib.folder / "conf/base.yaml").write_text("offset: 7\n")
    (katib.folder / "train.py").write_text(TRAIN)
    monkeypatch.chdir(katib.folder)
    return katib.folder


def test_each_trial_reads_its_own_copy_and_the_best_is_compared_with_the_start(katib, project):
    init(sys.executable, "train.py", "--config", "conf/run.yaml")
    draft = project / "experiment.yaml"
    text = draft.read_text().replace("maxTrialCount: 10", "maxTrialCount: 2")
    text = text.replace("parameterType: double", "parameterType: discrete")
    space = '{min: "0.0001", max: "0.01", distribution: logUniform}'
    draft.write_text(text.replace(space, '{list: ["0.001", "0.01"]}'))

    (project / "conf/run.yaml").write_text(CONFIG.replace("epochs: 3", "epochs: 4"))
    with pytest.raises(pykatib.Error, match=r'differs from conf/run.yaml in "epochs"'):
        pykatib.Experiment.load(draft)
    # Neither a comment nor a tuned value is a difference.
    edited = CONFIG.replace("1e-3   # too low", "0.5")
    (project / "conf/run.yaml").write_text(edited)
    ending = " ".join(katib("run", draft).stdout.split())

    assert "gave loss = 9.9. The best is 0.9 (9%) lower." in ending
    assert katib("best", "train", "-o", "config").stdout == CONFIG.replace("1e-3", "0.01")
    assert (project / "conf/run.yaml").read_text() == edited


def test_tune_writes_a_nested_space_into_the_file(project, capsys):
    script = "import json, sys; c = json.load(open(sys.argv[1])); print('loss =', c['m']['p'])"
    (project / "c.json").write_text('{"m": {"p": 9, "on": false, "sizes": [1], "kind": "a"}}')
    space = {
        "m": {
            "on": pykatib.Switch(),
            "p": pykatib.When("m.on", [True], [2]),
            "sizes": [[4, 2]],
            "kind": "$b",
        }
    }
    start = {"m": {"on": False, "sizes": [4, 2]}}
    command = [sys.executable, "-c", script, "c.json"]
    built = pykatib.Experiment.build(
        command, space, config_file="c.json", minimize="loss", initial_trials=[start]
    )
    # In a folder that the trials share, the original cannot make way.
    job = built.manifest["spec"]["trialTemplate"]["trialSpec"]
    job["spec"]["template"]["spec"]["containers"][0]["workingDir"] = str(project)

    run = built.run()

    assert [trial.value for trial in run.trials] == [9, 2]
    winner = {"m": {"p": 2, "on": True, "sizes": [4, 2], "kind": "$b"}}
    assert json.loads(run.best.config_files()["c.json"]) == run.best.parameters == winner
    assert "The best is 7 (77.7%) lower." in " ".join(capsys.readouterr().err.split())
    assert json.loads((project / "c.json").read_text())["m"]["p"] == 9


def test_a_file_with_no_copy_is_read_when_the_experiment_is_loaded(project, capsys):
    (project / "c.toml").write_text("lr = 0.1\npassword = 7177177\n")

    init("HF_TOKEN=hf_abc", "t", "c.toml", "--use-auth-token", "--api-key", "abc")

    warned = re.findall(r"warning: (\S+) .*looks like a secret", capsys.readouterr().err)
    assert warned == ['"password"', "HF_TOKEN", "--api-key"]
    assert "7177177" not in (project / "experiment.yaml").read_text()
    with pytest.warns(UserWarning, match="looks like a secret"):
        loaded = yaml.safe_load(pykatib.Experiment.load("experiment.yaml").to_yaml())
    assert "7177177" in loaded["spec"]["trialTemplate"]["configFiles"][0]["content"]


@pytest.mark.parametrize(
    ("trainer", "space", "said"),
    [
        (["t", "conf/run.yaml"], {"lr": [1]}, 'no key "lr". Did you mean "optimizer.lr"'),
        (["t"], {"epochs": [1]}, "no command or env names"),
        (["t", "conf/run.yaml"], {"epochs": [[1]]}, "holds a single value"),
        (dict, {"epochs": [1]}, "is for a command"),
    ],
)
def test_tune_refuses_a_file_that_would_not_carry_the_values(project, trainer, space, said):
    with pytest.raises(pykatib.Error, match=said):
        pykatib.Experiment.build(trainer, space, config_file="conf/run.yaml", minimize="loss")


def test_a_quoted_number_is_tuned_unless_its_spelling_matters(project):
    (project / "config.yaml").write_text('lr: "0.01"\npython: "3.10"\nagent: "007"\n')

    init("python", "train.py", "--config", "config.yaml")

    spec = yaml.safe_load((project / "experiment.yaml").read_text())["spec"]
    assert [parameter["name"] for parameter in spec["parameters"]] == ["lr"]
