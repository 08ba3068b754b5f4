"""Reads the metrics that the trainer or the user's collector reports through Katib's API.

Such a report names a trial and nothing else, and no closing record follows it. But the call returns
only once it is stored, so the reports are complete when the containers that send them have ended.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from katib_api.jobs.registry import pod_templates
from katib_api.kube.pod_state import PodState, container_status, has_ended, termination
from katib_api.metrics.named_values import NamedValues
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.rpc.api_pb2 import MetricLog
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.pods.collector_injection import custom_collector_name
from katib_controller.pods.diagnosis import explain_exit, who_is
from katib_controller.trial.delivery import (
    NO_WAIT,
    PODS_GONE,
    Delivery,
    Gap,
    primary_pods,
    replica_gap,
)
from katib_controller.trial.pods import is_primary, state_of, trainer_of

# The pod holds its GPUs for as long as the collector runs.
COLLECTOR_WAIT = timedelta(minutes=2)

_THREAD_THRESHOLD = 1000
_SENDERS = {"Custom": "the Custom collector", "Push": "the trainer"}
_MIXED_ATTEMPTS = (
    "A trainer was restarted or did not get to its end. Only their timestamps tell which "
    "attempt reports are from, so values without a true one may be a crashed attempt's."
)


async def as_attempt(trial: Trial, entries: Sequence[MetricLog]) -> Attempt:
    """Summarise reports, which are in order of time, as one closed attempt."""
    if len(entries) < _THREAD_THRESHOLD:
        return _summarise(trial, entries)
    # There may be a million, and other trials must not wait for them.
    return await asyncio.to_thread(_summarise, trial, entries)


def _summarise(trial: Trial, entries: Sequence[MetricLog]) -> Attempt:
    names, collector = trial.spec.objective.metric_names, trial.spec.metrics_collector
    # The first name may have no text as its value, but what a filter catches for Katib may be text.
    takes_text = collector.filters and not collector.is_reported
    values = NamedValues(["", *names] if takes_text else names, trial.spec.scoring_rule or 1)
    time, reported = "", set[str]()
    for entry in entries:
        name = entry.metric.name
        if entry.time_stamp != time or name in reported:
            values.next_step()
            time, reported = entry.time_stamp, set()
        reported.add(name)
        values.add(name, entry.metric.value, time_micros=0)
    attempt = values.describe()
    sender = _SENDERS.get(collector.collector.kind, "Katib's collector")
    attempt.source = f"what {sender} reported to the DB manager for {trial.metadata.name}"
    attempt.closed = True
    return attempt


def _own_collector_gap(pod: Object) -> Gap | None:
    return custom_gap(pod, custom_collector_name(pod))


def assess_reports(
    trial: Trial,
    pods: Sequence[Object],
    reported: Sequence[Attempt],
    collector_gap: Callable[[Object], Gap | None] = _own_collector_gap,
) -> Delivery:
    """Return what is missing. `collector_gap` tells that of a pod whose trainer has succeeded."""
    delivery = Delivery(list(reported))
    primaries = primary_pods(trial, pods).values()
    succeeded = [pod for pod in primaries if state_of(trial, pod) is PodState.SUCCEEDED]
    for pod in primaries:
        if pod in succeeded:
            gap = collector_gap(pod)
            ended = termination(container_status(pod, trainer_of(trial, pod)["name"]))
            if gap and ended.get("finishedAt"):
                gap = replace(gap, since=datetime.fromisoformat(ended["finishedAt"]))
        else:
            gap = replica_gap(trial, pod, [], is_needed=not succeeded)
        if gap and (pod in succeeded or not succeeded or gap.timeout != NO_WAIT):
            delivery.gaps.append(gap)
    if not primaries and pod_templates(trial.spec.run_spec):
        delivery.gaps.append(PODS_GONE)
    had_bad_attempt = any(_had_bad_attempt(trial, pod) for pod in pods if is_primary(trial, pod))
    # Katib's own collectors report only after a trainer that succeeded.
    if had_bad_attempt and trial.spec.metrics_collector.is_reported:
        delivery.warnings.append(_MIXED_ATTEMPTS)
    return delivery


def custom_gap(pod: Object, name: str | None) -> Gap | None:
    if name is None:
        return None
    subject = f"the Custom collector {name} of {who_is(pod)}"
    status = container_status(pod, name)
    ended = termination(status) or termination(status, "lastState")
    if has_ended(pod, name) and not ended["exitCode"]:
        return None
    if ended.get("exitCode"):
        # It may have reported only some of the values.
        message = f"The trainer has ended, but {explain_exit(subject, ended)}"
        return Gap(message, NO_WAIT if has_ended(pod, name) else COLLECTOR_WAIT)
    if waiting := (status.get("state") or {}).get("waiting"):
        message = f"The trainer has ended, but {subject} has not started ({waiting.get('reason')})."
        return Gap(message, COLLECTOR_WAIT)
    message = f"The trainer has ended, but {subject} has not. It should exit once it has reported."
    return Gap(message, COLLECTOR_WAIT, blocks_result=False)


def _had_bad_attempt(trial: Trial, pod: Object) -> bool:
    restarts = container_status(pod, trainer_of(trial, pod)["name"]).get("restartCount")
    is_lost = state_of(trial, pod) in (PodState.FAILED, PodState.DISRUPTED, PodState.TERMINATING)
    return is_lost or bool(restarts)
