"""The doctor's read-only checks. Each yields a sentence, with the fix, for each problem."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from katib_api.config.reader import CONFIG_KEY, Config, parse_config
from katib_api.files.documents import UnreadableFile
from katib_api.kube.interface import Cluster, Key, NotFound, Selector
from katib_api.kube.objects import is_being_deleted, name_of, status_of, true_condition, uid_of
from katib_api.kube.pod_state import container_statuses, termination
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import (
    CLAIM,
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    EXPERIMENT,
    POD,
    SUGGESTION,
    TRIAL,
    Kind,
    Object,
)
from katib_controller.pods import diagnosis
from katib_controller.runtime.leadership import LEASE
from pykatib._admin.migration.checks import POLICY
from pykatib._admin.migration.inventory import (
    CONTROLLER,
    DB_MANAGER,
    UI,
    WEBHOOK_KINDS,
    webhook_namespaces,
)

_INSTALL = "Run `kubectl apply -k manifests/standalone`."
_POLICIES = ("katib-experiments", "katib-experiment-edits", "katib-trial-jobs")
_ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
_TRIAL_VERBS = ("get", "list", "watch", "create", "update", "delete")
# Far above the Lease's duration, since this machine's clock is compared with the controller's.
_STALE = timedelta(minutes=2)


@dataclass(frozen=True)
class Installation:
    cluster: Cluster
    # Where pykatib's services run.
    home: str
    # Gives the DB manager's address.
    open_db_manager: Callable[[], AbstractAsyncContextManager[str]]

    async def deployment(self, name: str) -> Object | None:
        return await self.cluster.get(DEPLOYMENT, Key(self.home, name))

    async def config(self) -> Config:
        """Return the parsed katib-config. Raise UnreadableFile if it is invalid."""
        stored = await self.cluster.get(CONFIG_MAP, Key(self.home, "katib-config"))
        return parse_config(value_at(stored, "data", CONFIG_KEY) or "", Path("katib-config"))


async def _check_crds(install: Installation) -> AsyncIterator[str]:
    for kind in (EXPERIMENT, TRIAL, SUGGESTION):
        try:
            await install.cluster.discover(kind.api_version, kind.name)
        except NotFound:
            yield f"The cluster does not serve {kind.name}s. Run `kubectl apply -k manifests/crds`."


async def _check_policies(install: Installation) -> AsyncIterator[str]:
    try:
        present = set(map(name_of, (await install.cluster.list(POLICY)).items))
    except NotFound:
        yield "pykatib needs Kubernetes 1.30 or later. Upgrade the cluster."
        return
    if missing := [name for name in _POLICIES if name not in present]:
        yield (
            f"{', '.join(missing)} missing: without them, mistakes are found late and any author "
            "has the controller's rights. Run `kubectl apply -k manifests/crds`."
        )


async def _check_katib_webhooks(install: Installation) -> AsyncIterator[str]:
    for kind in WEBHOOK_KINDS:
        for configuration in filter(webhook_namespaces, (await install.cluster.list(kind)).items):
            yield (
                f"Katib's {kind.name} {name_of(configuration)} is still there, and blocks "
                "Experiments and pods. Run `katib migrate`."
            )


async def _check_services(install: Installation) -> AsyncIterator[str]:
    for name in (CONTROLLER, "katib-suggestion", DB_MANAGER, UI):
        deployment = await install.deployment(name)
        if name == UI and not (deployment and deployment["spec"]["replicas"]):
            continue  # It is optional.
        if deployment is None:
            elsewhere = "If pykatib is in another namespace, name it in KATIB_CORE_NAMESPACE."
            yield f"{install.home} has no Deployment {name}. {_INSTALL} {elsewhere}"
        elif not deployment["spec"]["replicas"]:
            scale = f"kubectl -n {install.home} scale deployment/{name} --replicas=1"
            yield f"{name} is scaled to 0. Run `{scale}`."
        elif not status_of(deployment).get("readyReplicas"):
            yield f"{name} is not ready: {await _why_not_ready(install, deployment)}"


async def _why_not_ready(install: Installation, deployment: Object) -> str:
    cluster, home, spec = install.cluster, install.home, deployment["spec"]
    if failure := true_condition(deployment, "ReplicaFailure"):
        return diagnosis.why_refused("pod", failure.get("message", "")).message
    for volume in spec["template"]["spec"].get("volumes") or ():
        if name := value_at(volume, "persistentVolumeClaim", "claimName"):
            claim = await cluster.get(CLAIM, Key(home, name))
            if status_of(claim or {}).get("phase") != "Bound":
                fix = "Create it, and see that the cluster has a default StorageClass."
                return f"its claim {name} has no volume. {fix}"
    pods = (await cluster.list(POD, Selector(home, spec["selector"]["matchLabels"]))).items
    for pod in (pod for pod in pods if not is_being_deleted(pod)):
        for status in container_statuses(pod):
            if ended := termination(status) or termination(status, "lastState"):
                return diagnosis.explain_exit("it", ended)
        about = Selector(home, fields={"involvedObject.uid": uid_of(pod), "type": "Warning"})
        warnings = (await cluster.list(EVENT, about)).items
        if cause := diagnosis.why_waiting(pod, warnings, datetime.now(UTC)):
            return cause.message
    return f"its log says why. Run `kubectl -n {home} logs deployment/{name_of(deployment)}`."


async def _check_leader(install: Installation) -> AsyncIterator[str]:
    spec = (await install.cluster.get(LEASE, Key(install.home, CONTROLLER)) or {}).get("spec") or {}
    renewed = datetime.fromisoformat(spec["renewTime"]) if spec.get("holderIdentity") else None
    if renewed is None or datetime.now(UTC) - renewed > _STALE:
        logs = f"kubectl -n {install.home} logs deployment/{CONTROLLER}"
        yield f"No controller holds the Lease {CONTROLLER}, so nothing moves. Run `{logs}`."
        return
    name = spec["holderIdentity"].rpartition("_")[0]
    pod = await install.cluster.get(POD, Key(install.home, name))
    if pod and not true_condition(pod, "Ready"):
        logs = f"kubectl -n {install.home} logs {name}"
        yield f"The leader cannot read all objects, perhaps for want of a CRD. Run `{logs}`."


async def _check_config(install: Installation) -> AsyncIterator[str]:
    try:
        await install.config()
    except UnreadableFile as error:
        yield f"{error} Run `kubectl -n {install.home} edit configmap katib-config`."


async def _check_rbac(install: Installation) -> AsyncIterator[str]:
    with suppress(UnreadableFile):
        for api_version, name in (await install.config()).trial_resources:
            try:
                kind = await install.cluster.discover(api_version, name)
            except NotFound:
                continue  # A kind may be listed before it is installed.
            if lacking := [v for v in _TRIAL_VERBS if not await _controller_may(install, v, kind)]:
                yield (
                    f"The controller may not {', '.join(lacking)} {kind.plural}, which are among "
                    "the trialResources. Add a ClusterRole, as docs/install.md shows."
                )


async def _controller_may(install: Installation, verb: str, kind: Kind) -> bool:
    group = kind.api_version.rpartition("/")[0]
    asked = {"verb": verb, "group": group, "resource": kind.plural, "namespace": install.home}
    review = {
        "apiVersion": _ACCESS_REVIEW.api_version,
        "kind": _ACCESS_REVIEW.name,
        "metadata": {},
        "spec": {
            "user": f"system:serviceaccount:{install.home}:{CONTROLLER}",
            "resourceAttributes": asked,
        },
    }
    return bool(status_of(await install.cluster.create(_ACCESS_REVIEW, review)).get("allowed"))


CHECKS: dict[str, Callable[[Installation], AsyncIterator[str]]] = {
    "resources": _check_crds,
    "admission policies": _check_policies,
    "leftovers of Katib": _check_katib_webhooks,
    "services": _check_services,
    "leader": _check_leader,
    "katib-config": _check_config,
    "the controller's rights": _check_rbac,
}
