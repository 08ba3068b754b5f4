"""Saves a trial's folder to S3 while the trainer runs, when it has ended, and at SIGTERM."""

import os
import queue
import time
from contextlib import suppress
from pathlib import Path

from katib_api.jobs import pod_layout
from katib_artifacts.mirror import ChangedMeanwhile, Mirror
from katib_artifacts.waiting import STORE_ERRORS, WaitLog
from katib_artifacts.writes import STALL_SECONDS, Scan, Writes

_SCAN_SECONDS = 0.5
# A folder of very many files is scanned less often, so that it takes this share of the time.
_SCAN_SHARE = 0.1
_PULL_SECONDS = 5
# Files that never come to rest are saved after this time, whenever they are closed.
_OVERDUE_SECONDS = 30
# A file that was last written this close to its writer's death may be cut off.
_KILL_SECONDS = 2


class Sidecar:
    """`stop` may be called from a signal handler.

    `request` is a file that has content once the controller wants everything saved.
    """

    def __init__(
        self, mirror: Mirror, volume: Path, request: Path, *, grace: float, is_shared: bool
    ) -> None:
        self._mirror = mirror
        self._writes = Writes(mirror.folder)
        self._open_at_sigterm = volume / pod_layout.OPEN_FILES
        self._receipt = volume / pod_layout.SAVE_RECEIPT
        self._request = request
        self._grace = grace
        self._next_pull = 0.0 if is_shared else float("inf")
        self._unsaved_since: float | None = None
        self._requested_at: float | None = None
        self._stops: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._log = WaitLog()

    def stop(self) -> None:
        self._stops.put(None)

    def run(self) -> None:
        """Return after `stop`, once the folder is saved. The kubelet sets the limit to that."""
        pause = 0.0
        while not self._is_stopped_within(pause):
            pause = self.step(time.monotonic())
        self._log.retry(self.save_at_end)

    def step(self, now: float) -> float:
        """Do what is due, and return the seconds until the next step."""
        began = time.thread_time()
        try:
            self._forget_survived_sigterm()
            scan = self._scan(now)
            scan_seconds = time.thread_time() - began
            if self._is_request_due(scan, now):
                self._save_all(scan, is_cut_off=False)
                self._write_receipt(scan)
            else:
                self._save_if_due(scan, now)
            if now >= self._next_pull:
                self._next_pull = now + _PULL_SECONDS
                self._mirror.pull()
        except ChangedMeanwhile:
            return _SCAN_SECONDS
        except STORE_ERRORS as error:
            return self._log.failed(error)
        self._log.succeeded()
        return max(_SCAN_SECONDS, scan_seconds / _SCAN_SHARE)

    def save_at_end(self) -> None:
        """Save what the trainer, which has exited by now, has left."""
        now = time.monotonic()
        self._scan(now)
        scan = self._scan(now + 2 * STALL_SECONDS)
        with suppress(ChangedMeanwhile):
            self._save_all(scan, is_cut_off=bool(scan.in_checkpoint))

    def _is_stopped_within(self, seconds: float) -> bool:
        with suppress(queue.Empty):
            self._stops.get(timeout=seconds)
            return True
        return False

    def _scan(self, now: float) -> Scan:
        return self._writes.scan(now, self._cut_off())

    def _forget_survived_sigterm(self) -> None:
        """A pod that outlives its grace period has only restarted its trainer, as after a probe."""
        with suppress(FileNotFoundError):
            if time.time() - self._open_at_sigterm.stat().st_mtime > self._grace + STALL_SECONDS:
                self._open_at_sigterm.unlink()

    def _cut_off(self) -> set[str]:
        """Return the files that were being written when SIGTERM or SIGKILL ended the trainer."""
        try:
            signalled = self._open_at_sigterm.stat().st_mtime
        except FileNotFoundError:
            return set()
        were_open = set(map(os.fsdecode, self._open_at_sigterm.read_bytes().split(b"\0")))
        ages = {f.name: f.modified_ns / 1e9 - signalled for f in self._mirror.files().values()}
        return {
            name
            for name, age in ages.items()
            if (name in were_open and age < _KILL_SECONDS) or abs(age - self._grace) < _KILL_SECONDS
        }

    def _is_request_due(self, scan: Scan, now: float) -> bool:
        if self._requested_at is None and self._request.read_text():
            self._requested_at = now
        if self._requested_at is None or self._receipt.exists():
            return False
        # A replica that outlives its job, as a parameter server does, may never come to rest.
        return not scan.busy or now - self._requested_at > 2 * STALL_SECONDS

    def _save_if_due(self, scan: Scan, now: float) -> None:
        names = self._mirror.changes(scan.files) - scan.unfinished
        if not names:
            self._unsaved_since = None
            return
        if self._unsaved_since is None:
            self._unsaved_since = now
        if now - self._unsaved_since < _OVERDUE_SECONDS:
            is_due = bool(names - scan.busy) and not scan.in_checkpoint
        else:
            is_due = not scan.in_checkpoint & scan.unfinished
        if is_due:
            self._mirror.push(scan.files, names, if_unchanged=scan.busy)
            self._unsaved_since = None

    def _save_all(self, scan: Scan, *, is_cut_off: bool) -> None:
        """Save all changes. After a checkpoint that was cut off, none of them counts as whole."""
        names = self._mirror.changes(scan.files)
        if is_cut_off:
            # A torn file would stay among the rerun's, where it could pass for the model.
            names -= scan.in_checkpoint
        partial = names if is_cut_off else names & scan.unfinished
        if names:
            self._mirror.push(scan.files, names - partial, if_unchanged=scan.busy, partial=partial)

    def _write_receipt(self, scan: Scan) -> None:
        receipt = pod_layout.ALL_SAVED
        if unreadable := [*scan.unreadable, *self._mirror.unreadable]:
            receipt = (
                f"Only the trainer's user may read {unreadable[0]!r:.200}. Name that user in the "
                "pod's securityContext.runAsUser."
            )
        draft = self._receipt.with_suffix(".draft")
        draft.write_text(receipt)
        draft.replace(self._receipt)
