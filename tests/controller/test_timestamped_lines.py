import pytest

from katib_controller.trial.timestamped_lines import TimestampedLines

LOG = b"".join(
    b"2030-01-01T00:00:0%d.000000000Z %s\n" % line
    for line in [(1, b"a"), (2, b"b"), (2, b"b"), (2, b""), (3, b"c d")]
)


@pytest.mark.parametrize("cut", range(len(LOG) + 1))
def test_stream_that_breaks_anywhere_gives_each_line_once(cut):
    lines = TimestampedLines()
    before = lines.feed(LOG[:cut])

    since = lines.resume()
    start = LOG.index(since.strftime("%Y-%m-%dT%H:%M:%S").encode()) if since else 0

    assert before + lines.feed(LOG[start:]) == b"a\nb\nb\n\nc d\n"


def test_last_line_with_no_newline_is_held_back():
    lines = TimestampedLines()

    assert lines.feed(b"2030-01-01T00:00:01.000000000Z loss=0.1") == b""
    assert lines.unfinished() == b"loss=0.1"


def test_endless_line_keeps_only_its_end():
    lines = TimestampedLines()
    lines.feed(b"2030-01-01T00:00:01.000000000Z ")
    for _ in range(100):
        lines.feed(b"val_loss=1 " * 10_000)

    line = lines.feed(b"loss=2\n")

    assert len(line) < 2**21 and set(line.split()) == {b"val_loss=1", b"loss=2"}
