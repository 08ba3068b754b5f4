"""The arguments that listed values become, and how numbers are spelt in them."""

import json
import subprocess

import pytest
import yaml

from katib_api.jobs.template import as_passed, render_job
from katib_api.models.experiment import Parameter
from katib_api.models.tuning import ParameterAssignment
from katib_api.models.values import format_float
from katib_api.results.shell_forms import as_flags
from katib_api.validation import check_experiment
from katib_suggestion._dimensions import make_dimension
from tests.api.test_commands import AWKWARD_VALUES
from tests.scenarios.manifests import X, batch_job, experiment

SHOW = ["printf", "[%s]", "."]


def search(command, values, mode="auto"):
    job = batch_job({"name": "main", "image": "trainer", "command": command})
    return experiment(job, values, template={"commandMode": mode})


def outputs(command, values, mode="auto", **options):
    """What the command prints in each trial, after the `[.]` that SHOW starts with."""
    model, printed = check_experiment(search(command, values, mode)).value, []
    for value in values:
        job = render_job(model, "t", [ParameterAssignment(name="x", value=value)], **options)
        words = job["spec"]["template"]["spec"]["containers"][0]["command"]
        argv = [word.replace("$$", "$") for word in words]
        printed.append(subprocess.check_output(argv, text=True).removeprefix("[.]"))
    return printed


@pytest.mark.parametrize(
    ("items", "values"),
    [
        ([X], ["--fast", ""]),
        (["--verbose", X, "last"], ["--opt sgd --nesterov", ""]),
        (["--sizes", X], ["64 32", "128", "", "'a b' c"]),
        ([X], ["model.sizes=[64,32] opt=sgd"]),
        ([f"--opt={X}"], ["sgd --nesterov", "'[64, 32]'", '"a b"', ""]),
        ([f"--sizes {X}"], ["64 32"]),
        (["&&", *SHOW, X], ["--fast", ""]),
    ],
)
def test_listed_values_become_the_arguments_that_katibs_shell_makes(items, values):
    command = [*SHOW, *items]

    assert outputs(command, values) == outputs(command, values, "shell")


@pytest.mark.parametrize(
    ("items", "value", "printed"),
    [
        ([X], '{"a": 1}', '[{"a": 1}]'),
        ([X], "(64, 32)", "[(64, 32)]"),
        ([X], "sizes=[64, 32]", "[sizes=[64, 32]]"),
        ([X], "it's so", "[it's so]"),
        ([X], r"\d+", r"[\d+]"),
        ([f"--title={X}"], "a cat", "[--title=a cat]"),
        (["--suffix", X], "", "[--suffix][]"),
        ([X], "a; echo $(id) *", "[a; echo $(id) *]"),
    ],
)
def test_what_a_shell_would_break_or_run_arrives_as_text(items, value, printed):
    assert outputs([*SHOW, *items], [value, "other"])[0] == printed


def test_values_stay_whole_under_exact_and_in_an_experiment_that_began_so():
    whole = ["[64 32]", "[]"]

    assert outputs([*SHOW, X], ["64 32", ""], "exact") == whole
    assert outputs([*SHOW, X], ["64 32", ""], began_earlier=True) == whole


@pytest.mark.parametrize(
    "script",
    [
        f'printf [%s] "{X}"',
        f"# don't\nprintf [%s] '{X}' # {X}",
        f"""printf [%s] "$(printf %s '{X}')" """,
        f"cat <<EOF | tr -d '\\n'\n[{X}]\nEOF",
        f"cat >/dev/null <<EOF\nit's\nEOF\ncat <<'END' | tr -d '\\n'\n[{X}]\nEND",
    ],
)
def test_a_value_in_a_script_is_never_code(script):
    values = [value for value in AWKWARD_VALUES if "\n" not in value]

    assert outputs(["bash", "-ec", script], values) == [f"[{value}]" for value in values]


