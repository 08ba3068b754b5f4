"""The log is whole or has no exit marker, and nothing about output stops training."""

import os
import re
import select

import pytest

from katib_api.jobs.pod_layout import attempt_log, exit_marker
from tests.launcher.conftest import python
from tests.waiting import wait_until


def test_each_stream_keeps_its_own_and_the_log_has_both(run, folder):
    result = run("sh", "-c", "printf 'a\\nloss=1'; printf 'b\\n2' >&2")
    assert (result.stdout, result.stderr) == (b"a\nloss=1", b"b\n2")
    lines = attempt_log(folder, 1).read_text().splitlines(keepends=True)
    assert sorted(lines) == ["2\n", "a\n", "b\n", "loss=1"]


@pytest.mark.parametrize("script", ["printf loss=0.1 >&2", "printf loss=0.1; printf acc=0.9 >&2"])
def test_a_line_cut_by_a_kill_is_not_made_to_look_whole(run, folder, script):
    run("sh", "-c", f"{script}; kill -KILL $$")
    assert attempt_log(folder, 1).read_text() == "loss=0.1"


@pytest.mark.parametrize("padding", [0, 65_536, 3_000_000])
def test_stderr_never_splits_a_line_of_stdout(start, folder, padding):
    process = start(
        *python(
            f"print('.' * {padding} + 'loss=0.12', end='', flush=True); input()\n"
            "print('warning', file=sys.stderr); input()\n"
            "print('34')"
        ),
    )
    assert process.stdout.read(padding + 9).endswith(b"loss=0.12")
    os.write(process.stdin.fileno(), b"\n")
    wait_until(lambda: attempt_log(folder, 1).read_text() == "warning\n")
    process.communicate(b"\n")

    assert attempt_log(folder, 1).read_text() == "warning\n" + "." * padding + "loss=0.1234\n"
    assert len(list(folder.iterdir())) == 3


def test_frames_and_the_other_streams_lines_stay_whole(run, folder):
    run(
        *python(
            "for step in range(20_000):\n"
            "    os.write(2, b'\\rstep ')\n"
            "    os.write(1, b'loss=')\n"
            "    os.write(2, b'%d' % step)\n"
            "    os.write(1, b'%d\\n' % step)"
        )
    )
    log = attempt_log(folder, 1).read_bytes()
    assert re.findall(rb"\b(loss=\d+)\n", log) == [b"loss=%d" % step for step in range(20_000)]
    assert re.sub(rb"loss=\d+\n", b"", log) == b"".join(b"\rstep %d" % n for n in range(20_000))


@pytest.mark.parametrize("back", ["\r", "\x1b[1G"])
def test_a_frame_is_logged_as_soon_as_the_next_begins(start, folder, back):
    start("sh", "-c", f"printf '{back}val_loss=9{back}val_loss=8{back}val_loss=7.'; read end")
    log = attempt_log(folder, 1)
    wait_until(lambda: log.exists() and log.read_bytes())
    assert log.read_bytes().decode() == f"{back}val_loss=9{back}val_loss=8{back}"


@pytest.mark.parametrize(
    ("drawn", "printed", "logged"),
    [
        ("loss=9\rloss=8\r  \r", "note\n", "loss=9\rnote\nloss=8\r  \r\n"),
        ("loss=9\rloss=8", "\n \x1b[0m\nnote\n", "loss=9\rnote\nloss=8\n"),
        ("\rloss=8\r", "\nnote\n", "\nnote\n\rloss=8\r\n"),
    ],
)
def test_the_other_stream_does_not_change_which_frame_is_the_last(
    start, folder, drawn, printed, logged
):
    script = 'printf "$0" >&2; read next; printf "$1"; read next; echo >&2'
    process = start("sh", "-c", script, drawn, printed)
    process.stderr.read(len(drawn))
    os.write(process.stdin.fileno(), b"\n")
    process.stdout.read(len(printed))
    process.communicate(b"\n")

    assert attempt_log(folder, 1).read_bytes().decode() == logged


