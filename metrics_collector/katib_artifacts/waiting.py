"""Retries through a store's troubles, and prints the cause for the controller to show."""

import time
from collections.abc import Callable

from katib_api.files.listing import UnsafeName
from katib_api.jobs import pod_layout
from katib_api.kube.backoff import backoff
from katib_artifacts.bucket import StoreError

STORE_ERRORS = (StoreError, OSError, UnsafeName)


class WaitLog:
    """Prints a line only when the cause changes, so the log's last line tells the present."""

    def __init__(self) -> None:
        self._cause: str | None = None
        self._failures = 0

    def failed(self, error: Exception) -> float:
        """Note a failure, and return the seconds to wait before the next try."""
        cause = " ".join(str(error).split())
        if cause != self._cause:
            print(pod_layout.WAITING_PREFIX + cause, flush=True)
        self._cause, self._failures = cause, self._failures + 1
        return backoff(self._failures - 1, first=0.5, longest=10)

    def succeeded(self) -> None:
        if self._cause:
            print("The store works again.", flush=True)
        self._cause, self._failures = None, 0

    def retry(self, action: Callable[[], None]) -> None:
        while True:
            try:
                action()
            except STORE_ERRORS as error:
                time.sleep(self.failed(error))
            else:
                return self.succeeded()
