"""Reads the pods of a job that Katib created.

Katib's webhook gave them its own collector, which reports once, by name, after the trainer has
succeeded. A pod that such a job creates after the webhook is gone has no collector at all.
"""

from collections.abc import Sequence
from functools import partial

from katib_api.jobs import pod_layout
from katib_api.kube.objects import labels_of
from katib_api.kube.pod_state import PodState, container_status, exit_code, termination
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.pods.diagnosis import explain_exit, who_is
from katib_controller.trial.delivery import LONG_WAIT, NO_WAIT, Delivery, Gap, primary_pods
from katib_controller.trial.pods import is_primary, state_of, trainer_of
from katib_controller.trial.reports import assess_reports, custom_gap


def log_container(trial: Trial, pod: Object) -> str:
    """Name the container that prints the trainer's output. Katib leaves that to its collector."""
    is_redirected = trial.spec.metrics_collector.collector.kind == "StdOut"
    is_katibs = is_redirected and labels.TRIAL in labels_of(pod) and _collector_in(trial, pod)
    return pod_layout.LOG_SIDECAR if is_katibs else str(trainer_of(trial, pod)["name"])


def _is_injected(trial: Trial, pod: Object) -> bool:
    """Whether a pod of Katib's job has been through Katib's webhook."""
    if trial.spec.metrics_collector.collector.kind == "Push":
        return labels.TRIAL in labels_of(pod)
    return _collector_in(trial, pod) is not None


def pods_to_follow(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    """Return the pods with no collector whose metrics are read from their log instead.

    Never beside a pod that reports: under the trial's name, its values would mix with theirs.
    """
    if trial.spec.metrics_collector.collector.kind != "StdOut" or _senders(trial, pods):
        return []
    return [pod for pod in pods if is_primary(trial, pod) and not _is_injected(trial, pod)]


def _reporting_pods(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    injected = (pod for pod in primary_pods(trial, pods).values() if _is_injected(trial, pod))
    return [pod for pod in injected if state_of(trial, pod) is PodState.SUCCEEDED]


def only_collector_failed(trial: Trial, pods: Sequence[Object]) -> bool:
    """Whether the job has failed only because of Katib's collector, an ordinary container."""
    collectors = ((pod, _collector_in(trial, pod)) for pod in _reporting_pods(trial, pods))
    has_failed = any(found and exit_code(pod, found["name"]) for pod, found in collectors)
    return has_failed and not any(state_of(trial, pod) is PodState.FAILED for pod in pods)


def why_unreadable(trial: Trial, pods: Sequence[Object]) -> str | None:
    """Say why a trainer's metrics can be read neither by a collector nor from its log, if so."""
    followed = pods_to_follow(trial, pods)
    for pod in primary_pods(trial, pods).values():
        if not _is_injected(trial, pod) and pod not in followed:
            return _no_collector(pod)
    return None


def pods_with_stop_rules(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    """Return the succeeded pods whose trainer Katib's collector may have stopped early."""
    collectors = ((pod, _collector_in(trial, pod) or {}) for pod in _reporting_pods(trial, pods))
    return [pod for pod, found in collectors if "-stop-rule" in (found.get("args") or ())]


def assess_katibs_reports(
    trial: Trial, pods: Sequence[Object], reported: Sequence[Attempt]
) -> Delivery:
    """Return what is missing from `reported`, which the DB manager has under the trial's name."""
    if not any(is_primary(trial, pod) for pod in pods):
        # The job has succeeded, and cleaned up before it was adopted.
        return Delivery(list(reported))
    gap = partial(_collector_gap, trial, is_complete(trial, pods, reported))
    return assess_reports(trial, pods, reported, gap)


def is_complete(trial: Trial, pods: Sequence[Object], reported: Sequence[Attempt]) -> bool:
    """Whether these values are all there will be: they are from a sole collector's one call."""
    is_one_call = not trial.spec.metrics_collector.is_reported
    has_values = any(attempt.series for attempt in reported)
    return is_one_call and has_values and len(_senders(trial, pods)) <= 1


def _senders(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    """Return the pods that have reported, or yet may."""
    unfailed = (PodState.PENDING, PodState.ACTIVE, PodState.SUCCEEDED)
    injected = (pod for pod in pods if is_primary(trial, pod) and _is_injected(trial, pod))
    return [pod for pod in injected if state_of(trial, pod) in unfailed]


def _collector_in(trial: Trial, pod: Object) -> Object | None:
    custom = trial.spec.metrics_collector.custom
    names = (custom.get("name"),) if custom else pod_layout.SIDECARS
    return next((c for c in pod["spec"]["containers"] if c["name"] in names), None)


def _no_collector(pod: Object) -> str:
    return f"Katib's webhook was gone when {who_is(pod)} was made, so it has no metrics collector."


def _collector_gap(trial: Trial, has_all_values: bool, pod: Object) -> Gap | None:
    if has_all_values:
        return None
    if not _is_injected(trial, pod):
        return Gap(_no_collector(pod), NO_WAIT, is_disruption=True)
    collector = _collector_in(trial, pod)
    if collector is None or trial.spec.metrics_collector.custom:
        return custom_gap(pod, collector["name"] if collector else None)
    status = container_status(pod, collector["name"])
    subject = f"Katib's collector in {who_is(pod)}"
    is_backing_off = "waiting" in (status.get("state") or {})
    ended = termination(status, "lastState" if is_backing_off else "state")
    if not ended:
        return Gap(f"The trainer has ended, but {subject} has not reported.", LONG_WAIT)
    if ended["exitCode"]:
        # It tries only once, so a DB manager that was away for a moment is enough.
        message = f"The trainer has ended, but {explain_exit(subject, ended)}"
        return Gap(message, NO_WAIT, is_disruption=True)
    return None
