"""Adds to a pod template the launcher and the metrics sidecar, or the user's own collector."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from katib_api.jobs import pod_layout
from katib_api.jobs.own_containers import RESOURCES, own_container
from katib_api.kube.objects import add_metadata, annotations_of, has_labels, labels_of
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.models.tuning import SharedPath
from katib_api.rpc.tokens import Grant, Signer
from katib_controller.pods.container_resources import with_defaults
from katib_controller.pods.spec_edits import (
    DEFAULT_GRACE_SECONDS,
    append,
    ensure_grace,
    field_variable,
)

# On a Trial that early stopping judges.
JUDGED = "katib.kubeflow.org/judged"

# All replicas of a type share one template, though often only the first is primary.
_PRIMARY_LABELS = "katib.kubeflow.org/primary-pod-labels"
_CUSTOM_COLLECTOR = "katib.kubeflow.org/custom-collector"
_LAUNCH = [pod_layout.LAUNCHER, pod_layout.RUN_FOLDER, "--"]
_RUN_MOUNT = {"name": pod_layout.RUN_VOLUME, "mountPath": pod_layout.RUN_FOLDER}


@dataclass(frozen=True)
class CollectorSettings:
    image: str
    db_manager: str
    image_pull_policy: str = "IfNotPresent"
    # The sidecar's, by the kind of collector.
    resources: Mapping[str, Object] = field(default_factory=dict)
    signer: Signer = field(default_factory=Signer)
    # The names of the volumes that one folder stands in for in every pod. None on Kubernetes.
    shared_volumes: frozenset[str] | None = None


def add_collector(
    template: Object,
    trainer: Object,
    trial: Trial,
    settings: CollectorSettings,
    own_path: str | None = None,
) -> None:
    """Add the launcher and the sidecar to `template`, of which `trainer` is a container.

    `own_path` is the trial's own metrics file or event folder, in a volume that trials share.
    """
    spec = template["spec"]
    grace = ensure_grace(spec)
    _note_primary_labels(template, trial)

    mounts = []
    arguments = _arguments(trial, settings, grace, own_path)
    if replica := annotations_of(template).get(labels.REPLICA):
        arguments.append(f"--replica={replica}")
    # Only our own operator takes the sidecar out of the pods that are not primary.
    own_labels = []
    for number, (label, wanted) in enumerate(trial.spec.primary_pod_labels.items()):
        own_labels.append(field_variable(f"KATIB_LABEL_{number}", f"metadata.labels['{label}']"))
        arguments.append(f"--metrics-if=$(KATIB_LABEL_{number})={wanted}")
    collector = trial.spec.metrics_collector
    if collector.shared_path:
        mounts += mount_shared_path(spec, trainer, collector.shared_path)
    if collector.metrics_file:
        # First, so that the trainer's own variables can refer to it.
        file = _literal(pod_layout.METRICS_FILE_VARIABLE, own_path or collector.metrics_file)
        others = (entry for entry in trainer.get("env") or [] if entry["name"] != file["name"])
        trainer["env"] = [file, *others]
    elif own_path:
        append(trainer, "env", _literal(pod_layout.EVENT_FOLDER_VARIABLE, own_path))
    if trainer.get("command") or collector.endpoint:
        append(spec, "volumes", {"name": pod_layout.RUN_VOLUME, "emptyDir": {}})
        mounts.append(dict(_RUN_MOUNT))
    if trainer.get("command"):
        append(trainer, "volumeMounts", dict(_RUN_MOUNT))
        trainer["command"] = [*_LAUNCH, *trainer["command"]]
        arguments.append(f"--run-folder={pod_layout.RUN_FOLDER}")
        installer = katib_container(pod_layout.LAUNCHER_CONTAINER, spec, trainer, settings)
        installer["command"] = ["katib-launcher", "--install", pod_layout.LAUNCHER]
        append(spec, "initContainers", installer | {"volumeMounts": [dict(_RUN_MOUNT)]})
    kind, reads_files = collector.collector.kind, collector.shared_path is not None
    name = pod_layout.LOG_SIDECAR if kind in ("StdOut", "File") else pod_layout.EVENT_SIDECAR
    sidecar = katib_container(name, spec, trainer, settings, reads_files=reads_files) | {
        "restartPolicy": "Always",
        "resources": with_defaults(settings.resources.get(kind, {}), RESOURCES),
        "command": ["katib", "collect"],
        "args": arguments,
        "env": [
            *_subpath_variables(trainer, mounts),
            field_variable("KATIB_POD", "metadata.name"),
            field_variable("KATIB_POD_UID", "metadata.uid"),
            *own_labels,
            *_token_variables(trial, settings.signer),
        ],
        "volumeMounts": mounts,
    }
    # Last, so that the collector stops first and can still use a mesh proxy to report.
    append(spec, "initContainers", sidecar)


def add_custom_collector(
    template: Object, trainer: Object, trial: Trial, settings: CollectorSettings
) -> None:
    """Add the user's collector as an ordinary container: a sidecar would be stopped too early."""
    spec, collector = template["spec"], trial.spec.metrics_collector
    custom = deepcopy(collector.custom or {})
    variables = reporting_variables(trial, settings)
    if shared := collector.shared_path:
        taken = {PurePosixPath(mount["mountPath"]) for mount in custom.get("volumeMounts") or []}
        mounts = mount_shared_path(spec, trainer, shared)
        mounts = [mount for mount in mounts if PurePosixPath(mount["mountPath"]) not in taken]
        append(custom, "volumeMounts", *mounts)
        variables += _subpath_variables(trainer, mounts)
        variables.append(_literal(pod_layout.METRICS_PATH_VARIABLE, str(shared.path)))
    custom["env"] = [*variables, *(custom.get("env") or [])]
    custom.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    # Katib's collectors learn of the trainer's end from /proc. hostPID shows it already.
    spec["shareProcessNamespace"] = not spec.get("hostPID")
    append(spec, "containers", custom)
    _note_primary_labels(template, trial)
    add_metadata(template, "annotations", {_CUSTOM_COLLECTOR: custom["name"]})


