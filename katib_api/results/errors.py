class Rejected(Exception):
    """The request cannot be met as it is. The message gives the cause and the fix."""

    status = 400


class NotSignedIn(Rejected):
    status = 401


class Forbidden(Rejected):
    status = 403


class Missing(Rejected):
    status = 404


class WrongState(Rejected):
    status = 409


class Unavailable(Rejected):
    status = 503
