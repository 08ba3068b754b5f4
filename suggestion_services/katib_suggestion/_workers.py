"""Processes that fit models.

A thread deep in LAPACK cannot be interrupted, but a process can be killed. It also keeps the
libraries' import time, memory and warnings out of the server, which may be `katib run` itself.
`multiprocessing` would import the caller's main module again, and leave orphans after `kill -9`.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Pipe
from typing import Any, Protocol

from katib_suggestion._batch import Batch

_MOST_WORKERS = 8
_SPARE_WORKER_SECONDS = 60
_CHECK_CALLER_EVERY = 0.05

# Workers share cores with each other and with trainers, and sums repeat exactly on one thread.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class FitFailed(Exception):
    """The algorithm raised an error, or its process died."""


@dataclass(frozen=True)
class Deadline:
    # After this many seconds of work, a worker finishes its point and starts no other.
    working_seconds: float
    # At this `time.monotonic()`, or when the caller has gone, the worker is killed.
    kill_at: float
    is_caller_waiting: Callable[[], bool]

    def has_time(self) -> bool:
        return time.monotonic() < self.kill_at and self.is_caller_waiting()


class Workers(Protocol):
    """Where models are fitted, such as a WorkerPool."""

    def fill(self, batch: Batch[Any], module: str, deadline: Deadline) -> None: ...

    def run(
        self, model: str, generator: str, arguments: tuple[Any, ...], deadline: Deadline
    ) -> Iterator[Any]: ...


class WorkerPool:
    """Starts a worker when none is free, so that no Experiment waits for another's fit."""

    def __init__(self) -> None:
        self._slots = threading.Semaphore(_MOST_WORKERS)
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._closed = False

    def fill(self, batch: Batch[Any], module: str, deadline: Deadline) -> None:
        """Add the algorithm's points to the batch until it is complete or the deadline passes."""
        for point in self.run(module, "_algorithms:fill", (batch, module), deadline):
            batch.add(point)

    def run(
        self, model: str, generator: str, arguments: tuple[Any, ...], deadline: Deadline
    ) -> Iterator[Any]:
        """Yield what a generator yields in a worker, until the deadline. Raises FitFailed.

        It is named as `module:function` within this package, so that only the worker imports it.
        """
        while not self._slots.acquire(timeout=_CHECK_CALLER_EVERY):
            if not deadline.has_time():
                return
        try:
            worker = self._take()
            try:
                yield from worker.run(model, generator, arguments, deadline)
            finally:
                self._put_back(worker)
        finally:
            self._slots.release()

    def close(self) -> None:
        """End the idle workers now, and each busy one when its call ends."""
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().end()

    def _take(self) -> "_Worker":
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if worker.alive:
                    return worker
                worker.end()
        return _Worker()

    def _put_back(self, worker: "_Worker") -> None:
        with self._lock:
            if self._closed or worker.idle_since is None:
                worker.end()
                return
            self._idle.append(worker)
            stale = worker.idle_since - _SPARE_WORKER_SECONDS
            while (self._idle[0].idle_since or 0) < stale:
                self._idle.pop(0).end()


class _Worker:
    """The server's end of `_worker_main`."""

    def __init__(self) -> None:
        # None while it owes a reply, which makes it unfit for another batch.
        self.idle_since: float | None = None
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                # -P: a numpy.py or random.py in the user's folder is not the library.
                [sys.executable, "-P", "-m", f"{__package__}._worker_main", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Out of reach of the terminal's Ctrl-C.
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(
        self, model: str, generator: str, arguments: tuple[Any, ...], deadline: Deadline
    ) -> Iterator[Any]:
        self.idle_since = None
        try:
            self._connection.send((generator, arguments, deadline.working_seconds))
            while self.idle_since is None and deadline.has_time():
                if self._connection.poll(_CHECK_CALLER_EVERY):
                    yield from self._receive(model)
        except (EOFError, OSError) as error:
            self.end()
            raise FitFailed(
                f"The process that fits the {model} model ended with status "
                f"{self._process.returncode}. Check that the suggestion service has enough memory."
            ) from error

    def _receive(self, model: str) -> Iterator[Any]:
        match self._connection.recv():
            case "item", item:
                yield item
            case "done", None:
                self.idle_since = time.monotonic()
            case "error", description:
                self.idle_since = time.monotonic()
                raise FitFailed(f"The {model} model could not be fitted: {description}")

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._connection.close()
