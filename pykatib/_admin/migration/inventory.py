"""Reads Katib's components, pykatib's, and the objects to take over from a cluster.

Both products use the same names and selectors. Only our pods have the label `part-of`.
"""

from dataclasses import dataclass

from katib_api.kube.interface import Cluster, Key, NotFound, Selector
from katib_api.kube.objects import (
    annotations_of,
    has_labels,
    is_being_deleted,
    labels_of,
    name_of,
    true_condition,
)
from katib_api.kube.pod_state import has_final_phase
from katib_api.models import labels
from katib_api.models.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    EXPERIMENT,
    POD,
    SERVICE,
    TRIAL,
    Kind,
    Object,
)
from katib_controller.adoption.katib_trials import TRIAL_FINALIZER
from pykatib._errors import BadInput

ADMISSION = "admissionregistration.k8s.io/v1"
NAMESPACE = Kind("v1", "Namespace", "namespaces")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
WEBHOOK_KINDS = (
    Kind(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    Kind(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
)

CONTROLLER, DB_MANAGER, UI = "katib-controller", "katib-db-manager", "katib-ui"
OUR_LABELS = {"app.kubernetes.io/part-of": "pykatib"}
DB_MANAGER_LABELS = {labels.COMPONENT: "db-manager"}
OUR_DB_MANAGER = DB_MANAGER_LABELS | OUR_LABELS
FINALIZERS = ("update-prometheus-metrics", TRIAL_FINALIZER)
# On an object in place of Katib's finalizer, so that a later run still knows it for Katib's.
MIGRATED = "katib.kubeflow.org/migrated"


@dataclass(frozen=True)
class Inventory:
    """What the cluster holds at the start of a migration."""

    namespace: Object
    deployments: dict[str, Object]
    webhooks: list[tuple[Kind, Object]]
    # The ReplicaSet of Katib's DB manager. It also records where Katib's database is.
    katibs_db_manager: Object | None
    db_service: Object | None
    config: Object | None
    experiments: list[Object]
    trials: list[Object]
    training_operators: list[Object]

    @classmethod
    async def of(cls, cluster: Cluster, name: str) -> "Inventory":
        namespace = await cluster.get(NAMESPACE, Key("", name))
        if namespace is None:
            raise BadInput(
                f"there is no namespace {name}. Name Katib's in KATIB_CORE_NAMESPACE, or choose "
                "another cluster with --context."
            )
        deployments = (await cluster.list(DEPLOYMENT, Selector(name))).items
        operators = Selector(fields={"metadata.name": "training-operator"})
        return cls(
            namespace=namespace,
            deployments={name_of(each): each for each in deployments},
            webhooks=[
                (kind, each)
                for kind in WEBHOOK_KINDS
                for each in (await cluster.list(kind)).items
                if webhook_namespaces(each)
            ],
            katibs_db_manager=await _katibs_db_manager(cluster, name),
            db_service=await cluster.get(SERVICE, Key(name, DB_MANAGER)),
            config=await cluster.get(CONFIG_MAP, Key(name, "katib-config")),
            experiments=await made_by_katib(cluster, EXPERIMENT),
            trials=await made_by_katib(cluster, TRIAL),
            training_operators=[
                each
                for each in (await cluster.list(DEPLOYMENT, operators)).items
                if each["spec"].get("replicas")
            ],
        )

    @property
    def name(self) -> str:
        return name_of(self.namespace)

    def katib_deployment(self, name: str) -> Object | None:
        return None if self.our_deployment(name) else self.deployments.get(name)

    def our_deployment(self, name: str) -> Object | None:
        found = self.deployments.get(name)
        return found if found and _is_ours(found) else None

    @property
    def is_installed(self) -> bool:
        return bool(self.our_deployment(CONTROLLER) and self.our_deployment(DB_MANAGER))


def webhook_namespaces(configuration: Object) -> set[str]:
    """Return the namespaces of the Katib controllers that a webhook configuration calls."""
    return {
        (webhook["clientConfig"].get("service") or {}).get("namespace", "")
        for webhook in configuration.get("webhooks") or []
        if webhook["name"].endswith(".katib.kubeflow.org")
    }


def has_finalizer(obj: Object) -> bool:
    """Return whether it has one of Katib's finalizers."""
    return any(each in FINALIZERS for each in obj["metadata"].get("finalizers") or ())


async def made_by_katib(cluster: Cluster, kind: Kind) -> list[Object]:
    """Return the objects of a kind that have Katib's finalizer, or have had it."""
    try:
        found = (await cluster.list(kind)).items
    except NotFound:
        return []
    return [obj for obj in found if has_finalizer(obj) or MIGRATED in annotations_of(obj)]


async def katibs_pods(cluster: Cluster, namespace: str, component: str) -> list[Object]:
    pods = (await cluster.list(POD, Selector(namespace, {labels.COMPONENT: component}))).items
    return [
        pod
        for pod in pods
        if not has_labels(labels_of(pod), OUR_LABELS) and not has_final_phase(pod)
    ]


async def ready_pod(cluster: Cluster, namespace: str, wanted: dict[str, str]) -> Object | None:
    pods = (await cluster.list(POD, Selector(namespace, wanted))).items
    return next((p for p in pods if true_condition(p, "Ready") and not is_being_deleted(p)), None)


def _is_ours(workload: Object) -> bool:
    template = workload["spec"]["template"]
    # Applied over a Deployment that kubectl has no record of, ours keeps Katib's command.
    command = template["spec"]["containers"][0].get("command") or [""]
    return has_labels(labels_of(template), OUR_LABELS) and not command[0].startswith("./katib-")


async def _katibs_db_manager(cluster: Cluster, namespace: str) -> Object | None:
    """Return the ReplicaSet of Katib's DB manager: the one that serves, or else the newest."""

    def recency(replica_set: Object) -> tuple[bool, str, int]:
        revision = annotations_of(replica_set).get("deployment.kubernetes.io/revision", "0")
        is_serving = bool(replica_set["status"].get("readyReplicas"))
        return is_serving, replica_set["metadata"]["creationTimestamp"], int(revision)

    katibs = [
        each
        for each in (await cluster.list(REPLICA_SET, Selector(namespace))).items
        if has_labels(pod_labels := labels_of(each["spec"]["template"]), DB_MANAGER_LABELS)
        and not has_labels(pod_labels, OUR_LABELS)
    ]
    return max(katibs, key=recency, default=None)
