import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_collector import scrape_file
from katib_collector.prometheus import ScrapeReader
from katib_collector.scrape_file import ScrapeFile, ScrapeWriter

METRICS = ["loss", "accuracy"]
values = st.sampled_from(["0", "0.0", "-1", "0.25", "0.5", "0.75", "2", "NaN", "+Inf"])


def follow(path):
    return ScrapeFile(path, lambda: ScrapeReader(METRICS, 8080, "/metrics"))


def points(file):
    return [point.value for points in file.read() for point in points]


def result(file):
    points(file)
    series = sorted(file.describe().series, key=lambda each: each.metric)
    return [(s.metric, s.HasField("min"), s.min, s.max, s.latest) for s in series if s.count]


def size_on_disk(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_a_scrape_like_the_last_takes_no_space(tmp_path):
    writer = ScrapeWriter(tmp_path / "scraped", METRICS)
    writer.add({"loss": "0.5"})
    before = size_on_disk(tmp_path)
    writer.add({"loss": "0.5"})
    assert size_on_disk(tmp_path) == before


def test_the_size_is_bounded_and_a_reader_that_keeps_up_misses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(scrape_file, "FULL_BYTES", 1000)
    writer, live = ScrapeWriter(tmp_path / "scraped", METRICS), follow(tmp_path / "scraped")
    for step in range(1, 300):
        writer.add({"loss": str(step)})
        assert points(live) == [str(step)]

    assert size_on_disk(tmp_path) < 1500
    late = follow(writer.path)
    assert result(late) == [("loss", True, 1, 299, "299")]
    assert "the curve may lack later points" in late.describe().warnings[-1]


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    st.lists(st.fixed_dictionaries({"loss": values, "accuracy": values}), max_size=15),
    st.integers(1, 200),
)
def test_a_full_file_changes_no_result_whenever_the_sidecar_restarts(scrapes, limit):
    with tempfile.TemporaryDirectory() as folder:
        whole, thinned = Path(folder, "whole"), Path(folder, "thinned")
        writer = ScrapeWriter(whole, METRICS)
        for scrape in scrapes:
            writer.add(scrape)
            with patch.object(scrape_file, "FULL_BYTES", limit):
                ScrapeWriter(thinned, METRICS).add(scrape)
        assert result(follow(thinned)) == result(follow(whole))


@pytest.mark.parametrize("limit", [10, 1000])
def test_a_line_that_a_crash_cut_short_does_not_take_the_next_along(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(scrape_file, "FULL_BYTES", limit)
    path = tmp_path / "scraped"
    path.write_text('{"loss": "0.5", "timestamp": 1}\n{"loss": "0.2')
    restarted = ScrapeWriter(path, METRICS)
    restarted.add({"loss": "0.25"})
    restarted.add({"loss": "0.25"})
    assert points(follow(path)) == ["0.5", "0.25"]
