"""Restarts the work that died with the last runner, without counting it against any limit."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from katib_api.jobs.registry import BUILT_IN_KINDS
from katib_api.kube.conditions import CREATED, PAUSED, RUNNING
from katib_api.kube.interface import Cluster
from katib_api.kube.objects import owner_uid, status_of, true_condition, uid_of
from katib_api.kube.pod_state import has_final_phase
from katib_api.models.kinds import POD, TRIAL, Object
from katib_api.results.states import has_ended
from katib_api.results.trial_state import TrialState
from katib_controller.local.folders import pod_folder

_FIELDS_OF_A_RUN = ("jobUid", "runStartTime", "disruption")
_INTERRUPTED = {"status": "False", "reason": "Interrupted", "message": "It will run again."}


async def reset_interrupted_work(cluster: Cluster, state: Path) -> None:
    """Delete the interrupted pods and jobs, and reset their Trials so that they run again.

    Call it before the controller and the node start. It is safe to interrupt and call again.
    """
    pods = (await cluster.list(POD)).items
    interrupted = [pod for pod in pods if not has_final_phase(pod)]
    interrupted_jobs = {owner_uid(pod) for pod in interrupted}
    trials = {uid_of(trial): trial for trial in (await cluster.list(TRIAL)).items}
    for kind in BUILT_IN_KINDS:
        for job in (await cluster.list(kind)).items:
            trial = trials.get(owner_uid(job) or "")
            if trial and not has_ended(trial):
                if uid_of(job) in interrupted_jobs or not has_ended(job):
                    if not true_condition(trial, PAUSED):
                        own = (pod for pod in pods if owner_uid(pod) == uid_of(job))
                        counted = _with_run_counted(trial, _last_output(state, own))
                        await cluster.update_status(TRIAL, _unstarted(counted))
                    await cluster.delete(kind, job)
            elif not owner_uid(job) and not has_ended(job):
                # Replicas train together, so those that had ended start over too.
                await cluster.update_status(kind, {**job, "status": {}})
                interrupted += [pod for pod in pods if owner_uid(pod) == uid_of(job)]
    for pod in interrupted:
        await cluster.delete(POD, pod)


async def start_over(cluster: Cluster, trial: Object) -> None:
    """Make an unfinished Trial run again, even if its job has ended."""
    status = {key: value for key, value in status_of(trial).items() if key != "pause"}
    await cluster.update_status(TRIAL, _unstarted({**trial, "status": status}))
    for kind in BUILT_IN_KINDS:
        for job in (await cluster.list(kind)).items:
            if owner_uid(job) == uid_of(trial):
                await cluster.delete(kind, job)


def _last_output(state: Path, pods: Iterable[Object]) -> datetime:
    """Return when these pods were last known to run, as a runner that dies records nothing."""
    logs = (log for pod in pods for log in pod_folder(state, pod).glob("*.log") if log.exists())
    return datetime.fromtimestamp(max((log.stat().st_mtime for log in logs), default=0), UTC)


def _with_run_counted(trial: Object, ended: datetime) -> Object:
    seconds = round(TrialState.of(trial).seconds_run(ended))
    return {**trial, "status": {**status_of(trial), "earlierRunSeconds": seconds}}


def _unstarted(trial: Object) -> Object:
    status = {key: value for key, value in status_of(trial).items() if key not in _FIELDS_OF_A_RUN}
    # The Running condition tells that reports under its name are its own.
    status["conditions"] = [
        condition | _INTERRUPTED if condition["type"] == RUNNING else condition
        for condition in status.get("conditions", [])
        if condition["type"] in (CREATED, RUNNING)
    ]
    return {**trial, "status": status}
