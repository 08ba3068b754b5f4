"""Stores the output of a trial's pods before they are deleted."""

import logging
from collections.abc import Callable, Sequence
from copy import deepcopy

from katib_api.kube.interface import Cluster, ClusterError, Key, LogTail
from katib_api.kube.objects import uid_of
from katib_api.kube.pod_state import container_status, has_final_phase, termination
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.trial.pods import trainer_of
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable

log = logging.getLogger(__name__)

_LAST_OUTPUT_BYTES = 2048


class LogStore:
    def __init__(
        self, cluster: Cluster, results: ResultsClient, container_of: Callable[[Trial, Object], str]
    ) -> None:
        """`container_of` names the container of a pod whose log has the trainer's output."""
        self._container_of = container_of
        self._cluster = cluster
        self._results = results
        # By the Trial's UID: the UIDs of ended pods whose output is known to be stored.
        self._delivered: dict[str, set[str]] = {}

    def note_delivered(
        self, trial_uid: str, pods: Sequence[Object], attempts: Sequence[Attempt]
    ) -> None:
        """Remember what `attempts`, which were read after `pods`, show to be stored in full."""
        ended = {uid_of(pod) for pod in pods if has_final_phase(pod)}
        self._delivered[trial_uid] = ended & _sent_in_full(attempts)

    def forget(self, trial_uid: str) -> None:
        self._delivered.pop(trial_uid, None)

    async def store(self, trial: Trial, pods: Sequence[Object]) -> bool:
        """Store what no collector has sent in full. False if the DB manager cannot take it."""
        uid = trial.metadata.uid or ""
        if self._delivered.pop(uid, set()).issuperset(map(uid_of, pods)):
            return True
        try:
            sent = _sent_in_full(await self._results.attempts(uid))
            for pod in pods:
                if uid_of(pod) not in sent and (tail := await self._read(trial, pod)):
                    await self._results.store_log(trial, pod, tail)
        except ResultsUnavailable:
            return False
        return True

    async def with_last_output(self, trial: Trial, pod: Object) -> Object:
        """Return the pod with its log's end as its failed trainer's message, if that has none."""
        pod = deepcopy(pod)
        ended = termination(container_status(pod, trainer_of(trial, pod)["name"]))
        if ended.get("exitCode") and not ended.get("message"):
            tail = await self._read(trial, pod)
            output = tail.output[-_LAST_OUTPUT_BYTES:] if tail else b""
            ended["message"] = output.decode(errors="replace")
        return pod

    async def _read(self, trial: Trial, pod: Object) -> LogTail | None:
        try:
            return await self._cluster.read_log(Key.of(pod), self._container_of(trial, pod))
        except ClusterError as error:
            # Typically the node is gone, and waiting for it would only hold the others' GPUs.
            log.warning("cannot read the log of %s: %s", Key.of(pod), error)
            return None


def _sent_in_full(attempts: Sequence[Attempt]) -> set[str]:
    """Return the UIDs of the pods whose attempts are all closed."""
    unsent = {attempt.ref.pod_uid for attempt in attempts if not attempt.closed}
    return {attempt.ref.pod_uid for attempt in attempts} - unsent
