"""Run the cluster tests, or keep a test cluster up while you work. Needs root."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cluster.harness import images
from tests.cluster.harness.sandbox import (
    OPT_IN_VARIABLE,
    STATE_VARIABLE,
    Sandbox,
    opted_in,
    prepare_machine,
)
from tests.katib_sdk import kubeflow_python, sdk_python
from tests.seaweedfs import weed_program

# As `testpaths`, the folder gives way to any path among the arguments.
PYTEST = (sys.executable, "-m", "pytest", "--override-ini", "testpaths=tests/cluster")


def load_images(sandbox):
    images.load_base(sandbox)
    for name in images.CONTEXTS:
        images.build_and_load(sandbox, name)
    # Nothing can be installed from inside the sandbox.
    sdk_python()
    kubeflow_python()
    weed_program()


def test(pytest_arguments):
    if opted_in():
        return subprocess.run([*PYTEST, *pytest_arguments]).returncode
    if os.environ.get(OPT_IN_VARIABLE):
        sys.exit(f"To test on another cluster, set {OPT_IN_VARIABLE}=1 and KUBECONFIG.")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="pykatib-cluster-") as scratch:
        sandbox = Sandbox(Path(scratch, "state"))
        try:
            sandbox.start(outlive_caller=False)
            load_images(sandbox)
            return sandbox.run(*PYTEST, *pytest_arguments, check=False).returncode
        finally:
            sandbox.stop()


def reload(sandbox):
    images.build_and_load(sandbox, images.IMAGE)
    kubectl = ("kubectl", "--namespace", "kubeflow")
    listing = sandbox.run(*kubectl, "get", "deployments", "-oname", capture_output=True, text=True)
    if deployments := listing.stdout.split():
        sandbox.run(*kubectl, "rollout", "restart", *deployments)
        sandbox.run(*kubectl, "rollout", "status", "--timeout=180s", *deployments)


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.cluster",
        description=__doc__,
        epilog=f"{STATE_VARIABLE} names the kept cluster's folder, so that several can coexist.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("test", add_help=False, help="run pytest ARGS on a throwaway cluster")
    up = commands.add_parser("up", help="start a cluster to keep, and load the images")
    up.add_argument("--no-images", action="store_true", help="load only busybox")
    up.add_argument("--no-node", action="store_true", help="run only the control plane")
    commands.add_parser("exec", add_help=False, help="run COMMAND on its node: pytest, kubectl...")
    commands.add_parser("reload", help="rebuild pykatib's image, and restart the Deployments")
    load = commands.add_parser("load", help="load an image archive")
    load.add_argument("archive", type=Path)
    commands.add_parser("build", help="only build the images, which a later start then finds")
    commands.add_parser("down", help="stop it and delete its state")
    # What follows these two belongs to another program.
    if sys.argv[1:2] == ["test"] or (sys.argv[1:2] == ["exec"] and sys.argv[2:]):
        return argparse.Namespace(command=sys.argv[1], rest=sys.argv[2:])
    options = parser.parse_args()
    if options.command == "exec":
        parser.error("exec needs a command to run")
    return options


def main():
    options = parse_arguments()
    state = os.environ.get(STATE_VARIABLE) or Path(tempfile.gettempdir(), "pykatib-cluster")
    sandbox = Sandbox(Path(state).resolve())
    match options.command:
        case "test":
            return test(options.rest)
        case "up":
            sandbox.start(with_node=not options.no_node)
            if not (options.no_node or options.no_images):
                load_images(sandbox)
            print(f"The cluster is up. Its logs are in {sandbox.state}")
        case "exec":
            return sandbox.run(*options.rest, check=False).returncode
        case "reload":
            reload(sandbox)
        case "load":
            images.load_archive(sandbox, options.archive)
        case "build":
            prepare_machine()
            images.build_all()
        case "down":
            sandbox.stop()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"Failed with exit code {error.returncode}: {' '.join(map(str, error.cmd))}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
