"""Retires Katib's parts in an order that costs no running trial its result.

Katib's collector reports once and never tries again, so the Service katib-db-manager must lead to
a DB manager at every moment. Katib's is therefore orphaned from its Deployment, whose name we
need, and serves alone until ours is ready.
"""

import asyncio
from functools import partial

from katib_api.kube.interface import Key
from katib_api.kube.objects import (
    add_metadata,
    annotations_of,
    is_being_deleted,
    labels_of,
    name_of,
)
from katib_api.models import labels
from katib_api.models.kinds import CONFIG_MAP, DEPLOYMENT, EXPERIMENT, SERVICE, TRIAL, Object
from pykatib._admin.migration.executor import Executor
from pykatib._admin.migration.inventory import (
    CONTROLLER,
    DB_MANAGER,
    DB_MANAGER_LABELS,
    FINALIZERS,
    MIGRATED,
    NAMESPACE,
    OUR_DB_MANAGER,
    REPLICA_SET,
    UI,
    Inventory,
    has_finalizer,
    katibs_pods,
)

SAVED_CONFIG = "katib-config-before-pykatib"

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Nothing tells when every node has taken up a Service's new endpoints.
_DRAIN_SECONDS = 5


async def remove_katib_components(executor: Executor, inventory: Inventory) -> None:
    """Delete Katib's Deployments and webhooks, so that pykatib can be applied."""
    if inventory.katib_deployment(CONTROLLER):
        await _protect_from_apply(executor, inventory)
    # Controller first: while it is gone and its webhook is not, no pod starts without a collector.
    for name in (CONTROLLER, UI):
        if deployment := inventory.katib_deployment(name):
            await executor.delete(DEPLOYMENT, deployment, "whose name pykatib needs")
    await _wait_until_gone(executor, inventory, "controller")
    for kind, webhook in inventory.webhooks:
        await executor.delete(kind, webhook, "which blocks pods and Experiments without Katib")
    if deployment := inventory.katib_deployment(DB_MANAGER):
        await _orphan_db_manager(executor, inventory, deployment)
        await executor.delete(DEPLOYMENT, deployment, "whose name pykatib needs")


async def switch_db_manager(executor: Executor, inventory: Inventory) -> None:
    """Point the Service at our DB manager and stop Katib's, so that its table gets no more rows."""
    replica_set = inventory.katibs_db_manager
    is_running = bool(replica_set and replica_set["spec"].get("replicas"))
    service = inventory.db_service
    if service and (is_running or service["spec"].get("selector") != DB_MANAGER_LABELS):
        what = f"point the Service {Key.of(service)} at pykatib's DB manager"
        await executor.edit(SERVICE, service, what, partial(_select, OUR_DB_MANAGER))
    if replica_set and is_running and executor.begin("stop Katib's DB manager"):
        await asyncio.sleep(_DRAIN_SECONDS)
        await executor.edit(
            REPLICA_SET, replica_set, None, lambda obj: obj["spec"].update(replicas=0)
        )
    await _wait_until_gone(executor, inventory, "db-manager")


async def drop_finalizers(
    executor: Executor, experiments: list[Object], trials: list[Object]
) -> None:
    """Remove Katib's finalizers, which tells the controller that a Trial's rows are copied."""
    for kind, objects in ((TRIAL, trials), (EXPERIMENT, experiments)):
        held = list(filter(has_finalizer, objects))
        leaving = sum(map(is_being_deleted, held))
        count = f"{len(held):,}" + (f", {leaving:,} of them being deleted" if leaving else "")
        if held and executor.begin(f"release Katib's finalizer on {kind.name}s: {count}"):
            for obj in held:
                await executor.edit(kind, obj, None, _drop_finalizer)


async def _protect_from_apply(executor: Executor, inventory: Inventory) -> None:
    """Save the namespace's labels and katib-config from `kubectl apply` of our manifests."""
    if labels_of(inventory.namespace).keys() - {"kubernetes.io/metadata.name"}:
        # kubectl removes the labels that it has a record of applying, and that ours lacks.
        what = f"keep `kubectl apply` from removing the labels of the namespace {inventory.name}"
        await executor.edit(NAMESPACE, inventory.namespace, what, _forget_last_applied)
    key, config = Key(inventory.name, SAVED_CONFIG), inventory.config
    is_unsaved = config and not await executor.cluster.get(CONFIG_MAP, key)
    if config and is_unsaved and executor.begin(f"copy katib-config to the ConfigMap {key}"):
        copy = {
            "apiVersion": CONFIG_MAP.api_version,
            "kind": CONFIG_MAP.name,
            "metadata": key._asdict(),
            "data": config.get("data"),
        }
        await executor.cluster.create(CONFIG_MAP, copy)


async def _orphan_db_manager(executor: Executor, inventory: Inventory, deployment: Object) -> None:
    """Detach the ReplicaSet of Katib's DB manager from its Deployment, to keep it serving."""
    replica_set = inventory.katibs_db_manager
    if replica_set is None:
        return
    what = f"keep Katib's DB manager serving, as the ReplicaSet {name_of(replica_set)}"
    if not executor.begin(what):
        return
    # Or it would make up for the ReplicaSet that it loses.
    await executor.edit(DEPLOYMENT, deployment, None, lambda obj: obj["spec"].update(paused=True))
    if inventory.db_service and replica_set["spec"].get("replicas"):
        # Two DB managers behind one Service would each get some of a trainer's reports.
        katib_selector = replica_set["spec"]["selector"]["matchLabels"]
        await executor.edit(SERVICE, inventory.db_service, None, partial(_select, katib_selector))
    await executor.edit(REPLICA_SET, replica_set, None, _orphan)


async def _wait_until_gone(executor: Executor, inventory: Inventory, component: str) -> None:
    async def is_gone() -> bool:
        return not await katibs_pods(executor.cluster, inventory.name, component)

    if not executor.is_dry_run:
        fix = (
            f"Stop what keeps the pods labelled {labels.COMPONENT}={component} running, such as a "
            "GitOps tool"
        )
        await executor.wait(f"Katib's {component} to end", fix, is_gone)


def _forget_last_applied(obj: Object) -> None:
    annotations_of(obj).pop(_LAST_APPLIED, None)


def _select(selector: dict[str, str], service: Object) -> None:
    service["spec"]["selector"] = selector


def _orphan(obj: Object) -> None:
    obj["metadata"].pop("ownerReferences", None)
    # With this label, our Deployment would adopt it and scale it down.
    labels_of(obj).pop(labels.COMPONENT, None)
    add_metadata(obj, "labels", {MIGRATED: "true"})


def _drop_finalizer(obj: Object) -> None:
    metadata = obj["metadata"]
    metadata["finalizers"] = [f for f in metadata.get("finalizers") or () if f not in FINALIZERS]
    add_metadata(obj, "annotations", {MIGRATED: "true"})
