"""Sends a batch, and smaller versions of it if the DB manager refuses it."""

import copy
import logging
from collections.abc import Iterator

from katib_api.metrics.summary import decode_summary, encode_summary
from katib_api.rpc.results_pb2 import ReportRequest
from katib_collector.connection import Connection, Outcome

# Only a change on the other side, such as an upgrade, can cure a refusal of the barest batch.
_RETRY_SECONDS = 30
_LONGEST_CAUSE = 300

_log = logging.getLogger(__name__)


class Sender:
    """Sends the batches of one attempt."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._cause = ""
        self._log_has_a_gap = False

    def send(self, batch: ReportRequest) -> Outcome:
        """Send a batch, leaving out points, log and detail until it is not refused."""
        batch.log_skipped |= self._log_has_a_gap and bool(batch.log)
        while True:
            for smaller in _smaller_versions(batch):
                outcome = self._send_once(smaller)
                if outcome is Outcome.STORED and batch.log:
                    self._log_has_a_gap = not smaller.log
                if outcome is not Outcome.REFUSED:
                    return outcome
            self._connection.sleep(_RETRY_SECONDS)

    def _send_once(self, batch: ReportRequest) -> Outcome:
        if self._cause:
            batch.attempt.warnings.append(
                "The stored curve or log is incomplete, but min, max and latest are those of all "
                f"values. The DB manager refused a report: {self._cause}"
            )
        outcome, details = self._connection.report(batch)
        if outcome is Outcome.REFUSED and not self._cause:
            self._cause = details[:_LONGEST_CAUSE]
            _log.warning("The DB manager refused a report, so less will be sent: %s", details)
        return outcome


def _smaller_versions(batch: ReportRequest) -> Iterator[ReportRequest]:
    yield _without(batch)
    if batch.points:
        yield _without(batch, "points")
    if batch.log:
        yield _without(batch, "log", "log_skipped")
    bare = _without(batch, "points", "log", "log_skipped")
    if batch.points and batch.log:
        yield _without(bare)
    for summary in decode_summary(encode_summary([batch.attempt])):
        bare.attempt.CopyFrom(summary)
        yield bare


def _without(batch: ReportRequest, *fields: str) -> ReportRequest:
    """Return a copy without these fields. It is always a copy, as sending may add a warning."""
    smaller = copy.deepcopy(batch)
    for name in fields:
        smaller.ClearField(name)  # type: ignore[arg-type]
    return smaller
