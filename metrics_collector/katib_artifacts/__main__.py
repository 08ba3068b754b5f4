"""`python -m katib_artifacts --store STORE COMMAND`, as katib_api.jobs.store_pods runs it."""

import argparse
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

from katib_api.jobs import pod_layout
from katib_api.kube.forwarded_port import accept_client
from katib_artifacts.bucket import Bucket
from katib_artifacts.claims import prepare_folder
from katib_artifacts.mirror import Mirror
from katib_artifacts.server import serve
from katib_artifacts.sidecar import Sidecar
from katib_artifacts.snapshots import Snapshots
from katib_artifacts.stores import stored_folder
from katib_artifacts.waiting import STORE_ERRORS, WaitLog

_VOLUME = Path(pod_layout.SYNC_FOLDER)


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    # A container's first process has no default for it.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # What we make is for the trainer, whose user may not be known.
    os.umask(0)
    match options.command:
        case "serve":
            serve(stored_folder(options.store, options.path), accept_client())
        case "delete":
            _delete(options.store, options.paths)
        case "prepare":
            claim = Path(options.store)
            WaitLog().retry(lambda: prepare_folder(claim, options.path, options.parent))
        case "restore":
            shutil.copy(pod_layout.IMAGE_LAUNCHER, _VOLUME / pod_layout.SYNC_LAUNCHER)
            mirror = _mirror(options)
            parent = options.parent and Snapshots(Bucket(options.store, options.parent))
            WaitLog().retry(lambda: mirror.restore(parent))
        case "save":
            _save(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m katib_artifacts")
    parser.add_argument("--store", required=True, help="s3://BUCKET/PREFIX, or a claim's folder")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("delete", help="delete trials' folders").add_argument("paths", nargs="+")
    commands.add_parser("serve", help="send a trial's files to one client").add_argument("path")
    prepare = commands.add_parser("prepare", help="make a trial's folder on a claim")
    restore = commands.add_parser("restore", help="fill this pod's folder from S3")
    save = commands.add_parser("save", help="save this pod's folder to S3, until SIGTERM")
    for command in (prepare, restore, save):
        command.add_argument("path")
    for command in (prepare, restore):
        command.add_argument("--parent", help="the path of the trial that this one continues")
    for command in (restore, save):
        command.add_argument("--run", type=int, required=True)
        command.add_argument("--pod-uid", required=True)
    save.add_argument("--grace-seconds", type=float, required=True)
    save.add_argument("--shared", action="store_true", help="bring in other replicas' files")
    return parser


def _delete(store: str, paths: list[str]) -> None:
    """Delete all that can be, since one folder on a claim may be another user's."""
    errors = []
    for path in paths:
        try:
            stored_folder(store, path).delete()
        except OSError as error:
            errors.append(f"The folder {path} cannot be deleted: {error.strerror}.")
    if errors:
        sys.exit(errors[0])


def _mirror(options: argparse.Namespace) -> Mirror:
    snapshots = Snapshots(Bucket(options.store, options.path))
    return Mirror(snapshots, _VOLUME, options.run, options.pod_uid)


def _save(options: argparse.Namespace) -> None:
    request = Path(pod_layout.SAVE_REQUEST_FOLDER, pod_layout.SAVE_REQUEST_FILE)
    sidecar = Sidecar(
        _mirror(options), _VOLUME, request, grace=options.grace_seconds, is_shared=options.shared
    )
    signal.signal(signal.SIGTERM, lambda *_: sidecar.stop())
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    # A save holds all of its files open.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sidecar.run()


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except STORE_ERRORS as error:
        sys.exit(str(error))
