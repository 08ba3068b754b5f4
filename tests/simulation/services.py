"""The real suggestion service and a DB manager in memory, behind channels that can fail.

The real DB manager's SQL would cost more than all the rest of a run.
"""

import asyncio
from collections import defaultdict
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name

import grpc

from katib_api.metrics.curve_reader import DbManagerUnavailable
from katib_api.metrics.scoring import counted_series
from katib_api.rpc import api_pb2
from katib_api.rpc import results_pb2 as pb
from katib_suggestion._early_stopping.service import EarlyStopping
from katib_suggestion.server import _Search
from tests.simulation.faults import Outages
from tests.simulation.pausing import Forecaster
from tests.simulation.trainer import METRIC


def _failure(code, details=""):
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), details)


class _Context:
    def __init__(self, metadata):
        self._metadata = metadata or ()

    def abort(self, code, details):
        raise _failure(code, details)

    def time_remaining(self):
        return 60

    def invocation_metadata(self):
        return self._metadata

    def is_active(self):
        return True


class Channel:
    def __init__(self, service, injector):
        self._service = service
        self._injector = injector

    def unary_unary(self, path, request_serializer, response_deserializer, **_):
        return partial(self._call, path.rpartition("/")[2])

    def unary_stream(self, path, request_serializer, response_deserializer, **_):
        async def call(*arguments, **options):
            for reply in await self._call(path.rpartition("/")[2], *arguments, **options):
                yield reply

        return call

    async def _call(self, method, request, timeout, metadata=None):
        await asyncio.sleep(self._injector.span(0.002, 0.3))
        if self._service.outages.is_down:
            if self._injector.random() < 0.7:
                raise _failure(grpc.StatusCode.UNAVAILABLE)
            self._injector.excuse_delay(timeout)
            await asyncio.sleep(timeout)
            raise _failure(grpc.StatusCode.DEADLINE_EXCEEDED)
        reply = getattr(self._service, method)(request, _Context(metadata))
        await asyncio.sleep(self._injector.span(0.002, 0.3))
        if self._injector.happens("reply is lost", method):
            raise _failure(grpc.StatusCode.UNAVAILABLE)
        return reply


class _OwnThread:
    """Fits a model here: a worker process would make the run depend on the real clock."""

    def run(self, model, generator, arguments, deadline):
        return resolve_name(f"katib_suggestion.{generator}")(*deepcopy(arguments))


class SuggestionService:
    def __init__(self, injector):
        self.outages = Outages()
        self.forecaster = Forecaster(injector)
        self.Forecast = self.forecaster.Forecast
        self.on_request = lambda request: None
        self.restart()

    def Suggest(self, request, context):
        self.on_request(request)
        return self._search.Suggest(request, context)

    def restart(self):
        self._search = _Search(_OwnThread())
        self.GetEarlyStoppingRules = EarlyStopping().GetEarlyStoppingRules


@dataclass
class _Stored:
    reading: int
    batches: int = 0
    attempt: pb.Attempt | None = None
    values: list[str] = field(default_factory=list)


class DbManager:
    def __init__(self):
        self.outages = Outages()
        self._trials = defaultdict(dict)
        self._newest_named = {}

    def Report(self, request):
        ref, attempts = request.attempt.ref, self._trials[request.trial.uid]
        self._newest_named[request.trial.name] = request.trial.uid
        stored = attempts.get((ref.pod_uid, ref.number))
        if stored and (request.reading, request.batch) < (stored.reading, stored.batches):
            return
        if request.batch == 0:
            stored = attempts[ref.pod_uid, ref.number] = _Stored(request.reading)
        if stored and (request.reading, request.batch) == (stored.reading, stored.batches):
            stored.batches += 1
            stored.attempt = request.attempt
            stored.values += [point.value for point in request.points]

    def ListAttempts(self, request, context):
        stored = self._trials[request.trial_uid].values()
        return pb.ListAttemptsReply(attempts=[each.attempt for each in stored])

    def GetPoints(self, request, context):
        return [
            pb.GetPointsReply(attempt=ref, metric=METRIC, points=[{"value": v} for v in values])
            for ref, values in self._counted(request.trial_uid)
        ]

    def GetObservationLog(self, request, context):
        values = self._curve(request.trial_name)
        logs = [{"metric": {"name": METRIC, "value": value}} for value in values]
        return api_pb2.GetObservationLogReply(observation_log={"metric_logs": logs})

    def StoreLog(self, request, context):
        return pb.StoreLogReply()

    def DeleteTrial(self, request, context):
        self._trials.pop(request.trial_uid, None)
        return pb.DeleteTrialReply()

    def curve_reader(self, address, authorization):
        return nullcontext(self)

    def read(self, trial_name, metric):
        if self.outages.is_down:
            raise DbManagerUnavailable("The DB manager gave no metrics.")
        return list(map(float, self._curve(trial_name)))

    def _curve(self, trial_name):
        counted = self._counted(self._newest_named.get(trial_name))
        return [value for _, values in counted for value in values]

    def _counted(self, trial_uid):
        stored = self._trials[trial_uid]
        counted = counted_series([each.attempt for each in stored.values()])
        refs = (attempt.ref for attempt, series in counted if series.metric == METRIC)
        return [(ref, stored[ref.pod_uid, ref.number].values) for ref in refs]
