"""`katib tensorboard` on a state folder."""

import os
import re
import signal
import socket
import sqlite3
import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect

from katib_db_manager.tables import points
from tests.export.conftest import WRITE_EVENTS, Board, gated, until_equal
from tests.scenarios.manifests import container, replica, tfjob
from tests.ui.conftest import chromium, watched_page
from tests.waiting import wait_until


def start(katib, name="search", *flags):
    return Board(katib.start("tensorboard", name, "--port=0", *flags))


def start_run(katib, obj):
    run = katib.start("run", katib.write(obj))
    wait_until(lambda: katib.start("describe", obj["metadata"]["name"]).wait() == 0)
    return run


def test_browser_shows_curves_and_hyperparameters_and_follows_the_search(katib):
    run = start_run(katib, gated("echo loss=9; echo loss=0.$1", "echo loss=7", ["125", "375"]))
    # Or it would say that there are no trials so far.
    wait_until(lambda: [*katib.folder.glob(".katib/trials/default/*")])
    board = start(katib)
    (first,) = wait_until(lambda: board.curves("loss"))
    x = board.table()[first]["x"]
    board.until_curves("loss", {first: [(1, 9), (2, float(f"0.{x}"))]})
    until_equal(lambda: board.table()[first]["state"], "Running")

    with (
        chromium() as browser,
        watched_page(browser, viewport={"width": 1500, "height": 900}) as page,
    ):
        page.clock.install()
        page.goto(board.link)
        curve = page.locator("scalar-card", has=page.get_by_title("loss", exact=True)).first
        expect(curve.locator("tb-data-table-content-row", has_text=first)).to_contain_text(f"0.{x}")
        page.get_by_role("tab", name="hparams").click()
        expect(page.get_by_role("row", name=re.compile(f"{first}.* Running {x} "))).to_be_visible()

        for value in ("125", "375"):
            (katib.folder / f"open-{value}").touch()
        katib.finish(run, 0)
        wait_until(lambda: len(board.curves("result/loss")) == 2)
        wait_until(lambda: any(row["best"] and row["x"] == "125" for row in board.table().values()))
        page.clock.fast_forward(31_000)  # The page reloads by itself.

        for cells in ("Succeeded 125 true 0.12500", "Succeeded 375 false 0.37500"):
            expect(page.get_by_role("row", name=cells)).to_be_visible()
        page.get_by_role("tab", name="time series").click()
        last_point = curve.locator("tb-data-table-content-row", has_text=first).locator(
            "tb-data-table-content-cell"
        )
        expect(last_point).to_contain_text([first, "7", "3"])
    assert board.stop() == ""


def test_it_is_private_and_leaves_nothing_behind(finished):
    (temporary := finished.folder / "temporary").mkdir()
    finished.environment["TMPDIR"] = str(temporary)
    board = start(finished)
    wait_until(board.table)
    url = board.http.base_url

    assert url.host == "127.0.0.1"
    assert board.http.get("data/runs", headers={"Host": "rebound.example"}).status_code == 421
    assert board.stop(signal.SIGTERM) == ""
    assert list(temporary.iterdir()) == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((url.host, url.port))


def test_it_outlasts_a_database_outage_and_a_deletion(finished):
    def rename(old, new):
        with closing(sqlite3.connect(finished.folder / ".katib" / "metrics.db")) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    rename(points.name, "away")
    board = start(finished)

    assert "DB manager" in board.until_said("catches up when it can")
    assert board.table()[finished.trials["2"]]["result/accuracy"] == 0.75
    assert board.curves("accuracy") == {}

    rename("away", points.name)
    board.until_said("search can be read again")
    # One refresh reads as many finished trials as it has time for.
    until_equal(lambda: len(board.curves("accuracy")), 3)

    finished("delete", "search")
    board.until_said("has been deleted")
    assert len(board.curves("accuracy")) == 3
    board.stop()


def test_job_shows_what_it_prints_and_its_own_event_files(katib):
    (katib.folder / "write.py").write_text(WRITE_EVENTS)
    write = f"{sys.executable} write.py"
    katib.finish(katib.start_program([*write.split(), "9", "logs"]), 0)
    for earlier in (katib.folder / "logs").iterdir():
        os.utime(earlier, (1e9, 1e9))
    script = f"""
        echo "Epoch 1, Train loss: 0.5, Val loss: 0.75"; {write} 0.25 logs /scratch/train
        until [ -e open ]; do sleep 0.05; done
        echo "Epoch 2, Train loss: 0.25, Val loss: 0.5"; printf "accuracy=0.875"
    """
    trainer = container(script, volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}])
    job = tfjob("job", Worker=replica(trainer, volumes=[{"name": "scratch", "emptyDir": {}}]))
    run, output = start_run(katib, job), "output of job-worker-0"
    board = start(katib, "job")

    board.until_curves("printed once/Val loss", {output: [(1, 0.75)]})
    board.until_curves("loss", {"logs": [(7, 0.25)], "job-worker-0/scratch/train": [(7, 0.25)]})
    (katib.folder / "open").touch()
    katib.finish(run, 0)

    board.until_curves("printed once/accuracy", {output: [(1, 0.875)]})
    assert board.curves("Train loss") == {output: [(1, 0.5), (2, 0.25)]}
    board.stop()


def test_job_without_values_says_so(katib):
    katib("run", katib.write(tfjob("job", Worker=replica("echo hello"))))
    board = start(katib, "job")

    assert "no event file was found, and its output has no metric" in board.until_said("nothing")
    board.stop()


def test_wrong_name_or_taken_port_is_refused(finished):
    assert "Did you mean search?" in finished("tensorboard", "serch", expect=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            "already in use" in finished("tensorboard", "search", f"--port={port}", expect=2).stderr
        )
