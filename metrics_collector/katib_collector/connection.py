"""Calls the DB manager, and retries each call until it is answered or cancelled."""

import logging
import threading
from enum import Enum, auto

import grpc

from katib_api.rpc.results_pb2 import ReportReply, ReportRequest
from katib_api.rpc.results_pb2_grpc import ResultsStub

_CALL_SECONDS = 60
_FIRST_BACKOFF_SECONDS = 0.05
_LONGEST_BACKOFF_SECONDS = 1.0
_CHANNEL_OPTIONS = (
    # A trainer's proxy settings are not meant for us.
    ("grpc.enable_http_proxy", 0),
    # A new channel must not inherit the failed connection of the last.
    ("grpc.use_local_subchannel_pool", 1),
)
_REFUSALS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED)

_log = logging.getLogger(__name__)


class Outcome(Enum):
    STORED = auto()
    # The same batch would be refused again.
    REFUSED = auto()
    EARLIER_BATCHES_MISSING = auto()
    CANCELLED = auto()


def open_channel(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, _CHANNEL_OPTIONS)


class Connection:
    """A client for one thread, except that any thread may call `cancel`."""

    def __init__(self, address: str, token: str, shared_channel: grpc.Channel | None) -> None:
        self._shared_channel = shared_channel
        self._address = address
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._channel: grpc.Channel | None = None
        self._last_error = ""
        self._backoff = _FIRST_BACKOFF_SECONDS
        self._cancelled = threading.Event()
        self._call_lock = threading.Lock()
        self._call: grpc.Future[ReportReply] | None = None

    def report(self, batch: ReportRequest) -> tuple[Outcome, str]:
        """Send a batch until it is answered. Return the outcome, and the cause of a refusal."""
        while call := self._start_call(batch):
            try:
                call.result()
            except grpc.FutureCancelledError:
                break
            except grpc.RpcError as error:
                if error.code() in _REFUSALS:
                    return Outcome.REFUSED, error.details() or error.code().name
                self._recover_from(error)
                if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                    return Outcome.EARLIER_BATCHES_MISSING, ""
            else:
                if self._last_error:
                    _log.info("The DB manager takes reports again.")
                self._last_error, self._backoff = "", _FIRST_BACKOFF_SECONDS
                return Outcome.STORED, ""
        return Outcome.CANCELLED, ""

    def sleep(self, seconds: float) -> None:
        self._cancelled.wait(seconds)

    def cancel(self) -> None:
        """End the call that is under way, and all later ones."""
        with self._call_lock:
            self._cancelled.set()
            if self._call:
                self._call.cancel()

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    def _start_call(self, batch: ReportRequest) -> "grpc.Future[ReportReply] | None":
        if (channel := self._shared_channel) is None:
            channel = self._channel = self._channel or open_channel(self._address)
        report = ResultsStub(channel).Report
        with self._call_lock:
            if self._cancelled.is_set():
                return None
            self._call = report.future(batch, timeout=_CALL_SECONDS, metadata=self._metadata)
            return self._call

    def _recover_from(self, error: grpc.RpcError) -> None:
        if error.code().name != self._last_error:
            self._last_error = error.code().name
            _log.warning(
                "The DB manager at %s did not take a report, so it will be sent again. %s: %s",
                self._address,
                self._last_error,
                error.details(),
            )
        # A fresh channel tries at once. An old one backs off for minutes, from DNS failures too.
        self.close()
        self.sleep(self._backoff)
        self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF_SECONDS)
