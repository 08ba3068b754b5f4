"""The command as a user installs it: outside the checkout, with only what it declares."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import ROOT
from tests.requirements import require

UV = Path(sys.executable).with_name("uv")
TOOL_VERSIONS = ("--build-constraints", ROOT / "requirements/tools.txt")


def call(*command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def built_wheel(folder):
    call(UV, "build", "--wheel", "--out-dir", folder, *TOOL_VERSIONS, ROOT, folder=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def git_url(_):
    """Return the checkout's URL. It has only what is committed, so it shows a file never added."""
    require(shutil.which("git") and (ROOT / ".git").exists(), "git and a checkout")
    return f"git+{ROOT.as_uri()}"


def install(package, folder):
    """Return a new virtual environment with the package and its locked dependencies."""
    venv = folder / "venv"
    call(UV, "venv", "--python", sys.executable, venv, folder=folder)
    # The locked versions are in uv's cache already.
    locked = ("--constraints", ROOT / "requirements/dev.txt", *TOOL_VERSIONS)
    call(UV, "pip", "install", "--python", venv, *locked, package, folder=folder)
    return venv


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_installed_command_tunes_the_stdout_example(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv = install(source(tmp_path), tmp_path)
    shutil.copy(ROOT / "examples/stdout/experiment.yaml", tmp_path)

    result = call(venv / "bin/katib", "run", "experiment.yaml", folder=tmp_path)

    loss, x, y = map(float, re.findall(r"= +(\S+)", result.stdout))
    assert loss == (x - 1) ** 2 + (y + 2) ** 2
    assert result.stderr.count("Succeeded: loss=") == 12