def reporting_variables(trial: Trial, settings: CollectorSettings) -> list[Object]:
    """Return the variables that a container needs to report through Katib's API."""
    return [
        _literal(pod_layout.TRIAL_NAME_VARIABLE, trial.metadata.name),
        _literal(pod_layout.DB_MANAGER_VARIABLE, settings.db_manager),
        _literal(pod_layout.METRIC_NAMES_VARIABLE, ";".join(trial.spec.objective.metric_names)),
    ]


def custom_collector_name(pod: Object) -> str | None:
    return annotations_of(pod).get(_CUSTOM_COLLECTOR)


def drop_collector_unless_primary(pod: Object) -> None:
    """Undo the adding of a collector in a pod that shares its template with the primary one."""
    wanted = annotations_of(pod).get(_PRIMARY_LABELS)
    if wanted is None or has_labels(labels_of(pod), json.loads(wanted)):
        return
    spec = pod["spec"]
    if custom := custom_collector_name(pod):
        spec["containers"] = [c for c in spec["containers"] if c["name"] != custom]
        return
    ours = (pod_layout.LAUNCHER_CONTAINER, *pod_layout.SIDECARS)
    spec["initContainers"] = [c for c in spec["initContainers"] if c["name"] not in ours]
    for container in spec["containers"]:
        if is_launched(container):
            container["command"] = trainer_command(container)


def is_launched(container: Object) -> bool:
    """Whether the container's command runs under the launcher."""
    return bool((container.get("command") or [])[: len(_LAUNCH)] == _LAUNCH)


def trainer_command(container: Object) -> list[str]:
    """Return the container's command without the launcher."""
    command: list[str] = container.get("command") or []
    return command[len(_LAUNCH) :] if is_launched(container) else command


