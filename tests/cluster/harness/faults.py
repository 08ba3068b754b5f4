"""Faults for the test cluster. They work only inside its sandbox, on its own processes."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.cluster.harness.images import CTR
from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.harness.sandbox import STATE_VARIABLE
from tests.waiting import wait_until

SYSTEM = Kubectl("kubeflow")


def signal_container(pod, name, signal_name="KILL"):
    """Signal a container through containerd, with no grace period and no API request."""
    statuses = [
        *pod["status"]["containerStatuses"],
        *pod["status"].get("initContainerStatuses", ()),
    ]
    (container_id,) = (status["containerID"] for status in statuses if status["name"] == name)
    task = container_id.removeprefix("containerd://")
    subprocess.run([*CTR, "tasks", "kill", "--signal", signal_name, task], check=True)


def pods_of(deployment):
    pods = SYSTEM.get("pods")
    return [pod for pod in pods if pod["spec"]["containers"][0]["name"] == deployment]


def leader():
    """Return the pod that holds the controllers' Lease, if any."""
    holder = SYSTEM.get("lease", "katib-controller")["spec"].get("holderIdentity", "")
    named = (
        p for p in pods_of("katib-controller") if holder.startswith(f"{p['metadata']['name']}_")
    )
    return next(named, None)


def settle():
    SYSTEM("rollout", "status", "deployments", "--timeout=180s")
    wait_until(leader)


@contextmanager
def scaled_to_zero(deployment):
    replicas = SYSTEM.get("deployment", deployment)["spec"]["replicas"]
    SYSTEM("scale", f"deployment/{deployment}", "--replicas=0")
    try:
        wait_until(lambda: not pods_of(deployment))
        yield
    finally:
        SYSTEM("scale", f"deployment/{deployment}", f"--replicas={replicas}")


def restart_api_server():
    state = Path(os.environ[STATE_VARIABLE])
    pid = int((state / "kube-apiserver.pid").read_text())
    command = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    assert command[0] == "kube-apiserver"
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}").exists())
    # Through a shell that leaves at once, so that the sandbox's first process adopts it.
    script = '"$@" >>kube-apiserver.log 2>&1 </dev/null & echo $! >kube-apiserver.pid'
    subprocess.run(["sh", "-c", script, "sh", *command], cwd=state, check=True)
    wait_until(lambda: not SYSTEM("get", "--raw", "/readyz", check=False).returncode, seconds=180)
