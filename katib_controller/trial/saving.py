"""Tells whether a trial's files are in its store, and why its pods wait for that store."""

from collections.abc import Mapping, Sequence

from katib_api.jobs import pod_layout
from katib_api.kube.conditions import SAVING, Cause
from katib_api.kube.objects import annotations_of, is_being_deleted, status_of, uid_of
from katib_api.kube.pod_state import (
    container_status,
    exit_code,
    has_ended,
    has_final_phase,
    is_running,
    termination,
)
from katib_api.models.artifacts import FilesStatus
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_controller.pods.diagnosis import explain_exit, who_is
from katib_controller.trial.delivery import primary_pods
from katib_controller.trial.pods import is_primary, trainer_of

# A wait before training, which has a deadline, and one after it, which has none.
STORE_UNAVAILABLE, _NOT_SAVED = "StoreUnavailable", "FilesNotSaved"
SAVING_FILES = Cause(SAVING, "Training has ended, and its files are being saved.")


def pods_to_save(trial: Trial, pods: Sequence[Object], *, is_job_done: bool) -> list[Object]:
    """Return the pods that are held open for a last save, which is due."""

    def is_due(pod: Object) -> bool:
        trainer = trainer_of(trial, pod)["name"]
        return has_ended(pod, trainer) or (is_job_done and is_running(pod, pod_layout.HOLD))

    return [pod for pod in pods if _awaits_receipt(pod) and not _is_over(pod) and is_due(pod)]


def is_still_reporting(trial: Trial, pod: Object) -> bool:
    """Whether the result may yet come from this pod, and with it the files that it stands for."""
    is_over = is_save_requested(pod) or has_ended(pod, trainer_of(trial, pod)["name"])
    return is_primary(trial, pod) and not is_over


def pods_restoring(pods: Sequence[Object]) -> list[Object]:
    return [pod for pod in pods if is_running(pod, pod_layout.RESTORE) and not _is_over(pod)]


def is_save_requested(pod: Object) -> bool:
    return pod_layout.SAVE_REQUEST in annotations_of(pod)


def store_container(pod: Object) -> str:
    """Name the container that is using the store."""
    return pod_layout.RESTORE if is_running(pod, pod_layout.RESTORE) else pod_layout.SAVE


def why_store_holds(pods: Sequence[Object], last_lines: Mapping[str, str]) -> Cause | None:
    """Say why one of the pods gets nowhere, by the last line of each one's store container."""
    for pod in pods:
        line, status = last_lines.get(uid_of(pod), ""), container_status(pod, store_container(pod))
        if "waiting" in (status.get("state") or {}) and (crash := termination(status, "lastState")):
            why = explain_exit(f"Its container {pod_layout.SAVE}", crash)
        elif line.startswith(pod_layout.WAITING_PREFIX):
            why = line.removeprefix(pod_layout.WAITING_PREFIX)
        else:
            continue
        if store_container(pod) == pod_layout.RESTORE:
            return Cause(STORE_UNAVAILABLE, f"{who_is(pod)} cannot start. {why}")
        return Cause(_NOT_SAVED, f"{who_is(pod)} keeps its files until it can save them. {why}")
    return None


def files_status(trial: Trial, pods: Sequence[Object]) -> FilesStatus | None:
    """Return what has become of the files of a job that has succeeded, or None if that is open."""
    folder = trial.spec.artifacts
    if folder is None or not folder.url:
        return FilesStatus(state="Saved") if folder else None
    primaries = [p for p in primary_pods(trial, pods).values() if not _is_failed_try(trial, p)]
    if not primaries:
        return _incomplete("Its pod was gone before the last save.")
    # A replica that never started wrote nothing, and a failed try has a successor.
    for pod in (*primaries, *filter(is_save_requested, pods)):
        if _awaits_receipt(pod) and _is_over(pod):
            return _incomplete(f"{who_is(pod)} ended before the last save was confirmed.")
        if _receipt(pod) not in ("", pod_layout.ALL_SAVED):
            return _incomplete(_receipt(pod))
    return None if pods_to_save(trial, pods, is_job_done=True) else FilesStatus(state="Saved")


def _is_failed_try(trial: Trial, pod: Object) -> bool:
    has_failed = status_of(pod).get("phase") == "Failed"
    return has_failed and exit_code(pod, trainer_of(trial, pod)["name"]) != 0


def _incomplete(why: str) -> FilesStatus:
    return FilesStatus(state="Incomplete", message=f"Its files may be missing or old: {why}")


def _is_over(pod: Object) -> bool:
    return is_being_deleted(pod) or has_final_phase(pod) or has_ended(pod, pod_layout.HOLD)


def _awaits_receipt(pod: Object) -> bool:
    is_held = any(container["name"] == pod_layout.HOLD for container in pod["spec"]["containers"])
    return is_held and not _receipt(pod)


def _receipt(pod: Object) -> str:
    status = container_status(pod, pod_layout.HOLD)
    # Under restartPolicy Always the container is started again.
    ended = termination(status) or termination(status, "lastState")
    return str(ended.get("message") or "") if ended.get("exitCode") == 0 else ""
