"""Opens the database, and hands out transactions in which every failure is a DatabaseError."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import sqlalchemy as sa

from katib_db_manager import migrations, mysql, postgresql, sqlite
from katib_db_manager.errors import DatabaseError

CONNECT_SECONDS = 60.0

SERVERS = {"postgresql": postgresql, "postgres": postgresql, "mysql": mysql, "mariadb": mysql}
_WRITE_TRIES = 5
# One for each of the gRPC server's threads.
_KEPT_CONNECTIONS = 16
# No trial has this name.
_MIGRATION_LOCK = "pykatib/schema"
_URL_FORMS = (
    "Write sqlite:///path/to/results.db or postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or the "
    "same with mysql://, with special characters in the password percent-encoded."
)
_BAD_URL = f"The database URL cannot be read. {_URL_FORMS}"

_log = logging.getLogger(__name__)


class Database:
    """A database that has the current schema. A server gets `connect_seconds` to come up."""

    def __init__(self, url: str, connect_seconds: float = CONNECT_SECONDS) -> None:
        self._url = parse_url(url)
        self._location = location_of(self._url)
        # None for SQLite.
        self._server = SERVERS.get(self._url.get_backend_name())
        self._engine = self._create_engine()
        try:
            self._wait_for_server(connect_seconds)
            self._prepare()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a read transaction, whose queries all see one snapshot."""
        with self._as_database_errors(), self._engine.connect() as connection:
            if self._server is None:
                sqlite.begin(connection, to_write=False)
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    def write(self, work: Callable[[sa.Connection], None], lock_name: str | None = None) -> None:
        """Run `work` in a transaction, again if it loses to another. All of it is stored, or none.

        Calls with one `lock_name` run one at a time, across all DB managers of this database.
        """
        with self._as_database_errors():
            for tries_left in reversed(range(_WRITE_TRIES)):
                try:
                    with self._transaction(lock_name) as connection:
                        work(connection)
                    return
                except sa.exc.DBAPIError as error:
                    if not (tries_left and self._lost_a_race(error)):
                        raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, lock_name: str | None) -> Iterator[sa.Connection]:
        if self._server is None:
            with sqlite.WRITE_LOCK, self._engine.begin() as connection:
                sqlite.begin(connection, to_write=True)
                yield connection
        else:
            with (
                self._engine.connect() as connection,
                self._server.transaction(connection, lock_name),
            ):
                yield connection

    def _lost_a_race(self, error: sa.exc.DBAPIError) -> bool:
        if self._server is None:
            return False
        # A constraint fails when another transaction has just added or deleted the trial.
        return isinstance(error, sa.exc.IntegrityError) or self._server.is_deadlock(error.orig)

    def _create_engine(self) -> sa.Engine:
        try:
            if self._url.get_dialect().is_async:
                raise DatabaseError(
                    f"The driver {self._url.drivername} is for asyncio. Name a blocking one."
                )
            if self._server is None:
                return sqlite.create_engine(self._url)
            return sa.create_engine(
                self._url,
                connect_args=self._server.connect_args(self._url),
                isolation_level="READ COMMITTED",
                # Replaces a connection that the server has dropped, before it is used.
                pool_pre_ping=True,
                pool_size=_KEPT_CONNECTIONS,
                max_overflow=-1,
            )
        except ImportError as error:
            raise DatabaseError(
                f"The driver for {self._url.drivername} is missing: {error}. "
                "Install it, or name one that is installed, as in DIALECT+DRIVER://."
            ) from None
        except sa.exc.NoSuchModuleError:
            raise DatabaseError(
                f"{self._url.drivername} is not a known driver. {_URL_FORMS}"
            ) from None
        except (sa.exc.ArgumentError, ValueError):
            raise DatabaseError(_BAD_URL) from None

    def _wait_for_server(self, seconds: float) -> None:
        if self._server is None:
            return
        deadline = time.monotonic() + seconds
        last_cause = None
        while error := self._failure_to_connect():
            cause = cause_of(error, self._url)
            if not (
                isinstance(error, sa.exc.OperationalError) and self._server.is_transient(error.orig)
            ):
                raise DatabaseError(
                    f"Cannot use the database {self._location}: {cause}. "
                    "Check the user, the password, the database's name and the options."
                )
            if time.monotonic() >= deadline:
                raise DatabaseError(
                    f"The database {self._location} did not answer within {seconds:g} s: {cause}. "
                    "Start the server, or correct the host and port."
                )
            if cause != last_cause:
                _log.warning("Waiting up to %g s for %s: %s.", seconds, self._location, cause)
            last_cause = cause
            time.sleep(0.5)

    def _failure_to_connect(self) -> Exception | None:
        try:
            self._engine.connect().close()
        # For an option that it cannot use, a driver raises whatever it meets.
        except Exception as error:
            return error
        return None

    def _prepare(self) -> None:
        # Nothing is written until the database is known to be sound, and not from a newer release.
        with self.reading() as connection:
            if self._server is None:
                sqlite.check_for_damage(connection)
            elif problem := self._server.configuration_problem(connection):
                raise DatabaseError(f"Cannot use the database {self._location}: {problem}")
            revision = migrations.stored_revision(connection)
        if revision is not None and revision not in migrations.REVISIONS:
            raise DatabaseError(
                f"The database {self._location} has schema {revision}, from a newer release of "
                f"pykatib; this one knows up to {migrations.REVISIONS[-1]}. Upgrade pykatib."
            )
        with self._as_database_errors():
            if self._server is None:
                sqlite.use_write_ahead_log(self._engine)
            if revision != migrations.REVISIONS[-1]:
                # It looks again under the write lock, so it sees if another process was first.
                with self._transaction(_MIGRATION_LOCK) as connection:
                    migrations.upgrade(connection)

    @contextmanager
    def _as_database_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            fix = "Check the server." if self._server else sqlite.fix_for(error.orig or error)
            cause = cause_of(error, self._url)
            raise DatabaseError(
                f"Cannot use the database {self._location}: {cause}. {fix}"
            ) from None


