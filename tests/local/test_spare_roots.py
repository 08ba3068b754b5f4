"""Nothing that one trial did to its root may reach the next."""

import os
import subprocess
import sys

import pytest

from katib_controller.local.workspace.spare_roots import SpareRoots

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux passes roots on")


@pytest.fixture
def spares(tmp_path):
    return SpareRoots(tmp_path / "spare")


@pytest.fixture
def root(tmp_path, spares):
    (tmp_path / "first/project").mkdir(parents=True)
    (tmp_path / "first/project/train.py").write_text("old")
    os.utime(tmp_path / "first/project/train.py", (1, 1))
    (tmp_path / "first/data").symlink_to(tmp_path)
    spares.note_built(tmp_path / "first")
    return tmp_path / "first"


def replace_link(root, make):
    (root / "data").unlink()
    make(root / "data")


CHANGES = {
    "new file": lambda root: (root / "project/model").touch(),
    "new folder": lambda root: (root / "project/runs").mkdir(),
    "same size": lambda root: (root / "project/train.py").write_text("new"),
    "deleted": lambda root: (root / "project/train.py").unlink(),
    "renamed": lambda root: (root / "project/train.py").rename(root / "project/other.py"),
    "file's mode": lambda root: (root / "project/train.py").chmod(0o700),
    "folder's mode": lambda root: (root / "project").chmod(0o711),
    "link to file": lambda root: replace_link(root, lambda path: path.touch()),
    "link to folder": lambda root: replace_link(root, lambda path: path.mkdir()),
    "other target": lambda root: replace_link(root, lambda path: path.symlink_to("project")),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_reused", [False, True])
def test_a_changed_root_stays_with_its_trial(tmp_path, spares, root, change, is_reused):
    if is_reused:
        assert spares.keep_if_untouched(root)
        root = tmp_path / "second"
        assert spares.move_to(root)
    CHANGES[change](root)

    assert not spares.keep_if_untouched(root)
    assert root.is_dir()
    assert not spares.move_to(tmp_path / "next")


def test_a_root_stays_with_a_process_that_has_outlived_its_trial(spares, root):
    with subprocess.Popen(["cat"], cwd=root / "project", stdin=subprocess.PIPE):
        assert not spares.keep_if_untouched(root)


def test_an_untouched_root_goes_to_one_trial_at_a_time(tmp_path, spares, root):
    assert (root / "project/train.py").read_text() == "old"
    assert spares.keep_if_untouched(root)

    assert not root.exists()
    assert spares.move_to(tmp_path / "second")
    assert not spares.move_to(tmp_path / "third")
    assert (tmp_path / "second/project/train.py").read_text() == "old"
    assert spares.keep_if_untouched(tmp_path / "second")
