"""Serves Katib's `api.v1.beta1.EarlyStopping` with the built-in policies."""

import grpc

from katib_api.algorithms.early_stopping import STRATEGY_KEY
from katib_api.metrics.curve_reader import authorization_of
from katib_api.models.tuning import Strategy
from katib_api.rpc import api_pb2, api_pb2_grpc
from katib_suggestion._early_stopping.curves import CurveQuery, DigestCache
from katib_suggestion._early_stopping.policy import policy_for
from katib_suggestion._messages import read_direction, read_early_stopping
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
            read_early_stopping(request.early_stopping)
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
            algorithm = read_early_stopping(spec.early_stopping)
            maximize = read_direction(spec.objective) == "maximize"
            policy = policy_for(algorithm, _strategy_for_losses(context, maximize=maximize))
            query = CurveQuery(
                request.db_manager_address, authorization_of(context), metric, maximize, policy
            )
            trials = [t for t in request.trials if t.name and t.status.condition in policy.counted]
            seconds = min(_READING_SECONDS, context.time_remaining() / 2)
            digests = self._curves.digests(query, trials[-_MOST_TRIALS:], seconds)
        # A stop cannot be undone, so no rule comes from a part of the history.
        rules = [
            api_pb2.EarlyStoppingRule(
                name=metric,
                value=repr(0.0 - loss if maximize else loss),
                comparison=api_pb2.LESS if maximize else api_pb2.GREATER,
                start_step=step,
            )
            for step, loss in policy.cut_offs(digests or []).items()
        ]
        return api_pb2.GetEarlyStoppingRulesReply(early_stopping_rules=rules)

    def SetTrialStatus(
        self, request: api_pb2.SetTrialStatusRequest, context: grpc.ServicerContext
    ) -> api_pb2.SetTrialStatusReply:
        message = "pykatib's controller marks a Trial as EarlyStopped itself."
        context.abort(grpc.StatusCode.UNIMPLEMENTED, message)


def _strategy_for_losses(context: grpc.ServicerContext, *, maximize: bool) -> Strategy:
    """Return the caller's strategy in terms of losses. Katib's name none, and get `min`."""
    named = next((value for key, value in context.invocation_metadata() if key == STRATEGY_KEY), "")
    if named == "latest":
        return "latest"
    return "max" if named == ("min" if maximize else "max") else "min"
