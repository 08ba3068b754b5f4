import os

import pytest

from katib_api.jobs import pod_layout
from katib_api.metrics.file_baseline import Baseline
from katib_collector.metrics_file import MetricsFile
from katib_collector.text import TextReader
from tests.waiting import wait_until


@pytest.fixture
def file(tmp_path):
    return tmp_path / "metrics.log"


@pytest.fixture
def begin(file, tmp_path):
    def begin(number=1):
        pod_layout.file_baseline(tmp_path, number).write_bytes(Baseline.of(file).encode())
        return MetricsFile(file, lambda: TextReader(["loss"]), tmp_path, number)

    return begin


def append(file, text):
    with file.open("a") as opened:
        opened.write(text)


def values(followed, whole=True):
    return [p.value for points in followed.finish(last_line_is_whole=whole) for p in points]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("loss=1\nloss=2\n", ["2"]),
        ("loss=3\n", ["3"]),
        ("loss=3\nloss=4\n", ["3", "4"]),
        ("loss=1\n", ["1"]),
        ("", []),
    ],
)
def test_only_what_the_attempt_wrote_counts(file, begin, content, expected):
    file.write_text("loss=1\n")
    os.utime(file, (1, 1))
    followed = begin()
    assert not list(followed.read())
    file.write_text(content)
    assert values(followed) == expected


def test_late_reading_stops_where_the_next_attempt_began(file, begin):
    first = begin()
    append(file, "loss=1\nloss=0.")
    second = begin(2)
    append(file, "loss=3")
    assert (values(first, whole=False), values(second)) == (["1"], ["3"])


def test_late_reading_takes_nothing_from_an_attempt_that_replaced_the_file(file, begin):
    first = begin()
    append(file, "loss=1\n")
    begin(2)
    file.write_text("loss=2\nloss=3\n")
    assert values(first) == []
    assert "A later attempt replaced" in first.describe().warnings[0]


@pytest.mark.parametrize(
    ("make", "words"),
    [(lambda _: None, "no such file"), (lambda f: f.touch(), "empty"), (os.mkfifo, "regular")],
)
def test_source_says_why_there_is_nothing(file, begin, make, words):
    followed = begin()
    make(file)
    assert values(followed) == []
    assert words in followed.describe().source.removeprefix(f"the file {file}")


def test_points_stream_and_a_rewrite_takes_them_back(file, pod, db_manager, start_thread):
    start_thread(f"--file={file}")
    pod.begin_attempt()
    pod.print("loss=0\n")
    append(file, "loss=1\n")
    wait_until(lambda: db_manager.values() == ["1"])

    file.write_text("loss=2\nloss=3")
    pod.exit()

    (attempt,) = db_manager.wait_until_closed()
    assert (db_manager.values(), attempt.series[0].min) == (["2", "3"], 2)
    assert db_manager.logs()[0].tail == b"loss=0\n"
