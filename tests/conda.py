"""Installs programs from conda-forge for the tests, once on each machine."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pykatib"


def install(prefix, *packages):
    """Return whether the packages are in `prefix`. It takes micromamba to put them there."""
    complete = prefix / "complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists() and shutil.which("micromamba"):
            print(f"Installing {prefix.name} in {prefix}", flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix]
            subprocess.run([*create, "--channel", "conda-forge", *packages], check=True)
            complete.touch()
    return complete.exists()
