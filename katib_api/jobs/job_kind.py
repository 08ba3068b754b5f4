"""`JobKind`, which says where a kind of job keeps its pod templates and how it ends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from katib_api.jobs import pod_layout
from katib_api.models import labels
from katib_api.models.job_fields import dict_at, list_at, value_at
from katib_api.models.kinds import Kind, Object
from katib_api.models.problems import FieldPath
from katib_api.models.training import MAX_REPLICAS
from katib_api.models.values import fold

MASTER_ROLE = {labels.JOB_ROLE: "master"}
_FIRST_WORKER = {labels.REPLICA_TYPE: "worker", labels.REPLICA_INDEX: "0"}

# Returns a replica's labels, given the count of each replica type, its own type and its index.
ReplicaLabels = Callable[[Mapping[str, int], str, int], dict[str, str]]


@dataclass(frozen=True)
class PodTemplate:
    """One pod template of a job, and the pods that are made from it."""

    path: FieldPath
    template: dict[str, Any]
    """The very dict inside the job: editing it edits the job. A Pod is its own template."""
    replica_type: str
    """For a batch Job or a Pod, the name of the kind."""
    replicas: int
    _operator_labels: Callable[[int], dict[str, str]]

    def pod_labels(self) -> list[dict[str, str]]:
        """Return, for each replica, the labels that its pod will carry."""
        own = dict_at(self.template, "metadata", "labels")
        return [own | self._operator_labels(index) for index in range(self.replicas)]


def _no_templates(job: Object) -> list[PodTemplate]:
    return []


@dataclass(frozen=True)
class JobKind:
    """What a trial needs to know about a kind of job, whichever operator runs it."""

    kind: Kind
    main_container_name: str | None
    success_condition: str
    failure_condition: str
    primary_pod_labels: tuple[Mapping[str, str], ...] = ({},)
    """The default is the first of these that matches a pod. No labels match every pod."""
    pod_templates: Callable[[Object], list[PodTemplate]] = _no_templates
    replica_specs_key: str | None = None
    """Where in its spec a Kubeflow training job maps replica types to their specs."""
    is_in_manifests: bool = True
    """Whether the manifests' katib-config and RBAC allow it as a trial."""

    @property
    def has_pod_templates(self) -> bool:
        return self.pod_templates is not _no_templates

    @property
    def has_run_policy(self) -> bool:
        return self.replica_specs_key is not None


def main_container(template: dict[str, Any], name: str | None) -> dict[str, Any] | None:
    """Return the container of that name, or else the only one that is the user's."""
    listed = list_at(template, "spec", "containers")
    containers = [c for c in listed if isinstance(c, dict) and c.get("name") != pod_layout.HOLD]
    named = next((c for c in containers if name and c.get("name") == name), None)
    return named or (containers[0] if len(containers) == 1 else None)


def replica_count(written: Any) -> int:
    """Return a count of pods from a job that may be malformed. The default is 1."""
    try:
        return min(int(written), MAX_REPLICAS)
    except (TypeError, ValueError, OverflowError):
        return 1


def condition_is_true(condition_type: str) -> str:
    """Return the GJSON path that matches once a job has this condition."""
    return f'status.conditions.#(type=="{condition_type}")#|#(status=="True")#'


def labels_with_master(*master_types: str) -> ReplicaLabels:
    """Label replica 0 of the first of these types that a job has as its master."""

    def replica_labels(counts: Mapping[str, int], replica_type: str, index: int) -> dict[str, str]:
        master = next((name for name in master_types if counts.get(name)), None)
        given = {labels.REPLICA_TYPE: replica_type.lower(), labels.REPLICA_INDEX: str(index)}
        return given | (MASTER_ROLE if (replica_type, index) == (master, 0) else {})

    return replica_labels


def kubeflow_job_kind(
    kind: Kind,
    specs_key: str,
    container: str | None,
    types: tuple[str, ...],
    replica_labels: ReplicaLabels,
    *,
    operator: str | None = None,
    primary: tuple[Mapping[str, str], ...] = (MASTER_ROLE, _FIRST_WORKER),
    is_in_manifests: bool = True,
) -> JobKind:
    """Describe a Kubeflow training job, which has a pod template for each replica type."""
    operator_name = operator or f"{kind.name.lower()}-controller"
    spellings = {fold(name): name for name in types}

    def pod_templates(job: Object) -> list[PodTemplate]:
        found = {
            spellings[fold(key)]: (key, spec)
            for key, spec in dict_at(job, "spec", specs_key).items()
            if fold(key) in spellings and isinstance(value_at(spec, "template"), dict)
        }
        counts = {name: replica_count(spec.get("replicas")) for name, (_, spec) in found.items()}

        def operator_labels(name: str, index: int) -> dict[str, str]:
            given = {labels.OPERATOR_NAME: operator_name, **replica_labels(counts, name, index)}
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

    return JobKind(
        kind,
        main_container_name=container,
        success_condition=condition_is_true("Succeeded"),
        failure_condition=condition_is_true("Failed"),
        primary_pod_labels=primary,
        pod_templates=pod_templates,
        replica_specs_key=specs_key,
        is_in_manifests=is_in_manifests,
    )
