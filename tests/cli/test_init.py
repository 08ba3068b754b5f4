import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from katib_api.files.documents import load_documents
from katib_api.jobs.template import render_job
from katib_api.models.labels import PROJECT_FOLDER
from katib_api.models.tuning import ParameterAssignment
from katib_api.validation import check_experiment
from katib_api.validation.parameters import canonical_value
from katib_controller.local.sandbox import expand
from pykatib._cli.init import write_draft
from pykatib._errors import BadInput
from tests.cli.conftest import ROOT


@pytest.fixture
def draft(tmp_path, monkeypatch):
    """Return a function that drafts an Experiment, and asserts that it has no error or warning."""
    monkeypatch.chdir(tmp_path)

    def draft(line, path=Path("experiment.yaml"), **flags):
        defaults = {"name": None, "minimize": None, "maximize": None, "force": False}
        write_draft(shlex.split(line), path, **defaults | flags)
        (document,) = load_documents(path)
        checked = check_experiment(document.content)
        assert [*document.warnings, *checked.problems] == []
        (first,) = checked.value.spec.initial_trials
        pairs = zip(checked.value.spec.parameters, first.parameter_assignments, strict=True)
        assert all(canonical_value(parameter, each.value) for parameter, each in pairs)
        return checked.value

    return draft


def trainer_of(experiment):
    """Return the trainer's command and variables, with <NAME> for each parameter's value."""
    names = [parameter.name for parameter in experiment.spec.parameters]
    values = [ParameterAssignment(name=name, value=f"<{name}>") for name in names]
    return render_job(experiment, "trial", values)["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("typed", "tuned"),
    [
        ("python t.py --lr 0.01 --layers 3", "python t.py --lr <lr> --layers <layers>"),
        ("python t.py --lr=1e-3 -b 32 -wd=.1", "python t.py --lr=<lr> -b <b> -wd=<wd>"),
        ("python t.py --shift -0.5 --y 2.", "python t.py --shift <shift> --y <y>"),
        ("python -u -m a.b opt.lr=1E-2 +n=4", "python -u -m a.b opt.lr=<opt.lr> +n=<n>"),
        ("python t.py --lr 0.1 --lr 0.2", "python t.py --lr <lr> --lr <lr-2>"),
        ("python -u t.py --no-bias --cuda", "python -u t.py <no-bias> --cuda"),
        ("python t.py 3 --augment", "python t.py <argument1> <augment>"),
        ("'t --nesterov --augment a|tee'", "sh -c 't <nesterov> --augment a|tee'"),
        ("python t.py 0.01 3", "python t.py <argument1> <argument2>"),
        ("./train --lr 0.1 --config c.py", "./train --lr <lr> --config c.py"),
        ("env LR=0.1 python t.py", "env LR=<LR> python t.py"),
        ("'python t.py --lr 0.1'", "python t.py --lr <lr>"),
        ("'cd a && ./t --lr 0.1|tee x'", "sh -c 'cd a && ./t --lr <lr>|tee x'"),
        ("""bash -ec 't "--n 5" --lr=.1'""", """bash -ec 't "--n 5" --lr=<lr>'"""),
        (
            "nice -n 5 torchrun --max-restarts 2 t.py --lr 0.1",
            "nice -n 5 torchrun --max-restarts 2 t.py --lr <lr>",
        ),
    ],
)
def test_numbers_are_found_however_they_are_typed(draft, typed, tuned):
    # In a shell's line, these values are quoted.
    words = [word.replace("'", "") for word in trainer_of(draft(typed))["command"]]

    assert words == shlex.split(tuned)


def test_all_else_reaches_the_trainer_as_typed(draft):
    kept = ["--seed", "7", "--epochs=10", "--sizes", "64", "128", "--amp", "1", "--use", "yes"]
    kept += ["", "a b", "a: #b", "$(HOME)", "$$", "$$$(X)", "$HOME", "'\"", "é\n\t", "&&", "0x10"]

    trainer = trainer_of(draft(shlex.join(["A=$(B)", "LR=0.1", "python", "t.py", *kept])))

    known = {"HOME": "expanded", "X": "expanded", "B": "expanded"}
    assert [expand(word, known) for word in trainer["command"]] == ["python", "t.py", *kept]
    variables = {entry["name"]: expand(entry["value"], known) for entry in trainer["env"]}
    assert variables == {"A": "$(B)", "LR": "<LR>"}
    assert "--seed 7 is not about the model" in Path("experiment.yaml").read_text()


