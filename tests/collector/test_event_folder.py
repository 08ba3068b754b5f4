import os
import time

import pytest

from katib_api.metrics.scoring import score
from katib_collector.events import EventFolder
from tests.collector.event_bytes import append, scalar

START = time.time() - 100


def follow(root, start=START, next_start=None):
    return EventFolder(
        root, ["loss"], int(start * 1e6), lambda: next_start and int(next_start * 1e6)
    )


def values(chunks):
    return [value for points in chunks for _, value, _, _ in points]


def warnings(folder):
    return " ".join(folder.describe().warnings)


def last_written(file, at):
    os.utime(file, (at, at))


def test_files_and_folders_are_followed_as_they_appear_and_grow(tmp_path):
    root = tmp_path / "logs"
    folder = follow(root)
    assert values(folder.read()) == []

    second = scalar("loss", 2)
    append(root / "train", scalar("loss", 1), second[:20])
    assert values(folder.read()) == ["1.0"]
    assert values(folder.read()) == []

    append(root / "train", second[20:])
    append(root / "train", scalar("loss", 3), name="events.out.tfevents.2.host")
    append(root / "validation", scalar("loss", 4))
    assert values(folder.finish()) == ["2.0", "3.0", "4.0"]
    assert warnings(folder) == ""


def test_other_files_are_left_alone(tmp_path):
    append(tmp_path, scalar("loss", 1))
    for name in ("model.ckpt.index", "host.xplane.pb", "events.out.tfevents.1.profile-empty"):
        append(tmp_path / "plugins", scalar("loss", 9), name=name)
    os.mkfifo(tmp_path / "pipe.tfevents")
    folder = follow(tmp_path)
    assert values(folder.finish()) == ["1.0"]
    assert warnings(folder) == ""


@pytest.mark.parametrize(("name", "finding"), [("", "none was found"), ("gone", "no such folder")])
def test_an_empty_or_missing_folder_is_named(tmp_path, name, finding):
    folder = follow(tmp_path / name)
    assert values(folder.finish()) == []
    scored = score([folder.describe()], ["loss"], "min")
    assert scored.reason == "MetricsUnavailable"
    assert f"{tmp_path / name} ({finding})" in scored.message


@pytest.mark.parametrize("age", [1, 86_400])
def test_files_from_before_the_attempt_do_not_count(tmp_path, age):
    left = append(tmp_path, scalar("loss", 1, at=START - age))
    last_written(left, START - age)
    folder = follow(tmp_path)
    assert values(folder.finish()) == []
    assert str(left) in warnings(folder)


def test_a_file_that_attempts_share_is_divided_by_date(tmp_path):
    append(tmp_path, *(scalar("loss", n, at=START + n) for n in (-1, 1, 2, 11)))
    first = follow(tmp_path, START, next_start=START + 10)
    second = follow(tmp_path, START + 10)
    assert values(first.finish()) == ["1.0", "2.0"]
    assert values(second.finish()) == ["11.0"]
    assert "before this attempt" in warnings(second)


@pytest.mark.parametrize("date", [0, 1_700_000_000])
def test_a_trainer_that_dates_events_by_its_own_clock_is_scored(tmp_path, date):
    append(tmp_path, scalar("loss", 1, at=date), scalar("loss", 2, at=date))
    folder = follow(tmp_path)
    assert values(folder.finish()) == ["1.0", "2.0"]
    assert "dated before the trainer started" in warnings(folder)
    assert "left out" not in warnings(folder)


def test_old_events_that_a_trainer_copies_beside_its_own_do_not_count(tmp_path):
    append(tmp_path / "pretrained", scalar("loss", 1, at=START - 5000))
    append(tmp_path, scalar("loss", 2))
    assert values(follow(tmp_path).finish()) == ["2.0"]


def test_a_file_that_is_written_anew_is_read_from_its_start(tmp_path):
    file = append(tmp_path, scalar("loss", 1))
    folder = follow(tmp_path)
    assert values(folder.read()) == ["1.0"]
    file.write_bytes(scalar("loss", 2) + scalar("loss", 3))
    assert values(folder.read()) == ["2.0", "3.0"]
    file.unlink()
    assert values(folder.finish()) == []
    assert warnings(folder) == ""


def test_an_unreadable_file_is_named_until_it_can_be_read(tmp_path):
    # Unlike a mode of 000, a link to itself stops root too.
    file = tmp_path / "events.out.tfevents.1.host"
    file.symlink_to(file)
    append(tmp_path / "other", scalar("loss", 1))
    folder = follow(tmp_path)
    assert values(folder.read()) == ["1.0"]
    assert f"Could not read {file}" in warnings(folder)

    file.unlink()
    append(tmp_path, scalar("loss", 2))
    assert values(folder.read()) == ["2.0"]
    assert warnings(folder) == ""


def test_a_folder_name_that_is_not_utf8(tmp_path):
    append(tmp_path / os.fsdecode(b"caf\xe9"), scalar("loss", 1))
    folder = follow(tmp_path)
    assert values(folder.finish()) == ["1.0"]
    assert folder.describe().series[0].folder == r"caf\xe9"
