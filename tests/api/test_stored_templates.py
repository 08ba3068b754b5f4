import pytest

from katib_api.jobs.template import render_job
from katib_api.models.tuning import ParameterAssignment
from katib_api.validation import check_experiment
from katib_api.validation.stored_templates import check_with_template
from tests.api.samples import GO_TEMPLATE, GONE, old_experiment
from tests.api.test_documents import alias_tower
from tests.scenarios.stored_templates import config_map, from_config_map

RAW = "spec.trialTemplate.goTemplate.rawTemplate"
JOB = """\
apiVersion: batch/v1
kind: Job
spec:
  parallelism: ${trialParameters.x}
  template:
    spec:
      containers:
        - {name: main, image: a, command: [train, --x=${trialParameters.x}, 3.10]}
"""


def check(text, raw=None, key="job.yaml"):
    raw = raw or from_config_map()
    source = check_experiment(raw).value.spec.trial_template.config_map
    return check_with_template(raw, source, {**config_map(), "data": {key: text}})[1]


@pytest.mark.parametrize("text", [JOB, f"\ufeff---\n{JOB}".replace("\n", "\r\n")])
def test_placeholders_need_no_quotes_and_text_stays_as_typed(text):
    experiment = check(text, from_config_map("2")).value

    job = render_job(experiment, "t", [ParameterAssignment(name="x", value="2")])

    assert job["spec"]["parallelism"] == 2
    assert job["spec"]["template"]["spec"]["containers"][0]["command"] == ["train", "--x=2", "3.10"]


def test_go_template_of_an_old_experiment_is_converted_once():
    source = {"configMapName": "old", "templatePath": "job.yaml"}
    raw = old_experiment({RAW: GONE, "spec.trialTemplate.goTemplate.templateSpec": source})
    raw["spec"]["maxFailedTrialCount"] = 1

    spec = check(GO_TEMPLATE, raw).value.spec

    assert spec.trial_template == check_experiment(old_experiment()).value.spec.trial_template
    assert spec.max_failed_trial_count == 2


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        (JOB, "jobs.yaml", 'has no key "job.yaml". Did you mean "jobs.yaml"?'),
        ("a: b\n\tc: d", "job.yaml", "job.yaml:2: this line is indented with a tab"),
        (f"{JOB}---\n{JOB}", "job.yaml", "this is not one job"),
        (
            JOB.replace("image: a, ", ""),
            "job.yaml",
            "job.yaml: spec.template.spec.containers[0].image: is missing",
        ),
    ],
)
def test_mistakes_are_shown_where_they_are(text, key, words):
    (error,) = check(text, from_config_map("2"), key).errors

    assert error.field.startswith("spec.trialTemplate.configMap")
    assert words in str(error)


@pytest.mark.parametrize(
    ("text", "words"),
    [("a: " + "[" * 60 + "]" * 60, "more than 50 levels"), (alias_tower(10, 10), "100,000 values")],
    ids=["nesting", "aliases"],
)
def test_the_limits_of_a_file_hold_for_a_template(text, words):
    (error,) = check(text).errors

    assert words in error.message
