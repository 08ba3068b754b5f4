"""Leaves out what a trainer reported through Katib's API before it crashed and was restarted.

A report does not say which attempt it is from, so its timestamp is checked against pod statuses.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from katib_api.kube.objects import is_being_deleted
from katib_api.kube.pod_state import container_status, is_disrupted, termination
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.rpc.api_pb2 import MetricLog
from katib_controller.trial.pods import is_primary, replica_of, trainer_of

# Kubernetes rounds its times down to this.
_SECOND = timedelta(seconds=1)


def without_crashed(
    trial: Trial, pods: Sequence[Object], entries: Sequence[MetricLog]
) -> Sequence[MetricLog]:
    """Return the entries of the attempts that did not crash, or all if those have no objective."""
    if not trial.spec.scoring_rule:
        return entries  # The trials before it in its Experiment were scored on all.
    primaries = [pod for pod in pods if is_primary(trial, pod)]
    # With several replicas, a report from the time of one's crash may be another's.
    if len(set(map(replica_of, primaries))) != 1:
        return entries
    spans = [span for pod in primaries for span in _crashed_spans(trial, pod)]
    if not spans:
        return entries

    def is_kept(entry: MetricLog) -> bool:
        time = datetime.fromisoformat(entry.time_stamp)
        return not any(start <= time < end for start, end in spans)

    kept = list(filter(is_kept, entries))
    objective = trial.spec.objective.objective_metric_name
    return kept if any(entry.metric.name == objective for entry in kept) else entries


def _crashed_spans(trial: Trial, pod: Object) -> Iterator[tuple[datetime, datetime]]:
    status = container_status(pod, trainer_of(trial, pod)["name"])
    # From the pod's creation, as its status keeps only the last of several crashes.
    created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    was_ended = is_disrupted(pod) or is_being_deleted(pod)
    for ended in termination(status, "lastState"), {} if was_ended else termination(status):
        if ended.get("exitCode") and ended.get("finishedAt"):
            yield created, datetime.fromisoformat(ended["finishedAt"]) + _SECOND
    # The kubelet clears lastState once the pod has succeeded.
    if status.get("restartCount") and (restarted := termination(status).get("startedAt")):
        yield created, datetime.fromisoformat(restarted)
