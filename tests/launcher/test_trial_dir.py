"""`--open-files` and `--hold`, which serve a pod whose files are saved to S3."""

import signal
import subprocess
from pathlib import Path

from tests.waiting import wait_until


def test_only_files_that_a_kill_could_spoil_are_listed(launcher, tmp_path):
    folder, listed = tmp_path / "files", tmp_path / "open"
    (folder / "step 1").mkdir(parents=True)
    (folder / "read").touch()
    with (
        (folder / "step 1/new\nline").open("w"),
        (folder / "log").open("a"),
        (folder / "read").open(),
        (tmp_path / "files-beside").open("w"),
    ):
        subprocess.run([launcher, "--open-files", folder, listed], check=True)

    # A child of this process may have the same file for a moment.
    assert set(listed.read_text().split("\0")) == {"step 1/new\nline", ""}


def holding(launcher, tmp_path):
    process = subprocess.Popen([launcher, "--hold", tmp_path / "receipt", tmp_path / "message"])
    # It sleeps only where it waits for the receipt.
    wait_until(lambda: "(sleeping)" in Path(f"/proc/{process.pid}/status").read_text())
    return process


def test_hold_ends_with_the_receipt_as_its_message(launcher, tmp_path):
    process = holding(launcher, tmp_path)
    (tmp_path / "draft").write_text("All is well.")
    (tmp_path / "draft").rename(tmp_path / "receipt")

    assert process.wait(60) == 0
    assert (tmp_path / "message").read_text() == "All is well."


def test_hold_leaves_no_receipt_at_sigterm(launcher, tmp_path):
    process = holding(launcher, tmp_path)
    process.send_signal(signal.SIGTERM)

    assert process.wait(60) == 0
    assert not (tmp_path / "message").exists()
