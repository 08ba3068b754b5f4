"""Start the test cluster in namespaces of its own, run commands in it, and stop it."""

import os
import select
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path

from tests.conda import CACHE, install

ROOT = Path(__file__).resolve().parents[3]

# Names the folder with a cluster's state and logs. One folder, one cluster.
STATE_VARIABLE = "KATIB_TEST_CLUSTER_DIR"
# Permission to install into, and run tests on, the cluster that KUBECONFIG names.
OPT_IN_VARIABLE = "KATIB_TEST_USE_KUBECONFIG"
# Set for commands that run in the sandbox, where Pod and Service addresses can be contacted.
INSIDE_VARIABLE = "KATIB_TEST_INSIDE_SANDBOX"

KUBERNETES_VERSION = "1.34"
PROGRAMS = CACHE / f"kubernetes-{KUBERNETES_VERSION}"
CONDA_PACKAGES = [
    *(f"kubernetes-{part}={KUBERNETES_VERSION}" for part in ("server", "node", "client")),
    *("etcd", "coredns", "cni-plugins"),
]
# Each program that must come from the system, with its Debian package.
SYSTEM_PROGRAMS = {
    "buildah": "buildah",
    "busybox": "busybox-static",
    "containerd": "containerd",
    "crun": "crun",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "iptables": "iptables",
    "openssl": "openssl",
}


def opted_in():
    return os.environ.get(OPT_IN_VARIABLE) == "1" and bool(os.environ.get("KUBECONFIG"))


def prepare_machine():
    """Fetch Kubernetes once, and exit with advice if a system package is missing."""
    if sys.platform != "linux" or os.geteuid() != 0:
        sys.exit("The test cluster needs Linux and root. docs/development.md has another way.")
    missing = [package for name, package in SYSTEM_PROGRAMS.items() if not shutil.which(name)]
    if missing:
        sys.exit(f"The test cluster needs: apt-get install {' '.join(missing)}")
    if not install(PROGRAMS, *CONDA_PACKAGES):
        sys.exit("The test cluster needs micromamba, to install Kubernetes from conda-forge.")


@dataclass(frozen=True)
class Sandbox:
    state: Path

    def start(self, *, with_node=True, outlive_caller=True):
        if self.is_up():
            sys.exit(f"A cluster is already up in {self.state}.")
        prepare_machine()
        self.stop()
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(self.state.iterdir()):
            sys.exit(f"{self.state} holds files that are not a test cluster's.")
        self._pid_file.touch()

        command = [] if outlive_caller else ["setpriv", "--pdeathsig", "KILL"]
        command += ["unshare", "--net", "--mount", "--pid", "--uts", "--mount-proc", "--kill-child"]
        command += [sys.executable, Path(__file__).with_name("node.py"), self.state, PROGRAMS]
        command += [] if with_node else ["--no-node"]
        log = self.state / "init.log"
        with log.open("w") as output:
            holder = subprocess.Popen(
                command,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._pid_file.write_text(str(holder.pid))
        # Each step of the start has a deadline of its own, so this loop ends.
        while not (self.state / "ready").exists():
            if holder.poll() is not None:
                sys.exit(f"The cluster did not start.\n{log.read_text()}")
            time.sleep(0.2)

    def stop(self):
        """End the cluster's first process, which ends all the others, and delete the state."""
        if pid := self._first_process():
            process = os.pidfd_open(pid)
            signal.pidfd_send_signal(process, signal.SIGKILL)
            select.select([process], [], [], 60)  # Readable once its namespace is empty.
            os.close(process)
        if self._pid_file.exists():
            shutil.rmtree(self.state)

    def is_up(self):
        return self._first_process() is not None

    def run(self, *command, check=True, **options):
        """Run a command on the node, with KUBECONFIG set and kubectl and pytest on PATH."""
        pid = self._first_process() or sys.exit(f"No cluster is up in {self.state}.")
        namespaces = ["--net", "--mount", "--pid", "--uts", f"--wdns={Path.cwd()}"]
        enter = ["nsenter", "--target", str(pid), *namespaces]
        return subprocess.run([*enter, *command], env=self._environment(), check=check, **options)

    @property
    def _pid_file(self):
        """Holds the PID of `unshare`, and marks the folder as ours to delete."""
        return self.state / "sandbox.pid"

    def _first_process(self):
        try:
            holder = int(self._pid_file.read_text())
            # The number may have gone to another process since.
            if bytes(self.state) not in Path(f"/proc/{holder}/cmdline").read_bytes().split(b"\0"):
                return None
            return int(Path(f"/proc/{holder}/task/{holder}/children").read_text())
        except (OSError, ValueError):
            return None

    def _environment(self):
        path = [sysconfig.get_path("scripts"), str(PROGRAMS / "bin"), os.environ["PATH"]]
        return {
            **os.environ,
            "PATH": os.pathsep.join(path),
            "KUBECONFIG": str(self.state / "kubeconfig"),
            STATE_VARIABLE: str(self.state),
            OPT_IN_VARIABLE: "1",
            INSIDE_VARIABLE: "1",
        }
