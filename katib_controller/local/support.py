"""Finds what a job asks for that this machine cannot give, so that nothing is dropped silently."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from katib_api.jobs import config_files
from katib_api.jobs.gpus import GPU_RESOURCE, job_gpus, requested_gpus
from katib_api.jobs.registry import BUILT_IN_KINDS, pod_templates
from katib_api.kube.objects import is_kind
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import JOB, Object
from katib_api.models.option_names import option
from katib_api.models.problems import FieldPath, Problem
from katib_api.models.training import OWN_MANAGER
from katib_api.models.tuning import MetricsCollector
from katib_controller.local.gpus import machine_gpus
from katib_controller.local.sandbox import pod_field

_USE_A_CLUSTER = "Remove it, or apply the file to a cluster."
# These would change what the trainer sees or does.
_REFUSED_IN_JOB = (
    "backoffLimitPerIndex",
    "managedBy",
    "podFailurePolicy",
    "successPolicy",
    "suspend",
)
_REFUSED_IN_POD = ("hostAliases", "resourceClaims", "schedulingGates")
_REFUSED_IN_CONTAINER = ("envFrom", "lifecycle", "volumeDevices")
# These only say where, or under what supervision, it runs.
_IGNORED_IN_POD = (
    "affinity",
    "dnsConfig",
    "nodeName",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
    "topologySpreadConstraints",
)
_IGNORED_IN_CONTAINER = ("livenessProbe", "readinessProbe", "securityContext", "startupProbe")


def check_support(job: Object, mounts: Mapping[str, Path]) -> list[Problem]:
    """Return the problems of running a valid job here, with paths relative to the job."""
    if not any(is_kind(job, kind) for kind in BUILT_IN_KINDS):
        names = ", ".join(kind.name for kind in BUILT_IN_KINDS)
        fix = f"Apply the file to a cluster, or use one of: {names}."
        return [Problem(("kind",), f"nothing runs a {job['kind']} on this machine", fix)]
    problems: list[Problem] = []
    if is_kind(job, JOB):
        problems += _check_fields(job["spec"], ("spec",), _REFUSED_IN_JOB, ())
    elif policy := job["spec"].get("runPolicy"):
        # Nothing here would ever resume or adopt the job.
        is_ours = policy.get("managedBy") == OWN_MANAGER
        refused = ("suspend",) if is_ours else ("suspend", "managedBy")
        problems += _check_fields(policy, ("spec", "runPolicy"), refused, ("schedulingPolicy",))
    templates = pod_templates(job)
    for found in templates:
        problems += _check_pod(found.template["spec"], (*found.path, "spec"), mounts)
    needed = job_gpus(job)
    if needed and needed > (present := len(machine_gpus())):
        asking = next(found for found in templates if requested_gpus(found.template))
        message = f"the job needs {needed} of {GPU_RESOURCE}, and this machine has {present}"
        fix = "Ask for fewer, or name the GPUs in CUDA_VISIBLE_DEVICES."
        problems.append(Problem((*asking.path, "spec", "containers"), message, fix))
    return problems


def check_collector_support(collector: MetricsCollector) -> list[Problem]:
    """Return the problems of running a valid collector here, with paths relative to it."""
    if collector.endpoint:
        message = "PrometheusMetric cannot tell trials apart that share this machine's ports"
        fix = "Use another collector, or apply the file to a cluster."
        return [Problem(("collector", "kind"), message, fix)]
    if collector.custom:
        return list(_check_container(collector.custom, ("collector", "customCollector")))
    return []


def volume_names(job: Object) -> set[str]:
    specs = (found.template["spec"] for found in pod_templates(job))
    return {volume["name"] for spec in specs for volume in spec.get("volumes") or []}


def _check_pod(spec: Object, path: FieldPath, mounts: Mapping[str, Path]) -> Iterator[Problem]:
    yield from _check_fields(spec, path, _REFUSED_IN_POD, _IGNORED_IN_POD)
    for index, volume in enumerate(spec.get("volumes") or []):
        is_provided = volume["name"] in (*mounts, config_files.VOLUME)
        if not is_provided and (missing := _missing_source(volume)):
            name = volume["name"]
            mount = option(f"--mount {name}=DIR", in_python=f'mounts={{"{name}": DIR}}')
            yield Problem(
                (*path, "volumes", index),
                f"{missing} does not exist on this machine",
                f"Put a folder in its place with {mount}.",
            )
    for section in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(section) or []):
            yield from _check_container(container, (*path, section, index))


def _missing_source(volume: Object) -> str | None:
    """Return a phrase for a volume's source if this machine lacks it."""
    source = next((key for key in volume if key != "name" and volume[key] is not None), "emptyDir")
    if source != "hostPath":
        return None if source == "emptyDir" else f"a {source} volume"
    path = value_at(volume, "hostPath", "path")
    if not isinstance(path, str):
        return "a hostPath with no path"
    is_created = volume["hostPath"].get("type") in (None, "", "DirectoryOrCreate", "FileOrCreate")
    is_placeholder = "${" in path
    return None if is_created or is_placeholder or os.access(path, os.F_OK) else path


def _check_container(container: Object, path: FieldPath) -> Iterator[Problem]:
    yield from _check_fields(container, path, _REFUSED_IN_CONTAINER, _IGNORED_IN_CONTAINER)
    for name in value_at(container, "resources", "limits") or ():
        if "/" in name and name != GPU_RESOURCE:
            message = "is not shared out on this machine, so every trainer sees all of it"
            where = (*path, "resources", "limits", name)
            yield Problem(where, message, "Run one trial at a time if they collide.", "warning")
    if not container.get("command"):
        message = "is missing, and on this machine there is no image to take it from"
        yield Problem((*path, "command"), message, "Write the command that the image would run.")
    for index, entry in enumerate(container.get("env") or []):
        if (source := entry.get("valueFrom")) and not _is_known_field(source):
            yield Problem(
                (*path, "env", index, "valueFrom"),
                f"this {next(iter(source))} does not exist on this machine",
                f"Remove it and export {entry['name']} in your shell, which trainers inherit.",
            )


def _is_known_field(source: Object) -> bool:
    try:
        pod_field({"metadata": {}}, source["fieldRef"]["fieldPath"])
    except (KeyError, TypeError):
        return False
    return True


def _check_fields(
    spec: Object, path: FieldPath, refused: tuple[str, ...], ignored: tuple[str, ...]
) -> Iterator[Problem]:
    for name in refused:
        if spec.get(name):
            yield Problem((*path, name), "cannot be honoured on this machine", _USE_A_CLUSTER)
    for name in ignored:
        if spec.get(name):
            fix = "It applies on a cluster."
            yield Problem((*path, name), "has no effect on this machine", fix, "warning")
