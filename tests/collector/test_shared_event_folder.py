"""Which event files are a trial's own."""

import time

import pytest

from katib_collector.events import EventFolder
from tests.collector.event_bytes import append, scalar


def read(root, **options):
    folder = EventFolder(root, ["loss"], int((time.time() - 100) * 1e6), trial="s-1", **options)
    values = [value for points in folder.finish() for _, value, _, _ in points]
    return values, [series.folder for series in folder.describe().series]


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(
    ("own", "folder"),
    [
        ("s-1", "."),
        ("s-1/eval", "eval"),
        ("fit/run-s-1/eval", "fit/run/eval"),
        ("s-1_eval", "eval"),
    ],
)
def test_only_the_folder_named_after_the_trial_counts(tmp_path, own, folder, is_shared):
    append(tmp_path / own, scalar("loss", 1))
    for other in ("s-10", "as-1", "s-2/eval", ""):
        append(tmp_path / other, scalar("loss", 2))

    assert read(tmp_path, is_shared=is_shared) == (["1.0"], [folder])


def test_in_a_shared_folder_the_pods_name_tells_whose_a_file_is(tmp_path):
    for value, host in enumerate(["s-1-worker-0", "s-2-worker-0", "node"]):
        append(tmp_path, scalar("loss", value), name=f"events.out.tfevents.1.{host}.7.0.v2")

    assert read(tmp_path, is_shared=True)[0] == ["0.0"]


def test_copied_events_are_no_result_for_a_trainer_that_reports_other_tags(tmp_path):
    append(tmp_path / "pretrained", scalar("loss", 1, at=time.time() - 5000))
    append(tmp_path, scalar("accuracy", 2))

    assert read(tmp_path)[0] == []
