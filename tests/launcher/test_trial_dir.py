"""How the launcher protects the files in KATIB_TRIAL_DIR."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.launcher.conftest import python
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


@pytest.mark.parametrize(
    ("build", "mode", "piece", "expected"),
    [
        ("small_launcher", "w", 100_000, b"closed\n"),
        ("launcher", "w", 1, b"open\n"),
        ("small_launcher", "a", 100_000, b"open\n"),
    ],
    ids=["checkpoint", "log", "appended log"],
)
def test_sigterm_waits_for_a_checkpoint_and_not_for_a_log(
    request, start, tmp_path, build, mode, piece, expected
):
    # Apart from the launcher's own open files.
    file = tmp_path / "trial/file"
    file.parent.mkdir()
    trainer = f"""
import time
file = open("{file}", "{mode}")
signal.signal(signal.SIGTERM, lambda *_: sys.exit("closed" if file.closed else "open"))
print(flush=True)
while not os.path.exists("{tmp_path}/enough"):
    file.write("x" * {piece})
    time.sleep(0.02)
file.close()
time.sleep(600)
"""
    variables = {"KATIB_TRIAL_DIR": str(file.parent), "KATIB_CHECKPOINT_GRACE_SECONDS": "600"}
    process = start(*python(trainer), program=request.getfixturevalue(build), env=variables)
    process.stdout.readline()

    process.send_signal(signal.SIGTERM)
    if expected == b"closed\n":
        status = Path(f"/proc/{process.pid}/status")
        # The launcher has taken the signal, and the trainer writes on.
        wait_until(lambda: "ShdPnd:\t0000000000000000" in status.read_text())
        size = file.stat().st_size
        wait_until(lambda: file.stat().st_size > size + 5 * piece)
        (tmp_path / "enough").touch()

    assert process.communicate(timeout=60)[1] == expected
