"""Turns the errors that a user can fix into a message and an exit code."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

from pykatib._cli import streams
from pykatib._errors import BadInput


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the command with a sentence and exit code 2, for an error that the user can fix."""
    try:
        yield
    except typer.Exit:
        raise
    except BrokenPipeError:
        streams.discard_output()
        raise typer.Exit(128 + signal.SIGPIPE) from None
    except _plain_error_types() as error:
        with suppress(OSError):
            typer.echo(f"error: {error}", err=True)
        if isinstance(error, OSError):
            streams.discard_output()
        raise typer.Exit(2) from None


def _plain_error_types() -> tuple[type[Exception], ...]:
    """Return those errors' types. They are imported late, since most commands need no gRPC."""
    from katib_api.kube.interface import ClusterError
    from katib_api.results.errors import Rejected
    from katib_api.rpc.serving import CannotListen
    from katib_db_manager.errors import DatabaseError

    return BadInput, Rejected, ClusterError, DatabaseError, CannotListen, OSError
