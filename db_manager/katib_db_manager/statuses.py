"""The one place where our exceptions become gRPC statuses."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import grpc

from katib_db_manager import errors

_STATUSES: dict[type[Exception], grpc.StatusCode] = {
    errors.BadRequest: grpc.StatusCode.INVALID_ARGUMENT,
    errors.MissingBatches: grpc.StatusCode.FAILED_PRECONDITION,
    errors.AmbiguousName: grpc.StatusCode.FAILED_PRECONDITION,
    errors.UnknownCaller: grpc.StatusCode.UNAUTHENTICATED,
    errors.Denied: grpc.StatusCode.PERMISSION_DENIED,
    errors.OverLimit: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.DatabaseError: grpc.StatusCode.UNAVAILABLE,
}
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
    except tuple(_STATUSES) as error:
        if isinstance(error, errors.DatabaseError):
            _log.warning("%s", error)
        context.abort(_STATUSES[type(error)], str(error))
