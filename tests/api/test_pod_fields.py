"""Fields of a pod that have no effect, or that the API server would refuse."""

import pytest

from katib_api.validation import check_experiment
from katib_api.validation.training import parse_training_job
from pykatib._client.documents import valid_documents, validate_files
from tests.api.samples import (
    CONTAINER,
    JOB,
    POD,
    REPLICAS,
    TORCH,
    TRAINER,
    check_pytorchjob,
    check_tfjob,
    dotted,
    experiment,
    pytorchjob,
    replica,
    tfjob,
)

SLOT = "${trialParameters.optimizer}"
PLACED = {"name": "job", "namespace": "team", "uid": "1"}
IDLE = replica(0) | {"template": {"spec": {"containers": [{"name": "a", "image": SLOT}]}}}


@pytest.mark.parametrize(
    ("field", "value", "inside"),
    [
        (f"{POD}.imagePullSecrets", [{"name": "registry", "args": [SLOT]}], ".0.args.0"),
        (f"{POD}.env", [{"name": "A", "value": SLOT}], ".0.value"),
        (f"{CONTAINER}.argz", [SLOT], ".0"),
        (f"{CONTAINER}.env", [{"name": "A", "val": SLOT}], ".0.val"),
        (f"{CONTAINER}.env", [{"name": "TF_CONFIG", "value": SLOT}], ".0.value"),
        (f"{CONTAINER}.env", [{"name": "A", "value": v} for v in (SLOT, "1")], ".0.value"),
        (f"{REPLICAS}.Worker.args", [SLOT], ".0"),
        (f"{REPLICAS}.PS", IDLE, ".template.spec.containers.0.image"),
        ("metadata.labels.optimizer", SLOT, ""),
    ],
)
def test_a_parameter_that_reaches_no_container_is_refused(field, value, inside):
    misplaced = {f"{JOB}.{field}": value}
    only_there = misplaced | {f"{TRAINER}.args": ["${trialParameters.rate}"]}

    errors = check_experiment(experiment(only_there)).errors

    assert dotted(errors) == [f"{JOB}.{field}{inside}"]
    assert "reaches no container" in errors[0].message
    assert check_experiment(experiment(misplaced)).errors == []


@pytest.mark.parametrize(
    ("field", "value", "said", "is_refused"),
    [
        (f"{CONTAINER}.resources.request", {"cpu": 1}, 'Did you mean "requests"?', False),
        (f"{POD}.affinity.nodeAfinity", {}, 'Did you mean "nodeAffinity"?', False),
        (f"{POD}.volumeMounts", [], "a field of a container", False),
        (f"{REPLICAS}.Worker.tfReplicaType", "WORKER", "Remove it", False),
        (f"{CONTAINER}.resources.limits.memory", "4GB", "such as 2, 500m or 4Gi", True),
        (f"{CONTAINER}.resources.limits.gpu", 1, "Write nvidia.com/gpu", True),
        (f"{CONTAINER}.securityContext.privileged", "true", "true or false", True),
        (f"{POD}.tolerations", {"key": "gpu"}, "must be a list", True),
        (f"{POD}.serviceAccountName", 7, "must be text", True),
    ],
)
def test_a_wrong_field_is_named_with_its_fix(field, value, said, is_refused):
    (problem,) = check_tfjob(tfjob({field: value})).problems

    assert dotted([problem]) == [field] and said in str(problem)
    assert problem.fails_on_cluster == is_refused


@pytest.mark.parametrize("elastic", [None, {}, {"maxRestarts": 0, "rdzvId": "a"}])
def test_just_the_variables_that_the_operator_sets_are_named(elastic):
    job = parse_training_job(pytorchjob({"spec.elasticPolicy": elastic, "metadata": PLACED})).value
    replaced = list(job.variables(job.replicas[0]))
    own = [{"name": name, "value": "0"} for name in (*replaced, "PET_RDZV_CONF", "MINE")]
    changes = {f"{TORCH}.Master.template.spec.containers.0.env": own, "spec.elasticPolicy": elastic}

    problems = check_pytorchjob(pytorchjob(changes)).problems

    assert [problem.message.split()[0] for problem in problems] == replaced


MISSES = """
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: misses
  annotations: {example.com/flag: true}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox
              command: [printenv, TF_CONFIG]
              env: [{name: TF_CONFIG, value: "{}"}]
              resources: {request: {cpu: 1}}
"""


def test_validate_refuses_what_kubernetes_would_and_a_local_run_is_warned(tmp_path, capsys):
    path = tmp_path / "job.yaml"
    path.write_text(MISSES)

    assert not validate_files([path])

    said = " ".join(capsys.readouterr().err.split())
    assert 'error: metadata.annotations["example.com/flag"]: is not quoted' in said
    assert "TF_CONFIG is replaced" in said and 'Did you mean "requests"?' in said
    assert valid_documents(path)
