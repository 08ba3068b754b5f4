"""The one place where our exceptions become gRPC statuses."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import grpc

from katib_db_manager.errors import (
    AmbiguousName,
    BadRequest,
    DatabaseError,
    Denied,
    MissingBatches,
    OverLimit,
    UnknownCaller,
)

_Method = TypeVar("_Method", bound=Callable[..., Any])

_log = logging.getLogger(__name__)


def with_statuses(method: _Method) -> _Method:
    """Decorate a servicer's method, unary or streaming, to abort with the status of its error."""

    def unary(self: object, request: object, context: grpc.ServicerContext) -> object:
        with _aborting(context):
            return method(self, request, context)

    def streaming(self: object, request: object, context: grpc.ServicerContext) -> Iterator[object]:
        with _aborting(context):
            yield from method(self, request, context)

    wrapper = streaming if inspect.isgeneratorfunction(method) else unary
    return cast(_Method, functools.wraps(method)(wrapper))


@contextmanager
def _aborting(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except BadRequest as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except (MissingBatches, AmbiguousName) as error:
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
    except UnknownCaller as error:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, str(error))
    except Denied as error:
        context.abort(grpc.StatusCode.PERMISSION_DENIED, str(error))
    except OverLimit as error:
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
    except DatabaseError as error:
        _log.warning("%s", error)
        context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
