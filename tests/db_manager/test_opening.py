import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import grpc
import pytest
from grpc import StatusCode

from katib_api.rpc.serving import CannotListen
from katib_db_manager.database import Database
from katib_db_manager.server import serve
from tests.db_manager.conftest import Client, refusal, serving, status_of
from tests.db_manager.servers import run_sql


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.db"


def python(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", f"import sys\n{code}", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def test_a_missing_folder_is_made(tmp_path):
    with serving(f"sqlite:///{tmp_path}/a b/c/results.db") as client:
        assert client.health() == "SERVING"
    assert (tmp_path / "a b" / "c" / "results.db").exists()


def test_sqlite_is_set_up_to_be_durable(path):
    database = Database(f"sqlite:///{path}")
    with database.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    database.close()


def test_an_acknowledged_report_survives_a_killed_server(path):
    code = (
        "from katib_db_manager.server import serve\n"
        "server = serve(sys.argv[1]); print(server.address, flush=True); input()"
    )
    with python(code, f"sqlite:///{path}") as server:
        with grpc.insecure_channel(server.stdout.readline().strip()) as channel:
            Client(channel).report("1")
        server.kill()

    with serving(f"sqlite:///{path}") as client:
        client.report("2", batch=1)
        assert client.values() == ["1", "2"]


def test_processes_can_make_one_database_at_once(new_url):
    code = (
        "from katib_db_manager.database import Database\n"
        "for url in sys.stdin: Database(url.strip()).close(); print('opened', flush=True)"
    )
    with ExitStack() as stack:
        processes = [stack.enter_context(python(code)) for _ in range(3)]
        for _ in range(8):
            url = new_url()
            for process in processes:
                print(url, file=process.stdin, flush=True)
            assert [process.stdout.readline() for process in processes] == ["opened\n"] * 3


def test_a_new_or_current_schema_needs_no_alembic(path):
    code = (
        "from katib_db_manager.server import serve\n"
        "serve(sys.argv[1]).stop(); print('alembic' in sys.modules)"
    )
    for _ in range(2):
        assert python(code, f"sqlite:///{path}").communicate()[0] == "False\n"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("results.db", "cannot be read"),
        ("user:hunter2@127.0.0.1/db", "cannot be read"),
        ("postgresql://user:hunter2/db", "cannot be read"),
        ("postgresql://user:a@hunter2@127.0.0.1/db", "percent-encoded"),
        ("postgresql://user:a@hunter2?b@127.0.0.1/db", "percent-encoded"),
        ("mysql+nosuch://user:hunter2@127.0.0.1/db", "mysql+nosuch is not a known driver"),
        ("nosuch://user:hunter2@127.0.0.1/db", "nosuch is not a known kind of database"),
        ("postgresql+asyncpg://user:hunter2@127.0.0.1/db", "Name a blocking one"),
        ("sqlite://", "names no file"),
        ("sqlite:///:memory:", "names no file"),
        ("sqlite://folder/results.db", "names no file"),
        ("sqlite:///file::memory:?uri=true", "file: URIs are not supported"),
    ],
)
def test_a_bad_url(url, cause):
    assert cause in refusal(url)


def test_a_missing_driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "pg8000", None)
    url = "postgresql+pg8000://user:hunter2@127.0.0.1/db"
    assert "The driver for postgresql+pg8000 is missing" in refusal(url)


def test_a_folder_that_cannot_be_made(path):
    path.touch()
    assert f"Cannot make the database's folder {path}" in refusal(f"sqlite:///{path}/results.db")


def test_a_folder_that_is_not_writable(path, monkeypatch):
    path.parent.chmod(0o555)
    if os.geteuid() == 0:  # Modes do not bind root.
        monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    assert f"{path.parent} is not writable" in refusal(f"sqlite:///{path}")


def test_a_folder_in_place_of_the_file(tmp_path):
    assert "unable to open database file" in refusal(f"sqlite:///{tmp_path}")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:-4096] + b"\xff" * 4096,
    ],
    ids=["overwritten", "cut short", "one bad page"],
)
def test_a_damaged_file_is_left_as_it_is(path, damage):
    with serving(f"sqlite:///{path}") as client:
        client.report(*["0.5"] * 5000)
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)

    message = refusal(f"sqlite:///{path}")

    assert str(path) in message
    assert "is damaged" in message
    assert path.read_bytes() == damaged


def test_a_schema_from_a_newer_release_is_left_as_it_is(path):
    Database(f"sqlite:///{path}").close()
    run_sql(f"sqlite:///{path}", "UPDATE pykatib_schema_version SET version_num = '9999'")
    before = path.read_bytes()
    assert "schema 9999, from a newer release" in refusal(f"sqlite:///{path}")
    assert path.read_bytes() == before


def test_the_file_is_closed_when_the_port_is_taken(path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(CannotListen):
        serve(f"sqlite:///{path}", port=taken.getsockname()[1])
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("engine", ["sqlite"])
def test_health_answers_to_katibs_names_and_ours(client):
    for name in ("", "grpc.health.v1.Health", "api.v1.beta1.DBManager", "pykatib.v1.Results"):
        assert client.health(name) == "SERVING"
    assert status_of(client.health, "other") == StatusCode.NOT_FOUND


def test_a_database_that_fails_shows_in_health_and_in_every_call_until_it_is_back(client, sql):
    sql("ALTER TABLE pykatib_trials RENAME TO elsewhere")
    assert client.health() == "NOT_SERVING"
    for call in (client.report, client.attempts, client.points, client.logs, client.delete):
        assert status_of(call) == StatusCode.UNAVAILABLE
    for call in (client.katib_report, client.katib_get, client.katib_delete):
        assert status_of(call) == StatusCode.UNAVAILABLE

    sql("ALTER TABLE elsewhere RENAME TO pykatib_trials")
    assert client.health() == "SERVING"
