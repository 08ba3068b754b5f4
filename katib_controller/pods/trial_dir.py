"""Gives a pod template on Kubernetes its KATIB_TRIAL_DIR, and what keeps that in a store.

A claim is mounted, so replicas share the folder itself. For S3 each pod has a copy: one container
restores it, a sidecar saves it, and one more holds the pod open until the sidecar is done. Without
that the kubelet would give the last upload only the grace period.
"""

from katib_api.jobs import pod_layout
from katib_api.jobs.store_pods import store_command, store_volumes
from katib_api.models.artifacts import TrialFolder
from katib_api.models.kinds import Object
from katib_controller.pods.collector_injection import CollectorSettings, katib_container
from katib_controller.pods.spec_edits import append, ensure_grace, field_variable

_SYNC_MOUNT = {"name": pod_layout.TRIAL_DIR_VOLUME, "mountPath": pod_layout.SYNC_FOLDER}
_REQUEST_MOUNT = {"name": "katib-save-request", "mountPath": pod_layout.SAVE_REQUEST_FOLDER}


def add_trial_dir(
    spec: Object,
    trainer: Object,
    folder: TrialFolder | None,
    settings: CollectorSettings,
    *,
    run: int,
    is_shared: bool,
) -> None:
    """Add the folder, and the containers that keep it, to a pod that has `trainer`."""
    mount_trial_dir(spec, folder)
    own_init = spec.get("initContainers") or []
    if folder and folder.claim_name:
        spec["initContainers"] = [*_for_claim(spec, trainer, folder, settings), *own_init]
    elif folder:
        restore, save = _for_s3(spec, trainer, folder, settings, run, is_shared)
        # The sidecar last, so that it stops first and can still use a mesh proxy.
        spec["initContainers"] = [restore, *own_init, save]


def mount_trial_dir(spec: Object, folder: TrialFolder | None) -> None:
    """Mount the folder in each of a pod's containers."""
    mount = {"name": pod_layout.TRIAL_DIR_VOLUME, "mountPath": pod_layout.TRIAL_DIR}
    volumes = [{"name": pod_layout.TRIAL_DIR_VOLUME, "emptyDir": {}}]
    if folder and folder.claim_name:
        mount |= {"name": pod_layout.STORE_VOLUME, "subPath": folder.path}
        volumes = []
    elif folder:
        mount["subPath"] = pod_layout.SYNCED_FILES
    append(spec, "volumes", *volumes, *(store_volumes(folder) if folder else ()))
    variable = {"name": pod_layout.TRIAL_DIR_VARIABLE, "value": pod_layout.TRIAL_DIR}
    for container in (*(spec.get("initContainers") or ()), *spec["containers"]):
        # First, so that the container's own variables can refer to it.
        container["env"] = [dict(variable), *(container.get("env") or [])]
        append(container, "volumeMounts", dict(mount))


def inherit_containers(
    spec: Object,
    trainer: Object,
    settings: CollectorSettings,
    *,
    name: str,
    volume: str,
    source: str,
    target: str,
) -> list[Object]:
    """Return init containers that copy one folder of `volume` to another, unless that has files."""
    tool_mount = {"name": name, "mountPath": "/var/run/katib-inherit"}
    volume_mount = {"name": volume, "mountPath": "/var/run/katib-checkpoints"}
    tool, root = f"{tool_mount['mountPath']}/launcher", volume_mount["mountPath"]
    append(spec, "volumes", {"name": name, "emptyDir": {}})
    installer = katib_container(f"{name}-install", spec, trainer, settings)
    # In the trainer's own image, because only its user may be able to read the files.
    like_trainer = ("image", "imagePullPolicy", "securityContext")
    return [
        installer
        | {"command": ["katib-launcher", "--install", tool], "volumeMounts": [tool_mount]},
        {
            "name": name,
            **{key: trainer[key] for key in like_trainer if key in trainer},
            "command": [tool, "--inherit", f"{root}/{source}", f"{root}/{target}"],
            "resources": installer["resources"],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [tool_mount, volume_mount],
        },
    ]


def _for_claim(
    spec: Object, trainer: Object, folder: TrialFolder, settings: CollectorSettings
) -> list[Object]:
    restore = katib_container(pod_layout.RESTORE, spec, trainer, settings, reads_files=True)
    added = [restore | store_command(folder, "prepare", *_paths(folder))]
    if folder.parent_path:
        added += inherit_containers(
            spec,
            trainer,
            settings,
            name="katib-continue",
            volume=pod_layout.STORE_VOLUME,
            source=folder.parent_path,
            target=folder.path,
        )
    return added


def _for_s3(
    spec: Object,
    trainer: Object,
    folder: TrialFolder,
    settings: CollectorSettings,
    run: int,
    is_shared: bool,
) -> tuple[Object, Object]:
    """Add the container that holds the pod, and return those that restore and save."""
    grace = ensure_grace(spec)

    def container(name: str, *arguments: str) -> Object:
        built = katib_container(name, spec, trainer, settings, reads_files=True)
        built |= store_command(folder, *arguments, f"--run={run}")
        built["args"].append("--pod-uid=$(KATIB_POD_UID)")
        built["env"] = [field_variable("KATIB_POD_UID", "metadata.uid")]
        built["volumeMounts"].append(dict(_SYNC_MOUNT))
        if added := built["securityContext"]["capabilities"].get("add"):
            added.append("SETUID")  # To restore files as the image's user, whoever that is.
        return built

    restore = container(pod_layout.RESTORE, "restore", *_paths(folder))
    shared = ["--shared"] if is_shared else []
    save = container(pod_layout.SAVE, "save", folder.path, f"--grace-seconds={grace}", *shared)
    save["restartPolicy"] = "Always"
    save["volumeMounts"].append(dict(_REQUEST_MOUNT))
    annotation = {"fieldPath": f"metadata.annotations['{pod_layout.SAVE_REQUEST}']"}
    items = [{"path": pod_layout.SAVE_REQUEST_FILE, "fieldRef": annotation}]
    append(spec, "volumes", {"name": _REQUEST_MOUNT["name"], "downwardAPI": {"items": items}})

    launcher, listed, receipt = (
        f"{pod_layout.SYNC_FOLDER}/{name}"
        for name in (pod_layout.SYNC_LAUNCHER, pod_layout.OPEN_FILES, pod_layout.SAVE_RECEIPT)
    )
    hook = {"exec": {"command": [launcher, "--open-files", pod_layout.TRIAL_DIR, listed]}}
    trainer["lifecycle"] = {"preStop": hook, **(trainer.get("lifecycle") or {})}
    append(trainer, "volumeMounts", dict(_SYNC_MOUNT))
    hold: Object = katib_container(pod_layout.HOLD, spec, trainer, settings) | {
        "command": ["katib-launcher", "--hold", receipt, "/dev/termination-log"],
        "volumeMounts": [dict(_SYNC_MOUNT)],
    }
    hold["resources"]["requests"] = {"cpu": "1m", "memory": "16Mi"}
    append(spec, "containers", hold)
    return restore, save


def _paths(folder: TrialFolder) -> list[str]:
    return [folder.path, *([f"--parent={folder.parent_path}"] if folder.parent_path else [])]
