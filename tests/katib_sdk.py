"""Kubeflow's and W&B's SDKs, in environments of their own: they need other packages than ours."""

import fcntl
import subprocess
import sys
from pathlib import Path

from scripts.build_image import DEFAULT_BASE
from tests.cluster.harness.sandbox import ROOT
from tests.conda import CACHE
from tests.requirements import require

KATIB_SDK = "kubeflow-katib==0.19.0"
KUBEFLOW_SDK = "kubeflow==0.5.0"
WANDB = "wandb==0.32.0"


def sdk_python():
    """Return the Python of an environment with Katib's SDK and without pykatib."""
    # With version 36 of the Kubernetes client the SDK cannot read an object that has labels, and
    # with 37 it sends manifests with snake_case keys.
    return _cached_environment(CACHE / "katib-sdk", [KATIB_SDK, "kubernetes==35.*"])


def kubeflow_python():
    """Return the Python of an environment with the `kubeflow` SDK and this checkout."""
    packages = [KUBEFLOW_SDK, "--editable", ROOT]
    dependencies = (ROOT / "pyproject.toml").read_text()
    return _cached_environment(ROOT / ".cache/kubeflow-venv", packages, key=dependencies)


def wandb_python():
    """Return the Python of an environment with `wandb` and without pykatib."""
    return _cached_environment(CACHE / "wandb", [WANDB])


def _cached_environment(folder, packages, key=""):
    """Install the packages unless `folder` has them under this key, and return its Python."""
    python, uv = folder / "bin/python", Path(sys.executable).with_name("uv")
    marker, contents = folder / "complete", f"{' '.join(map(str, packages))}\n{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (python.exists() and marker.exists() and marker.read_text() == contents):
            subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
            # Pods cannot write byte code there, and would each compile the Kubernetes client.
            install = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", python]
            subprocess.run([*install, *packages], check=True)
            marker.write_text(contents)
    return python


def sdk_pod_spec(script, *arguments, name="main"):
    """Return the spec of a pod that runs a Python script with Katib's SDK importable."""
    [packages] = sdk_python().parents[1].glob("lib/python*/site-packages")
    # The image has this machine's own Python, and compiled packages suit one version only.
    version = packages.parent.name
    require(Path("/usr/bin", version).exists(), f"a .venv of the system's Python, not {version}")
    container = {
        "name": name,
        "image": DEFAULT_BASE,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python3", "-c", script, *arguments],
        "env": [{"name": "PYTHONPATH", "value": "/sdk"}],
        "volumeMounts": [{"name": "sdk", "mountPath": "/sdk", "readOnly": True}],
    }
    volume = {"name": "sdk", "hostPath": {"path": str(packages), "type": "Directory"}}
    return {"containers": [container], "volumes": [volume]}
