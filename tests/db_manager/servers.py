"""Real database servers, each in a private folder and reached only through a socket in it."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from katib_db_manager.urls import database_url
from tests.waiting import wait_until

USER = "tuner"
# With all that could go wrong in a URL, in SQL, in a format string or in Latin-1.
PASSWORD = "hunter2 @:/?#%41&+'\"$é密"

_numbers = itertools.count()


def _find(program, *folders):
    return shutil.which(program, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))


def _account():
    """Popen's arguments for whom to run as: the servers refuse root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Server:
    """A subclass gives the engine's commands and SQL. Only `start` and `stop` need one owner."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._process = None
        self._databases = []

    @classmethod
    @contextmanager
    def running(cls):
        # pytest's folders are closed to other users, and can be too deep for a socket.
        with tempfile.TemporaryDirectory(prefix="pykatib-db-") as folder:
            if account := _account():
                os.chown(folder, account["user"], account["group"])
            server = cls(folder)
            try:
                assert server._run(server._set_up_command()).wait() == 0, server._log()
                server.start()
                server.administer(server._CREATE_USER.format(PASSWORD.replace("'", "''")))
                yield server
            finally:
                server.stop()

    def start(self):
        self._process = self._run(self._start_command())
        wait_until(self._answers, seconds=120)

    def stop(self):
        if self._process:
            self._process.send_signal(self._STOP_SIGNAL)
            self._process.wait()

    def administer(self, statement):
        return run_sql(self._admin_url(), statement)

    def new_database(self, options=""):
        """Katib's variables for an empty database that USER may use."""
        name = f"katib_{os.getpid()}_{next(_numbers)}"
        for statement in self._CREATE_DATABASE:
            self.administer(statement.format(name=name, options=options))
        self._databases.append(name)
        return {"DB_USER": USER, "DB_PASSWORD": PASSWORD, **self._variables(name)}

    def new_url(self, options=""):
        return database_url(None, self.new_database(options))

    def drop_databases(self):
        """Those made through this object. Each of PostgreSQL's takes megabytes, even when empty."""
        while self._databases:
            self.administer(self._DROP_DATABASE.format(self._databases.pop()))

    def _run(self, command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "LC_ALL": "C", "TMPDIR": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **_account(),
            )

    def _answers(self):
        assert self._process.poll() is None, self._log()
        try:
            return self.administer("SELECT 1")
        except sa.exc.OperationalError:
            return False

    def _log(self):
        return (self.folder / "log").read_text()


class PostgreSQL(Server):
    needs = "PostgreSQL's initdb (Debian: postgresql)"
    program = _find("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))

    _STOP_SIGNAL = signal.SIGINT
    _DROP_DATABASE = "DROP DATABASE {} WITH (FORCE)"
    _CREATE_USER = f"CREATE USER {USER} PASSWORD '{{}}'"
    _CREATE_DATABASE = (f"CREATE DATABASE {{name}} OWNER {USER} {{options}}",)

    def drop_connections(self, url):
        """Returns how many there were."""
        ours = f"FROM pg_stat_activity WHERE datname = '{sa.make_url(url).database}'"
        return len(self.administer(f"SELECT pg_terminate_backend(pid, 60000) {ours}"))

    def _set_up_command(self):
        options = ("--username=admin", "--encoding=UTF8", "--auth=trust", "--no-sync")
        return [self.program, *options, "data"]

    def _start_command(self):
        logins = self.folder / "logins.conf"
        logins.write_text("local all admin trust\nlocal all all scram-sha-256\n")
        logins.chmod(0o644)
        return [
            Path(self.program).with_name("postgres"),
            *("-D", "data", "-k", self.folder),
            f"--hba_file={logins}",
            "--listen_addresses=",
            "--max_connections=300",
            "--shared_buffers=32MB",
            "--fsync=off",
            "--full_page_writes=off",
            "--deadlock_timeout=50ms",
        ]

    def _admin_url(self):
        return f"postgresql://admin@/postgres?host={self.folder}&port=5432"

    def _variables(self, name):
        return {
            "DB_NAME": "postgres",
            "KATIB_POSTGRESQL_DB_HOST": str(self.folder),
            "KATIB_POSTGRESQL_DB_DATABASE": name,
        }


class MySQL(Server):
    """MariaDB, or Oracle's server if KATIB_TEST_MYSQLD names its `mysqld`."""

    _oracle = os.environ.get("KATIB_TEST_MYSQLD")
    needs = "mariadbd (Debian: mariadb-server)"
    program = _oracle or _find("mariadbd", "/usr/sbin")

    _STOP_SIGNAL = signal.SIGTERM
    _DROP_DATABASE = "DROP DATABASE {}"
    _CREATE_USER = f"CREATE USER {USER}@localhost IDENTIFIED BY '{{}}'"
    _CREATE_DATABASE = (
        "CREATE DATABASE {name} {options}",
        f"GRANT ALL ON {{name}}.* TO {USER}@localhost",
    )

    def drop_connections(self, url):
        """Returns how many there were."""
        name = sa.make_url(url).database
        ours = f"SELECT id FROM information_schema.processlist WHERE db = '{name}'"
        connections = self.administer(ours)
        for (number,) in connections:
            self.administer(f"KILL {number}")
        wait_until(lambda: not self.administer(ours))
        return len(connections)

    def _set_up_command(self):
        if self._oracle:
            return [self.program, *self._options(), "--initialize-insecure"]
        login = "--auth-root-authentication-method=normal"
        return ["mariadb-install-db", *self._options(), login, "--skip-test-db", "--force"]

    def _start_command(self):
        return [
            self.program,
            *self._options(),
            f"--socket={self.folder}/socket",
            "--skip-networking",
            "--loose-mysqlx=off",
            "--skip-log-bin",
            "--max-connections=300",
            # The least helpful settings that a user's server may have.
            "--character-set-server=latin1",
            "--default-storage-engine=MyISAM",
            "--max-allowed-packet=4M",
        ]

    def _options(self):
        return [
            "--no-defaults",
            f"--datadir={self.folder}/data",
            "--loose-debug-no-sync",
            "--loose-innodb-log-file-size=16M",
            "--innodb-flush-method=nosync",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-doublewrite=off",
            "--innodb-file-per-table=off",
        ]

    def _admin_url(self):
        return f"mysql://root@/?unix_socket={self.folder}/socket"

    def _variables(self, name):
        return {
            "DB_NAME": "mysql",
            "KATIB_MYSQL_DB_HOST": f"{self.folder}/socket",
            "KATIB_MYSQL_DB_DATABASE": name,
        }


SERVERS = {"postgresql": PostgreSQL, "mysql": MySQL}


def run_sql(text, statement):
    """Runs one statement on a connection of its own, and returns its rows."""
    url, args = sa.make_url(text), {}
    if url.drivername == "postgresql":
        url = url.set(drivername="postgresql+psycopg")
    elif url.drivername == "mysql":
        url = url.set(drivername="mysql+pymysql")
        args = {"password": (url.password or "").encode(), "ssl_disabled": True}
    engine = sa.create_engine(
        url, connect_args=args, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
    )
    with engine.connect() as connection:
        result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        return [tuple(row) for row in result] if result.returns_rows else []
