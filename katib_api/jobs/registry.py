"""The registry of job kinds. Every list of kinds, in Python and in manifests/, follows from it.

To operate another kind, write its model in `katib_api.models` and its `TrainingJob` in
`katib_api.jobs.training`, add that class to FRAMEWORKS, and run `make generate`.
A kind that is not in JOB_KINDS can still be a trial, if its Experiment says how it ends.
"""

from collections.abc import Mapping

from katib_api.jobs.job_kind import (
    MASTER_ROLE,
    JobKind,
    PodTemplate,
    condition_is_true,
    kubeflow_job_kind,
    labels_with_master,
    main_container,
    replica_count,
)
from katib_api.jobs.training.base import TrainingJob
from katib_api.jobs.training.jax import JaxTrainingJob
from katib_api.jobs.training.pytorch import TorchJob
from katib_api.jobs.training.tensorflow import TensorFlowJob
from katib_api.jobs.training.xgboost import XGBoostTrainingJob
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import JOB, POD, Kind, Object

__all__ = [
    "BUILT_IN_KINDS",
    "FRAMEWORKS",
    "JOB_KINDS",
    "TRAINING_KINDS",
    "JobKind",
    "PodTemplate",
    "job_kind",
    "main_container",
    "pod_templates",
]

# The training jobs that pykatib's own operator runs, by the name of their kind.
FRAMEWORKS: dict[str, type[TrainingJob]] = {
    framework.kind.name: framework
    for framework in (TensorFlowJob, TorchJob, JaxTrainingJob, XGBoostTrainingJob)
}
TRAINING_KINDS = tuple(framework.kind for framework in FRAMEWORKS.values())
# The kinds that need no other operator, and so run on one machine too.
BUILT_IN_KINDS = (*TRAINING_KINDS, JOB, POD)


def job_kind(job: Object) -> JobKind | None:
    """Return the entry for this job's apiVersion and kind, if there is one."""
    identity = (job.get("apiVersion"), job.get("kind"))
    return next((k for k in JOB_KINDS if (k.kind.api_version, k.kind.name) == identity), None)


def pod_templates(job: Object) -> list[PodTemplate]:
    """Return the job's well-formed pod templates, or none if its kind is not known."""
    kind = job_kind(job)
    return kind.pod_templates(job) if kind else []


def _pod_itself(pod: Object) -> list[PodTemplate]:
    return [PodTemplate((), pod, POD.name, 1, lambda index: {})]


def _batch_template(job: Object) -> list[PodTemplate]:
    template = value_at(job, "spec", "template")
    if not isinstance(template, dict):
        return []
    is_indexed = job["spec"].get("completionMode") == "Indexed"

    def operator_labels(index: int) -> dict[str, str]:
        name = value_at(job, "metadata", "name")
        given = {"job-name": name, labels.BATCH_JOB_NAME: name} if name else {}
        return given | ({labels.BATCH_COMPLETION_INDEX: str(index)} if is_indexed else {})

    count = replica_count(job["spec"].get("completions" if is_indexed else "parallelism"))
    return [PodTemplate(("spec", "template"), template, JOB.name, count, operator_labels)]


def _mpi_v1_labels(counts: Mapping[str, int], replica_type: str, index: int) -> dict[str, str]:
    given = {labels.REPLICA_TYPE: replica_type.lower()}
    return given | (MASTER_ROLE if replica_type == "Launcher" else {})


def _mpi_v2_labels(counts: Mapping[str, int], replica_type: str, index: int) -> dict[str, str]:
    given = {labels.JOB_ROLE: replica_type.lower()}
    return given | ({labels.REPLICA_INDEX: str(index)} if replica_type == "Worker" else {})


def _in_phase(phase: str) -> str:
    return f'status.[@this].#(phase=="{phase}")#'


_COMPLETE, _FAILED = condition_is_true("Complete"), condition_is_true("Failed")

JOB_KINDS = (
    JobKind(JOB, None, _COMPLETE, _FAILED, pod_templates=_batch_template),
    JobKind(POD, None, _in_phase("Succeeded"), _in_phase("Failed"), pod_templates=_pod_itself),
    *(framework.job_kind() for framework in FRAMEWORKS.values()),
    # The rest need their own operators.
    kubeflow_job_kind(
        Kind("kubeflow.org/v1", "PaddleJob", "paddlejobs"),
        "paddleReplicaSpecs",
        "paddle",
        ("Master", "Worker"),
        labels_with_master("Master"),
        is_in_manifests=False,
    ),
    kubeflow_job_kind(
        Kind("kubeflow.org/v1", "MPIJob", "mpijobs"),
        "mpiReplicaSpecs",
        "mpi",
        ("Launcher", "Worker"),
        _mpi_v1_labels,
        primary=(MASTER_ROLE,),
    ),
    kubeflow_job_kind(
        Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs"),
        "mpiReplicaSpecs",
        None,
        ("Launcher", "Worker"),
        _mpi_v2_labels,
        operator="mpi-operator",
        primary=({labels.JOB_ROLE: "launcher"},),
    ),
    JobKind(
        Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs"),
        main_container_name="node",
        success_condition=_COMPLETE,
        failure_condition=_FAILED,
        primary_pod_labels=(
            {"jobset.sigs.k8s.io/replicatedjob-name": "node", labels.BATCH_COMPLETION_INDEX: "0"},
        ),
    ),
)
