import subprocess
import sys

import pytest

from katib_db_manager.database import parse_url
from katib_db_manager.errors import DatabaseError
from katib_db_manager.urls import database_url
from tests.db_manager.servers import PASSWORD

BOTH = {"KATIB_DATABASE_URL": "sqlite:///variable.db\n", "DB_NAME": "mysql"}


@pytest.mark.parametrize(
    ("given", "environment", "expected"),
    [
        ("sqlite:///flag.db", BOTH, "sqlite:///flag.db"),
        (None, BOTH, "sqlite:///variable.db"),
        (None, {"DB_NAME": "mysql"}, "mysql://root:@katib-mysql:3306/katib"),
        (
            None,
            {"DB_NAME": "postgres", "DB_USER": "", "KATIB_DATABASE_URL": ""},
            "postgresql://katib:@katib-postgres:5432/katib?sslmode=disable",
        ),
        (None, {"DB_NAME": "", "DB_USER": "ada"}, "sqlite:///metrics.db"),
    ],
)
def test_precedence_and_katibs_defaults(given, environment, expected):
    assert database_url(given, environment) == expected


@pytest.mark.parametrize("host", ["db.example", "::1"])
@pytest.mark.parametrize(
    ("engine", "prefix"), [("mysql", "KATIB_MYSQL_DB"), ("postgres", "KATIB_POSTGRESQL_DB")]
)
def test_every_variable_arrives_unchanged(engine, prefix, host):
    environment = {
        "DB_NAME": engine,
        "DB_USER": "ada@team",
        "DB_PASSWORD": f"{PASSWORD}\n",
        f"{prefix}_HOST": host,
        f"{prefix}_PORT": "1234",
        f"{prefix}_DATABASE": "my %41 results?",
        "KATIB_POSTGRESQL_SSL_MODE": "require",
    }
    url = parse_url(database_url(None, environment))

    assert (url.username, url.password) == ("ada@team", f"{PASSWORD}\n")
    assert (url.host, url.port, url.database) == (host, 1234, "my %41 results?")
    assert url.query == ({"sslmode": "require"} if engine == "postgres" else {})


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"DB_NAME": "katib"}, "DB_NAME is 'katib', but it names the engine"),
        ({"DB_NAME": "mysql", "KATIB_MYSQL_DB_PORT": "tcp://db:3306"}, "KATIB_MYSQL_DB_PORT is"),
        ({"DB_NAME": "postgres", "KATIB_POSTGRESQL_DB_PORT": "70000"}, "such as 5432"),
    ],
)
def test_a_bad_variable_is_named(environment, cause):
    with pytest.raises(DatabaseError, match=cause):
        database_url(None, environment)


def test_importing_it_loads_no_library():
    code = "import sys, katib_db_manager.urls; print({'sqlalchemy', 'grpc'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
