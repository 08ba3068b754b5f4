"""What a trainer's process is given, under each commandMode."""

import subprocess

import pytest

from katib_api.jobs.registry import pod_templates
from katib_api.jobs.template import render_job
from katib_api.models.tuning import ParameterAssignment
from katib_api.validation import check_experiment
from tests.api.samples import JOB, batch_job, dotted, experiment_with

SLOT = "${trialParameters.optimizer}"
TRAINER = "spec.template.spec.containers.0"
# Prints each of its arguments in brackets.
SHOW = ["printf", "[%s]"]
AWKWARD_VALUES = [
    "a b",
    "it's",
    '"',
    "$(id)",
    "`id`",
    "$HOME",
    "a;b",
    "a\nb",
    "a: b",
    "\\",
    "*",
    "",
]


def check(command, args=None, mode=None):
    job = batch_job({f"{TRAINER}.command": command, f"{TRAINER}.args": args})
    return check_experiment(experiment_with(job, {"spec.trialTemplate.commandMode": mode}))


def render(checked, value):
    values = {"lr": "0.1", "optimizer": value}
    assignments = [ParameterAssignment(name=name, value=text) for name, text in values.items()]
    return render_job(checked.value, "t1", assignments)


def argv(checked, value):
    """As the kubelet passes it on."""
    trainer = pod_templates(render(checked, value))[0].template["spec"]["containers"][0]
    return [word.replace("$$", "$") for word in trainer["command"] + trainer.get("args", [])]


def output(checked, value):
    return subprocess.run(argv(checked, value), capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "command",
    [
        ["/bin/bash", "-c", "cd x && ./t.sh"],
        ["sh", "-c", "python - <<'EOF'\nprint('a  b')\nEOF\n"],
        ["sh", "-c", 'exec train "$@"', "sh", "a b"],
        ["python", "-c", "print(1 | 2)", "--title=a b"],
    ],
)
def test_an_ordinary_command_is_left_alone(command):
    checked = check(command)
    assert checked.problems == []
    assert argv(checked, "sgd") == command


@pytest.mark.parametrize("value", AWKWARD_VALUES)
@pytest.mark.parametrize(
    ("command", "args", "sign", "expected"),
    [
        (["true", "&&", *SHOW], [SLOT], "command.1", "[{}]"),
        ([f"printf [%s] {SLOT}"], None, "command.0", "[{}]"),
        (SHOW, [f'--x="{SLOT}"', SLOT], "args.0", "[--x={0}][{0}]"),
        (SHOW, [f"--x='{SLOT}'", SLOT], "args.0", "[--x={0}][{0}]"),
        (SHOW, [f"--x {SLOT}"], "args.0", "[--x][{}]"),
        (["sh", "-c", "printf [%s]"], [SLOT], "args.0", "[{}]"),
    ],
)
def test_auto_joins_what_was_written_for_it_and_keeps_values_whole(
    command, args, sign, expected, value
):
    checked = check(command, args)
    assert dotted(checked.warnings) == [f"{JOB}.{TRAINER}.{sign}"]
    assert output(checked, value) == expected.format(value)


def test_exact_never_joins():
    checked = check(SHOW, ["&&", SLOT], "exact")
    assert checked.problems == []
    assert output(checked, "a b") == "[&&][a b]"


def test_shell_lets_a_value_be_several_words():
    checked = check(SHOW, [SLOT], "shell")
    assert checked.problems == []
    assert output(checked, "a 'b c'") == "[a][b c]"


def test_without_a_command_there_is_nothing_to_join():
    auto = check(None, ["a", "&&", "b"])
    trainer = pod_templates(render(auto, "sgd"))[0].template["spec"]["containers"][0]
    assert "entrypoint" in auto.warnings[0].message
    assert ("command" in trainer, trainer["args"]) == (False, ["a", "&&", "b"])
    assert dotted(check(None, ["a"], "shell").errors) == [f"{JOB}.{TRAINER}.command"]


def test_other_kinds_get_their_integers_and_doubled_dollars_too():
    trainer = {"numNodes": "${trialParameters.optimizer}", "args": ["$(X)"]}
    job = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob"}
    counted = check_experiment(experiment_with(job | {"spec": {"trainer": trainer}}))
    assert render(counted, "2")["spec"]["trainer"] == {"numNodes": 2, "args": ["$(X)"]}
    spoken = check_experiment(experiment_with(job | {"spec": {"trainer": {"args": [SLOT]}}}))
    assert render(spoken, "$(X)")["spec"]["trainer"] == {"args": ["$$(X)"]}
