"""`katib convert` on a W&B sweep file."""

import json
import os

import pytest
import yaml

from pykatib._cli.convert import convert_file
from pykatib._client.documents import validate_files
from tests.katib_sdk import wandb_python

USUAL = {
    "program": "train.py",
    "method": "random",
    "run_cap": "'5'",
    "metric": "{name: loss, goal: minimize}",
    "parameters": "{x: {values: [1, 2]}}",
}
LOG = "logUniform"


def sweep(**changes):
    return "".join(f"{key}: {text}\n" for key, text in (USUAL | changes).items() if text)


@pytest.fixture
def convert(tmp_path, capsys):
    def convert(**changes):
        """Return the Experiment's spec, or None, and the messages."""
        path = tmp_path / "sweep.yaml"
        path.write_text(sweep(**changes))
        has_worked = convert_file(path)
        printed = capsys.readouterr()
        assert has_worked == bool(printed.out)
        spec = yaml.safe_load(printed.out)["spec"] if has_worked else None
        return spec, " ".join(printed.err.split())

    return convert


@pytest.mark.parametrize(
    ("written", "expected", "said"),
    [
        ("min: 1, max: 4", "int 1 4", ""),
        ("min: 0, max: 1.0", "double 0.0 1.0", ""),
        ("distribution: uniform, min: 0, max: 1", "double 0.0 1.0", ""),
        ("distribution: log_uniform_values, min: 1e-5, max: 1", f"double 1.0e-05 1.0 {LOG}", ""),
        ("distribution: inv_log_uniform_values, min: 0.5, max: 2", f"double 0.5 2.0 {LOG}", ""),
        ("distribution: log_uniform, min: -1, max: 0", f"double 0.3678794412 1.0 {LOG}", "logar"),
        ("distribution: inv_log_uniform, min: 0, max: 1", f"double 0.3678794412 1.0 {LOG}", "log"),
        ("distribution: q_uniform, min: 0.12, max: 0.49, q: 0.1", "double 0.1 0.5 0.1", ""),
        ("distribution: q_log_uniform_values, min: 30, max: 256, q: 8", f"int 32 256 8 {LOG}", ""),
        ("distribution: q_log_uniform, min: 0, max: 4, q: 8", f"int 8 56 8 {LOG}", "rounded to 0"),
        ("distribution: normal, mu: 1, sigma: 0.1", "double 0.7 1.3 normal", "cut off"),
        ("distribution: q_normal, sigma: 2", "int -6 6 1 normal", "cut off"),
        ("distribution: log_normal", "double 0.04978706837 20.08553692 logNormal", "cut off"),
        ("distribution: beta, a: 2", "double 0.0 1.0", "not carried over"),
        ("values: [1.0, 2, 2]", "discrete ['1.0', '2']", ""),
        ("values: [y, yes, null, '3']", """categorical ['y', 'True', 'None', "'3'"]""", ""),
        ("values: [a, b, c], probabilities: [0.9, 0.1, 0]", "categorical ['a', 'b']", "not carr"),
        ("values: [a], min: 1", "categorical ['a']", "x.min: does not apply"),
    ],
)
def test_each_distribution(convert, written, expected, said):
    spec, messages = convert(parameters=f"{{x: {{{written}}}}}")

    (x,) = spec["parameters"]
    assert " ".join([x["parameterType"], *map(str, x["feasibleSpace"].values())]) == expected
    assert said in messages and bool(said) == bool(messages)
    assert spec["maxTrialCount"] == 5


def test_the_method_metric_budget_and_brackets(convert):
    spec, messages = convert(
        method="bayes",
        run_cap="",
        metric="{name: val/acc, goal: maximize, target: 0.9, impute: best}",
        early_terminate="{type: hyperband, max_iter: 27, s: 2, strict: false}",
        job="team/job:latest",
    )

    assert spec["objective"] == {
        "type": "maximize",
        "objectiveMetricName": "val/acc",
        "goal": 0.9,
        "metricStrategies": [{"name": "val/acc", "value": "latest"}],
    }
    assert (spec["algorithm"]["algorithmName"], spec["maxTrialCount"]) == ("auto", 20)
    assert [s["value"] for s in spec["earlyStopping"]["algorithmSettings"]] == ["3", "3"]
    for field in ("metric.impute", "early_terminate.strict", "job"):
        assert f"warning: {field}: is not carried over" in messages
    assert "run_cap: is not set" in messages


def test_a_grid_stops_short_of_a_quantized_max(convert):
    stepped = "{x: {distribution: q_uniform, min: 1, max: 7, q: 2}}"

    spec, _ = convert(method="grid", run_cap="", parameters=stepped)

    assert spec["parameters"][0]["feasibleSpace"] == {"min": "1", "max": "5", "step": "2"}
    assert "maxTrialCount" not in spec


