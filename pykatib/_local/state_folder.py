"""The folder that holds everything of local runs, and the lock that admits one runner."""

import asyncio
import fcntl
import json
import os
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO
from urllib.parse import quote

from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.models.kinds import JOB
from katib_api.models.option_names import state_option
from katib_controller.local.disk_space import DiskFull, is_disk_full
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


class FolderInUse(BadInput):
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
        self._lock_path = self.path / "lock"
        self._reserve = self.path / "reserve"

    @property
    def exists(self) -> bool:
        return any((self.path / name).is_file() for name in (OBJECTS, METRICS))

    def cluster(self, *, to_run: bool = False) -> closing[LocalCluster]:
        """Open the local cluster. Raises ClusterError if either database is damaged."""
        check_integrity(self.path, thorough=to_run)
        return closing(LocalCluster(self.path))

    def db_manager(self) -> "RunningServer":
        from katib_db_manager.server import serve

        return serve(f"sqlite:///{quote(str(self.path / METRICS))}")

    @asynccontextmanager
    async def open_db_manager(self) -> AsyncIterator[str]:
        with await asyncio.to_thread(self.db_manager) as server:
            yield server.address

    def create(self) -> None:
        with self._explaining_errors():
            self.path.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def lock(self, *, wait: bool = True) -> Iterator[TextIO]:
        """Create the folder and lock it."""
        self.create()
        # The watchdog shares only the second lock, so a killed runner is told from a live one.
        with (
            self._locked(self.path / "runner", _RUNNER_TIMEOUT_SECONDS if wait else 0),
            self._locked(self._lock_path, _TRAINER_TIMEOUT_SECONDS if wait else 0) as file,
        ):
            file.truncate(0)
            self._keep_reserve()
            yield file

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

    @contextmanager
    def _locked(self, path: Path, timeout: float) -> Iterator[TextIO]:
        with self._explaining_errors():
            file = path.open("a+")
        try:
            deadline = time.monotonic() + timeout
            while not _try_lock(file, fcntl.LOCK_EX):
                if time.monotonic() >= deadline:
                    raise FolderInUse(
                        f"another `katib run` is using {self.path}, or `katib ui` is running "
                        "something there. Wait for it, or choose another folder with "
                        f"{state_option()}."
                    )
                time.sleep(0.05)
            yield file
        finally:
            with suppress(OSError):  # On a full disk, it fails again at what it could not write.
                file.close()

    def record_running(self, lock: TextIO, uids: Sequence[str]) -> None:
        """Write the UIDs that the lock's holder is working on into the lock file."""
        with self._explaining_errors():
            lock.truncate(0)
            print(*uids, file=lock, flush=True)

    async def guard(self, lock: TextIO) -> None:
        """Raise once the folder is gone. SQLite would go on writing to files that have no name."""
        with suppress(FileNotFoundError):
            held = os.fstat(lock.fileno())
            while (self.path / OBJECTS).exists() and os.path.samestat(held, self._lock_path.stat()):
                await asyncio.sleep(_GUARD_SECONDS)
        raise BadInput(
            f"{self.path} was moved or deleted, so no more can be stored. "
            f"Start it again, with {state_option()} if the folder has moved."
        )

    def running_uids(self) -> list[str]:
        """Return the UIDs of the Experiments and jobs that a live runner is working on."""
        try:
            with self._lock_path.open() as file:
                return [] if _try_lock(file, fcntl.LOCK_SH) else file.read().split()
        except OSError:
            return []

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


def _try_lock(file: TextIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
