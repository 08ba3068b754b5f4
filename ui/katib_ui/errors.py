from katib_api.results.errors import Rejected


class NotSignedIn(Rejected):
    """The request has no valid token or session."""


class Forbidden(Rejected):
    """The caller lacks a right."""
