"""The trainer runs as it would with no launcher."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from katib_api.jobs.pod_layout import (
    SIGTERM_EXIT_CODE,
    attempt_log,
    exit_marker,
    start_marker,
    summary_marker,
)
from tests.launcher.conftest import after, python
from tests.waiting import wait_until


def test_each_start_is_a_new_attempt(run, folder):
    before = time.time_ns() // 1000
    assert run("sh", "-c", "echo loss=1; exit 3").returncode == 3
    assert run("echo", "loss=2").returncode == 0

    starts = [int(start_marker(folder, number).read_text()) for number in (1, 2)]
    assert before <= starts[0] <= starts[1] <= time.time_ns() // 1000
    assert [attempt_log(folder, n).read_text() for n in (1, 2)] == ["loss=1\n", "loss=2\n"]
    assert [exit_marker(folder, n).read_text() for n in (1, 2)] == ["3", "0"]
    assert len(list(folder.iterdir())) == 6


def test_another_user_can_read_the_files_and_the_umask_is_kept(run, folder):
    assert run("sh", "-c", "umask", umask=0o077).stdout == b"0077\n"
    assert [path.stat().st_mode & 0o777 for path in folder.iterdir()] == [0o644] * 3


def test_arguments_reach_the_trainer_unchanged(run):
    arguments = ["a b", "", "$(x); '\"", "two\nlines", "--", "*"]
    assert run("printf", "%s|", *arguments).stdout.decode() == "|".join(arguments) + "|"


def test_the_environment_is_unchanged(run):
    environment = {"PATH": "/missing:/usr/bin:/bin", "spring.profile": "a b", "my-name": ""}
    printed = run("env", env=environment).stdout.decode().splitlines()
    assert printed == [f"{name}={value}" for name, value in environment.items()]


def test_stdin_is_the_trainers(run):
    assert run("cat", input=b"data\n").stdout == b"data\n"


def test_no_descriptor_leaks(run):
    command = ["ls", "/proc/self/fd"]
    assert run(*command).stdout == subprocess.check_output(command, input=b"")


@pytest.mark.parametrize(
    "setup",
    [
        "signal.signal(signal.SIGPIPE, signal.SIG_DFL)",
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])",
    ],
)
def test_signal_mask_and_dispositions_are_unchanged(run, setup):
    command = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    result = run(*command, setup=setup)
    with_no_launcher = subprocess.check_output(after(setup, *command))
    assert (result.returncode, result.stdout) == (0, with_no_launcher)


@pytest.mark.parametrize(
    ("mode", "exit_code", "cause"),
    [(None, 127, "No such file"), (0o644, 126, "Permission denied"), (0o755, 126, "no #! line")],
)
@pytest.mark.parametrize("program", ["train", "./train"])
def test_a_command_that_cannot_run(run, folder, tmp_path, program, mode, exit_code, cause):
    if mode:
        (tmp_path / "train").write_text("echo a shell ran this\n")
        (tmp_path / "train").chmod(mode)

    result = run(program, cwd=tmp_path, env={"PATH": f"{tmp_path}:/missing"})

    log = attempt_log(folder, 1).read_text()
    assert f'cannot run "{program}"' in log
    assert cause in log
    assert result.stderr.decode() == log
    assert result.returncode == int(exit_marker(folder, 1).read_text()) == exit_code


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1"])
def test_signals_are_forwarded(start, folder, name):
    process = start(
        *python(
            f"signal.pthread_sigmask(signal.SIG_BLOCK, [signal.{name}])\n"
            "print('ready', flush=True)\n"
            f"print(signal.sigwait([signal.{name}]).name)"
        )
    )
    assert process.stdout.readline() == b"ready\n"
    process.send_signal(signal.Signals[name])
    process.communicate()
    assert process.returncode == 0
    assert attempt_log(folder, 1).read_text() == f"ready\n{name}\n"
    assert exit_marker(folder, 1).read_text() == (
        str(SIGTERM_EXIT_CODE) if name == "SIGTERM" else "0"
    )


def test_death_by_a_signal_is_128_plus_its_number(run, folder):
    assert run("sh", "-c", "kill -KILL $$").returncode == 137
    assert exit_marker(folder, 1).read_text() == "137"


def test_orphans_are_reaped(start):
    # PR_SET_CHILD_SUBREAPER makes orphans come to the launcher, as they do to PID 1.
    setup = "import ctypes; assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0"
    script = "(tail -f /dev/null & echo $!); echo orphaned; read line; exit 5"
    process = start("sh", "-c", script, setup=setup)
    orphan = int(process.stdout.readline())
    process.stdout.readline()
    assert f"PPid:\t{process.pid}\n" in Path(f"/proc/{orphan}/status").read_text()

    os.kill(orphan, signal.SIGKILL)

    wait_until(lambda: not Path(f"/proc/{orphan}").exists())
    process.communicate(b"\n")
    assert process.returncode == 5


def test_install_makes_a_copy_that_anyone_can_run(launcher, folder):
    copy = folder / "launcher"
    subprocess.run([launcher, "--install", copy], check=True, umask=0o077)
    assert copy.stat().st_mode & 0o777 == 0o755
    assert copy.read_bytes() == launcher.read_bytes()
    assert list(folder.iterdir()) == [copy]


def test_install_replaces_a_copy_that_is_running(launcher, folder):
    copy = folder / "launcher"
    subprocess.run([launcher, "--install", copy], check=True)
    summary_marker(folder, 1).touch()
    assert subprocess.run([copy, folder, "--", launcher, "--install", copy]).returncode == 0


def test_install_says_why_it_failed(launcher, folder):
    result = subprocess.run([launcher, "--install", folder / "a/b"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "a/b: No such file or directory" in result.stderr


@pytest.mark.parametrize("arguments", [[], ["--install"], ["run", "--"], ["run", "echo", "x"]])
def test_wrong_usage(launcher, arguments):
    result = subprocess.run([launcher, *arguments], capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr.startswith("usage:")


@pytest.mark.parametrize("ending", ["read", "SIGTERM"])
def test_success_waits_for_a_sidecar_that_has_not_read_it(start, folder, ending):
    (folder / "launcher").touch()
    process = start("true")
    wait_until(exit_marker(folder, 1).exists)

    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.2)
    if ending == "read":
        summary_marker(folder, 1).touch()
    else:
        process.terminate()

    assert process.wait(30) == 0
