"""Imports a trainer's library once, and runs each training that stdin asks for in a fork."""

import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def kill_while_writing(count):
    """Die when the file of that number is half written."""
    synced = []

    def fsync(descriptor):
        synced.append(descriptor)
        if len(synced) == count:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            kill()

    os.fsync = fsync


def run(trainer, request, variables):
    os.environ.update(variables)
    os.chdir(request["folder"])
    log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    options = request["options"]
    if count := options.pop("killed_in_file", None):
        kill_while_writing(count)
    last = options.pop("killed_in_epoch", None)
    record = getattr(trainer, request["function"])(
        lambda epoch: epoch == last and kill(), **options
    )
    if variables is request["replicas"][0]:
        Path("record.json").write_text(json.dumps(record))


def start(trainer, request, variables):
    if child := os.fork():
        return child
    try:
        run(trainer, request, variables)
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    module = importlib.import_module(sys.argv[1])
    for asked in map(json.loads, sys.stdin):
        children = [start(module, asked, replica) for replica in asked["replicas"]]
        codes = {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children}
        print("ended", *codes, flush=True)
