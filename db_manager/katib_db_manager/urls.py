"""Decides which database is meant, from a flag or the environment. Cheap to import."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from katib_db_manager.errors import DatabaseError

_DEFAULT = "sqlite:///metrics.db"


def database_url(given: str | None, environment: Mapping[str, str]) -> str:
    """Return `given`, or else KATIB_DATABASE_URL, Katib's variables, or a local file's URL.

    An empty variable counts as unset. Raises DatabaseError if Katib's variables make no sense.
    """
    settings = {name: value for name, value in environment.items() if value}
    # A Secret made from a file often ends in a line break.
    if url := given or settings.get("KATIB_DATABASE_URL", "").strip():
        return url
    match settings.get("DB_NAME"):
        case None:
            return _DEFAULT
        case "postgres":
            return _postgresql_url(settings)
        case "mysql":
            return _mysql_url(settings)
        case other:
            raise DatabaseError(
                f"DB_NAME is {other!r}, but it names the engine: mysql or postgres. The database's "
                "name goes in KATIB_MYSQL_DB_DATABASE or KATIB_POSTGRESQL_DB_DATABASE."
            )


def _postgresql_url(settings: Mapping[str, str]) -> str:
    login = _login(settings, default_user="katib")
    host = settings.get("KATIB_POSTGRESQL_DB_HOST", "katib-postgres")
    port = _port(settings, "KATIB_POSTGRESQL_DB_PORT", default="5432")
    database = _escaped(settings.get("KATIB_POSTGRESQL_DB_DATABASE", "katib"))
    options = {"sslmode": settings.get("KATIB_POSTGRESQL_SSL_MODE", "disable")}
    if host.startswith("/"):
        options |= {"host": host, "port": port}
        return f"postgresql://{login}@/{database}?{urlencode(options)}"
    return f"postgresql://{login}@{_bracketed(host)}:{port}/{database}?{urlencode(options)}"


def _mysql_url(settings: Mapping[str, str]) -> str:
    login = _login(settings, default_user="root")
    host = settings.get("KATIB_MYSQL_DB_HOST", "katib-mysql")
    port = _port(settings, "KATIB_MYSQL_DB_PORT", default="3306")
    database = _escaped(settings.get("KATIB_MYSQL_DB_DATABASE", "katib"))
    if host.startswith("/"):
        return f"mysql://{login}@/{database}?{urlencode({'unix_socket': host})}"
    return f"mysql://{login}@{_bracketed(host)}:{port}/{database}"


def _login(settings: Mapping[str, str], default_user: str) -> str:
    user, password = settings.get("DB_USER", default_user), settings.get("DB_PASSWORD", "")
    return f"{_escaped(user)}:{_escaped(password)}"


def _port(settings: Mapping[str, str], variable: str, default: str) -> str:
    port = settings.get(variable, default).strip()
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise DatabaseError(f"{variable} is {port!r}. Give a port number, such as {default}.")
    return port


def _bracketed(host: str) -> str:
    host = host.strip().strip("[]")
    return f"[{host}]" if ":" in host else host


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")
