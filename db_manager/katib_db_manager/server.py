"""Serves Katib's DBManager, our Results and gRPC health from one database."""

import grpc
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server

from katib_api.rpc.api_pb2_grpc import add_DBManagerServicer_to_server
from katib_api.rpc.results_pb2_grpc import add_ResultsServicer_to_server
from katib_api.rpc.serving import RunningServer, start_server
from katib_db_manager.access import Authorizer
from katib_db_manager.database import CONNECT_SECONDS, Database
from katib_db_manager.health import HealthService
from katib_db_manager.katib_service import KatibService
from katib_db_manager.results_service import ResultsService


def serve(
    database_url: str,
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    connect_seconds: float = CONNECT_SECONDS,
    authorizer: Authorizer | None = None,
) -> RunningServer:
    """Open the database, migrate it if needed, and take calls until the server is stopped.

    A database server gets `connect_seconds` to come up. Raises DatabaseError or CannotListen.
    """
    database = Database(database_url, connect_seconds)

    def register(server: grpc.Server) -> None:
        add_DBManagerServicer_to_server(KatibService(database, authorizer or Authorizer()), server)
        add_ResultsServicer_to_server(ResultsService(database, authorizer or Authorizer()), server)
        add_HealthServicer_to_server(HealthService(database), server)

    try:
        return start_server(host, port, register, on_stop=database.close)
    except BaseException:
        database.close()
        raise
