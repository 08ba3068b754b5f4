"""`TrainingJob`, the base class of each framework, and its replicas."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic.alias_generators import to_snake

from katib_api.jobs.job_kind import (
    JobKind,
    PodTemplate,
    kubeflow_job_kind,
    labels_with_master,
    main_container,
)
from katib_api.kube.objects import name_of
from katib_api.kube.pod_state import PodState
from katib_api.models.base import Model
from katib_api.models.kinds import Kind, Object
from katib_api.models.names import child_name
from katib_api.models.problems import Problem
from katib_api.models.training import ReplicaSpec, RestartPolicy, RunPolicy

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, eq=False)
class Replica:
    type: str
    index: int
    # Of its pod and its Service.
    name: str
    labels: dict[str, str]
    template: Object
    main_container: str
    port: int
    restart_policy: RestartPolicy


# A replica that has no pod has no state.
ReplicaStates = Mapping[Replica, PodState | None]
# Returns a free port of this machine: the same for the same key, in all pods of a job.
LocalPort = Callable[[str], int]


class TrainingJob(ABC):
    """A subclass describes one kind of training job. An instance is one valid job of that kind."""

    kind: ClassVar[Kind]
    model: ClassVar[type[Model]]
    # The field of the spec that maps replica types to `replica_model`.
    specs_key: ClassVar[str]
    replica_model: ClassVar[type[ReplicaSpec]] = ReplicaSpec
    replica_types: ClassVar[tuple[str, ...]]
    # Replica 0 of the first of these that a job has is labelled as the master.
    master_types: ClassVar[tuple[str, ...]]
    # A job needs one of these, and the first that it has decides its success.
    deciding_types: ClassVar[tuple[str, ...]]
    # The main container's name, which is also the `framework` label of Prometheus metrics.
    container_name: ClassVar[str]
    port_name: ClassVar[str]
    default_port: ClassVar[int]
    # Whether `kubectl scale` sets the number of workers.
    is_scalable: ClassVar[bool] = False
    # If not, only the main container gets the variables.
    sets_variables_in_all_containers: ClassVar[bool] = True

    def __init__(self, obj: Object, parsed: Any) -> None:
        """`parsed` is `obj` as an instance of `model`."""
        self.object = obj
        self.name = name_of(obj)
        self.namespace: str = obj["metadata"]["namespace"]
        self.spec = parsed.spec
        self.run_policy: RunPolicy = self.spec.run_policy
        self.replica_specs: dict[str, ReplicaSpec] = getattr(self.spec, to_snake(self.specs_key))
        self.replicas: list[Replica] = []
        for found in self.job_kind().pod_templates(parsed.to_json()):
            main = main_container(found.template, self.container_name)
            assert main is not None, "validation finds a main container"
            ports = {port.get("name"): port["containerPort"] for port in main.get("ports") or []}
            self.replicas += [
                Replica(
                    type=found.replica_type,
                    index=index,
                    name=child_name(self.name, f"{found.replica_type.lower()}-{index}"),
                    labels=labels,
                    template=found.template,
                    main_container=main["name"],
                    port=ports.get(self.port_name, self.default_port),
                    restart_policy=self.replica_specs[found.replica_type].restart_policy,
                )
                for index, labels in enumerate(found.pod_labels())
            ]

    @classmethod
    def job_kind(cls) -> JobKind:
        labels = labels_with_master(*cls.master_types)
        return kubeflow_job_kind(
            cls.kind, cls.specs_key, cls.container_name, cls.replica_types, labels
        )

    @abstractmethod
    def variables(self, replica: Replica) -> dict[str, str]:
        """Return the environment variables that tell this replica where its peers are."""

    @classmethod
    @abstractmethod
    def reserved_variables(cls, spec: Any, templates: list[PodTemplate]) -> dict[str, str]:
        """Return the names that `variables` will set, each with advice for a user who sets it.

        `spec` is as the user wrote it, and may be malformed.
        """

    @classmethod
    @abstractmethod
    def local_variables(cls, variables: Mapping[str, str], port: LocalPort) -> dict[str, str]:
        """Return new values, on loopback, for those of a container's variables that name peers."""

    @classmethod
    def check_spec(cls, spec: Any) -> Iterable[Problem]:
        """Check the fields that only this kind has. `spec` may be malformed; paths start at it."""
        return ()

    def has_succeeded(self, states: ReplicaStates) -> bool:
        return all(states[replica] is PodState.SUCCEEDED for replica in self.deciding_replicas())

    def tolerates_failure(self, replica: Replica, states: ReplicaStates) -> bool:
        """Return whether the job goes on although this replica has failed for good."""
        return False

    def deciding_replicas(self) -> list[Replica]:
        return next(filter(None, map(self.of_type, self.deciding_types)))

    def of_type(self, *replica_types: str) -> list[Replica]:
        return [replica for replica in self.replicas if replica.type in replica_types]
