"""Serves Katib's `api.v1.beta1.EarlyStopping` with the built-in policies."""

import grpc

from katib_api.algorithms.early_stopping import AUTO, STOPPERS, STRATEGY_KEY
from katib_api.metrics.curve_reader import authorization_of
from katib_api.models.problems import Problem
from katib_api.models.tuning import Algorithm
from katib_api.rpc import api_pb2, api_pb2_grpc
from katib_suggestion._early_stopping.curves import CurveQuery, DigestCache
from katib_suggestion._early_stopping.policy import policy_for, strategy_for_losses
from katib_suggestion._messages import (
    InvalidExperiment,
    read_direction,
    read_early_stopping,
    write_rules,
)
from katib_suggestion._statuses import errors_as_status

_MOST_TRIALS = 1000
_READING_SECONDS = 5


class EarlyStopping(api_pb2_grpc.EarlyStoppingServicer):
    def __init__(self) -> None:
        self._curves = DigestCache()

    def ValidateEarlyStoppingSettings(
        self, request: api_pb2.ValidateEarlyStoppingSettingsRequest, context: grpc.ServicerContext
    ) -> api_pb2.ValidateEarlyStoppingSettingsReply:
        with errors_as_status(context):
            _read_algorithm(request.early_stopping)
        return api_pb2.ValidateEarlyStoppingSettingsReply()

    def GetEarlyStoppingRules(
        self, request: api_pb2.GetEarlyStoppingRulesRequest, context: grpc.ServicerContext
    ) -> api_pb2.GetEarlyStoppingRulesReply:
        spec = request.experiment.spec
        metric = spec.objective.objective_metric_name
        if not (metric and request.db_manager_address):
            message = "db_manager_address and the objective's metric name are both required."
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, message)
        with errors_as_status(context):
            algorithm = _read_algorithm(spec.early_stopping)
            maximize = read_direction(spec.objective) == "maximize"
            strategy = strategy_for_losses(_strategy_of(context), maximize=maximize)
            policy = policy_for(algorithm, strategy)
            query = CurveQuery(
                request.db_manager_address, authorization_of(context), metric, maximize, policy
            )
            trials = [t for t in request.trials if t.name and t.status.condition in policy.counted]
            seconds = min(_READING_SECONDS, context.time_remaining() / 2)
            digests = self._curves.digests(query, trials[-_MOST_TRIALS:], seconds)
        # A stop cannot be undone, so no rule comes from a part of the history.
        return write_rules(metric, policy.cut_offs(digests or []), maximize=maximize)

    def SetTrialStatus(
        self, request: api_pb2.SetTrialStatusRequest, context: grpc.ServicerContext
    ) -> api_pb2.SetTrialStatusReply:
        message = "pykatib's controller marks a Trial as EarlyStopped itself."
        context.abort(grpc.StatusCode.UNIMPLEMENTED, message)


def _read_algorithm(spec: api_pb2.EarlyStoppingSpec) -> Algorithm:
    """Return a checked algorithm that has rules. Raises InvalidExperiment."""
    algorithm = read_early_stopping(spec)
    if STOPPERS.canonical_name(algorithm.algorithm_name) == AUTO:
        message = f"{AUTO} judges each trial by a forecast, which this service's rules cannot hold"
        fix = "Use medianstop or asha, or run the Experiment with pykatib's controller."
        raise InvalidExperiment([Problem(("earlyStopping", "algorithmName"), message, fix)])
    return algorithm


def _strategy_of(context: grpc.ServicerContext) -> str | bytes:
    """Return the caller's strategy. Katib's controller names none."""
    return next((value for key, value in context.invocation_metadata() if key == STRATEGY_KEY), "")
