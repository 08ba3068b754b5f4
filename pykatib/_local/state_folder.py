"""The folder that holds everything of local runs, and a lock for each run in it."""

import asyncio
import fcntl
import json
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.models.kinds import JOB
from katib_api.models.option_names import state_option
from katib_controller.local.disk_space import DiskFull, is_disk_full
from katib_controller.local.file_lock import FileLock, is_locked, try_flock
from katib_controller.local.folders import write_atomically
from katib_controller.local.integrity import METRICS, OBJECTS, check_integrity
from katib_controller.local.store import LocalCluster
from pykatib._errors import BadInput

if TYPE_CHECKING:
    from katib_api.rpc.serving import RunningServer

# The jobs that run without an Experiment.
BARE_JOB_KINDS = (*TRAINING_KINDS, JOB)

# For a runner that is just ending, and for the trainers of one that was killed.
_RUNNER_TIMEOUT_SECONDS = 2
_TRAINER_TIMEOUT_SECONDS = 60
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
        self._locks = self.path / "locks"
        self._reserve = self.path / "reserve"

    @property
    def exists(self) -> bool:
        return any((self.path / name).is_file() for name in (OBJECTS, METRICS))

    @property
    def metrics_url(self) -> str:
        return f"sqlite:///{quote(str(self.path / METRICS))}"

    def cluster(self, *, to_run: bool = False) -> closing[LocalCluster]:
        """Open the local cluster. Raises ClusterError if either database is damaged."""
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
        with ExitStack() as held:
            with self._explaining_errors():
                self._locks.mkdir(parents=True, exist_ok=True)
                folder_lock = held.enter_context((self.path / "lock").open("a+b"))
            if not try_flock(folder_lock, fcntl.LOCK_SH):
                raise BadInput(
                    f"an earlier release of pykatib is running something in {self.path}, and "
                    f"cannot share it. Wait for it, or choose another folder with {state_option()}."
                )
            # The watchdog shares only the second lock, so a killed runner is told from a live one.
            held.enter_context(self._locked(f"{uid}.runner", wait * _RUNNER_TIMEOUT_SECONDS))
            lock = held.enter_context(self._locked(f"{uid}.run", wait * _TRAINER_TIMEOUT_SECONDS))
            self._keep_reserve()
            yield lock

    def running_uids(self) -> list[str]:
        """Return the UIDs of the Experiments and jobs that have a live runner, or live trainers."""
        return [path.stem for path in self._locks.glob("*.run") if is_locked(path)]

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

    def _locked(self, name: str, timeout: float) -> closing[FileLock]:
        deadline = time.monotonic() + timeout
        with self._explaining_errors():
            while not (lock := FileLock.try_acquire(self._locks / name)):
                if time.monotonic() >= deadline:
                    raise AlreadyRunning(
                        f"it is running already in {self.path}, from another terminal, notebook "
                        "or UI. Stop that run first, or choose another name."
                    )
                time.sleep(0.05)
        return closing(lock)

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

    def forget_location(self, uid: str) -> None:
        self._location_file(uid).unlink(missing_ok=True)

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