def has_collector(pod: Object) -> bool:
    return any(c["name"] in pod_layout.SIDECARS for c in pod["spec"].get("initContainers") or [])


def _token_variables(trial: Trial, signer: Signer) -> list[Object]:
    own = trial.metadata
    token = signer.token(Grant("report", own.namespace or "", own.name, own.uid or ""))
    return [_literal(pod_layout.TOKEN_VARIABLE, token)] if token else []


def _note_primary_labels(template: Object, trial: Trial) -> None:
    wanted = json.dumps(trial.spec.primary_pod_labels)
    add_metadata(template, "annotations", {_PRIMARY_LABELS: wanted})


def _arguments(
    trial: Trial, settings: CollectorSettings, grace: int, own_path: str | None
) -> list[str]:
    collector = trial.spec.metrics_collector
    flags = [
        ("db-manager", settings.db_manager),
        ("namespace", trial.metadata.namespace),
        ("trial", trial.metadata.name),
        ("trial-uid", trial.metadata.uid),
        ("run", trial.status.reruns),
        ("scoring-rule", trial.spec.scoring_rule or 1),
        ("grace-seconds", min(grace, DEFAULT_GRACE_SECONDS) // 3),
        *(("metric", name) for name in trial.spec.objective.metric_names),
    ]
    if collector.metrics_file:
        file = own_path or collector.metrics_file
        flags += [("file", file), ("format", collector.location.format or "TEXT")]
    if collector.event_folder:
        flags.append(("events", collector.event_folder))
    elif endpoint := collector.endpoint:
        flags += [
            ("scrape-folder", pod_layout.RUN_FOLDER),
            ("scrape-port", endpoint.port),
            ("scrape-path", endpoint.path),
            *(("scrape-header", f"{h.name}:{h.value}") for h in endpoint.http_headers),
        ]
    else:
        flags += [("filter", pattern) for pattern in collector.filters]
    # The kubelet expands $(NAME) and $$ in arguments, and regexes are full of dollars.
    literal = [f"--{flag}={value}".replace("$", "$$") for flag, value in flags]
    if collector.event_folder and own_path:
        literal.append("--shared-events")
    if JUDGED in (trial.metadata.annotations or {}):
        literal.append("--early-stopping")
    return [*literal, "--pod=$(KATIB_POD)", "--pod-uid=$(KATIB_POD_UID)"]


def mount_shared_path(spec: Object, trainer: Object, shared: SharedPath) -> list[Object]:
    """Put the path in a volume unless it is in one, and return the mounts that show it."""
    mounts = trainer.get("volumeMounts") or []
    inside = [mount for mount in mounts if shared.path in PurePosixPath(mount["mountPath"]).parents]
    holder = shared.mount_around(mounts)
    if holder is None:
        holder = {"name": pod_layout.METRICS_VOLUME, "mountPath": str(shared.folder)}
        append(spec, "volumes", {"name": pod_layout.METRICS_VOLUME, "emptyDir": {}})
        append(trainer, "volumeMounts", holder)
    return [dict(mount) for mount in (holder, *inside)]


def _subpath_variables(trainer: Object, mounts: list[Object]) -> list[Object]:
    """Return the trainer's variables that the mounts' subPathExprs need, directly or not."""
    references = "".join(str(mount.get("subPathExpr") or "") for mount in mounts)
    needed: list[Object] = []
    for entry in reversed(trainer.get("env") or []):
        if f"$({entry['name']})" in references:
            needed.insert(0, dict(entry))
            references += entry.get("value") or ""
    return needed


def katib_container(
    name: str,
    spec: Object,
    trainer: Object,
    settings: CollectorSettings,
    *,
    reads_files: bool = False,
) -> Object:
    image, policy = settings.image, settings.image_pull_policy
    return own_container(name, spec, trainer, image, policy, reads_files=reads_files)


def _literal(name: str, value: str) -> Object:
    return {"name": name, "value": value.replace("$", "$$")}
