import copy
import textwrap

import pytest
import yaml

from katib_api.conversion import convert
from katib_api.files.documents import load_documents
from katib_api.jobs.template import render_job
from katib_api.models.job_fields import value_at
from katib_api.models.tuning import ParameterAssignment
from katib_api.validation import CHECKS, check_experiment, check_trial
from tests.api.samples import (
    GO_TEMPLATE,
    GONE,
    JOB,
    batch_job,
    check_tfjob,
    container,
    dotted,
    experiment,
    first_tfjob,
    old_experiment,
    pytorchjob,
    tfjob,
    trial,
)

RAW = "spec.trialTemplate.goTemplate.rawTemplate"
LOOP = GO_TEMPLATE[GO_TEMPLATE.index("{{- with") : GO_TEMPLATE.index("\n          workingDir")]
OLD_TFJOB = {"apiVersion": "kubeflow.org/v1alpha2"}
OLD_OBJECTS = [
    old_experiment(),
    old_experiment({"apiVersion": "kubeflow.org/v1beta1"}),
    tfjob(OLD_TFJOB),
    tfjob({"spec.backoffLimit": 2}),
    pytorchjob({"apiVersion": "kubeflow.org/v1beta2", "spec.cleanPodPolicy": "All"}),
    experiment({f"{JOB}.apiVersion": "kubeflow.org/v1beta1"}),
    trial({"spec.runSpec.apiVersion": "kubeflow.org/v1beta2"}),
]


def with_loop(text):
    return old_experiment(text=GO_TEMPLATE.replace(LOOP, text))


def rendered(raw):
    values = {"--lr": "0.1", "--optimizer": "a: b"}
    assignments = [ParameterAssignment(name=name, value=text) for name, text in values.items()]
    return render_job(check_experiment(raw).value, "t1", assignments)


def trainer(job):
    return value_at(job, "spec", "template", "spec", "containers", 0)


@pytest.mark.parametrize("raw", OLD_OBJECTS)
def test_an_old_object_is_checked_as_its_conversion_with_one_warning(raw):
    before, check = copy.deepcopy(raw), CHECKS[raw["kind"]]
    converted = convert(raw).content
    (warning,) = check(raw).problems
    assert raw == before
    assert "katib convert" in warning.fix
    assert check(converted).problems == []
    assert check(raw).value == check(converted).value
    assert (convert(converted).content, convert(converted).age) == (converted, None)


def test_a_go_template_gives_the_job_that_it_used_to():
    job = rendered(old_experiment())
    assert job["metadata"] == {"name": "t1"}
    assert trainer(job) == {
        "name": "training-container",
        "image": "trainer",
        "command": ["python", "train.py", "--lr=0.1", "--optimizer=a: b"],
        "workingDir": "/runs/search",
    }


@pytest.mark.parametrize(
    ("loop", "arguments"),
    [
        (
            "{{- range .HyperParameters }}\n            - {{ .Value }}\n{{- end }}",
            ["0.1", "a: b"],
        ),
        (
            "- {{range $i, $p := .HyperParameters -}}\n  {{$i}}{{$p.Value}}/{{$.Trial}},{{end}}",
            ["00.1/t1,1a: b/t1,"],
        ),
        (
            '- {{range .HyperParameters}}{{if eq .Name "--x" "--lr"}}L{{else if ne .Name `--y`}}O'
            "{{else}}?{{end}}{{.Value}}{{end}}",
            ["L0.1Oa: b"],
        ),
        (
            "- {{/* by position */}}{{(index .HyperParameters 1).Value}}"
            "{{with index .HyperParameters 0}}{{.Value}}{{end}}@{{.NameSpace}}",
            ["a: b0.1@default"],
        ),
    ],
)
def test_forms_of_go_template(loop, arguments):
    assert trainer(rendered(with_loop(loop)))["command"][2:] == arguments


@pytest.mark.parametrize(
    ("loop", "words"),
    [
        ('- {{printf "%s" .Trial}}', '"printf" is not supported'),
        ("- {{.Trial | upper}}", '"|" is not supported'),
        ("- {{.Namespace}}", "no .Namespace"),
        ('{{range .HyperParameters}}{{if eq .Value "a"}}{{end}}{{end}}', "depends on a trial"),
        ("{{range .HyperParameters}}", "range has no end"),
        ("{{end}}", "belongs to nothing"),
        ("- {{index .HyperParameters 2}}", "a position in it"),
        ("- {{.HyperParameters}}", "whole list"),
        ("- a: b: c", "not valid YAML"),
        ("{{range $.HyperParameters}}" * 19 + "{{end}}" * 19, "too long"),
        ("{{with $}}" * 21, "more than 20 deep"),
    ],
)
def test_the_rest_of_go_is_refused_by_name_at_its_line(loop, words):
    converted = convert(with_loop(loop))
    (error,) = converted.problems
    assert converted.content is None
    assert words in error.message
    assert (error.field, error.text_line) == (RAW, 16)


