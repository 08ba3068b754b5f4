"""Prints an LCBench curve at a given pace. It needs only the standard library, to start quickly.

Usage: trainer.py PORT LEDGER SECONDS NAME=VALUE...

It gets its curve from `live` at the port, and adds each epoch's accuracy to the ledger. It keeps
its epoch in KATIB_TRIAL_DIR, as a real trainer keeps a checkpoint.
"""

import os
import socket
import sys
import time
from pathlib import Path


def main(port: str, ledger: str, seconds: str, *assignments: str) -> None:
    with socket.create_connection(("127.0.0.1", int(port))) as connection:
        connection.sendall(f"{' '.join(assignments)}\n".encode())
        accuracies = connection.makefile().readline().split()

    # A byte for each epoch, since appending one cannot be cut short.
    checkpoint = Path(os.environ["KATIB_TRIAL_DIR"], "epochs")
    with checkpoint.open("ab", buffering=0) as done, Path(ledger).open("a", buffering=1) as entries:
        for accuracy in accuracies[done.tell() :]:
            time.sleep(float(seconds))
            entries.write(f"{accuracy}\n")
            print(f"accuracy={accuracy}", flush=True)
            done.write(b".")


if __name__ == "__main__":
    main(*sys.argv[1:])
