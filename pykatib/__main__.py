"""The `katib` command."""

import gc
import os
import signal
import sys

# Imports and batches of points make many objects and no cycles. Python's default of 700 would have
# the garbage collector go through them again and again.
_OBJECTS_PER_COLLECTION = 20_000


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)

    # The sidecar must handle SIGTERM at once and stay small, so it skips the rest of the command.
    if sys.argv[1:2] == ["collect"]:
        from katib_collector.command import main as collect

        sys.exit(collect(sys.argv[2:]))

    # Until a command has something to tidy up. A KeyboardInterrupt in an import is a traceback.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))

    from pykatib._cli import streams
    from pykatib._cli.app import app

    streams.prepare()
    app(prog_name="katib")


if __name__ == "__main__":
    main()
