import errno
import os
import select
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from katib_controller.local.invocation import Invocation
from katib_controller.local.output import Log, Stream
from katib_controller.local.process import Process
from katib_controller.local.watchdog import Watchdog
from tests.waiting import eventually


@pytest.fixture
def start(tmp_path):
    with closing(Watchdog()) as watchdog, (tmp_path / "log").open("wb") as log:

        def start(script):
            invocation = Invocation(["sh", "-c", script], dict(os.environ), tmp_path)
            return Process(invocation, log, watchdog)

        start.log = log
        yield start


@pytest.mark.parametrize(("end", "log"), [("exit", "loss=0.1\n"), ("kill -9 $$", "loss=0.1")])
async def test_a_line_cut_by_a_kill_is_not_made_to_look_whole(start, tmp_path, end, log):
    await start(f"printf loss=0.1; {end}").wait()

    assert (tmp_path / "log").read_text() == log


async def test_a_child_may_pass_on_output_after_the_exit(start, tmp_path):
    slow_tee = "while kill -0 $$; do sleep 0.01; done 2>&-; tee copy"

    await start(f"mkfifo pipe; ({slow_tee}) < pipe & exec > pipe; echo loss=0.1").wait()

    assert (tmp_path / "log").read_text() == "loss=0.1\n"


async def test_a_line_that_a_child_is_still_writing_is_left_out(start, tmp_path):
    child = "while kill -0 $$; do sleep 0.01; done 2>&-; sleep 0.1; printf loss=0.12; sleep 100"

    await start(f"({child}) & echo loss=9").wait()

    assert (tmp_path / "log").read_text() == "loss=9\n"


OUT, ERR = 0, 1


@pytest.mark.parametrize(
    ("writes", "so_far", "at_the_end"),
    [
        ([(ERR, b"\ra=1\ra=2")], b"\ra=1\r", b"a=2\n"),
        ([(ERR, b"a=1\r")], b"a=1\r", b"\n"),
        ([(ERR, b"a=1\x1b[1Ga=2")], b"a=1\x1b[1G", b"a=2\n"),
        ([(OUT, b"a=1\ra=0."), (ERR, b"x\n"), (OUT, b"25")], b"a=1\rx\n", b"a=0.25\n"),
        # Another stream's newline must not make a frame the last, nor its line hide the last.
        ([(ERR, b"a=1\ra=2"), (OUT, b"\n"), (OUT, b" \nx\n")], b"a=1\rx\n", b"a=2\n"),
        ([(OUT, b"a=1\r"), (ERR, b"x\n"), (OUT, b"\n")], b"a=1\rx\na=1\r\n", b""),
        ([(OUT, b"a=1\r"), (ERR, b"x\n")], b"a=1\rx\n", b"a=1\r\n"),
        ([(OUT, b"a=1\r"), (OUT, b"\n"), (ERR, b"\n")], b"a=1\r\n\n", b""),
    ],
)
async def test_frames_reach_the_log_as_they_are_finished(tmp_path, writes, so_far, at_the_end):
    with (tmp_path / "log").open("wb") as file:
        log, pipes = Log(file, lambda: None), [os.pipe(), os.pipe()]
        streams = [Stream(os.fdopen(ours, "rb"), log) for ours, _ in pipes]
        for number, output in writes:
            ours, theirs = pipes[number]
            os.write(theirs, output)
            await eventually(partial(is_empty, ours), interval=0)
        assert (tmp_path / "log").read_bytes() == so_far

        for stream, (_, theirs) in zip(streams, pipes, strict=True):
            os.close(theirs)
            stream.before_kill()
            stream.end_line()
    assert (tmp_path / "log").read_bytes() == so_far + at_the_end


def is_empty(pipe):
    return not select.select([pipe], [], [], 0)[0]


@pytest.mark.skipif(sys.platform != "linux", reason="handlers are found in /proc")
@pytest.mark.parametrize(
    ("script", "is_in_doubt"),
    [("true", False), ("exit 1", False), ("trap 'exit 0' TERM", True), ("kill $$", True)],
)
async def test_only_an_end_that_a_signal_could_explain_is_in_doubt(start, script, is_in_doubt):
    process = start(script)
    await process.wait()

    assert process.may_have_been_stopped == is_in_doubt


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
@pytest.mark.parametrize("is_freed", [True, False])
async def test_output_waits_for_disk_space_and_the_trainer_does_not(start, tmp_path, is_freed):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        os.dup2(full.fileno(), start.log.fileno())
    process = start("seq 100000; touch printed; until [ -e gate ]; do sleep 0.05; done")
    await eventually((tmp_path / "printed").exists)
    assert process.log_failure.errno == errno.ENOSPC
    if is_freed:
        with (tmp_path / "log").open("wb") as file:
            os.dup2(file.fileno(), start.log.fileno())
    (tmp_path / "gate").touch()

    assert await process.wait() == 0
    assert (process.log_failure is None) == is_freed
    assert len((tmp_path / "log").read_text().split()) == (100_000 if is_freed else 0)


@pytest.mark.skipif(sys.platform != "linux", reason="it is found in /proc")
def test_a_trainer_that_the_watchdog_was_not_yet_told_of_is_ended():
    watchdog = Watchdog()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        options = {"start_new_session": True, "pass_fds": [watchdog.before_start()]}
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **options) as trainer:
            watchdog.close()

            assert (trainer.wait(60), bystander.poll()) == (-9, None)
