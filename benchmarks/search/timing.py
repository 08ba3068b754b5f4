"""CPU seconds for a batch of 8 after a long history, beside Optuna's samplers."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from random import Random

import grpc
import optuna
import psutil  # type: ignore[import-untyped]

from benchmarks.search.optimizers import OPTUNA_SAMPLERS, Optuna, Service, experiment
from benchmarks.search.parameters import Choice, Float, Int, Space, Values
from benchmarks.search.tables import rounded
from katib_api.algorithms import ALGORITHMS
from katib_api.rpc import api_pb2, api_pb2_grpc

_HISTORIES = (100, 1000, 10_000)
_BATCH = 8
# A worker's clock ticks in hundredths, so a quick batch is repeated for this long.
_LEAST_SECONDS = 0.3

_SPACE: Space = {
    "rate": Float(1e-5, 1, log=True),
    **{f"x{axis}": Float(0, 1) for axis in range(5)},
    "layers": Int(1, 12),
    "kind": Choice(["a", "b", "c"]),
}
_SETTINGS = {
    "hyperband": {"resource_name": "layers", "r_l": "9"},
    "pbt": {"suggestion_trial_dir": "/c", "n_population": "20", "truncation_threshold": "0.2"},
}


def table(channel: grpc.Channel, optimizers: Sequence[str]) -> Iterator[str]:
    yield "| Optimizer | 100 trials | 1,000 | 10,000 | 10,000 in Katib's format |"
    yield "|---|---|---|---|---|"
    for name in optimizers:
        cells = _optuna_row(name) if name in OPTUNA_SAMPLERS else _our_row(channel, name)
        yield f"| `{name}` | {' | '.join(cells)} |"


def _optuna_row(name: str) -> list[str]:
    def after(trials: int, count: int = _BATCH) -> str:
        peer = Optuna(OPTUNA_SAMPLERS[name](seed=0), _SPACE)
        peer.study.add_trials(
            optuna.create_trial(params=dict(point), distributions={**_SPACE}, value=loss)
            for point, loss in _history(trials)
        )
        return _seconds(lambda: peer.ask(count), repeat=False)

    # Imports are not timed.
    after(10, count=2)
    # An exact Gaussian process on 10,000 trials would take hours.
    return [after(n) if n <= 1000 or name != "optuna-gp" else "" for n in _HISTORIES] + [""]


def _our_row(channel: grpc.Channel, name: str) -> list[str]:
    def with_history(trials: int) -> Service:
        service = Service(channel, spec, uid=f"{name}-{trials}")
        if ALGORITHMS[name].is_scheduler:
            # A scheduler knows its trials by their labels, so it must have started them itself.
            while (started := len(service.trials)) < trials:
                for number, point in enumerate(service.ask(trials - started), started):
                    service.tell(number, _loss(point))
        else:
            for number, (point, loss) in enumerate(_history(trials)):
                service.start(point)
                service.tell(number, loss)
        service.suggest(0)
        return service

    spec = _experiment(name)
    # The worker's start and its imports are not timed.
    with_history(12).suggest(1)
    cells = []
    for trials in _HISTORIES:
        service = with_history(trials)
        cells.append(_seconds(partial(_batch_after_change, service)))
    whole = api_pb2.GetSuggestionsRequest(
        experiment=spec,
        trials=service.trials,
        current_request_number=_BATCH,
        total_request_number=len(service.trials) + _BATCH,
    )
    stub = api_pb2_grpc.SuggestionStub(channel)
    return [*cells, _seconds(partial(stub.GetSuggestions, whole))]


def _batch_after_change(service: Service) -> None:
    service.changed.add(len(service.trials) - 1)
    service.suggest(_BATCH)


def _experiment(name: str) -> api_pb2.Experiment:
    spec = experiment(name, _SPACE, seed=0, parallel=_BATCH, trials=100_000)
    for setting, value in _SETTINGS.get(name, {}).items():
        spec.spec.algorithm.algorithm_settings.add(name=setting, value=value)
    if name == "grid":
        for parameter in spec.spec.parameter_specs.parameters:
            if parameter.parameter_type == api_pb2.DOUBLE:
                parameter.feasible_space.step = "1e-5"
    return spec


@cache
def _history(trials: int) -> list[tuple[Values, float]]:
    rng = Random(0)
    points: list[Values] = [
        {
            "rate": round(10 ** rng.uniform(-5, 0), 5),
            **{f"x{axis}": round(rng.random(), 5) for axis in range(5)},
            "layers": rng.randint(1, 12),
            "kind": rng.choice("abc"),
        }
        for _ in range(trials)
    ]
    return [(point, _loss(point)) for point in points]


def _loss(point: Values) -> float:
    bowl = sum((point[f"x{axis}"] - 0.15 * (axis + 1)) ** 2 for axis in range(5))
    rest = math.cos(math.log(point["rate"])) + abs(point["layers"] - 4) / 8
    return float(bowl + rest + (point["kind"] != "b") / 2)


def _seconds(batch: Callable[[], object], repeat: bool = True) -> str:
    """Return a batch's CPU seconds in the caller, the service and the service's workers."""
    workers = psutil.Process().children()

    def clock() -> float:
        return time.process_time() + float(sum(sum(w.cpu_times()[:2]) for w in workers))

    start, batches, used = clock(), 0, 0.0
    while not batches or (repeat and used < _LEAST_SECONDS):
        batch()
        batches, used = batches + 1, clock() - start
    return rounded(used / batches)