def test_all_output_survives_an_abrupt_exit(run, folder):
    result = run("seq", "300000")
    expected = b"".join(b"%d\n" % number for number in range(1, 300_001))
    assert result.stdout == attempt_log(folder, 1).read_bytes() == expected


def test_a_quiet_child_that_holds_the_pipes_is_not_waited_for(run, folder):
    assert run("sh", "-c", "tail -f /dev/null & printf loss=1").returncode == 0
    assert attempt_log(folder, 1).read_text() == "loss=1"
    assert exit_marker(folder, 1).read_text() == "0"


def test_a_child_that_writes_for_ever_is_cut_off_between_lines(run, folder):
    result = run(
        *python(
            "os.write(1, b'done\\nloss=0.12')\n"
            "started, start = os.pipe()\n"
            "if os.fork() == 0:\n"
            "    os.close(start)\n"
            "    while True: os.write(1, b'34\\nloss=0.12' * 100)\n"
            "os.close(start); os.read(started, 1)"
        )
    )
    assert result.returncode == 0
    assert set(attempt_log(folder, 1).read_text().splitlines()) == {"done", "loss=0.1234"}


def test_output_that_a_child_passes_on_after_the_exit_is_kept(run, folder):
    # `sort` writes nothing until its input ends, which is when the trainer exits.
    run("sh", "-c", 'mkfifo "$0"; sort < "$0" & exec echo loss=1 > "$0"', folder / "fifo")
    assert attempt_log(folder, 1).read_text() == "loss=1\n"


def test_a_runtime_that_stopped_reading_blocks_neither_signals_nor_the_exit(start, folder):
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"), os.fdopen(writer, "wb"):
        process = start("yes", stdout=writer)
        wait_until(lambda: not select.select([], [writer], [], 0)[1])
        process.terminate()
        assert process.wait(60) == 143
    assert exit_marker(folder, 1).read_text() == "143"


def test_the_exit_waits_for_the_runtime_to_read(start, folder):
    process = start("printf", "loss=1")
    log = attempt_log(folder, 1)
    wait_until(lambda: log.exists() and log.read_text())
    assert not exit_marker(folder, 1).exists()
    assert process.communicate() == (b"loss=1", b"")
    assert exit_marker(folder, 1).exists()


@pytest.mark.parametrize(
    "setup",
    [
        "os.closerange(0, 3)",
        "reader, writer = os.pipe(); os.dup2(writer, 1); os.dup2(writer, 2)",
        "os.dup2(os.open('/dev/full', os.O_WRONLY), 1)",
    ],
    ids=["closed", "broken", "full"],
)
def test_a_useless_own_stream_does_not_harm_the_trainer(run, folder, setup):
    setup += "; signal.signal(signal.SIGPIPE, signal.SIG_DFL)"
    assert run("seq", "100000", setup=setup).returncode == 0
    assert len(attempt_log(folder, 1).read_text().splitlines()) == 100_000
    assert exit_marker(folder, 1).read_text() == "0"


@pytest.mark.parametrize("separator", ["\n", " "], ids=["lines", "one long line"])
def test_a_log_that_fills_up_gets_no_exit_marker(run, folder, separator):
    setup = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    )
    result = run("seq", "-s", separator, "100000", setup=setup)

    assert result.returncode == 0
    assert len(result.stdout.split()) == 100_000
    assert result.stderr.count(b"cannot write the log of attempt 1") == 1
    assert b"File too large" in result.stderr
    assert not exit_marker(folder, 1).exists()


def test_training_goes_on_without_a_run_folder(run, folder):
    folder.rmdir()
    result = run("echo", "loss=1")
    assert (result.returncode, result.stdout) == (0, b"loss=1\n")
    assert f"{folder}: No such file or directory" in result.stderr.decode()