@pytest.mark.parametrize(
    ("macro", "words"),
    [
        ("args", "--x=X --n=a"),
        ("args_no_hyphens", "x=X n=a"),
        ("args_no_equals", "--x X --n a"),
        ("args_override_hydra", "++x=X ++n=a"),
        ("args_json", "${args_json}"),
    ],
)
def test_plain_flags_are_written_out(convert, macro, words):
    command = json.dumps(["${env}", "${interpreter}", "${program}", f"${{{macro}}}"])

    spec, _ = convert(command=command, parameters="{x: {values: [1, 2]}, n: {value: a}}")

    (trainer,) = spec["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    written = " ".join(trainer["command"][3:]).replace("${trialParameters.x}", "X")
    assert written == f"python train.py {words}"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"metric": ""}, "metric: is missing"),
        ({"metric": "{name: acc, goal: maximise}"}, 'Did you mean "maximize"'),
        ({"method": "bayesian"}, 'Did you mean "bayes"'),
        ({"program": ""}, "use pykatib.tune"),
        ({"command": "python train.py"}, "command: is not a list"),
        ({"run_cap": "0"}, "maxTrialCount"),
        ({"parameters": "{x: [1, 2]}"}, "sweep.yaml:5: error: parameters.x: is [1, 2]"),
        ({"parameters": "{x: {value: 1}}"}, "nothing to search"),
        ({"parameters": "{x: {min: 1}}"}, "x.max: is missing"),
        ({"parameters": "{x: {min: a, max: 1}}"}, '"a" is not a number'),
        ({"parameters": "{x: {distribution: loguniform}}"}, 'Did you mean "log_uniform"'),
        ({"parameters": "{x: {distribution: log_uniform, min: 8, max: 1024}}"}, "the power of"),
        ({"parameters": "{x: {min: 0.0, max: 1}}", "method": "grid"}, "a grid cannot"),
        ({"early_terminate": "{type: hyperband}"}, "Give min_iter"),
    ],
)
def test_what_cannot_be_converted_is_refused(convert, changes, said):
    spec, messages = convert(**changes)

    assert spec is None and said in messages


def test_validate_points_to_convert(tmp_path, capsys):
    (path := tmp_path / "sweep.yaml").write_text(sweep())

    assert not validate_files([path])
    assert "katib convert" in capsys.readouterr().err


def run_sweep(katib, script, **changes):
    """Convert and run a grid, and return its trials by their results."""
    (katib.folder / "train.py").write_text(script)
    (katib.folder / "sweep.yaml").write_text(sweep(method="grid", **changes))
    (katib.folder / "e.yaml").write_text(katib("convert", "sweep.yaml").stdout)
    _, *trials = json.loads(katib("run", "e.yaml", "-o", "json").stdout)["items"]
    return {float(trial["status"]["objectiveValue"]): trial for trial in trials}


NESTED = """
  amp: {values: [true, false]}
  opt: {parameters: {lr: {values: [1e-5]}, name: {value: "$(HOME) é"}}}"""
CHECKS_ARGUMENTS = """
import json, sys
_, home, text, file, *flags = sys.argv
config = json.loads(text)
assert config == json.load(open(file)) and config["opt"] == {"lr": 1e-5, "name": "$(HOME) é"}
assert flags == ["--amp"] * config["amp"] + [f"--opt={config['opt']}"] and home == "to=there"
print(f"loss={int(config['amp'])}")
"""


def test_the_converted_sweep_runs_with_the_arguments_that_wandb_gives(katib):
    katib.environment["PLACE"] = "there"
    macros = ["${args_json}", "${args_json_file}", "${args_no_boolean_flags}"]
    command = json.dumps(["${env}", "python3", "${program}", "to=${envvar:PLACE}", *macros])

    trials = run_sweep(katib, CHECKS_ARGUMENTS, command=command, parameters=NESTED)

    assert trials.keys() == {0, 1}


USES_WANDB = """
import wandb
with wandb.init(config={"amp": "unset", "epochs": 2}) as run:
    for epoch in range(run.config.epochs):
        wandb.log({"loss": epoch + wandb.config.opt["lr"] / 3, "val/loss": 9})
    if wandb.config.amp:
        run.summary["loss"] = 7
"""


def test_a_script_for_wandb_runs_unchanged(katib):
    katib.environment["PATH"] = f"{wandb_python().parent}:{os.environ['PATH']}"
    katib.environment["WANDB_ERROR_REPORTING"] = "false"

    assert run_sweep(katib, USES_WANDB, parameters=NESTED).keys() == {1 + 1e-5 / 3, 7}
