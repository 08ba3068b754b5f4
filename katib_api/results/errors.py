class Rejected(Exception):
    """A request cannot be met as it is. The message gives the cause and the fix."""


class Missing(Rejected):
    """The object does not exist."""


class WrongState(Rejected):
    """The object's state does not allow the edit."""


class Unavailable(Rejected):
    """The DB manager or a trial's files cannot be reached."""
