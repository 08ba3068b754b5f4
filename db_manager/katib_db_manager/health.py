"""gRPC health that asks the database each time."""

import logging

import grpc
import sqlalchemy as sa
from grpc_health.v1 import health_pb2, health_pb2_grpc

from katib_db_manager.database import Database
from katib_db_manager.errors import DatabaseError
from katib_db_manager.tables import trials

_NAMES = ("", "grpc.health.v1.Health", "api.v1.beta1.DBManager", "pykatib.v1.Results")

_log = logging.getLogger(__name__)


class HealthService(health_pb2_grpc.HealthServicer):
    def __init__(self, database: Database) -> None:
        self._database = database

    def Check(
        self, request: health_pb2.HealthCheckRequest, context: grpc.ServicerContext
    ) -> health_pb2.HealthCheckResponse:
        if request.service not in _NAMES:
            context.abort(grpc.StatusCode.NOT_FOUND, "No such service is served here.")
        try:
            with self._database.reading() as connection:
                # `SELECT 1` would pass on SQLite without touching the file.
                connection.execute(sa.select(trials.c.id).limit(1)).all()
        except DatabaseError as error:
            _log.warning("%s", error)
            return health_pb2.HealthCheckResponse(status="NOT_SERVING")
        return health_pb2.HealthCheckResponse(status="SERVING")