def location_of(url: sa.URL) -> str:
    """Return where a database is, without the parts of its URL that can hold a secret."""
    kind = url.get_backend_name()
    if kind not in SERVERS:
        return str(url.database)
    return str(sa.URL.create(kind, None, None, url.host, url.port, url.database))


def cause_of(error: Exception, url: sa.URL) -> str:
    # The driver's own words: SQLAlchemy's add the statement and the trainer's data.
    text = str(error.orig if isinstance(error, sa.exc.DBAPIError) else error)
    public = f"{url.username} {location_of(url)}"
    for password in (url.password, *url.normalized_query.get("password", ())):
        # Katib's stock password is also its user's name: masking that would give it away.
        if password and password not in public:
            text = text.replace(password, "***")
    return " ".join(text.split()).rstrip(".?")


def parse_url(text: str) -> sa.URL:
    """Parse a URL, adding our driver to a plain scheme. Raises DatabaseError."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise DatabaseError(_BAD_URL) from None
    # SQLAlchemy decodes the database's name only from 2.1 on, so its escapes are hidden from it.
    if escaped := sa.make_url(text.replace("%", "\0")).database:
        url = url.set(database=unquote(escaped.replace("\0", "%")))
    kind = url.get_backend_name()
    if kind == "sqlite":
        return url
    if kind not in SERVERS:
        raise DatabaseError(f"{kind} is not a known kind of database. {_URL_FORMS}")
    # A bare @ in the password leaves the rest of it in parts that messages show.
    if text.split(":", 2)[-1].count("@") > 1:
        raise DatabaseError(_BAD_URL)
    return url.set(drivername=SERVERS[kind].DRIVER) if url.drivername == kind else url
