"""Tells whether a trial's files are in its store, and why its pods wait for that store."""

from collections.abc import Mapping, Sequence

from katib_api.jobs import pod_layout
from katib_api.kube.conditions import SAVING, Cause
from katib_api.kube.objects import annotations_of, is_being_deleted, uid_of
from katib_api.kube.pod_state import (
    container_status,
    has_ended,
    has_final_phase,
    termination,
)
from katib_api.models.artifacts import FilesStatus
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_controller.pods.diagnosis import explain_exit, who_is
from katib_controller.trial.delivery import primary_pods
from katib_controller.trial.pods import trainer_of

STORE_UNAVAILABLE = "StoreUnavailable"
SAVING_FILES = Cause(SAVING, "Training has ended, and its files are being saved.")


def pods_to_save(trial: Trial, pods: Sequence[Object], *, is_job_done: bool) -> list[Object]:
    """Return the pods that are held open for a last save, which is due."""
    return [
        pod
        for pod in pods
        if _is_running(pod, pod_layout.HOLD)
        and not (_receipt(pod) or is_being_deleted(pod) or has_final_phase(pod))
        and (is_job_done or has_ended(pod, trainer_of(trial, pod)["name"]))
    ]


def pods_restoring(pods: Sequence[Object]) -> list[Object]:
    return [pod for pod in pods if _is_running(pod, pod_layout.RESTORE)]


def is_save_requested(pod: Object) -> bool:
    return pod_layout.SAVE_REQUEST in annotations_of(pod)


def store_container(pod: Object) -> str:
    """Name the container that is using the store."""
    return pod_layout.RESTORE if _is_running(pod, pod_layout.RESTORE) else pod_layout.SAVE


def why_store_holds(pods: Sequence[Object], last_lines: Mapping[str, str]) -> Cause | None:
    """Say why one of the pods gets nowhere, by the last line of each one's store container."""
    for pod in pods:
        is_restoring = store_container(pod) == pod_layout.RESTORE
        subject = f"{who_is(pod)} cannot " + (
            "start" if is_restoring else "save its files, and keeps them until it can"
        )
        line, status = last_lines.get(uid_of(pod), ""), container_status(pod, store_container(pod))
        if "waiting" in (status.get("state") or {}) and (crash := termination(status, "lastState")):
            return Cause(STORE_UNAVAILABLE, f"{subject}: {explain_exit('its sidecar', crash)}")
        if line.startswith(pod_layout.WAITING_PREFIX):
            why = line.removeprefix(pod_layout.WAITING_PREFIX)
            return Cause(STORE_UNAVAILABLE, f"{subject}: {why}")
    return None


def files_status(trial: Trial, pods: Sequence[Object]) -> FilesStatus | None:
    """Return what has become of the files of a job that has succeeded, with no pod left to save."""
    folder = trial.spec.artifacts
    if folder is None or not folder.url:
        return folder and FilesStatus(state="Saved")
    primaries = list(primary_pods(trial, pods).values())
    if not primaries:
        return _incomplete("Its pod was gone before its last save was confirmed.")
    # A replica that never started wrote nothing, and an earlier try has a successor.
    others = [pod for pod in pods if is_save_requested(pod) and not has_final_phase(pod)]
    for pod in (*primaries, *others, *filter(_receipt, pods)):
        if (receipt := _receipt(pod)) != pod_layout.ALL_SAVED:
            return _incomplete(receipt or f"{who_is(pod)} ended before its last save was confirmed.")
    return FilesStatus(state="Saved")


def _incomplete(why: str) -> FilesStatus:
    return FilesStatus(state="Incomplete", message=f"Its files may be missing or old: {why}")


def _is_running(pod: Object, container: str) -> bool:
    return "running" in (container_status(pod, container).get("state") or {})


def _receipt(pod: Object) -> str:
    status = container_status(pod, pod_layout.HOLD)
    # Under restartPolicy Always the container is started again.
    ended = termination(status) or termination(status, "lastState")
    return str(ended.get("message") or "") if ended.get("exitCode") == 0 else ""
