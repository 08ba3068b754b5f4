"""Trials that began under Katib.

Katib's webhook gave their pods its own collector, which reports once, by name, after the trainer
has succeeded. That report may have gone to Katib's database. `katib migrate` copies it over and
only then takes Katib's finalizer off the Trial, so until then a missing value proves nothing.

A pod that such a job makes after the webhook is gone has no collector at all.
"""

from collections.abc import Sequence
from functools import partial

from pydantic import ValidationError

from katib_api.jobs import pod_layout
from katib_api.kube.conditions import RUNNING, Cause
from katib_api.kube.objects import annotations_of, labels_of, status_of, true_condition
from katib_api.kube.pod_state import PodState, container_status, exit_code, termination
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.pods.diagnosis import explain_exit, who_is
from katib_controller.trial.delivery import LONG_WAIT, NO_WAIT, Delivery, Gap, primary_pods
from katib_controller.trial.pods import is_primary, state_of, trainer_of
from katib_controller.trial.reports import assess_reports, custom_gap

TRIAL_FINALIZER = "clean-metrics-in-db"
AWAITING_MIGRATION = Cause(
    "AwaitingMigration",
    "Katib began this trial, and its metrics may be in Katib's database. Run `katib migrate`.",
)
# What the shell round the trainer prints when Katib's collector has ended it by a rule.
STOPPED_EARLY_LINE = b"Training Container was Early Stopped"


def awaits_migration(obj: Object) -> bool:
    return TRIAL_FINALIZER in (obj["metadata"].get("finalizers") or ())


def may_have_katibs_job(obj: Object) -> bool:
    """No Experiment of ours has made this Trial, and we have not seen a job of it."""
    status = status_of(obj)
    return not (_is_numbered(obj) or status.get("jobUid") or status.get("reruns"))


def is_begun_by_katib(obj: Object) -> bool:
    """We never write Running without the job's UID."""
    return may_have_katibs_job(obj) and bool(true_condition(obj, RUNNING))


def as_katib_read_it(obj: Object) -> Trial | None:
    """A Trial that Katib has started, without our checks, which are for starting one."""
    try:
        trial = Trial.model_validate(obj)
    except ValidationError:
        return None
    has_katibs_defaults = trial.spec.success_condition and trial.spec.failure_condition
    is_katibs = has_katibs_defaults and not _is_numbered(obj) and trial.status.condition(RUNNING)
    return trial if is_katibs else None


def _is_numbered(obj: Object) -> bool:
    return labels.TRIAL_NUMBER in annotations_of(obj)


def output_container(trial: Trial, pod: Object) -> str:
    """Katib sends a trainer's output to a file, which its collector prints."""
    is_redirected = trial.spec.metrics_collector.collector.kind == "StdOut"
    is_katibs = is_redirected and labels.TRIAL in labels_of(pod) and _collector_in(trial, pod)
    return pod_layout.LOG_SIDECAR if is_katibs else str(trainer_of(trial, pod)["name"])


def is_equipped(trial: Trial, pod: Object) -> bool:
    """Whether a pod of Katib's job has been through Katib's webhook."""
    if trial.spec.metrics_collector.collector.kind == "Push":
        return labels.TRIAL in labels_of(pod)
    return _collector_in(trial, pod) is not None


def readable_pods(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    """Those with no collector whose metrics are read from their log instead.

    Never beside a pod that reports: under the trial's name, its values would mix with theirs.
    """
    if trial.spec.metrics_collector.collector.kind != "StdOut" or _senders(trial, pods):
        return []
    return [pod for pod in pods if is_primary(trial, pod) and not is_equipped(trial, pod)]


def reporting_pods(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    return [pod for pod in _succeeded(trial, pods) if is_equipped(trial, pod)]


def only_collector_failed(trial: Trial, pods: Sequence[Object]) -> bool:
    """It is an ordinary container, so its failure fails the job."""
    collectors = ((pod, _collector_in(trial, pod)) for pod in reporting_pods(trial, pods))
    has_failed = any(found and exit_code(pod, found["name"]) for pod, found in collectors)
    return has_failed and not any(state_of(trial, pod) is PodState.FAILED for pod in pods)


def why_pointless(trial: Trial, pods: Sequence[Object]) -> str | None:
    """A trainer whose metrics nobody could read should not go on."""
    readable = readable_pods(trial, pods)
    for pod in primary_pods(trial, pods).values():
        if not is_equipped(trial, pod) and pod not in readable:
            return _no_collector(pod)
    return None


def has_stop_rules(trial: Trial, pod: Object) -> bool:
    return "-stop-rule" in ((_collector_in(trial, pod) or {}).get("args") or ())


def assess_inherited(trial: Trial, pods: Sequence[Object], reported: Sequence[Attempt]) -> Delivery:
    """`reported` is what the DB manager has under the trial's name."""
    if not any(is_primary(trial, pod) for pod in pods):
        # The job has succeeded, and cleaned up before it was adopted.
        return Delivery(list(reported))
    gap = partial(_collector_gap, trial, is_whole(trial, pods, reported))
    return assess_reports(trial, pods, reported, gap)


def is_whole(trial: Trial, pods: Sequence[Object], reported: Sequence[Attempt]) -> bool:
    """Whether these values are all there will be: they are from a sole collector's one call."""
    is_one_call = not trial.spec.metrics_collector.is_reported
    has_values = any(attempt.series for attempt in reported)
    return is_one_call and has_values and len(_senders(trial, pods)) <= 1


def _senders(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    """The pods that have reported, or yet may."""
    sound = (PodState.PENDING, PodState.ACTIVE, PodState.SUCCEEDED)
    equipped = (pod for pod in pods if is_primary(trial, pod) and is_equipped(trial, pod))
    return [pod for pod in equipped if state_of(trial, pod) in sound]


def _succeeded(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    primaries = primary_pods(trial, pods).values()
    return [pod for pod in primaries if state_of(trial, pod) is PodState.SUCCEEDED]


def _collector_in(trial: Trial, pod: Object) -> Object | None:
    custom = trial.spec.metrics_collector.custom
    names = (custom.get("name"),) if custom else pod_layout.SIDECARS
    return next((c for c in pod["spec"]["containers"] if c["name"] in names), None)


def _no_collector(pod: Object) -> str:
    return f"Katib's webhook was gone when {who_is(pod)} was made, so it has no metrics collector."


def _collector_gap(trial: Trial, has_all_values: bool, pod: Object) -> Gap | None:
    if has_all_values:
        return None
    if not is_equipped(trial, pod):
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
