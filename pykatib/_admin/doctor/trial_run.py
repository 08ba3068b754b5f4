"""Runs one trial in pykatib's own image, and follows its value into the database."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress

import grpc

from katib_api.kube.conditions import ORDINARY_WAITS, WAITING
from katib_api.kube.interface import ClusterError, Invalid, Key, NotFound, Refused, Selector
from katib_api.kube.objects import name_of, status_of, true_condition, uid_of
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, JOB, TRIAL, Object
from katib_api.rpc.results_pb2 import ListAttemptsRequest
from katib_api.rpc.results_pb2_grpc import ResultsStub
from pykatib._admin.doctor.installation import Installation
from pykatib._admin.migration.inventory import CONTROLLER

_VALUE = "0.25"
_TIMEOUT_SECONDS = 300
# A node may be on its way, or a service may be restarting.
_STALLED_TIMEOUT_SECONDS = 15
_POLL_SECONDS = 0.5


async def check_a_trial(install: Installation, namespace: str) -> AsyncIterator[str]:
    """Run a one-trial Experiment, delete it, and yield what went wrong.

    Raises Refused if the caller may not do all that it takes.
    """
    try:
        controller = await install.deployment(CONTROLLER) or {}
        own = value_at(controller, "spec", "template", "spec", "containers", 0)
        obj = await install.cluster.create(EXPERIMENT, _experiment(namespace, own))
    except (NotFound, Invalid) as error:
        yield f"Its Experiment cannot be created: {error}. Choose a namespace with -n."
        return
    try:
        if failure := await _why_no_result(install, obj) or await _why_not_stored(install, obj):
            yield failure
    finally:
        with suppress(ClusterError):
            await install.cluster.delete(EXPERIMENT, obj)


async def _why_no_result(install: Installation, obj: Object) -> str | None:
    """Wait for the Experiment to end, and return why it lacks the right result, or None."""
    clock = asyncio.get_running_loop().time
    began = last_healthy = clock()
    while "completionTime" not in status_of(obj):
        await asyncio.sleep(_POLL_SECONDS)
        obj = await install.cluster.get(EXPERIMENT, Key.of(obj)) or obj
        waiting = true_condition(obj, WAITING)
        if status_of(obj) and (waiting is None or waiting["reason"] in ORDINARY_WAITS):
            last_healthy = clock()
        if clock() - last_healthy > _STALLED_TIMEOUT_SECONDS:
            unserved = "The controller does not see to it. Check that it serves this namespace."
            return str(waiting["message"]) if waiting else unserved
        if clock() - began > _TIMEOUT_SECONDS:
            return f"It has not ended in {_TIMEOUT_SECONDS} s. Look at the namespace's Events."
    value = value_at(obj, "status", "currentOptimalTrial", "objectiveValue")
    if value is None:
        return str(status_of(obj)["conditions"][-1]["message"])
    return None if value == _VALUE else f"It printed {_VALUE}, and its result is {value}."


async def _why_not_stored(install: Installation, obj: Object) -> str | None:
    """Return why the trial's rows are not in the database, or None.

    A result proves nothing here, as it also arrives by the sidecar's termination message.
    """
    own = Selector(obj["metadata"]["namespace"], {labels.EXPERIMENT: name_of(obj)})
    (trial,) = (await install.cluster.list(TRIAL, own)).items
    request = ListAttemptsRequest(trial_uid=uid_of(trial))
    try:
        async with (
            install.open_db_manager() as address,
            grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
        ):
            stored = await ResultsStub(channel).ListAttempts(request, timeout=30)
    except ClusterError as error:
        raise Refused(f"It has its result, but its rows cannot be looked at: {error}") from error
    except grpc.aio.AioRpcError as error:
        return f"It has its result, but the DB manager does not answer: {error.details()}."
    if any(attempt.closed for attempt in stored.attempts):
        return None
    return (
        "It has its result, but its metrics and logs were not stored. See that no NetworkPolicy "
        f"or mesh keeps this namespace's pods from katib-db-manager.{install.home}:6789."
    )


def _experiment(namespace: str, controller_container: Object) -> Object:
    """Return an Experiment that passes the `restricted` level, and a quota on resources."""
    amounts = {"cpu": "100m", "memory": "64Mi"}
    trainer = {
        "name": "trainer",
        "image": controller_container["image"],
        "imagePullPolicy": controller_container["imagePullPolicy"],
        "command": ["echo", "loss=${trialParameters.x}"],
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    job = {"backoffLimit": 0, "template": {"spec": {"containers": [trainer]}}}
    return {
        "apiVersion": EXPERIMENT.api_version,
        "kind": EXPERIMENT.name,
        "metadata": {"namespace": namespace, "name": f"katib-doctor-{secrets.token_hex(3)}"},
        "spec": {
            "objective": {"type": "minimize", "objectiveMetricName": "loss"},
            "algorithm": {"algorithmName": "grid"},
            "maxTrialCount": 1,
            # Should this command be killed before it can delete it.
            "activeDeadlineSeconds": 2 * _TIMEOUT_SECONDS,
            "parameters": [
                {"name": "x", "parameterType": "discrete", "feasibleSpace": {"list": [_VALUE]}}
            ],
            "trialTemplate": {
                "trialParameters": [{"name": "x", "reference": "x"}],
                "trialSpec": {"apiVersion": JOB.api_version, "kind": JOB.name, "spec": job},
            },
        },
    }
