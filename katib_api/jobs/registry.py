"""The kinds of job whose ways are known: where their pods are described, and how they end.

Any other kind can be a trial too, if its Experiment says these things.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from katib_api.models import labels, pytorchjob, tfjob
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import JOB, POD, PYTORCHJOB, TFJOB, Kind, Object
from katib_api.models.problems import FieldPath
from katib_api.models.training import MAX_REPLICAS
from katib_api.models.values import fold

_MASTER = {labels.JOB_ROLE: "master"}
_FIRST_WORKER = {labels.REPLICA_TYPE: "worker", labels.REPLICA_INDEX: "0"}

# Takes the count of each replica type, a type and an index to the labels of that pod's place.
_ReplicaLabels = Callable[[Mapping[str, int], str, int], dict[str, str]]


@dataclass(frozen=True)
class PodTemplate:
    path: FieldPath
    template: dict[str, Any]
    """The very dict inside the job: editing it edits the job. A Pod is its own template."""
    replica_type: str
    """For a batch Job or a Pod, the name of the kind."""
    replicas: int
    _operator_labels: Callable[[int], dict[str, str]]

    def pod_labels(self) -> list[dict[str, str]]:
        """For each replica, the labels that its pod will carry."""
        own = value_at(self.template, "metadata", "labels")
        own = own if isinstance(own, dict) else {}
        return [own | self._operator_labels(index) for index in range(self.replicas)]


def _no_templates(job: Object) -> list[PodTemplate]:
    return []


@dataclass(frozen=True)
class JobKind:
    kind: Kind
    main_container_name: str | None
    success_condition: str
    failure_condition: str
    primary_pod_labels: tuple[Mapping[str, str], ...] = ({},)
    """The default is the first of these that matches a pod. No labels match every pod."""
    pod_templates: Callable[[Object], list[PodTemplate]] = _no_templates
    replica_specs_key: str | None = None
    """Where in its spec a Kubeflow training job maps replica types to their specs."""
    has_run_policy: bool = False

    @property
    def has_pod_templates(self) -> bool:
        return self.pod_templates is not _no_templates


def job_kind(job: Object) -> JobKind | None:
    identity = (job.get("apiVersion"), job.get("kind"))
    return next((k for k in JOB_KINDS if (k.kind.api_version, k.kind.name) == identity), None)


def pod_templates(job: Object) -> list[PodTemplate]:
    """None for a kind that is not known; a malformed replica is left out."""
    kind = job_kind(job)
    return kind.pod_templates(job) if kind else []


def main_container(template: dict[str, Any], name: str | None) -> dict[str, Any] | None:
    """The container of that name, else the only one."""
    listed = value_at(template, "spec", "containers")
    containers = [c for c in listed if isinstance(c, dict)] if isinstance(listed, list) else []
    named = next((c for c in containers if name and c.get("name") == name), None)
    return named or (containers[0] if len(containers) == 1 else None)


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

    count = _count(job["spec"].get("completions" if is_indexed else "parallelism"))
    return [PodTemplate(("spec", "template"), template, JOB.name, count, operator_labels)]


def _replica_templates(
    job: Object, *, specs_key: str, types: tuple[str, ...], operator: str, place: _ReplicaLabels
) -> list[PodTemplate]:
    """The templates of a Kubeflow training job, which has one for each replica type."""
    specs = value_at(job, "spec", specs_key)
    spellings = {fold(name): name for name in types}
    found = {
        spellings[fold(key)]: (key, spec)
        for key, spec in (specs.items() if isinstance(specs, dict) else ())
        if fold(key) in spellings and isinstance(value_at(spec, "template"), dict)
    }
    counts = {name: _count(spec.get("replicas")) for name, (_, spec) in found.items()}

    def operator_labels(replica_type: str, index: int) -> dict[str, str]:
        given = {labels.OPERATOR_NAME: operator, **place(counts, replica_type, index)}
        if job_name := value_at(job, "metadata", "name"):
            given[labels.JOB_NAME] = job_name
        return given

    return [
        PodTemplate(
            ("spec", specs_key, key, "template"),
            spec["template"],
            name,
            counts[name],
            partial(operator_labels, name),
        )
        for name, (key, spec) in found.items()
    ]


def _count(written: Any) -> int:
    try:
        return min(int(written), MAX_REPLICAS)
    except (TypeError, ValueError, OverflowError):
        return 1


def _led_by(*leaders: str) -> _ReplicaLabels:
    """The master is replica 0 of the first of these types that the job has."""

    def place(counts: Mapping[str, int], replica_type: str, index: int) -> dict[str, str]:
        leader = next((name for name in leaders if counts.get(name)), None)
        given = {labels.REPLICA_TYPE: replica_type.lower(), labels.REPLICA_INDEX: str(index)}
        return given | (_MASTER if (replica_type, index) == (leader, 0) else {})

    return place


def _place_in_mpi_v1(counts: Mapping[str, int], replica_type: str, index: int) -> dict[str, str]:
    given = {labels.REPLICA_TYPE: replica_type.lower()}
    return given | (_MASTER if replica_type == "Launcher" else {})


def _place_in_mpi_v2(counts: Mapping[str, int], replica_type: str, index: int) -> dict[str, str]:
    given = {labels.JOB_ROLE: replica_type.lower()}
    return given | ({labels.REPLICA_INDEX: str(index)} if replica_type == "Worker" else {})


def _holds(condition_type: str) -> str:
    return f'status.conditions.#(type=="{condition_type}")#|#(status=="True")#'


def _in_phase(phase: str) -> str:
    return f'status.[@this].#(phase=="{phase}")#'


def _replica_job(
    kind: Kind,
    specs_key: str,
    container: str | None,
    types: tuple[str, ...],
    place: _ReplicaLabels,
    *,
    operator: str | None = None,
    primary: tuple[Mapping[str, str], ...] = (_MASTER, _FIRST_WORKER),
) -> JobKind:
    templates = partial(
        _replica_templates,
        specs_key=specs_key,
        types=types,
        operator=operator or f"{kind.name.lower()}-controller",
        place=place,
    )
    return JobKind(
        kind,
        main_container_name=container,
        success_condition=_holds("Succeeded"),
        failure_condition=_holds("Failed"),
        primary_pod_labels=primary,
        pod_templates=templates,
        replica_specs_key=specs_key,
        has_run_policy=True,
    )


def _kubeflow(name: str, version: str = "v1") -> Kind:
    return Kind(f"kubeflow.org/{version}", name, f"{name.lower()}s")


_MASTER_AND_WORKER = ("Master", "Worker")
_LAUNCHER_AND_WORKER = ("Launcher", "Worker")

JOB_KINDS = (
    JobKind(JOB, None, _holds("Complete"), _holds("Failed"), pod_templates=_batch_template),
    JobKind(POD, None, _in_phase("Succeeded"), _in_phase("Failed"), pod_templates=_pod_itself),
    _replica_job(
        TFJOB,
        "tfReplicaSpecs",
        "tensorflow",
        get_args(tfjob.ReplicaType),
        _led_by("Chief", "Master", "Worker"),
    ),
    _replica_job(
        PYTORCHJOB,
        "pytorchReplicaSpecs",
        "pytorch",
        get_args(pytorchjob.ReplicaType),
        _led_by("Master"),
    ),
    _replica_job(
        _kubeflow("XGBoostJob"), "xgbReplicaSpecs", "xgboost", _MASTER_AND_WORKER, _led_by("Master")
    ),
    _replica_job(
        _kubeflow("PaddleJob"),
        "paddleReplicaSpecs",
        "paddle",
        _MASTER_AND_WORKER,
        _led_by("Master"),
    ),
    _replica_job(_kubeflow("JAXJob"), "jaxReplicaSpecs", "jax", ("Worker",), _led_by("Worker")),
    _replica_job(
        _kubeflow("MPIJob"),
        "mpiReplicaSpecs",
        "mpi",
        _LAUNCHER_AND_WORKER,
        _place_in_mpi_v1,
        primary=(_MASTER,),
    ),
    _replica_job(
        _kubeflow("MPIJob", "v2beta1"),
        "mpiReplicaSpecs",
        None,
        _LAUNCHER_AND_WORKER,
        _place_in_mpi_v2,
        operator="mpi-operator",
        primary=({labels.JOB_ROLE: "launcher"},),
    ),
    JobKind(
        Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs"),
        main_container_name="node",
        success_condition=_holds("Complete"),
        failure_condition=_holds("Failed"),
        primary_pod_labels=(
            {"jobset.sigs.k8s.io/replicatedjob-name": "node", labels.BATCH_COMPLETION_INDEX: "0"},
        ),
    ),
)
