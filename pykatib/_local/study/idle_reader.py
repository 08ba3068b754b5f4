"""Keeps a Study's databases open in a second process, so that others see that they are in use.

SQLite's locks belong to a process, which loses them when any of its code closes the file, as the
user's does in copying the state folder. The next `katib get` would then take itself for the last
user and delete the journal, and every later result would go to a file that has no name.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from katib_controller.local.integrity import METRICS, OBJECTS, sqlite_uri
from pykatib._errors import Error

_PROGRAM = """
import sqlite3, sys
databases = [sqlite3.connect(uri, uri=True, timeout=30) for uri in sys.argv[1:]]
for database in databases:
    database.execute("SELECT 1 FROM sqlite_master").fetchall()
print(flush=True)
sys.stdin.readline()
for database in databases:
    database.close()
"""


@contextmanager
def idle_reader(state: Path) -> Iterator[None]:
    """Run that process for the length of the block. It blocks no writer, and ends with this one."""
    uris = [f"{sqlite_uri(state / name)}&mode=rw" for name in (OBJECTS, METRICS)]
    reader = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _PROGRAM, *uris],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
    )
    try:
        assert reader.stdout
        if not reader.stdout.readline():
            raise Error(f"cannot read the databases in {state} from a second process.")
        yield
    finally:
        # A line, since the user's forked workers may keep the pipe from closing.
        reader.communicate(b"\n")
