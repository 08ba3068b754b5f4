import copy

import pytest

from katib_api.jobs.registry import pod_templates
from katib_api.jobs.template import TemplateError, render_job
from katib_api.models.experiment import Experiment
from katib_api.models.tuning import ParameterAssignment
from tests.api.samples import JOB, REPLICAS, TRAINER, experiment

SLOT = "${trialParameters.optimizer}"


def render(value, changes=None):
    model = Experiment.model_validate(experiment({"metadata.namespace": "team", **(changes or {})}))
    before = copy.deepcopy(model)
    values = {"lr": "0.1", "optimizer": value}
    job = render_job(model, "t1", [ParameterAssignment(name=k, value=v) for k, v in values.items()])
    assert model == before
    return job


def trainer(job):
    return pod_templates(job)[0].template["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("value", "argument"),
    [
        *((text, text) for text in ("a b", "\"'", "a;b", "a\nb", "a: b", r"\1", "", "010")),
        ("$(x)", "$$(x)"),
        ("$$", "$$$$"),
        ("${trialParameters.rate}", "$${trialParameters.rate}"),
    ],
)
def test_a_value_arrives_as_one_unchanged_argument(value, argument):
    assert trainer(render(value))["args"] == ["--lr=0.1", argument]


def test_dollars_are_doubled_only_in_values_and_only_where_the_kubelet_expands():
    foreign = "$HOME ${X} $(POD_NAME) {{inputs.x}}"
    changes = {
        f"{TRAINER}.command": ["echo", f"{foreign} {SLOT}"],
        f"{TRAINER}.env": [{"name": "A", "value": SLOT}],
        f"{TRAINER}.workingDir": SLOT,
    }
    container = trainer(render("$a", changes))
    assert container["command"] == ["echo", f"{foreign} $$a"]
    assert container["env"] == [{"name": "A", "value": "$$a"}]
    assert container["workingDir"] == "$a"


def test_integers_where_the_job_wants_them():
    changes = {f"{JOB}.{REPLICAS}.Worker.replicas": SLOT, f"{JOB}.metadata.labels.replicas": SLOT}
    job = render("3", changes)
    assert job["spec"]["tfReplicaSpecs"]["Worker"]["replicas"] == 3
    assert job["metadata"] == {"name": "t1", "namespace": "team", "labels": {"replicas": "3"}}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("Name", "t1"),
        ("Namespace", "team"),
        ("Kind", "TFJob"),
        ("APIVersion", "kubeflow.org/v1"),
        ("Labels[app]", "digits"),
        ("Annotations[a.b/c]", "true"),
    ],
)
def test_references_to_the_job_itself(field, value):
    changes = {
        "spec.trialTemplate.trialParameters.1.reference": f"${{trialSpec.{field}}}",
        f"{JOB}.metadata": {"labels": {"app": "digits"}, "annotations": {"a.b/c": True}},
    }
    assert trainer(render("unused", changes))["args"][1] == value


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {f"{JOB}.{REPLICAS}.Worker.replicas": SLOT},
            'replicas needs a whole number, but got "sgd"',
        ),
        ({f"{TRAINER}.image": "${trialParameters.tag}"}, "not declared"),
        ({"spec.trialTemplate.trialParameters.1.reference": "momentum"}, "no value"),
    ],
)
def test_errors(changes, words):
    with pytest.raises(TemplateError, match=words):
        render("sgd", changes)
