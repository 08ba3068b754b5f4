"""What holds of templates, conditions and katib-config for any value that a user may write."""

import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.config.reader import parse_config
from katib_api.files.documents import UnreadableFile
from katib_api.jobs.end_conditions import compile_condition
from katib_api.jobs.registry import pod_templates
from katib_api.jobs.template import render_job
from katib_api.models.job_fields import walk
from katib_api.models.tuning import ParameterAssignment
from katib_api.validation import check_experiment
from katib_api.validation.stored_templates import check_with_template
from tests.api.samples import (
    GO_TEMPLATE,
    GONE,
    JOB,
    batch_job,
    changed,
    experiment,
    old_experiment,
)
from tests.api.test_any_input import ODD_VALUES

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

SYNTAX = [
    *"$\\\"'\n\t #,;*&|.()[]{}%=\ue000\ue001",
    *(": ", "- ", "$(A)", "${trialParameters.rate}", "{{.Trial}}", "null", "010", "on"),
]
texts = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=2), max_size=8).map("".join)

COMMAND = ["python", "train.py", "--lr=${trialParameters.rate}"]
COMMAND += ["--optimizer=${trialParameters.optimizer}"]
PLAIN_JOB = batch_job({"metadata": GONE, "spec.template.spec.containers.0.command": COMMAND})
SOURCE = {"configMapName": "templates", "templatePath": "job"}


def stored(raw, text):
    source = check_experiment(raw).value.spec.trial_template.config_map
    return check_with_template(raw, source, {"data": {"job": text}})[1]


FROM_CONFIG_MAP = experiment({JOB: GONE, "spec.trialTemplate.configMap": SOURCE})
OLD_FROM_CONFIG_MAP = old_experiment({"spec.trialTemplate.goTemplate": {"templateSpec": SOURCE}})
TEMPLATES = {
    "inline": lambda: check_experiment(experiment({JOB: PLAIN_JOB})),
    "ConfigMap in YAML": lambda: stored(FROM_CONFIG_MAP, yaml.safe_dump(PLAIN_JOB)),
    "ConfigMap in JSON": lambda: stored(FROM_CONFIG_MAP, json.dumps(PLAIN_JOB)),
    "Go": lambda: check_experiment(old_experiment()),
    "Go in a ConfigMap": lambda: stored(OLD_FROM_CONFIG_MAP, GO_TEMPLATE),
}


def as_the_kubelet_expands(word):
    return re.sub(r"\$\$|\$\(A\)", lambda found: "$" if found[0] == "$$" else "expanded", word)


@pytest.mark.parametrize("kind", TEMPLATES)
def test_any_value_reaches_the_trainer_unchanged_and_changes_nothing_else(kind):
    model = TEMPLATES[kind]().value

    def render(*values):
        pairs = zip(model.spec.parameters, values, strict=True)
        job = render_job(model, "t", [ParameterAssignment(name=p.name, value=v) for p, v in pairs])
        command = pod_templates(job)[0].template["spec"]["containers"][0].pop("command")
        return list(map(as_the_kubelet_expands, command)), job

    @seeded
    @given(texts, texts)
    def holds(rate, optimizer):
        command = ["python", "train.py", f"--lr={rate}", f"--optimizer={optimizer}"]
        assert render(rate, optimizer) == (command, render("1", "2")[1])

    holds()


@seeded
@given(st.lists(st.sampled_from([*SYNTAX, "{{range .HyperParameters}}", "\ud800"]), max_size=6))
def test_any_text_in_a_config_map_is_a_job_or_explained(pieces):
    for raw, text in [
        (FROM_CONFIG_MAP, yaml.safe_dump(PLAIN_JOB)),
        (OLD_FROM_CONFIG_MAP, GO_TEMPLATE),
    ]:
        checked = stored(raw, text + "".join(pieces))
        assert (checked.value is None) == bool(checked.errors)
        assert all(error.field.startswith("spec.") and error.fix for error in checked.errors)


@seeded
@given(st.lists(texts, min_size=1, max_size=3, unique=True), st.data())
def test_a_condition_finds_what_a_plain_search_finds(types, data):
    kinds, states = st.sampled_from(types), st.sampled_from(["True", "False"])
    listed = data.draw(st.lists(st.fixed_dictionaries({"type": kinds, "status": states})))
    conditions = [condition | {"place": place} for place, condition in enumerate(listed)]
    sought = json.dumps(types[0], ensure_ascii=False)
    # Commas are counted to bound multipaths, also those in text.
    sought = sought.replace(",", r"\u002c")

    found = compile_condition(f'status.conditions.#(type=={sought})#|#(status=="True")#').match(
        {"status": {"conditions": conditions}}
    )

    true_ones = (c for c in conditions if (c["type"], c["status"]) == (types[0], "True"))
    assert found == next(true_ones, None)


@seeded
@given(st.lists(st.integers(-3, 3)), st.sampled_from(["<", "<=", ">", ">=", "==", "!="]))
def test_a_condition_compares_numbers_as_numbers(numbers, sign):
    items = [{"n": number * 5} for number in numbers]
    holds = {-1: "<" in sign or sign == "!=", 0: sign in ("<=", ">=", "==")}
    holds[1] = ">" in sign or sign == "!="

    found = compile_condition(f"items.#(n{sign}5)").match({"items": items})

    assert found == next((i for i in items if holds[(i["n"] > 5) - (i["n"] < 5)]), None)


def read_config(raw):
    return parse_config(json.dumps(raw), Path("config"))


@seeded
@given(st.dictionaries(texts.map("own-{}".format), texts, max_size=3))
def test_a_plugin_keeps_its_name_command_and_variables(plugins):
    containers = {
        name: {"command": ["run", value], "env": [{"name": "A", "value": value}]}
        for name, value in plugins.items()
    }
    entries = [{"algorithmName": name, **fields} for name, fields in containers.items()]

    read = read_config({"runtime": {"suggestions": entries}}).runtime.suggestions

    assert {name: plugin.container for name, plugin in read.items()} == containers


CONFIG = {
    "kind": "KatibConfig",
    "init": {"controller": {"trialResources": ["Job.v1.batch"], "metricsAddr": ":1"}},
    "runtime": {
        "suggestions": [
            {
                "algorithmName": "own",
                "image": "own",
                "command": ["run"],
                "workingDir": "/",
                "env": [{"name": "A", "value": "1"}],
                "persistentVolumeLabels": {"a": "b"},
            },
            {"algorithmName": "tpe", "endpoint": "own:1"},
        ],
        "earlyStoppings": [{"algorithmName": "asha", "image": "own"}],
        "metricsCollectors": [{"kind": "File", "resources": {"limits": {"cpu": "1"}}}],
    },
}


@pytest.mark.parametrize("value", [*ODD_VALUES, GONE])
def test_any_field_of_katib_config_can_hold_anything(value):
    for field in (".".join(map(str, path)) for path, _ in walk(CONFIG) if path):
        try:
            runtime = read_config(changed(CONFIG, {field: value})).runtime
        except UnreadableFile as error:
            assert str(error).startswith("config:1: error: ")
            continue
        for plugin in (*runtime.suggestions.values(), *runtime.early_stoppings.values()):
            container = plugin.container
            words = [plugin.name, container.get("workingDir", ""), *container.get("command", ())]
            for entry in container.get("env", ()):
                words += [entry["name"], entry.get("value", "")]
            assert all(isinstance(word, str) for word in words), field
