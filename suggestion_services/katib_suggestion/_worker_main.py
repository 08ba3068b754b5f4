"""A worker process: it runs one generator at a time, and sends each item as soon as it has it."""

import os
import sys
import threading
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pkgutil import resolve_name


def main() -> None:
    threading.Thread(target=_exit_with_the_server, daemon=True).start()
    # PYTHONWARNINGS=error is inherited, and must not turn a convergence warning into a failure.
    warnings.simplefilter("ignore")
    connection = Connection(int(sys.argv[1]))
    while True:
        generator, arguments, working_seconds = connection.recv()
        stop_at = time.monotonic() + working_seconds
        try:
            for item in resolve_name(f"{__package__}.{generator}")(*arguments):
                connection.send(("item", item))
                if time.monotonic() >= stop_at:
                    break
        except Exception as error:
            connection.send(("error", traceback.format_exception_only(error)[-1].strip()))
        else:
            connection.send(("done", None))


def _exit_with_the_server() -> None:
    """Exit when standard input closes, as it does however the server dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main()
