"""Runs a stored Experiment on this machine. Its arguments are STATE NAMESPACE NAME.

It is a process of its own so that the caller's stays free of our servers, threads and signal
handlers, and so that a script needs no `__main__` guard against the algorithms' workers. It stops
when its standard input closes, which a caller that is killed also brings about.
"""

import asyncio
import atexit
import gc
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path

from katib_api.files.documents import UnreadableFile
from katib_api.kube.interface import ClusterError, Key
from katib_api.kube.objects import uid_of
from katib_api.models.kinds import EXPERIMENT
from katib_api.models.option_names import python_option_names
from katib_api.rpc.serving import CannotListen
from katib_db_manager.errors import DatabaseError
from pykatib._errors import BadInput
from pykatib._local.code_version import ExperimentCode
from pykatib._local.run_manager import RunManager, plugins_at
from pykatib._local.state_folder import StateFolder


async def _run(state: StateFolder, key: Key) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop() -> None:
        if loop.remove_reader(sys.stdin):
            task.cancel()

    loop.add_reader(sys.stdin, stop)
    loop.add_signal_handler(signal.SIGTERM, stop)
    with state.cluster() as cluster:
        root = await cluster.get(EXPERIMENT, key)
    if root is None:
        raise BadInput(f"Experiment {key.name} has been deleted.")
    location = state.location_of(uid_of(root))
    if location is None:
        raise BadInput(f"it is not known in which folder {key.name} runs. Start it as before.")
    ExperimentCode(state.path, root, location.folder).check()
    await RunManager(state).run(root, location, plugins_at(location), lambda _: None)


def main() -> None:
    """Run the Experiment. Warnings go to stderr, and the reason for a failure to stdout."""
    state, namespace, name = sys.argv[1:]
    atexit.register(gc.freeze)  # Or the exit would search all objects for cycles, several times.
    logging.basicConfig(format="warning: %(message)s")
    try:
        with python_option_names():
            asyncio.run(_run(StateFolder(Path(state)), Key(namespace, name)))
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGTERM)
    except (BadInput, CannotListen, ClusterError, DatabaseError, OSError, UnreadableFile) as error:
        with suppress(OSError):
            print(error, flush=True)
        sys.exit(2)
