"""The Makefile's set-up, the lock files, and how `make image` picks its engine and base."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.version import Version

from scripts import build_image
from scripts.build_image import ROOT


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Return a folder that is the whole PATH, so that no real engine is found."""
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("defect", "advice"),
    [
        ("sys.version_info = (3, 10, 12)", "needs Python 3.11 or later"),
        ("sys.modules['ensurepip'] = None", "install the package python3-venv"),
    ],
)
def test_make_explains_an_unsuitable_python(tmp_path, defect, advice):
    shutil.copy(ROOT / "Makefile", tmp_path)
    script = f'exec "{sys.executable}" -c "import sys; {defect}; $2"'
    python = write_program(tmp_path / "unfit-python", script)

    command = ["make", f"PYTHON={python}", "lock"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode != 0
    assert advice in result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize("lock", ["requirements/image.txt", "examples/tensorflow/requirements.txt"])
def test_images_ship_the_versions_that_are_tested(lock):
    def pins(path):
        return {line.split()[0] for line in (ROOT / path).read_text().splitlines()}

    assert pins(lock) <= pins("requirements/dev.txt"), "run `make lock`"


def test_the_lowest_lock_has_every_dependency_at_its_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lock = (ROOT / "requirements/lowest.txt").read_text()
    pins = dict(re.findall(r"^(\S+)==(\S+)", lock, re.MULTILINE))

    for requirement in project["dependencies"] + project["optional-dependencies"]["pandas"]:
        name, floor = re.match(r"([\w-]+).*>=([\d.]+)", requirement).groups()
        assert Version(pins[name]) == Version(floor), f"run `make lock LOCK_ARGS=-P{name}`"


def test_an_engine_that_is_installed_but_down_is_skipped(programs):
    write_program(programs / "docker", "exit 1")
    write_program(programs / "buildah", "exit 0")

    assert build_image.choose_engine(None).program == "buildah"
    with pytest.raises(SystemExit, match="No working container engine"):
        build_image.choose_engine("docker")


def test_an_unavailable_base_image_is_explained(programs, monkeypatch):
    write_program(programs / "podman", "exit 1")
    # As on Fedora, which has this package and no apt.
    write_program(programs / "debootstrap", "exit 0")
    monkeypatch.setattr("os.geteuid", lambda: 0)

    with pytest.raises(SystemExit, match="make image BASE_IMAGE="):
        build_image.choose_base(build_image.Engine("podman"), None)
