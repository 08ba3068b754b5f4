"""What can go wrong in the DB manager. Cheap to import, so that a command line can catch these."""


class DatabaseError(Exception):
    """The database cannot be used. The message gives the cause and the fix, and no password."""


class BadRequest(Exception):
    """The request is wrong in itself, so sending it again cannot help."""


class MissingBatches(Exception):
    """A batch came without the ones before it."""


class AmbiguousName(Exception):
    """A request names a trial, and several namespaces have one of that name."""


class UnknownCaller(Exception):
    """It cannot be told whose call this is."""


class Denied(Exception):
    """The caller is known, and may not do this."""


class OverLimit(Exception):
    """The trial has stored as much as one may."""


def require(value: str, field: str) -> None:
    if not value:
        raise BadRequest(f"{field} is required.")
