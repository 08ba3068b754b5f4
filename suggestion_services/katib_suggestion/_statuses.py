"""Turns each of the service's errors into a gRPC status."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from katib_api.metrics.curve_reader import DbManagerUnavailable
from katib_api.rpc.serving import truncate_for_status
from katib_suggestion._messages import InvalidExperiment
from katib_suggestion._search import NotInTime
from katib_suggestion._workers import FitFailed


@contextmanager
def errors_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except InvalidExperiment as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, truncate_for_status(str(error)))
    except NotInTime as error:
        # Callers take DEADLINE_EXCEEDED and UNAVAILABLE to mean that no reply came at all.
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
    except FitFailed as error:
        context.abort(grpc.StatusCode.INTERNAL, truncate_for_status(str(error)))
    except DbManagerUnavailable as error:
        context.abort(grpc.StatusCode.UNAVAILABLE, truncate_for_status(str(error)))
