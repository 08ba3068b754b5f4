"""Whatever arrives, the answer is a value or a problem, never another exception."""

import copy
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.files.yaml_nodes import BadYaml, parse
from katib_api.jobs.end_conditions import ConditionError, compile_condition
from katib_api.models.job_fields import walk
from katib_api.validation import (
    check_experiment,
    check_job,
    check_pod,
    check_trial,
)
from tests.api.samples import (
    CONTAINER,
    GO_TEMPLATE,
    TRAINER,
    batch_job,
    changed,
    check_pytorchjob,
    check_tfjob,
    experiment,
    experiment_with,
    first_tfjob,
    old_experiment,
    pod,
    pytorchjob,
    tfjob,
    trial,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

ODD_VALUES = [None, True, -1, 1e308, 10**30, "", "\ud800", [], [None], [[1]], {}, {"name": {}}]
SAMPLES = [
    (
        check_experiment,
        experiment(
            {
                "spec.metricsCollectorSpec.source.filter.metricsFormat": ["(a)=(b)"],
                "spec.trialTemplate.primaryPodLabels": {"a": "b"},
                "spec.trialTemplate.primaryContainerName": "tensorflow",
                "spec.trialTemplate.trialSpec.metadata.labels": {"a": "b"},
                "spec.parameters.1.feasibleSpace.list": ["sgd"],
                f"{TRAINER}.env": [{"name": "A", "value": "1"}],
            }
        ),
    ),
    (
        check_experiment,
        experiment(
            {
                "spec.algorithm.algorithmName": "auto",
                "spec.parameters.0.when": {"parameter": "optimizer", "values": ["sgd"]},
                "spec.parameters.0.default": "0",
                "spec.objective.additionalObjectives": [
                    {"type": "min", "objectiveMetricName": "a"}
                ],
                "spec.objective.constraints": [{"metricName": "b", "min": 0, "max": 1}],
                "spec.initialTrials": [
                    {
                        "parameterAssignments": [
                            {"name": "lr", "value": "0.1"},
                            {"name": "optimizer", "value": "sgd"},
                        ]
                    }
                ],
                "spec.warmStart.experiments": ["earlier"],
            }
        ),
    ),
    (check_trial, trial({"spec.successCondition": "status"})),
    (
        check_tfjob,
        tfjob({f"{CONTAINER}.ports": [{"containerPort": 1}], "spec.runPolicy.managedBy": ""}),
    ),
    (check_pytorchjob, pytorchjob({"spec.elasticPolicy.minReplicas": 1, "spec.nprocPerNode": "2"})),
    (check_job, batch_job({"spec.completionMode": "Indexed", "spec.completions": 2})),
    (check_pod, pod({"spec.volumes": [{"name": "a"}]})),
    (check_experiment, experiment_with(batch_job())),
    (check_experiment, experiment_with(pod(), {"spec.trialTemplate.commandMode": "shell"})),
    (
        check_experiment,
        experiment_with(
            pytorchjob(
                {
                    "kind": "XGBoostJob",
                    "spec.xgbReplicaSpecs": pytorchjob()["spec"]["pytorchReplicaSpecs"],
                    "spec.pytorchReplicaSpecs": None,
                }
            )
        ),
    ),
    (check_experiment, old_experiment({"spec.maxFailedTrialCount": 3})),
    (check_tfjob, tfjob({"apiVersion": "kubeflow.org/v1beta1", "spec.backoffLimit": 1})),
    (check_tfjob, first_tfjob()),
]


@pytest.mark.parametrize(("check", "valid"), SAMPLES)
def test_any_field_can_hold_anything(check, valid):
    fields = [".".join(map(str, path)) for path, _ in walk(valid) if path]
    inputs = [changed(valid, {field: value}) for field in fields for value in ODD_VALUES]
    for raw in [*inputs, *ODD_VALUES]:
        before = copy.deepcopy(raw)
        checked = check(raw)
        assert (checked.value is None) == bool(checked.errors), raw
        assert all(str(problem).encode() and problem.fix for problem in checked.problems)
        assert raw == before


def test_nesting_beyond_the_stack_is_refused():
    nested = []
    for _ in range(5000):
        nested = [nested]
    raw = tfjob()
    raw["spec"]["tfReplicaSpecs"]["Worker"]["template"]["extra"] = nested
    assert "levels deep" in check_tfjob(raw).errors[0].message


@seeded
@given(st.lists(st.sampled_from([*'.|#()[]",\\=<%!*0', "a", "@this", "#(", ")#"]), max_size=10))
def test_a_condition_is_refused_or_can_be_evaluated(pieces):
    with suppress(ConditionError):
        found = compile_condition("".join(pieces)).match({"a": [{"a": 0}, "a", None, [True]]})
        assert found is None or isinstance(found, dict)


GO_WORDS = ["if", "else", "end", "range", "with", "eq", "index", ".Name", ".Value", ".Trial", "$p"]
go_actions = st.lists(
    st.sampled_from([*GO_WORDS, ".HyperParameters", ":=", *'.$()-"0|']), max_size=4
)


@seeded
@given(st.lists(go_actions, max_size=5))
def test_a_go_template_is_converted_or_explained(actions):
    text = GO_TEMPLATE + "# " + "".join(f"{{{{{' '.join(words)}}}}}" for words in actions)
    checked = check_experiment(old_experiment(text=text))
    assert [error.text_line for error in checked.errors] in ([], [text.count("\n") + 1])


@seeded
@given(st.lists(st.sampled_from([*"{}[],?!|'\"\n\t\0 a", ": ", "- ", "&a ", "*a", "<<", "---"])))
def test_text_is_parsed_or_explained(pieces):
    text = "".join(pieces)
    try:
        lines = [node.line for node in parse(text)]
    except BadYaml as error:
        lines = [error.line]
    assert all(1 <= line <= text.count("\n") + 2 for line in lines)
