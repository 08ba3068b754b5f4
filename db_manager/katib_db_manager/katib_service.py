"""`api.v1.beta1.DBManager`: Katib's three calls, for its SDK, its plugins and Custom collectors."""

import math
import time
from datetime import UTC, datetime, timedelta

import grpc
import sqlalchemy as sa

from katib_api.rpc import api_pb2 as pb
from katib_api.rpc.api_pb2_grpc import DBManagerServicer
from katib_db_manager import observations, points, trials
from katib_db_manager.access import Authorizer
from katib_db_manager.database import Database
from katib_db_manager.errors import BadRequest, require
from katib_db_manager.observations import Observation
from katib_db_manager.statuses import with_statuses

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# The range of RFC 3339. Katib writes its first instant for "no time".
_FIRST_MICROS = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LAST_MICROS = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


class KatibService(DBManagerServicer):
    def __init__(self, database: Database, authorizer: Authorizer) -> None:
        self._database = database
        self._authorizer = authorizer

    @with_statuses
    def ReportObservationLog(
        self, request: pb.ReportObservationLogRequest, context: grpc.ServicerContext
    ) -> pb.ReportObservationLogReply:
        namespace = self._authorizer.authorize_write(context, by_address=True)
        require(request.trial_name, "trial_name")
        arrival = time.time_ns() // 1000
        report = [
            Observation(
                entry.metric.name,
                entry.metric.value,
                _parse_time(entry.time_stamp) if entry.time_stamp else arrival,
            )
            for entry in request.observation_log.metric_logs
        ]
        for metric, value, _ in report:
            observations.check_observation_size(metric, value)
        name = request.trial_name
        self._database.write(
            lambda connection: observations.store(connection, name, namespace, report), name
        )
        return pb.ReportObservationLogReply()

    @with_statuses
    def GetObservationLog(
        self, request: pb.GetObservationLogRequest, context: grpc.ServicerContext
    ) -> pb.GetObservationLogReply:
        namespace = self._authorizer.authorize_read(context, by_address=True)
        require(request.trial_name, "trial_name")
        start = _parse_time(request.start_time) if request.start_time else -math.inf
        end = _parse_time(request.end_time) if request.end_time else math.inf
        with self._database.reading() as connection:
            found = _read(connection, request.trial_name, namespace, request.metric_name)
        # The sort is stable, so equal times stay in the order they came.
        found.sort(key=lambda entry: entry.time_micros)
        entries = (
            pb.MetricLog(time_stamp=_format_time(micros), metric=pb.Metric(name=name, value=value))
            for name, value, micros in found
            if start <= micros <= end
        )
        return pb.GetObservationLogReply(observation_log=pb.ObservationLog(metric_logs=entries))

    @with_statuses
    def DeleteObservationLog(
        self, request: pb.DeleteObservationLogRequest, context: grpc.ServicerContext
    ) -> pb.DeleteObservationLogReply:
        namespace = self._authorizer.authorize_write(context, by_address=True)
        require(request.trial_name, "trial_name")
        name = request.trial_name
        self._database.write(
            lambda connection: trials.delete_named(connection, name, namespace), name
        )
        return pb.DeleteObservationLogReply()


def _read(
    connection: sa.Connection, trial_name: str, namespace: str, only_metric: str
) -> list[Observation]:
    trial_id = trials.newest_named(connection, trial_name, namespace)
    if trial_id is None:
        return observations.of_unknown_trial(connection, trial_name, namespace, only_metric)
    # Katib's API has one reply, which unlisted metrics would take past its clients' 4 MiB.
    curves = points.counted(connection, trial_id, only_metric, with_unlisted=bool(only_metric))
    collected = [
        Observation(metric, point.value, point.time_micros)
        for _, metric, metric_points in curves
        for point in metric_points
    ]
    return collected + observations.of_trial(connection, trial_id, only_metric)


def _parse_time(text: str) -> int:
    try:
        # A time with no zone cannot be subtracted from one that has a zone.
        return (datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND
    except (ValueError, TypeError):
        raise BadRequest(
            f"{text[:64]!r} is not an RFC 3339 time, such as 2024-01-31T12:00:00Z."
        ) from None


def _format_time(micros: int) -> str:
    moment = _EPOCH + min(max(micros, _FIRST_MICROS), _LAST_MICROS) * _MICROSECOND
    text = moment.replace(tzinfo=None).isoformat(timespec="microseconds")
    return text.rstrip("0").removesuffix(".") + "Z"
