"""Calls to the DB manager: each is tried again until it is answered, or until we hang up."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import grpc

from katib_api.rpc.results_pb2 import ReportReply, ReportRequest
from katib_api.rpc.results_pb2_grpc import ResultsStub

_CALL_SECONDS = 60
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
_CHANNEL_OPTIONS = (
    # A trainer's proxy settings are not meant for us.
    ("grpc.enable_http_proxy", 0),
    # A new channel must not inherit the failed connection of the last.
    ("grpc.use_local_subchannel_pool", 1),
)
_REFUSALS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED)

# Begins a report to a DB manager in this process.
DirectReport = Callable[[ReportRequest], Future[ReportReply]]

_log = logging.getLogger(__name__)


class Outcome(Enum):
    STORED = auto()
    # The same batch would be refused again.
    REFUSED = auto()
    EARLIER_BATCHES_MISSING = auto()
    HUNG_UP = auto()


class Answer(NamedTuple):
    outcome: Outcome
    details: str = ""


class Connection:
    """For one thread, except that any may call `hang_up`."""

    def __init__(self, address: str, token: str, direct: DirectReport | None = None) -> None:
        self._direct = direct
        self._address = address
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._channel: grpc.Channel | None = None
        self._trouble = ""
        self._pause = _FIRST_PAUSE_SECONDS
        self._hung_up = threading.Event()
        self._calling = threading.Lock()
        self._call: grpc.Future[ReportReply] | Future[ReportReply] | None = None

    def report(self, batch: ReportRequest) -> Answer:
        while call := self._start_call(batch):
            try:
                call.result()
            except (grpc.FutureCancelledError, CancelledError):
                break
            except grpc.RpcError as error:
                if error.code() in _REFUSALS:
                    return Answer(Outcome.REFUSED, error.details() or error.code().name)
                self._recover_from(error)
                if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                    return Answer(Outcome.EARLIER_BATCHES_MISSING)
            else:
                if self._trouble:
                    _log.info("The DB manager takes reports again.")
                self._trouble, self._pause = "", _FIRST_PAUSE_SECONDS
                return Answer(Outcome.STORED)
        return Answer(Outcome.HUNG_UP)

    def rest(self, seconds: float) -> None:
        self._hung_up.wait(seconds)

    def hang_up(self) -> None:
        """End the call that is under way, and all later ones."""
        with self._calling:
            self._hung_up.set()
            if self._call:
                self._call.cancel()

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    def _start_call(
        self, batch: ReportRequest
    ) -> "grpc.Future[ReportReply] | Future[ReportReply] | None":
        report = self._direct or self._connect()
        with self._calling:
            if self._hung_up.is_set():
                return None
            self._call = report(batch)
            return self._call

    def _connect(self) -> "Callable[[ReportRequest], grpc.Future[ReportReply]]":
        self._channel = self._channel or grpc.insecure_channel(self._address, _CHANNEL_OPTIONS)
        report = ResultsStub(self._channel).Report
        return partial(report.future, timeout=_CALL_SECONDS, metadata=self._metadata)

    def _recover_from(self, error: grpc.RpcError) -> None:
        if error.code().name != self._trouble:
            self._trouble = error.code().name
            _log.warning(
                "The DB manager at %s did not take a report, so it will be sent again. %s: %s",
                self._address,
                self._trouble,
                error.details(),
            )
        # A fresh channel tries at once. An old one backs off for minutes, from DNS failures too.
        self.close()
        self.rest(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