@pytest.mark.parametrize(
    ("flag", "tried"),
    [
        ("--learningRate 3e-4", "double 3e-05 0.003 logUniform"),
        ("--eta 0.3", "double 0.03 1 logUniform"),
        ("--lr 1", "double 0.1 10 logUniform"),
        ("--weight_decay 0", "double 0 0.01 uniform"),
        ("--momentum 0.9", "double 0.5 0.98 uniform"),
        ("--beta2 0.999", "double 0.995 0.9998 uniform"),
        ("--dropout 0", "double 0 0.5 uniform"),
        ("--subsample 0.8", "double 0.4 1 uniform"),
        ("--alpha 0.8", "double 0.4 0.9 uniform"),
        ("--temperature 2.0", "double 0.67 6 logUniform"),
        ("--shift -0.5", "double -1 -0.25 uniform"),
        ("--lora-rank 8", "int 4 16 uniform"),
        ("--layers 1", "int 1 3 uniform"),
        ("--warmup-steps 500", "int 250 1000 uniform"),
        ("--rounds 40 --num_class 3 --per_device_train_batch_size 16", "discrete 8 16 32 uniform"),
        ("--dropout 0.71234567890123456", "double 0 0.7123456789012346 uniform"),
        ("--batch-size 64", "discrete 32 64 128 uniform"),
    ],
)
def test_ranges_suit_the_flag(draft, flag, tried):
    (parameter,) = draft(f"python t.py {flag}").spec.parameters

    space = parameter.feasible_space
    values = space.values or [space.min, space.max]
    assert " ".join([parameter.parameter_type, *values, space.distribution]) == tried


@pytest.mark.parametrize(
    ("typed", "flags", "said"),
    [
        ("python t.py --epochs 3", {}, "no number to tune .--epochs 3 sets how long"),
        ("python t.py --num_train_epochs 3.0", {}, "no number to tune .* sets how long"),
        ("t --fast", {}, "--switch fast would tune"),
        ("t --fast", {"switches": ["fats"]}, 'no such switch.*"fast"'),
        ("--lr 0.1", {}, "names no program"),
        ('"t --lr \'0.1"', {}, "is not closed"),
        ("t --lr 0.1", {"name": "My Search"}, "my-search"),
        ("t --lr 0.1", {"minimize": "a", "maximize": "b"}, "other objective"),
        ("t --lr 0.1", {"path": Path("none/e.yaml")}, "cannot write none/e.yaml"),
    ],
)
def test_bad_input_writes_nothing(draft, tmp_path, typed, flags, said):
    with pytest.raises(BadInput, match=said):
        draft(typed, **flags)
    assert list(tmp_path.iterdir()) == []


def test_file_elsewhere_runs_here_and_has_its_schema(draft, tmp_path):
    (tmp_path / "specs").mkdir()
    path = Path("specs/e.yaml")

    experiment = draft("python My_Model.py --lr 0.1", path, maximize="val/acc")

    assert experiment.metadata.name == "my-model"
    assert experiment.spec.objective.strategy("val/acc") == "max"
    assert experiment.metadata.annotations == {PROJECT_FOLDER: ".."}
    schema = re.match(r"# yaml-language-server: \$schema=(.*)", path.read_text())[1]
    expected = json.loads((ROOT / "docs/pykatib.schema.json").read_text())
    assert json.loads((path.parent / schema).read_text()) == expected


@pytest.mark.parametrize("metric", ["val_loss", "valid auc", "Acc@1", "val/acc: top #1", "1"])
def test_any_name_can_be_the_objective(draft, metric):
    experiment = draft("python t.py --lr 0.1", maximize=metric)

    assert experiment.spec.objective.objective_metric_name == metric


def test_the_switch_that_the_comments_show_works(draft):
    draft("python t.py --lr 0.1")
    text = Path("experiment.yaml").read_text()
    (switch,) = re.findall(r"#   (- {name: augment.*)", text)
    text = text.replace("  parameters:\n", f"  parameters:\n    {switch}\n")
    text = text.replace("Parameters:\n", "Parameters:\n      - {name: a, reference: augment}\n")
    text = text.replace("Assignments:\n", 'Assignments:\n        - {name: augment, value: ""}\n')
    checked = check_experiment(yaml.safe_load(f"{text}{' ' * 18}- ${{trialParameters.a}}"))
    values = [ParameterAssignment(name=n, value=v) for n, v in (("lr", "1"), ("augment", ""))]

    (trainer,) = render_job(checked.value, "t", values)["spec"]["template"]["spec"]["containers"]

    assert trainer["command"] == ["python", "t.py", "--lr", "1"]


