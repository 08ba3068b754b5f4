"""Retires Katib's parts in an order that costs no running trial its result.

Katib's collector reports once and never tries again, so the Service katib-db-manager must lead to
a DB manager at every moment. Katib's is therefore cut loose from its Deployment, whose name we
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
from pykatib._admin.migration.steps import Steps
from pykatib._admin.migration.survey import (
    A_DB_MANAGER,
    CONTROLLER,
    DB_MANAGER,
    FINALIZERS,
    MIGRATED,
    NAMESPACE,
    OURS,
    REPLICA_SET,
    UI,
    Survey,
    is_held,
    katibs_pods,
)

SAVED_CONFIG = "katib-config-before-pykatib"

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Nothing tells when every node has taken up a Service's new endpoints.
_DRAIN_SECONDS = 5


async def make_room(steps: Steps, survey: Survey) -> None:
    """After this, pykatib can be applied."""
    if survey.katibs(CONTROLLER):
        await _protect_from_apply(steps, survey)
    # Controller first: while it is gone and its webhook is not, no pod starts without a collector.
    for name in (CONTROLLER, UI):
        if deployment := survey.katibs(name):
            await steps.delete(DEPLOYMENT, deployment, "whose name pykatib needs")
    await _wait_until_gone(steps, survey, "controller")
    for kind, configuration in survey.webhooks:
        await steps.delete(kind, configuration, "which blocks pods and Experiments without Katib")
    if deployment := survey.katibs(DB_MANAGER):
        await _cut_db_manager_loose(steps, survey, deployment)
        await steps.delete(DEPLOYMENT, deployment, "whose name pykatib needs")


async def switch_db_manager(steps: Steps, survey: Survey) -> None:
    """After this, nothing more is written to Katib's table."""
    katibs = survey.katibs_db_manager
    is_running = bool(katibs and katibs["spec"].get("replicas"))
    service = survey.db_service
    if service and (is_running or service["spec"].get("selector") != A_DB_MANAGER):
        what = f"point the Service {Key.of(service)} at pykatib's DB manager"
        await steps.edit(SERVICE, service, what, partial(_select, A_DB_MANAGER | OURS))
    if katibs and is_running and steps.begin("stop Katib's DB manager"):
        await asyncio.sleep(_DRAIN_SECONDS)
        await steps.edit(REPLICA_SET, katibs, None, lambda obj: obj["spec"].update(replicas=0))
    await _wait_until_gone(steps, survey, "db-manager")


async def release(steps: Steps, experiments: list[Object], trials: list[Object]) -> None:
    """This tells the controller that all of a Trial's rows have come over."""
    for kind, objects in ((TRIAL, trials), (EXPERIMENT, experiments)):
        held = list(filter(is_held, objects))
        leaving = sum(map(is_being_deleted, held))
        count = f"{len(held):,}" + (f", {leaving:,} of them being deleted" if leaving else "")
        if held and steps.begin(f"release Katib's finalizer on {kind.name}s: {count}"):
            for obj in held:
                await steps.edit(kind, obj, None, _release)


async def _protect_from_apply(steps: Steps, survey: Survey) -> None:
    if labels_of(survey.namespace).keys() - {"kubernetes.io/metadata.name"}:
        # kubectl removes the labels that it has a record of applying, and that ours lacks.
        what = f"keep `kubectl apply` from removing the labels of the namespace {survey.name}"
        await steps.edit(
            NAMESPACE, survey.namespace, what, lambda o: annotations_of(o).pop(_LAST_APPLIED, None)
        )
    key = Key(survey.name, SAVED_CONFIG)
    is_unsaved = survey.config and not await steps.cluster.get(CONFIG_MAP, key)
    if survey.config and is_unsaved and steps.begin(f"copy katib-config to the ConfigMap {key}"):
        copy = {
            "apiVersion": CONFIG_MAP.api_version,
            "kind": CONFIG_MAP.name,
            "metadata": key._asdict(),
            "data": survey.config.get("data"),
        }
        await steps.cluster.create(CONFIG_MAP, copy)


async def _cut_db_manager_loose(steps: Steps, survey: Survey, deployment: Object) -> None:
    katibs = survey.katibs_db_manager
    if katibs is None:
        return
    if not steps.begin(f"keep Katib's DB manager serving, as the ReplicaSet {name_of(katibs)}"):
        return
    # Or it would make up for the ReplicaSet that it loses.
    await steps.edit(DEPLOYMENT, deployment, None, lambda obj: obj["spec"].update(paused=True))
    if survey.db_service and katibs["spec"].get("replicas"):
        # Two DB managers behind one Service would each get some of a trainer's reports.
        only_katibs = katibs["spec"]["selector"]["matchLabels"]
        await steps.edit(SERVICE, survey.db_service, None, partial(_select, only_katibs))
    await steps.edit(REPLICA_SET, katibs, None, _disown)


async def _wait_until_gone(steps: Steps, survey: Survey, component: str) -> None:
    async def is_gone() -> bool:
        return not await katibs_pods(steps.cluster, survey.name, component)

    if not steps.is_dry_run:
        fix = (
            f"Stop what keeps the pods labelled {labels.COMPONENT}={component} running, such as a "
            "GitOps tool"
        )
        await steps.wait(f"Katib's {component} to end", fix, is_gone)


def _select(selector: dict[str, str], service: Object) -> None:
    service["spec"]["selector"] = selector


def _disown(replica_set: Object) -> None:
    replica_set["metadata"].pop("ownerReferences", None)
    # With this label, our Deployment would adopt it and scale it down.
    labels_of(replica_set).pop(labels.COMPONENT, None)
    add_metadata(replica_set, "labels", {MIGRATED: "true"})


def _release(obj: Object) -> None:
    metadata = obj["metadata"]
    metadata["finalizers"] = [f for f in metadata.get("finalizers") or () if f not in FINALIZERS]
    add_metadata(obj, "annotations", {MIGRATED: "true"})
