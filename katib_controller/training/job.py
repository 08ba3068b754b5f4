"""A training job as the engine sees it. A framework adds its environment and its success rule."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from katib_api.jobs.registry import main_container, pod_templates
from katib_api.kube.objects import name_of
from katib_api.kube.pod_state import PodState
from katib_api.models.kinds import Kind, Object
from katib_api.models.names import child_name
from katib_api.models.training import ReplicaSpec, RestartPolicy, RunPolicy
from katib_api.validation import Checked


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


ReplicaStates = Mapping[Replica, PodState | None]


class TrainingJob(ABC):
    kind: ClassVar[Kind]
    container_name: ClassVar[str]
    port_name: ClassVar[str]
    default_port: ClassVar[int]

    def __init__(
        self, obj: Object, normalised: Object, specs: Mapping[str, ReplicaSpec], policy: RunPolicy
    ) -> None:
        self.object = obj
        self.name = name_of(obj)
        self.namespace: str = obj["metadata"]["namespace"]
        self.run_policy = policy
        self.replica_types = list(specs)
        self.replicas: list[Replica] = []
        for found in pod_templates(normalised):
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
                    restart_policy=specs[found.replica_type].restart_policy,
                )
                for index, labels in enumerate(found.pod_labels())
            ]

    @classmethod
    @abstractmethod
    def check(cls, obj: Object) -> "Checked[TrainingJob]": ...

    @abstractmethod
    def add_environment(self, replica: Replica, pod_spec: Object) -> None:
        """Tell the containers of this replica's pod where their peers are."""

    @abstractmethod
    def has_succeeded(self, states: ReplicaStates) -> bool: ...

    def can_do_without(self, replica: Replica, states: ReplicaStates) -> bool:
        """Whether the job goes on although this replica has failed for good."""
        return False

    def selector(self, replica_type: str) -> str | None:
        """Of this type's pods, for a kind with a scale subresource."""
        return None

    def of_type(self, *replica_types: str) -> list[Replica]:
        return [replica for replica in self.replicas if replica.type in replica_types]
