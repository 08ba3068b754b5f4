"""`python -m katib_artifacts --store STORE COMMAND`, as katib_api.jobs.store_pods runs it."""

import argparse
import sys

from katib_api.files.listing import UnsafeName
from katib_api.kube.forwarded_port import accept_client
from katib_artifacts.bucket import StoreError
from katib_artifacts.server import serve
from katib_artifacts.stores import stored_folder


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m katib_artifacts")
    parser.add_argument("--store", required=True, help="s3://BUCKET/PREFIX, or a claim's folder")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("delete", help="delete trials' folders").add_argument("paths", nargs="+")
    commands.add_parser("serve", help="send a trial's files to one client").add_argument("path")
    options = parser.parse_args(arguments)
    match options.command:
        case "serve":
            serve(stored_folder(options.store, options.path), accept_client())
        case "delete":
            for path in options.paths:
                stored_folder(options.store, path).delete()


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (StoreError, OSError, UnsafeName) as error:
        sys.exit(str(error))