def test_a_bare_value_in_a_script_is_its_words():
    printed = outputs(["sh", "-c", f"printf [%s] . {X}"], ["64 32", "", "a;b", "(1, 2)"], "exact")

    assert printed == ["[64][32]", "", "[a;b]", "[(1, 2)]"]


@pytest.mark.parametrize(
    ("command", "values", "mode", "fix"),
    [
        (["t", X], ["a cat"], "auto", "commandMode: exact"),
        (["t", X], ["--fast", ""], "exact", "remove commandMode"),
        (["sh", "-c", f"t {X}"], ["$HOME/data"], "auto", "commandMode: shell"),
        (["t", X], ["--fast", "--opt sgd", ""], "auto", None),
    ],
)
def test_a_value_that_may_be_meant_otherwise_is_pointed_out(command, values, mode, fix):
    problems = check_experiment(search(command, values, mode)).problems

    assert [fix in problem.fix for problem in problems] == ([True] if fix else [])


@pytest.mark.parametrize(
    ("script", "is_refused"), [("cd a && python t.py", True), ('python t.py "$0"', False)]
)
def test_a_value_that_a_script_would_not_pass_on_is_refused(script, is_refused):
    errors = check_experiment(search(["bash", "-c", script, f"--x={X}"], ["1"], "exact")).errors

    assert ["does not pass it on" in error.message for error in errors] == [True] * is_refused


@pytest.mark.parametrize(
    ("items", "values", "flags"),
    [
        (["--verbose", X], ["--fast", ""], ["--fast", ""]),
        (["--sizes", X], ["64 32"], ["--sizes 64 32"]),
        ([f"--title={X}"], ["a cat"], ["'--title=a cat'"]),
    ],
)
def test_the_winners_flags_are_those_that_its_trial_got(items, values, flags):
    assert [as_flags(search(["t", *items], values), {"x": value}) for value in values] == flags


@pytest.mark.parametrize("number", [1e-05, -3e-07, 1.5e-05, 1e16, 5e-324, 0.1, 100.0])
def test_a_number_is_one_to_python_yaml_and_json(number):
    text = format_float(number)

    assert float(text) == yaml.safe_load(text) == json.loads(text) == number


@pytest.mark.parametrize("step", [None, "0.00001"])
def test_algorithms_and_initial_trials_spell_alike_and_know_the_old_spelling(step):
    space = {"min": "0.00001", "max": "0.00003", "step": step}
    parameter = {"name": "x", "parameterType": "double", "feasibleSpace": space}
    first = [{"parameterAssignments": [{"name": "x", "value": "0.00001"}]}]
    obj = experiment("true", parameters=[parameter], initialTrials=first)
    obj["spec"]["algorithm"]["algorithmName"] = "random"
    spec = check_experiment(obj).value.spec
    dimension = make_dimension(spec.parameters[0])

    assert dimension.format(0) == spec.initial_trials[0].parameter_assignments[0].value == "1.0e-05"
    assert dimension.read("1e-05") == dimension.read("1.0e-05") == (0, True)
    assert as_flags(obj, {"x": "1e-05"}) == "--x=1.0e-05"


@pytest.mark.parametrize(
    ("kind", "python_lists", "stored", "passed"),
    [
        ("discrete", [], "1e-05", "1.0e-05"),
        ("categorical", [], "1e-05", "1e-05"),
        (
            "categorical",
            ["x"],
            "[1e-05, 'a 1e-05, b', -2e+16]",
            "[1.0e-05, 'a 1e-05, b', -2.0e+16]",
        ),
        ("categorical", ["x"], "rate 1e-05", "rate 1e-05"),
    ],
)
def test_listed_numbers_are_respelt_but_not_text(kind, python_lists, stored, passed):
    parameter = Parameter(name="x", parameter_type=kind, feasible_space={"list": [stored]})

    assert as_passed({"x": stored}, [parameter], python_lists) == {"x": passed}
