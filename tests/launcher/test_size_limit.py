"""The log's size is limited with no sidecar to help, and what is missing can be told."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from katib_api.jobs.pod_layout import exit_marker
from katib_collector.log_segments import LogReader
from katib_collector.text import TextReader
from tests.launcher.conftest import SMALL_MIB, python
from tests.waiting import wait_until

# The launcher's buffers do not shrink with its limits: the newest segment and each unfinished line
# may be longer by one.
LIMIT = 256 * SMALL_MIB + 3 * 64 * 1024


@pytest.fixture
def launcher(small_launcher):
    return small_launcher


def disk_usage(folder):
    total = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def kept(folder, number=1):
    """The offset at which what is left of a log begins, and all from there."""
    outputs = list(LogReader(folder, number, 0).read())
    return outputs[0].offset, b"".join(output.data for output in outputs)


def test_only_the_end_is_kept_and_it_begins_with_a_line(run, folder):
    printed = run("seq", "1000000").stdout

    offset, rest = kept(folder)
    assert len(printed) > 3 * LIMIT and LIMIT / 2 < disk_usage(folder) < LIMIT
    assert rest == printed[offset:] and printed[:offset].endswith(b"\n")
    assert exit_marker(folder, 1).read_text() == "0"


def test_the_limit_is_for_all_attempts_and_each_still_tells_its_length(run, folder):
    printed = [run("seq", "200000").stdout for _ in range(4)]

    assert disk_usage(folder) < LIMIT
    assert kept(folder, 1) == (len(printed[0]), b"")
    assert kept(folder, 4) == (0, printed[3])


@pytest.mark.parametrize("frame", [r"\rloss=0.1 ", r"\x1b[2K\x1b[1Gloss=0.1 ", "."])
def test_an_endless_line_takes_bounded_space(start, folder, frame):
    script = f"sys.stdout.write('{frame}' * (10**7 // len('{frame}'))); sys.stdout.flush()"
    process = start(
        *python(f"{script}; open('done', 'w'); input()"), cwd=folder, stdout=subprocess.DEVNULL
    )
    wait_until((folder / "done").exists)

    descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
    assert sum(map(size_if_unnamed, descriptors)) + disk_usage(folder) < LIMIT


def size_if_unnamed(descriptor):
    with suppress(FileNotFoundError):
        if (status := descriptor.stat()).st_nlink == 0:
            return status.st_size
    return 0


def values(folder):
    return [point.value for point in TextReader(["loss"]).feed(kept(folder)[1])]


def test_a_long_bar_is_kept_whole_in_segments(run, folder):
    printed = run(*python(r"print(''.join('\rloss=%d' % n for n in range(100_000)))")).stdout

    assert kept(folder) == (0, printed)
    assert len(list(folder.glob("*.log.*"))) > 2


@pytest.mark.parametrize("item", ["loss = %d ", "loss=%d.5,", "'loss': %d, "])
def test_a_line_that_is_too_long_is_broken_between_items(run, folder, item):
    run(*python(f"print(''.join({item!r} % n for n in range(40_000)))"))

    assert kept(folder)[1].count(b"\n") > 2
    assert [int(float(value)) for value in values(folder)] == list(range(40_000))
