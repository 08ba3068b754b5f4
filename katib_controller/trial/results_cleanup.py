"""Deletes the metrics and logs of a Trial that has been deleted.

There is no finalizer: a database that is down must not block a deletion.
"""

from collections.abc import Callable

from katib_api.rpc.results_pb2 import TrialRef
from katib_controller.runtime.queue import WorkQueue
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable

_AGAIN_SECONDS = 120


def cleanup_queue(results: ResultsClient, forget: Callable[[str], None]) -> WorkQueue[str]:
    """Return a queue of Trials' UIDs. `forget` stops whatever may still write for one."""
    deleted_once: set[str] = set()

    async def delete(trial_uid: str) -> float | None:
        forget(trial_uid)
        try:
            await results.delete(TrialRef(uid=trial_uid))
        except ResultsUnavailable:
            return _AGAIN_SECONDS
        # Twice, as a collector that is being stopped sends its attempt once more.
        if trial_uid in deleted_once:
            deleted_once.remove(trial_uid)
            return None
        deleted_once.add(trial_uid)
        return _AGAIN_SECONDS

    return WorkQueue("The metrics of trial", delete)
