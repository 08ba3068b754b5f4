"""Copying Katib's table, from each server into each engine of ours."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from katib_api.rpc.results_pb2 import ImportObservationsRequest
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_db_manager.database import parse_url
from katib_db_manager.errors import DatabaseError
from katib_db_manager.katib_table import KatibTable, Row
from katib_db_manager.server import serve
from pykatib._admin.migration import metrics
from pykatib._admin.migration.executor import Executor
from pykatib._admin.migration.katibs_database import TableReader
from tests.db_manager.conftest import TRIAL, Client, status_of
from tests.db_manager.servers import SERVERS
from tests.katib_shapes import add_rows, all_rows, create_table

on_servers = pytest.mark.parametrize("engine", SERVERS)


def trial(name, namespace="team", **status):
    metadata = {"name": name, "namespace": namespace, "uid": f"{namespace}/{name}"}
    return {"metadata": metadata, "status": status}


class Interrupted(Exception):
    pass


class Move:
    """Our tables are in Katib's own database, as under the overlays."""

    def __init__(self, url, address, client):
        self.url, self.address, self.ours = url, address, client
        self.said, self.pages = [], []

    async def copy(self, *trials, stop_after=None):
        self.said, self.pages = [], []
        steps = Executor(None, is_dry_run=False, say=self.said.append)
        with closing(KatibTable(parse_url(self.url))) as table, ThreadPoolExecutor(1) as thread:
            plan = metrics.Plan.of(trials, table.row_ranges())
            plan.describe(steps)
            async with grpc.aio.insecure_channel(self.address) as channel:
                source = self._counting(TableReader(table, thread), stop_after)
                await metrics.copy_rows(steps, plan, source, ResultsStub(channel))

    def _counting(self, reader, stop_after):
        pages = self.pages

        class Counting:
            async def read(self, reading):
                if len(pages) == stop_after:
                    raise Interrupted
                pages.append(await reader.read(reading))
                return pages[-1]

        return Counting()


@pytest.fixture
def move(url, monkeypatch):
    monkeypatch.setattr(metrics, "PAGE_ROWS", 3)
    create_table(url)
    with serve(url) as server, grpc.insecure_channel(server.address) as channel:
        yield Move(url, server.address, Client(channel))


@on_servers
async def test_each_row_comes_over_once_however_often_the_copy_is_cut_short_or_repeated(move, url):
    add_rows(url, "a", "0.5", "0.5")
    add_rows(url, "b", "7", "密 nan", time="2024-01-31 12:00:00.25")
    add_rows(url, "a", "0.7", "0.5", time=None)
    add_rows(url, "a", "0.1")
    before = all_rows(url)

    with pytest.raises(Interrupted):
        await move.copy(trial("a"), trial("b"), stop_after=1)
    assert move.ours.katib_values("a") == ["0.5", "0.5"]
    await move.copy(trial("a"), trial("b"))
    assert "rows copied: 4" in move.said
    await move.copy(trial("a"), trial("b"))
    assert move.pages == []
    assert all_rows(url) == before
    add_rows(url, "a", "0.5")
    await move.copy(trial("a"), trial("b"))

    assert [len(page) for page in move.pages] == [1]
    expected = ["0.5", "0.5", "0.7", "0.5", "0.1", "0.5"]
    assert move.ours.values(uid="team/a") == move.ours.katib_values("a") == expected
    assert move.ours.katib_get("a")[0] == ("0001-01-01T00:00:00Z", "loss", "0.5")
    assert move.ours.katib_get("b")[1] == ("2024-01-31T12:00:00.25Z", "loss", "密 nan")


@on_servers
async def test_rows_that_are_not_surely_one_trials_stay_behind(move, url):
    for name in ("twin", "gone", "rerun", "kept"):
        add_rows(url, name, "1", "2")

    await move.copy(trial("twin"), trial("twin", "other"), trial("rerun", reruns=1), trial("kept"))

    found = [move.ours.katib_values(name) for name in ("twin", "gone", "rerun", "kept")]
    assert found == [[], [], [], ["1", "2"]]
    assert move.said[0].endswith("belong to a Trial: 2")
    assert move.said[1].endswith("stay behind: 4")
    assert "the rows of twin stay behind" in move.said[2]


@on_servers
def test_a_database_that_is_not_katibs_is_named_without_its_password(url):
    with closing(KatibTable(parse_url(url))) as table, pytest.raises(DatabaseError) as raised:
        table.row_ranges()
    assert "observation_logs" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_imported_rows_come_before_those_reported_to_us_in_the_same_second(client):
    def send(*ids):
        rows = [Row(id=n, metric="loss", value=str(n), time_micros=10**6) for n in ids]
        return client.results.ImportObservations(ImportObservationsRequest(trial=TRIAL, rows=rows))

    client.katib_report(("1970-01-01T00:00:01Z", "loss", "last"))

    replies = [send(), send(2, 9), send(9, 10), send(2)]
    assert [reply.last_id for reply in replies] == [0, 9, 10, 10]
    assert client.values() == client.katib_values() == ["2", "9", "10", "last"]
    assert status_of(send, 12, 11) == grpc.StatusCode.INVALID_ARGUMENT