def first_values(experiment):
    (first,) = experiment.spec.initial_trials
    return {each.name: each.value for each in first.parameter_assignments}


def test_present_values_and_switches_come_first(draft):
    experiment = draft("t --lr 1e-3 -b 32 --fast data --ema --verbose", switches=["--fast"])

    assert first_values(experiment) == {"lr": "0.001", "b": "32", "fast": "--fast", "ema": "--ema"}
    assert "katib init --switch verbose" in Path("experiment.yaml").read_text()


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (
            "c.yml",
            "\n  seed: 1\n  opt: {lr: &a 1e-3, wd: 0.1, betas: [0.9, 0.99], nesterov: no}\n"
            "  lr2: *a\n  debug: true\n  layers:\n  - units: 1_0 # \té\n  depth: 010\n\n",
        ),
        (
            "c.json",
            '{"seed": 1, "opt": {"lr": 1e-3, "wd": 0.1, "betas": [0.9], "nesterov": false},\n'
            '\t"layers": [{"units": 10}], "name": "\u2028"}',
        ),
        (
            "c.toml",
            "seed = 1\n[opt]\nlr = 1e-3\nwd = 0.1\nnesterov = false\n[[layers]]\nunits=10\n",
        ),
    ],
)
@pytest.mark.parametrize("line", ["t --config {}", "t --cfg={}", "CONFIG={} t", "'t {} 2>&1'"])
def test_values_are_found_in_a_config_file(draft, path, content, line):
    Path(path).write_text(content)
    Path("data.json").write_text('{"lr": 0.1}')
    more = " --wd 0.2 --data data.json"
    typed = line.format(path)

    experiment = draft(typed.replace(" 2>", f"{more} 2>") if "2>" in typed else typed + more)

    found = {"wd": "0.2", "opt.lr": "0.001", "opt.nesterov": "false", "layers.0.units": "10"}
    assert first_values(experiment) == found
    assert [file.content for file in experiment.spec.trial_template.config_files] == [content]


def test_a_range_may_be_narrowed_past_the_present_value(draft):
    draft("t --lr 0.01")
    text = Path("experiment.yaml").read_text().replace('max: "0.1"', 'max: "0.005"')

    assert first_values(check_experiment(yaml.safe_load(text)).value) == {"lr": "0.01"}
    assert check_experiment(yaml.safe_load(text.replace('value: "0.01"', "value: a"))).errors


def test_file_is_replaced_only_by_force(katib):
    path = katib.folder / "experiment.yaml"
    path.write_text("mine")

    assert "--force" in katib("init", "--", "t", "--lr", "0.1", expect=2).stderr
    assert path.read_text() == "mine"

    # Without the two dashes, what follows the program is still the trainer's.
    katib("init", "--force", "t", "--lr", "0.1", "--name", "x")
    assert "- --name\n" in path.read_text()


EPOCHS = "for epoch in range(flags.epochs):\n    "


@pytest.mark.parametrize(
    ("script", "stops_early", "mentions_resumable"),
    [
        (EPOCHS + "print(f'Val Loss: {error}')", True, False),
        ("def test():\n    log.info('loss %f', x)\n" + EPOCHS + "test()", True, False),
        (EPOCHS + "pykatib.report(val_loss=x)\n    torch.save(net, 'last.ckpt')", True, True),
        ("model.fit(x, y, epochs=9)", True, False),
        ("model.fit(x, epochs=9, verbose=0, callbacks=[Keras(checkpoint=True)])", True, True),
        ("lightning.Trainer(max_epochs=9).fit(model)", True, False),
        ("import loop", True, False),
        ("model.fit(x, y, epochs=9, verbose=0)\nprint('loss', x)", False, False),
        (EPOCHS + "print(epoch)\nprint('loss', x)", False, False),
        ("for fold in folds:\n    print('loss', x)", False, False),
        ("not Python at all (", False, False),
    ],
)
def test_early_stopping_is_on_where_the_script_reports_a_curve(
    draft, tmp_path, script, stops_early, mentions_resumable
):
    (tmp_path / "t.py").write_text(script)
    (tmp_path / "loop.py").write_text("while step < 9:\n    print('loss', x)")

    spec = draft("python t.py --lr 0.1", minimize="val_loss").spec

    written = (tmp_path / "experiment.yaml").read_text()
    assert (spec.early_stopping and spec.early_stopping.algorithm_name) == (
        "auto" if stops_early else None
    )
    assert ("# earlyStopping: {algorithmName: auto}" in written) != stops_early
    assert ("# resumable: true" in written) == mentions_resumable
    assert not spec.trial_template.resumable
