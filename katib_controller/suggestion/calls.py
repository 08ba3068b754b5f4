"""The result, errors and options that calls to built-in algorithms and to plugins share."""

from dataclasses import dataclass

import grpc

from katib_api.models.suggestion import TrialAssignment
from katib_api.models.tuning import AlgorithmSetting

TIMEOUT_SECONDS = 60
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # The default lets a service that is back go unnoticed for two minutes.
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.enable_http_proxy", 0),
)


class SearchRefused(Exception):
    """The space or the settings are wrong: asking again cannot help."""


class SearchUnavailable(Exception):
    """The call failed, and asking again may help."""


@dataclass(frozen=True)
class Proposal:
    # With no number yet, and with no name unless a plugin has chosen one.
    points: list[TrialAssignment]
    exhausted: bool = False
    # What the next point has to wait for.
    awaiting: str = ""
    settings: list[AlgorithmSetting] | None = None
    # The deviation of the noise in the results, if the algorithm has looked.
    noise: float | None = None


def search_error(error: grpc.aio.AioRpcError, service: str) -> Exception:
    """Return the exception for a failed call. `service` begins its message."""
    match error.code():
        case grpc.StatusCode.INVALID_ARGUMENT:
            return SearchRefused(error.details() or f"{service} refuses the Experiment.")
        case grpc.StatusCode.UNAVAILABLE:
            return SearchUnavailable(f"{service} cannot be reached. Check that it is running.")
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return SearchUnavailable(f"{service} gave no answer in {TIMEOUT_SECONDS} s.")
    return SearchUnavailable(f"{service} failed with {error.code().name}: {error.details()}")
