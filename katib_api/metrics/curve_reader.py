"""Reads a trial's reports of a metric from a DB manager, on behalf of an early-stopping call."""

from typing import Self

import grpc

from katib_api.metrics.values import number_or_nan
from katib_api.rpc import api_pb2, api_pb2_grpc

_CHANNEL_OPTIONS = (("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1))
_READ_SECONDS = 20


class DbManagerUnavailable(Exception):
    pass


def authorization_of(context: grpc.ServicerContext) -> str | None:
    """Return the caller's `authorization` header, to pass on to the DB manager."""
    metadata = context.invocation_metadata()
    return next((str(value) for key, value in metadata if key == "authorization"), None)


class CurveReader:
    """A DB manager client that connects at the first read, and disconnects on exit."""

    def __init__(self, address: str, authorization: str | None) -> None:
        self._address = address
        self._metadata = (("authorization", authorization),) if authorization else ()
        self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._stub = api_pb2_grpc.DBManagerStub(self._channel)

    def read(self, trial_name: str, metric: str) -> list[float]:
        """Return the values in order, with nan for text. Raises DbManagerUnavailable."""
        request = api_pb2.GetObservationLogRequest(trial_name=trial_name, metric_name=metric)
        try:
            reply = self._stub.GetObservationLog(
                request, timeout=_READ_SECONDS, metadata=self._metadata
            )
        except grpc.RpcError as error:
            raise DbManagerUnavailable(self._explain(error)) from error
        return [number_or_nan(log.metric.value) for log in reply.observation_log.metric_logs]

    def _explain(self, error: grpc.RpcError) -> str:
        manager = f"The DB manager at {self._address}"
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            return f"{manager} gave no answer in {_READ_SECONDS} s."
        return f"{manager} gave no metrics ({error.code().name}): {error.details()}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()
