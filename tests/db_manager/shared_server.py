"""One server of each engine for all of pytest's workers.

A process of its own keeps the server for as long as any worker holds a shared lock on a file. The
kernel releases those locks, so the server goes even if pytest is killed.
"""

import fcntl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.db_manager.servers import SERVERS


@contextmanager
def shared_server(engine, meeting_folder):
    record = meeting_folder / f"{engine}-server"
    with record.with_suffix(".users").open("w") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        with record.with_suffix(".starting").open("w") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            if not record.exists():
                _start_supervisor(engine, record)
        yield SERVERS[engine](record.read_text())


def _start_supervisor(engine, record):
    log = record.with_suffix(".log")
    with log.open("w") as errors:
        keeper = subprocess.Popen(
            [sys.executable, "-m", __name__, engine, record],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
    with keeper.stdout:
        assert keeper.stdout.readline(), log.read_text()


def _supervise(engine, record):
    with SERVERS[engine].running() as server, record.with_suffix(".users").open() as users:
        record.write_text(str(server.folder))
        print("ready", flush=True)
        fcntl.flock(users, fcntl.LOCK_EX)
        record.unlink()


if __name__ == "__main__":
    _supervise(sys.argv[1], Path(sys.argv[2]))
