"""The folder that holds everything of local runs, and a lock for each run in it."""

import asyncio
import fcntl
import json
import os
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.kube.interface import Key
from katib_api.models.kinds import JOB
from katib_api.models.option_names import state_option
from katib_controller.local import peers
from katib_controller.local.disk_space import DiskFull, is_disk_full
from katib_controller.local.file_lock import FileLock, try_flock
from katib_controller.local.folders import write_atomically
from katib_controller.local.integrity import METRICS, OBJECTS, check_integrity
from katib_controller.local.store import LocalCluster
from pykatib._errors import BadInput

if TYPE_CHECKING:
    from katib_api.rpc.serving import RunningServer

# The jobs that run without an Experiment.
BARE_JOB_KINDS = (*TRAINING_KINDS, JOB)

TakeName = Callable[[Key], bool]

# For a runner that is just ending, and for the trainers of one that was killed.
_RUNNER_TIMEOUT_SECONDS = 2
_TRAINER_TIMEOUT_SECONDS = 60
_SUBMIT_TIMEOUT_SECONDS = 60
_GUARD_SECONDS = 0.5
# Deleting from a database takes room too.
_RESERVE_BYTES = 2**20


class AlreadyRunning(BadInput):
    pass


@dataclass(frozen=True)
class RunLocation:
    """Where a run's trainers work."""

    folder: Path
    # Folders that stand in for volumes, by the volume's name.
    mounts: Mapping[str, Path]
    # The katib-config.yaml that names its plugins.
    config: Path | None = None


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._locks = peers.locks_folder(self.path)
        self._reserve = self.path / "reserve"

    @property
    def exists(self) -> bool:
        return any((self.path / name).is_file() for name in (OBJECTS, METRICS))

    @property
    def metrics_url(self) -> str:
        return f"sqlite:///{quote(str(self.path / METRICS))}"

    def cluster(self, *, to_run: bool = False) -> closing[LocalCluster]:
        """Open the local cluster. Raises ClusterError if either database is damaged."""
        if to_run:
            self._refuse_other_machines()
        check_integrity(self.path, thorough=to_run)
        return closing(LocalCluster(self.path))

    def db_manager(self) -> "RunningServer":
        from katib_db_manager.server import serve

        return serve(self.metrics_url)

    @asynccontextmanager
    async def open_db_manager(self) -> AsyncIterator[str]:
        with await asyncio.to_thread(self.db_manager) as server:
            yield server.address

    def create(self) -> None:
        with self._explaining_errors():
            self.path.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def running(self, uid: str, *, wait: bool = True) -> Iterator[FileLock]:
        """Mark an Experiment or a job as run by the caller. Raises AlreadyRunning.

        The mark lasts while any process has the lock that this yields open. With `wait`, a runner
        that is just ending gets time to, and so do the trainers of one that was killed.
        """
        taken = AlreadyRunning(
            f"it is running already in {self.path}, from another terminal, notebook or UI. Stop "
            "that run first, or choose another name."
        )
        path = peers.run_lock(self.path, uid)
        with ExitStack() as held:
            self.create()
            with self._explaining_errors():
                folder_lock = held.enter_context((self.path / "lock").open("a+b"))
            if not try_flock(folder_lock, fcntl.LOCK_SH):
                raise BadInput(
                    f"an earlier release of pykatib is running something in {self.path}, and "
                    f"cannot share it. Wait for it, or choose another folder with {state_option()}."
                )
            # The watchdog shares only the second lock, so a killed runner is told from a live one.
            runner = self._locked(
                path.with_suffix(".runner"), wait * _RUNNER_TIMEOUT_SECONDS, taken
            )
            held.enter_context(runner)
            lock = held.enter_context(self._locked(path, wait * _TRAINER_TIMEOUT_SECONDS, taken))
            with self._explaining_errors():
                os.ftruncate(lock.fileno(), 0)
                os.write(lock.fileno(), _this_machine())
            self._refuse_other_machines()
            self._keep_reserve()
            yield lock

    def running_uids(self) -> list[str]:
        """Return the UIDs of the Experiments and jobs that have a live runner, or live trainers."""
        return peers.running_uids(self.path)

    def exclusive(self) -> closing[FileLock]:
        """Keep others from storing a run, for the moment between a check and a write."""
        busy = BadInput(
            f"another process is storing a run in {self.path}, and does not finish. Resume it if "
            "it is suspended, or end it."
        )
        return self._locked(self._locks / "submit", _SUBMIT_TIMEOUT_SECONDS, busy)

    @contextmanager
    def names(self) -> Iterator[TakeName]:
        """Yield a function that takes a generated name, or returns False if someone has it.

        That tells a run that is about to start from an interrupted one. Names are kept for the
        length of the block.
        """
        with ExitStack() as held:

            def take(key: Key) -> bool:
                with self._explaining_errors():
                    lock = self._try_lock(self._locks / f"{quote('/'.join(key), safe='')}.name")
                return bool(lock and held.enter_context(closing(lock)))

            yield take

    async def guard(self, lock: FileLock) -> None:
        """Raise once the folder is gone. SQLite would go on writing to files that have no name."""
        while (self.path / OBJECTS).exists() and lock.is_in_place():
            await asyncio.sleep(_GUARD_SECONDS)
        raise BadInput(
            f"{self.path} was moved or deleted, so no more can be stored. "
            f"Start it again, with {state_option()} if the folder has moved."
        )

    def release_reserve(self) -> None:
        """Free the room that was set aside for deleting on a full disk."""
        with suppress(OSError):
            self._reserve.unlink()

    def _keep_reserve(self) -> None:
        try:
            if not self._reserve.exists():
                self._reserve.write_bytes(bytes(_RESERVE_BYTES))
        except OSError:
            self.release_reserve()

    def _locked(self, path: Path, timeout: float, refusal: BadInput) -> closing[FileLock]:
        deadline = time.monotonic() + timeout
        with self._explaining_errors():
            while not (lock := self._try_lock(path)):
                if time.monotonic() >= deadline:
                    raise refusal
                time.sleep(0.02)
        return closing(lock)

    def _try_lock(self, path: Path) -> FileLock | None:
        self._locks.mkdir(parents=True, exist_ok=True)
        return FileLock.try_acquire(path)

    def _refuse_other_machines(self) -> None:
        """Refuse to write beside another machine's run: SQLite's writers must share memory."""
        for uid in self.running_uids():
            with suppress(OSError):
                if peers.run_lock(self.path, uid).read_bytes() not in (b"", _this_machine()):
                    raise BadInput(
                        f"another machine is running something in {self.path}. Runs can share a "
                        f"folder only on one machine: choose another with {state_option()}."
                    )

    def record_location(self, uid: str, location: RunLocation) -> None:
        path = self._location_file(uid)
        with self._explaining_errors():
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, json.dumps(asdict(location), default=str).encode())

    def location_of(self, uid: str) -> RunLocation | None:
        """Return where that Experiment was last run."""
        try:
            record = json.loads(self._location_file(uid).read_text())
            mounts = {name: Path(folder) for name, folder in record["mounts"].items()}
            config = record["config"] and Path(record["config"])
            return RunLocation(Path(record["folder"]), mounts, config)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def forget(self, uid: str) -> None:
        """Delete the location of a run that is gone, and the locks that a killed runner left."""
        self._location_file(uid).unlink(missing_ok=True)
        if uid not in self.running_uids():
            for path in self._locks.glob(f"{uid}.*"):
                path.unlink(missing_ok=True)

    def _location_file(self, uid: str) -> Path:
        return self.path / "places" / f"{uid}.json"

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if is_disk_full(error):
                raise DiskFull(self.path, error.strerror) from error
            raise BadInput(
                f"cannot use {self.path} as the state folder: {error.strerror}. "
                f"Choose another with {state_option()}."
            ) from error


def _this_machine() -> bytes:
    """Return what identifies the kernel. Containers on one machine differ in their host names."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_bytes()
    return socket.gethostname().encode()
