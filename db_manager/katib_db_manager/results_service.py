"""`pykatib.v1.Results`: what collectors write, and what the controller and the commands read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import grpc
import sqlalchemy as sa

from katib_api.rpc import results_pb2 as pb
from katib_api.rpc.results_pb2_grpc import ResultsServicer
from katib_db_manager import attempts, limits, logs, observations, points, trials
from katib_db_manager.access import Authorizer
from katib_db_manager.database import Database
from katib_db_manager.errors import BadRequest, Denied, require
from katib_db_manager.statuses import with_statuses
from katib_db_manager.tables import ROW_BYTES, check_size

# Well below the 4 MiB that a gRPC client accepts by default.
_REPLY_BYTES = 2**19
_TRIALS_PER_REPLY = 1000


class ResultsService(ResultsServicer):
    def __init__(self, database: Database, authorizer: Authorizer) -> None:
        self._database = database
        self._authorizer = authorizer

    @with_statuses
    def Report(self, request: pb.ReportRequest, context: grpc.ServicerContext) -> pb.ReportReply:
        self._authorizer.authorize_report(context, request.trial)
        store_report(self._database, request)
        return pb.ReportReply()

    @with_statuses
    def ListAttempts(
        self, request: pb.ListAttemptsRequest, context: grpc.ServicerContext
    ) -> pb.ListAttemptsReply:
        namespace = self._authorizer.authorize_read(context, by_address=True)
        require(request.trial_uid, "trial_uid")
        with self._database.reading() as connection:
            trial_id = trials.find(connection, request.trial_uid, namespace)
            stored = [] if trial_id is None else attempts.of_trial(connection, trial_id)
        return pb.ListAttemptsReply(attempts=[each.attempt for each in stored])

    @with_statuses
    def GetPoints(
        self, request: pb.GetPointsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GetPointsReply]:
        namespace = self._authorizer.authorize_read(context, by_address=True)
        require(request.trial_uid, "trial_uid")
        with self._database.reading() as connection:
            trial_id = trials.find(connection, request.trial_uid, namespace)
            if trial_id is None:
                return
            for ref, metric, collected in points.counted(connection, trial_id, request.metric):
                yield from _replies(ref, metric, collected)
            reported = observations.of_trial(connection, trial_id, request.metric)

        by_metric: dict[str, list[pb.Point]] = defaultdict(list)
        for metric, value, time_micros in reported:
            by_metric[metric].append(pb.Point(value=value, time_micros=time_micros))
        for metric, metric_points in by_metric.items():
            yield from _replies(None, metric, metric_points)

    @with_statuses
    def GetLogs(
        self, request: pb.GetLogsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GetLogsReply]:
        namespace = self._authorizer.authorize_read(context, by_address=True)
        require(request.trial_uid, "trial_uid")
        with self._database.reading() as connection:
            trial_id = trials.find(connection, request.trial_uid, namespace)
            tails = [] if trial_id is None else logs.of_trial(connection, trial_id)
        yield from tails

    @with_statuses
    def StoreLog(
        self, request: pb.StoreLogRequest, context: grpc.ServicerContext
    ) -> pb.StoreLogReply:
        self._authorizer.authorize_report(context, request.trial)
        require(request.trial.uid, "trial.uid")
        require(request.attempt.pod_uid, "attempt.pod_uid")

        def store(connection: sa.Connection) -> None:
            trial_id = trials.get_or_create(connection, request.trial, request.attempt.start_micros)
            logs.store_pod_log(connection, trial_id, request)
            limits.check_attempts(connection, trial_id)

        self._database.write(store, request.trial.name)
        return pb.StoreLogReply()

    @with_statuses
    def DeleteTrial(
        self, request: pb.DeleteTrialRequest, context: grpc.ServicerContext
    ) -> pb.DeleteTrialReply:
        namespace = self._authorizer.authorize_write(context)
        require(request.trial_uid or request.unclaimed.name, "trial_uid")

        def delete(connection: sa.Connection) -> None:
            if request.trial_uid:
                trials.delete(connection, request.trial_uid, namespace)
            else:
                trials.delete_unclaimed(connection, request.unclaimed, namespace)

        self._database.write(delete)
        return pb.DeleteTrialReply()

    @with_statuses
    def ListTrials(
        self, request: pb.ListTrialsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListTrialsReply]:
        namespace = self._authorizer.authorize_read(context)
        with self._database.reading() as connection:
            found = trials.stored(connection, namespace)
        for first in range(0, len(found), _TRIALS_PER_REPLY):
            yield pb.ListTrialsReply(trials=found[first : first + _TRIALS_PER_REPLY])

    @with_statuses
    def ImportObservations(
        self, request: pb.ImportObservationsRequest, context: grpc.ServicerContext
    ) -> pb.ImportObservationsReply:
        trial, rows = request.trial, request.rows
        confined_to = self._authorizer.authorize_write(context)
        if confined_to:
            raise Denied("Only an administrator's port forward may import.")
        require(trial.uid, "trial.uid")
        require(trial.name, "trial.name")
        if any(before >= after for before, after in pairwise([0, *(row.id for row in rows)])):
            raise BadRequest("The rows' ids must rise, from 1.")
        for row in rows:
            observations.check_observation_size(row.metric, row.value)
        reply = pb.ImportObservationsReply()

        def store(connection: sa.Connection) -> None:
            trial_id = trials.get_or_create(connection, trial, start_micros=0)
            reply.last_id = observations.import_rows(connection, trial_id, trial.name, rows)

        self._database.write(store, trial.name)
        return reply


def store_report(database: Database, request: pb.ReportRequest) -> None:
    """Store one batch, all of it or none. One that was already stored is ignored."""
    ref = request.attempt.ref
    require(request.trial.uid, "trial.uid")
    require(ref.pod_uid, "attempt.ref.pod_uid")
    if request.batch < 0:
        raise BadRequest(f"batch is {request.batch}, and batches are numbered from 0.")
    check_size("The attempt's state", request.attempt.ByteSize())
    if request.ByteSize() > ROW_BYTES and request.points:
        check_size("A value", max(len(point.value.encode()) for point in request.points))

    def store(connection: sa.Connection) -> None:
        trial_id = trials.get_or_create(connection, request.trial, ref.start_micros)
        if offsets := attempts.accept_batch(connection, trial_id, request):
            if request.batch == 0:
                limits.check_attempts(connection, trial_id)
            if request.points:
                limits.check_points(connection, trial_id)
            points.append(connection, offsets, request.points)
            logs.append(connection, offsets, request)

    database.write(store, request.trial.name)


def _replies(
    ref: pb.AttemptRef | None, metric: str, metric_points: Iterable[pb.Point]
) -> Iterator[pb.GetPointsReply]:
    page: list[pb.Point] = []
    size = 0
    for point in metric_points:
        page.append(point)
        size += point.ByteSize() + 2  # Its tag and length.
        if size >= _REPLY_BYTES:
            yield pb.GetPointsReply(attempt=ref, metric=metric, points=page)
            page, size = [], 0
    if page:
        yield pb.GetPointsReply(attempt=ref, metric=metric, points=page)
