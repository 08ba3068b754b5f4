"""What only a database server can do: be late, restart, refuse a login, and deadlock."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest
from grpc import StatusCode

from katib_api.rpc import results_pb2 as pb
from katib_db_manager import trials
from katib_db_manager.database import Database
from katib_db_manager.server import serve
from katib_db_manager.urls import database_url
from tests.db_manager.conftest import Client, refusal, serving, status_of
from tests.db_manager.servers import SERVERS
from tests.waiting import wait_until


@pytest.fixture(params=SERVERS)
def engine(request):
    return request.param


@pytest.fixture(autouse=True)
def no_password_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    assert "hunter2" not in "".join(map(caplog.handler.format, caplog.get_records("call")))


def test_each_plain_scheme_gets_a_driver(engine, url):
    other = {"postgresql": "postgres", "mysql": "mariadb"}[engine]
    with serving(url) as first, serving(url.replace(engine, other, 1)) as second:
        first.report("1")
        assert second.values() == ["1"]


def test_a_server_may_come_late_and_restart(engine, server_class, caplog):
    with server_class.running() as server, ThreadPoolExecutor(1) as pool:
        url = server.new_url()
        server.stop()
        starting = pool.submit(serve, url, connect_seconds=200)
        wait_until(lambda: f"Waiting up to 200 s for {engine}://" in caplog.text)
        server.start()

        with starting.result() as manager, grpc.insecure_channel(manager.address) as channel:
            client = Client(channel)
            client.report("1")
            server.stop()
            assert client.health() == "NOT_SERVING"
            assert status_of(client.report, "2", batch=1) == StatusCode.UNAVAILABLE

            server.start()
            client.report("2", batch=1)
            assert client.values() == ["1", "2"]


def test_the_wait_for_a_server_ends(server):
    url = server.new_url().replace(server.folder.name, f"{server.folder.name}%2Fabsent")
    assert "did not answer within 0 s" in refusal(url, connect_seconds=0)


def test_dropped_connections_fail_no_call(client, server, url):
    client.report("1")
    assert server.drop_connections(url) > 0
    client.report("2", batch=1)
    assert server.drop_connections(url) > 0
    assert client.values() == ["1", "2"]


@pytest.mark.parametrize(
    "mistake",
    [
        {"DB_PASSWORD": "hunter2"},
        {"DB_PASSWORD": ""},
        {"DB_USER": "stranger"},
        {"KATIB_MYSQL_DB_DATABASE": "absent", "KATIB_POSTGRESQL_DB_DATABASE": "absent"},
    ],
    ids=["wrong password", "no password", "unknown user", "unknown database"],
)
def test_a_refused_login_is_not_waited_for(server, mistake, caplog):
    message = refusal(database_url(None, server.new_database() | mistake))
    assert "Check the user, the password, the database's name" in message
    assert "Waiting" not in caplog.text


def test_an_unknown_option_is_named(url):
    assert "colour" in refusal(f"{url}&colour=blue")


def test_a_password_that_the_server_repeats_is_masked(url):
    before_login, _, place = url.partition("://tuner:")
    url = f"{before_login}://tuner:hunter2@{place.partition('@')[2]}&hunter2=1"
    assert "***" in refusal(url)


@pytest.mark.parametrize("engine", ["postgresql"])
def test_a_database_that_cannot_hold_every_character_is_refused(server):
    url = server.new_url("ENCODING LATIN1 TEMPLATE template0")
    assert "its encoding is LATIN1" in refusal(url)


@pytest.mark.parametrize("engine", ["mysql"])
def test_a_url_with_no_database_is_refused(server):
    variables = server.new_database()
    url = database_url(None, variables).replace(variables["KATIB_MYSQL_DB_DATABASE"], "")
    assert "Add /DATABASE" in refusal(url)


def test_the_loser_of_a_deadlock_starts_over(client, url):
    first, second = (pb.TrialRef(name=name, uid=name) for name in "ab")
    for trial in (first, second):
        client.report(trial=trial)
    both_hold_one = threading.Barrier(2)
    tries = []

    def lock_both(database, one, other):
        def work(connection):
            tries.append(one.uid)
            trials.get_or_create(connection, one, 0)
            if tries.count(one.uid) == 1:
                both_hold_one.wait(60)
            trials.get_or_create(connection, other, 0)

        database.write(work)

    with closing(Database(url)) as database, ThreadPoolExecutor(2) as pool:
        list(pool.map(lock_both, [database] * 2, (first, second), (second, first)))

    assert len(tries) > 2
