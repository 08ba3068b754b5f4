import itertools
import os
import traceback
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from katib_api.rpc import api_pb2, api_pb2_grpc, results_pb2_grpc
from katib_api.rpc import results_pb2 as pb
from katib_db_manager.errors import DatabaseError
from katib_db_manager.server import serve
from tests.db_manager.servers import SERVERS, run_sql
from tests.db_manager.shared_server import shared_server
from tests.requirements import require

TRIAL = pb.TrialRef(namespace="team", name="tune-1", uid="uid-1")


def ref(number=1, pod="worker", run=0):
    return pb.AttemptRef(
        run=run, pod=pod, pod_uid=f"{pod}-uid", number=number, start_micros=number * 1000
    )


def attempt(attempt_ref=None, exit_code=None, series=None):
    return pb.Attempt(
        ref=attempt_ref or ref(),
        closed=exit_code is not None,
        exit_code=exit_code,
        series=[pb.Series(id=0, metric="loss", name="loss", count=1)] if series is None else series,
    )


def status_of(call, *args, **kwargs):
    with pytest.raises(grpc.RpcError) as raised:
        call(*args, **kwargs)
    return raised.value.code()


def refusal(url, **options):
    with pytest.raises(DatabaseError) as raised:
        serve(url, **options)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


class Client:
    """The DB manager's calls, with defaults for what a test is not about."""

    def __init__(self, channel):
        self.results = results_pb2_grpc.ResultsStub(channel)
        self.katib = api_pb2_grpc.DBManagerStub(channel)
        self._health = health_pb2_grpc.HealthStub(channel)

    def report(self, *points, trial=TRIAL, state=None, **fields):
        points = [pb.Point(value=point) if isinstance(point, str) else point for point in points]
        self.results.Report(
            pb.ReportRequest(trial=trial, attempt=state or attempt(), points=points, **fields)
        )

    def attempts(self, uid=TRIAL.uid):
        return list(self.results.ListAttempts(pb.ListAttemptsRequest(trial_uid=uid)).attempts)

    def points(self, metric="", uid=TRIAL.uid):
        return list(self.results.GetPoints(pb.GetPointsRequest(trial_uid=uid, metric=metric)))

    def values(self, metric="", uid=TRIAL.uid):
        return [point.value for reply in self.points(metric, uid) for point in reply.points]

    def store_log(self, attempt_ref, tail, **fields):
        self.results.StoreLog(
            pb.StoreLogRequest(trial=TRIAL, attempt=attempt_ref, tail=tail, **fields)
        )

    def logs(self):
        return list(self.results.GetLogs(pb.GetLogsRequest(trial_uid=TRIAL.uid)))

    def delete(self, uid=TRIAL.uid):
        self.results.DeleteTrial(pb.DeleteTrialRequest(trial_uid=uid))

    def katib_report(self, *entries, name=TRIAL.name):
        logs = [
            api_pb2.MetricLog(time_stamp=time, metric=api_pb2.Metric(name=metric, value=value))
            for time, metric, value in entries
        ]
        self.katib.ReportObservationLog(
            api_pb2.ReportObservationLogRequest(
                trial_name=name, observation_log=api_pb2.ObservationLog(metric_logs=logs)
            )
        )

    def katib_get(self, name=TRIAL.name, **filters):
        reply = self.katib.GetObservationLog(
            api_pb2.GetObservationLogRequest(trial_name=name, **filters)
        )
        logs = reply.observation_log.metric_logs
        return [(log.time_stamp, log.metric.name, log.metric.value) for log in logs]

    def katib_values(self, name=TRIAL.name, **filters):
        return [value for *_, value in self.katib_get(name, **filters)]

    def katib_delete(self, name=TRIAL.name):
        self.katib.DeleteObservationLog(api_pb2.DeleteObservationLogRequest(trial_name=name))

    def health(self, service=""):
        reply = self._health.Check(health_pb2.HealthCheckRequest(service=service))
        return health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)


@contextmanager
def serving(url):
    with serve(url) as server, grpc.insecure_channel(server.address) as channel:
        yield Client(channel)


@pytest.fixture(scope="session")
def server_of(tmp_path_factory):
    """Starts an engine's server when a test first needs it."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    with ExitStack() as stack:
        yield cache(lambda engine: stack.enter_context(shared_server(engine, folder)))


@pytest.fixture(params=["sqlite", *SERVERS])
def engine(request):
    return request.param


@pytest.fixture
def server_class(engine):
    require(SERVERS[engine].program, SERVERS[engine].needs)
    return SERVERS[engine]


@pytest.fixture
def server(engine, server_class, server_of):
    yield server_of(engine)
    server_of(engine).drop_databases()


@pytest.fixture
def new_url(engine, tmp_path, request):
    """Makes an empty database on each call."""
    if engine != "sqlite":
        return request.getfixturevalue("server").new_url
    numbers = itertools.count()
    return lambda: f"sqlite:///{tmp_path}/{next(numbers)}.db"


@pytest.fixture
def url(new_url):
    return new_url()


@pytest.fixture
def client(url):
    with serving(url) as client:
        yield client


@pytest.fixture
def sql(url):
    """Runs one statement on the database, beside the DB manager."""
    return partial(run_sql, url)
