"""Gets an attempt's state stored even when the DB manager refuses what travels with it."""

import copy
import logging
from collections.abc import Iterator

from katib_api.metrics.summary import decode_summary, encode_summary
from katib_api.rpc.results_pb2 import ReportRequest
from katib_collector.connection import Connection, Outcome

# Only a change on the other side, such as an upgrade, can cure a refusal of the barest batch.
_REST_SECONDS = 30
_LONGEST_CAUSE = 300

_log = logging.getLogger(__name__)


class Sender:
    """Sends the batches of one attempt."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._cause = ""
        self._log_has_a_gap = False

    def send(self, batch: ReportRequest) -> Outcome:
        """Never REFUSED: it leaves out points, log and detail until the batch is taken."""
        batch.log_skipped |= self._log_has_a_gap and bool(batch.log)
        while True:
            for leaner in _ever_leaner(batch):
                outcome = self._send_once(leaner)
                if outcome is Outcome.STORED and batch.log:
                    self._log_has_a_gap = not leaner.log
                if outcome is not Outcome.REFUSED:
                    return outcome
            self._connection.rest(_REST_SECONDS)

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


def _ever_leaner(batch: ReportRequest) -> Iterator[ReportRequest]:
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
    """A copy, even with no field named: sending may add a warning to it."""
    leaner = copy.deepcopy(batch)
    for name in fields:
        leaner.ClearField(name)  # type: ignore[arg-type]
    return leaner
