"""Katib's `Suggestion` and `EarlyStopping`, answered by a plugin."""

from itertools import islice

import grpc

from katib_api.metrics.curve_reader import CurveReader, authorization_of
from katib_api.rpc import api_pb2 as pb
from katib_api.rpc import api_pb2_grpc
from pykatib._plugin import messages
from pykatib._plugin.calls import MainThreadQueue
from pykatib._plugin.types import Exhausted, Stopper, Suggester


class SuggestionService(api_pb2_grpc.SuggestionServicer):
    def __init__(self, plugin: Suggester, calls: MainThreadQueue) -> None:
        self._plugin, self._calls = plugin, calls

    def ValidateAlgorithmSettings(
        self, request: pb.ValidateAlgorithmSettingsRequest, context: grpc.ServicerContext
    ) -> pb.ValidateAlgorithmSettingsReply:
        settings = messages.read_settings(request.experiment.spec.algorithm)
        self._calls.run(lambda: self._plugin.check_settings(settings), context)
        return pb.ValidateAlgorithmSettingsReply()

    def GetSuggestions(
        self, request: pb.GetSuggestionsRequest, context: grpc.ServicerContext
    ) -> pb.GetSuggestionsReply:
        return self._calls.run(lambda: self._suggest(request), context)

    def _suggest(self, request: pb.GetSuggestionsRequest) -> pb.GetSuggestionsReply:
        settings = messages.read_settings(request.experiment.spec.algorithm)
        self._plugin.check_settings(settings)
        experiment = messages.read_experiment(request, settings)
        count = max(request.current_request_number, 0)
        points = []
        try:
            for point in islice(self._plugin.suggest(experiment, count), count):
                points.append(messages.write_point(point, experiment.parameters))
        except Exhausted:
            # The last points are not lost: the next call finds none, and says so.
            if not points:
                raise
        return pb.GetSuggestionsReply(parameter_assignments=points)


class EarlyStoppingService(api_pb2_grpc.EarlyStoppingServicer):
    def __init__(self, plugin: Stopper, calls: MainThreadQueue) -> None:
        self._plugin, self._calls = plugin, calls

    def ValidateEarlyStoppingSettings(
        self, request: pb.ValidateEarlyStoppingSettingsRequest, context: grpc.ServicerContext
    ) -> pb.ValidateEarlyStoppingSettingsReply:
        settings = messages.read_settings(request.early_stopping)
        self._calls.run(lambda: self._plugin.check_settings(settings), context)
        return pb.ValidateEarlyStoppingSettingsReply()

    def GetEarlyStoppingRules(
        self, request: pb.GetEarlyStoppingRulesRequest, context: grpc.ServicerContext
    ) -> pb.GetEarlyStoppingRulesReply:
        authorization = authorization_of(context)
        return self._calls.run(lambda: self._rules(request, authorization), context)

    def SetTrialStatus(
        self, request: pb.SetTrialStatusRequest, context: grpc.ServicerContext
    ) -> pb.SetTrialStatusReply:
        message = "pykatib's controller marks a Trial as EarlyStopped itself."
        context.abort(grpc.StatusCode.UNIMPLEMENTED, message)

    def _rules(
        self, request: pb.GetEarlyStoppingRulesRequest, authorization: str | None
    ) -> pb.GetEarlyStoppingRulesReply:
        settings = messages.read_settings(request.experiment.spec.early_stopping)
        self._plugin.check_settings(settings)
        experiment = messages.read_experiment(request, settings)
        with CurveReader(request.db_manager_address, authorization) as reader:
            rules = self._plugin.rules(experiment, lambda t: reader.read(t.name, experiment.metric))
            written = [messages.write_rule(rule, experiment) for rule in rules]
        return pb.GetEarlyStoppingRulesReply(early_stopping_rules=written)
