"""The suggestion service: Katib's `Suggestion` and `EarlyStopping`, our `Search`, and health."""

import hashlib
import time

import grpc

from katib_api.rpc import api_pb2, api_pb2_grpc, search_pb2, search_pb2_grpc
from katib_api.rpc.serving import (
    EARLY_STOPPING_HEALTH_NAME,
    SUGGESTION_HEALTH_NAMES,
    RunningServer,
    add_health,
    start_server,
)
from katib_suggestion._early_stopping.auto import forecast
from katib_suggestion._early_stopping.service import EarlyStopping
from katib_suggestion._history import History
from katib_suggestion._history_cache import HistoryCache
from katib_suggestion._messages import (
    read_curves,
    read_direction,
    read_objectives,
    read_prior_trials,
    read_search,
    read_trials,
    write_points,
)
from katib_suggestion._noise import look_for_noise
from katib_suggestion._statuses import errors_as_status
from katib_suggestion._workers import Deadline, WorkerPool

_HEALTH_NAMES = (*SUGGESTION_HEALTH_NAMES, EARLY_STOPPING_HEALTH_NAME, "pykatib.v1.Search")

# Katib's controller puts a point's labels on its Trial.
_FALLBACK_LABELS = {"katib.kubeflow.org/random-stand-in": "true"}
_NEEDS_LABELS = (
    "{0} needs a caller that sends each trial's labels back and copies its parent's checkpoints. "
    "Katib's controller does neither: use pykatib's, or Katib's own {0} image."
)

_CALL_SECONDS = 60
_SECONDS_PER_BATCH = 10
# A call that waits for a worker holds a thread, and must not keep `random` or a probe waiting.
_THREADS = 512


def serve(host: str = "127.0.0.1", port: int = 0) -> RunningServer:
    """Start the service, on a free port if `port` is 0. Raises `CannotListen`."""
    workers = WorkerPool()

    def register(server: grpc.Server) -> None:
        api_pb2_grpc.add_SuggestionServicer_to_server(_KatibSuggestion(workers), server)
        search_pb2_grpc.add_SearchServicer_to_server(_Search(workers), server)
        api_pb2_grpc.add_EarlyStoppingServicer_to_server(EarlyStopping(), server)
        add_health(server, _HEALTH_NAMES)

    return start_server(host, port, register, threads=_THREADS, on_stop=workers.close)


class _Search(search_pb2_grpc.SearchServicer):
    def __init__(self, workers: WorkerPool) -> None:
        self._workers = workers
        self._cache = HistoryCache()

    def Suggest(
        self, request: search_pb2.SuggestRequest, context: grpc.ServicerContext
    ) -> search_pb2.SuggestReply:
        deadline = _deadline(context, _SECONDS_PER_BATCH)
        with errors_as_status(context):
            search, objectives = read_search(request), read_objectives(request)
            changes = read_trials(request.trials, search.space, objectives)

            key = request.namespace, request.uid, _problem_digest(request), *search.space.names
            base = self._cache.get(key, request.base_revision)
            if base is None and request.base_revision:
                message = "base_revision is unknown. Send the whole history."
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, message)
            base = base or History(
                prior_trials=read_prior_trials(request.borrowed, search.space, objectives)
            )
            direction = read_direction(request.experiment.spec.objective)
            history = base.updated(changes).with_curves(read_curves(request.curves, direction))
            revision = _digest(request.SerializeToString(deterministic=True))
            self._cache.put(key, revision, history, request.base_revision)

            batch = search.batch(history, request.count, request.allow_duplicates)
            status = search.fill(batch, self._workers, deadline)
        noise = None
        if request.wants_noise:
            noise = look_for_noise(batch, search.spec, self._workers, deadline)
        return search_pb2.SuggestReply(
            points=write_points(batch),
            exhausted=status.exhausted,
            revision=revision,
            awaiting=status.awaiting,
            noise=noise,
        )

    def Forecast(
        self, request: search_pb2.ForecastRequest, context: grpc.ServicerContext
    ) -> search_pb2.ForecastReply:
        with errors_as_status(context):
            return forecast(request, self._workers, _deadline(context, _SECONDS_PER_BATCH))


class _KatibSuggestion(api_pb2_grpc.SuggestionServicer):
    def __init__(self, workers: WorkerPool) -> None:
        self._workers = workers

    def ValidateAlgorithmSettings(
        self, request: api_pb2.ValidateAlgorithmSettingsRequest, context: grpc.ServicerContext
    ) -> api_pb2.ValidateAlgorithmSettingsReply:
        with errors_as_status(context):
            read_search(search_pb2.SuggestRequest(experiment=request.experiment))
        return api_pb2.ValidateAlgorithmSettingsReply()

    def GetSuggestions(
        self, request: api_pb2.GetSuggestionsRequest, context: grpc.ServicerContext
    ) -> api_pb2.GetSuggestionsReply:
        deadline = _deadline(context, _CALL_SECONDS / 2)
        plain = search_pb2.SuggestRequest(experiment=request.experiment)
        count = request.current_request_number
        with errors_as_status(context):
            search = read_search(plain)
            # Katib's controller lists trials in no order. Those yet to start are the latest.
            by_start = sorted(request.trials, key=lambda trial: trial.status.start_time or "~")
            messages = by_start if search.spec.is_scheduler else request.trials
            trials = read_trials(messages, search.space, read_objectives(plain))
            lacks_labels = trials and not any(trial.labels for trial in trials.values())
            if search.spec.needs_checkpoints and lacks_labels:
                message = _NEEDS_LABELS.format(search.spec.name)
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, message)
            # It leaves some trials out, but its running total counts them.
            issued = request.total_request_number - count
            batch = search.batch(History().updated(trials), count, issued=issued)
            # It also throws a short batch away and asks again, for ever.
            batch.can_wait = False
            search.fill(batch, self._workers, deadline)
        while not (batch.complete or search.spec.is_scheduler):
            batch.add(batch.random_point(), _FALLBACK_LABELS)
        return api_pb2.GetSuggestionsReply(parameter_assignments=write_points(batch))


def _deadline(context: grpc.ServicerContext, working_seconds: float) -> Deadline:
    """Return a deadline that leaves the last fifth of the caller's time for the reply."""
    allowed = min(context.time_remaining(), _CALL_SECONDS)
    kill_at = time.monotonic() + allowed * 0.8
    return Deadline(min(working_seconds, allowed / 2), kill_at, context.is_active)


def _problem_digest(request: search_pb2.SuggestRequest) -> str:
    """Return a digest of the space and objectives, for which alone a cached history is valid."""
    spec = request.experiment.spec
    problem = search_pb2.SuggestRequest(
        conditions=request.conditions,
        additional_objectives=request.additional_objectives,
        constraints=request.constraints,
    )
    problem.experiment.spec.parameter_specs.CopyFrom(spec.parameter_specs)
    problem.experiment.spec.objective.CopyFrom(spec.objective)
    # It decides how the values of a list are numbered.
    problem.experiment.spec.algorithm.algorithm_name = spec.algorithm.algorithm_name
    return _digest(problem.SerializeToString(deterministic=True))


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=16).hexdigest()