@pytest.mark.parametrize(
    ("raw", "field", "words"),
    [
        (with_loop("- {{(index .HyperParameters 0).Value}}"), "spec.parameters.1.name", "never"),
        (old_experiment(text=GO_TEMPLATE.replace("Job", "Pod")), RAW, "none that v1alpha3 ran"),
        (old_experiment(text=GO_TEMPLATE.replace("Job", '"\\x4aob"')), RAW, "written out"),
        (old_experiment(text=GO_TEMPLATE.replace("batch/", "a.b/")), RAW, "batch/v1"),
        (old_experiment({JOB: batch_job()}), "spec.trialTemplate.goTemplate", "second template"),
        (old_experiment({RAW: ["a"]}), RAW, "must be text"),
        (old_experiment({"apiVersion": "kubeflow.org/v1alpha2"}), "apiVersion", "cannot be"),
        (
            first_tfjob({"spec.replicaSpecs.1.template": GONE}),
            "spec.replicaSpecs.1.template",
            "no pod",
        ),
        (
            first_tfjob({"spec.replicaSpecs.1.tfReplicaType": "MASTER"}),
            "spec.replicaSpecs.1.tfReplicaType",
            "second MASTER",
        ),
    ],
)
def test_what_cannot_be_converted(raw, field, words):
    converted = convert(raw)
    assert converted.content is None
    assert dotted(converted.problems) == [field]
    assert words in str(converted.problems[0])


def test_placeholders_get_distinct_plain_names():
    raw = old_experiment({"spec.parameters.0.name": "--a.b", "spec.parameters.1.name": "a_b"})
    assert convert(raw).content["spec"]["trialTemplate"]["trialParameters"] == [
        {"name": "a_b", "reference": "--a.b"},
        {"name": "a_b2", "reference": "a_b"},
    ]


@pytest.mark.parametrize(("old", "new"), [(0, 1), (3, 4), (12, 12), (None, None)])
def test_the_failure_budget_and_the_resume_policy_keep_their_meaning(old, new):
    spec = check_experiment(old_experiment({"spec.maxFailedTrialCount": old})).value.spec
    assert (spec.max_failed_trial_count, spec.resume_policy) == (new, "LongRunning")


@pytest.mark.parametrize(
    ("raw", "policy"),
    [
        (tfjob(OLD_TFJOB), {"cleanPodPolicy": "Running"}),
        (tfjob({**OLD_TFJOB, "spec.cleanPodPolicy": "None"}), {"cleanPodPolicy": "None"}),
        (tfjob({"spec.backoffLimit": 0}), {"backoffLimit": 0}),
        (pytorchjob(OLD_TFJOB), None),
    ],
)
def test_run_policy(raw, policy):
    assert convert(raw).content["spec"].get("runPolicy") == policy


def test_an_old_job_in_a_go_template_is_converted_too():
    job = yaml.safe_dump(tfjob({**OLD_TFJOB, "spec.backoffLimit": -1}))
    loop = "{{range .HyperParameters}}{{.Value}}{{end}}"
    checked = check_experiment(old_experiment(text=job.replace("train.py", loop)))
    assert dotted(checked.errors) == [f"{RAW}.spec.backoffLimit"]
    assert "backoffLimit" in job.splitlines()[checked.errors[0].text_line - 1]


def test_a_problem_after_a_loop_is_shown_at_its_line_of_the_file(tmp_path):
    head = yaml.safe_dump(old_experiment({"spec.trialTemplate": GONE}), sort_keys=False)
    template = textwrap.indent(GO_TEMPLATE.replace("workingDir", "workDir"), " " * 8)
    path = tmp_path / "old.yaml"
    path.write_text(f"{head}  trialTemplate:\n    goTemplate:\n      rawTemplate: |\n{template}")
    (document,) = load_documents(path)
    age, misspelling = check_experiment(document.content).problems
    lines = path.read_text().splitlines()
    assert "v1alpha3" in lines[document.locate(age) - 1]
    assert "workDir" in lines[document.locate(misspelling) - 1]


def test_v1alpha1_is_converted():
    changes = {"kind": "TfJob", "spec.schedulerName": "gang", "spec.cleanupPodPolicy": "All"}
    converted = convert(first_tfjob(changes))
    server = container() | {"ports": [{"name": "tfjob-port", "containerPort": 3333}]}
    assert converted.problems == []
    assert converted.content == tfjob(
        {
            "spec.runPolicy.cleanPodPolicy": "All",
            "spec.tfReplicaSpecs": {
                "Master": {
                    "restartPolicy": "OnFailure",
                    "template": {"spec": {"containers": [container()], "schedulerName": "gang"}},
                },
                "PS": {
                    "replicas": 2,
                    "restartPolicy": "OnFailure",
                    "template": {"spec": {"containers": [server], "schedulerName": "gang"}},
                },
            },
        }
    )


def test_v1alpha1_says_what_it_loses():
    losses = {
        "spec.tensorboard": {"logDir": "/logs"},
        "spec.tfImage": "tensorflow",
        "spec.terminationPolicy": {"chief": {"replicaName": "PS"}},
    }
    converted = convert(first_tfjob(losses))
    assert dotted(converted.problems) == list(losses)
    assert check_tfjob(converted.content).problems == []


def test_v1alpha1_does_not_run_as_it_is():
    for checked in check_tfjob(first_tfjob()), check_trial(trial({"spec.runSpec": first_tfjob()})):
        assert checked.value is None
        assert "katib convert" in checked.errors[0].fix
