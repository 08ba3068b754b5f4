"""Whether `asha`, with its defaults, reaches a full search's accuracy in at most half the epochs.

All searches of a seed take the same points from `random`, and share each network's curve, which is
trained once. Time is simulated: the running trials end an epoch together, and are then judged. What
judges them is real: the collector's reader, the DB manager, the early-stopping service, and the
controller's `why_stop`. A stopped trial is also charged the epoch that it had begun meanwhile.
`asha_live` holds this replay against `katib run`.
"""

import math
import statistics
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import grpc

from benchmarks.features import digit_network, runs
from benchmarks.features.digit_network import EPOCHS, Accuracy, Training
from benchmarks.search.optimizers import Service, suggestion_service
from katib_api.algorithms.early_stopping import AshaSettings
from katib_api.metrics.scoring import counted_series
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import Object
from katib_api.rpc import api_pb2, results_pb2
from katib_api.rpc.api_pb2 import TrialStatus
from katib_api.rpc.api_pb2_grpc import EarlyStoppingStub
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_collector.text import TextReader
from katib_controller.early_stopping.decision import why_stop
from katib_controller.suggestion import wire
from katib_db_manager import server as db_manager

TRIALS = 50
PARALLEL = 4
MOST_SHARE_OF_EPOCHS = 0.5

_SCALE = {"distribution": "logUniform"}
_SPACE = {
    "rate": ("double", {"min": "0.0001", "max": "1", **_SCALE}),
    "decay": ("double", {"min": "0.000001", "max": "10", **_SCALE}),
    "width": ("int", {"min": "8", "max": "128", **_SCALE}),
    "batch": ("int", {"min": "32", "max": "256", **_SCALE}),
    "activation": ("categorical", {"list": ["relu", "tanh", "logistic"]}),
}


class Search(NamedTuple):
    trials: int
    # With none, there is no early stopping.
    min_resource: int | None = None

    def __str__(self) -> str:
        stopping = f"`asha` from epoch {self.min_resource}" if self.min_resource else "no stopping"
        return f"{self.trials} trials, {stopping}"


DEFAULT_RUNG = AshaSettings().first_rung
FULL = Search(TRIALS)
# With the same points `asha` can at best tie, so the target is for the one that tries more.
CANDIDATE = Search(2 * TRIALS, DEFAULT_RUNG)
SEARCHES = (FULL, Search(TRIALS // 2), Search(TRIALS, DEFAULT_RUNG), Search(TRIALS, 3), CANDIDATE)


class Outcome(NamedTuple):
    epochs: int
    # Of the epoch and trial with the best validation accuracy; of equals, the first.
    best: Accuracy


class Services(NamedTuple):
    suggestion: grpc.Channel
    results: ResultsStub
    db_manager_address: str


def manifest(seed: int, search: Search, trainer_flags: Sequence[str] = ()) -> Object:
    flags = [f"--{name}=${{trialParameters.{name}}}" for name in _SPACE]
    command = [sys.executable, digit_network.__file__, f"--seed={seed}", *flags, *trainer_flags]
    container = {"name": "trainer", "image": "python", "command": command}
    pod = {"restartPolicy": "Never", "containers": [container]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}}
    seeding = {"name": "random_state", "value": str(seed)}
    rung = {"name": "min_resource", "value": str(search.min_resource)}
    spec = {
        "objective": {"type": "maximize", "objectiveMetricName": "accuracy"},
        "algorithm": {"algorithmName": "random", "algorithmSettings": [seeding]},
        "earlyStopping": {"algorithmName": "asha", "algorithmSettings": [rung]},
        "maxTrialCount": search.trials,
        "parallelTrialCount": PARALLEL,
        "parameters": [
            {"name": name, "parameterType": kind, "feasibleSpace": space}
            for name, (kind, space) in _SPACE.items()
        ],
        "trialTemplate": {
            "primaryContainerName": "trainer",
            "trialParameters": [{"name": name, "reference": name} for name in _SPACE],
            "trialSpec": job,
        },
    }
    kind = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}
    name = f"digits-{seed}-{search.trials}-{search.min_resource}"
    return {**kind, "metadata": {"name": name}, "spec": spec}


class _Trial:
    """Simulates a trainer and its sidecar."""

    def __init__(self, name: str, training: Training) -> None:
        self.message = api_pb2.Trial(name=name, status=TrialStatus(condition=TrialStatus.RUNNING))
        self.attempt = results_pb2.Attempt()
        self.curve: list[Accuracy] = []
        self._training = training
        self._reader = TextReader(["accuracy"])

    def train_an_epoch(self, results: ResultsStub) -> None:
        self.curve = self._training.curve(len(self.curve) + 1)
        [point] = self._reader.feed(f"accuracy={self.curve[-1].validation}\n".encode())
        name = self.message.name
        self.attempt = self._reader.describe()
        self.attempt.ref.pod_uid = name
        if len(self.curve) == EPOCHS:
            self.attempt.closed, self.message.status.condition = True, TrialStatus.SUCCEEDED
        report = results_pb2.ReportRequest(
            trial=results_pb2.TrialRef(name=name, uid=name),
            attempt=self.attempt,
            batch=len(self.curve) - 1,
            points=[results_pb2.Point(series_id=point.series_id, value=point.value)],
        )
        results.Report(report)


def _with_asha(services: Services, experiment: Experiment, trainings: list[Training]) -> Outcome:
    stopping = EarlyStoppingStub(services.suggestion)
    waiting = deque(_Trial(f"{experiment.metadata.name}-{n}", t) for n, t in enumerate(trainings))
    started: list[_Trial] = []
    running: list[_Trial] = []
    while waiting or running:
        while waiting and len(running) < PARALLEL:
            started.append(waiting.popleft())
            running.append(started[-1])
        for trial in running:
            trial.train_an_epoch(services.results)
        request = api_pb2.GetEarlyStoppingRulesRequest(
            experiment=wire.experiment_message(experiment),
            trials=[trial.message for trial in started],
            db_manager_address=services.db_manager_address,
        )
        rules = wire.read_rules(stopping.GetEarlyStoppingRules(request, timeout=60))
        for trial in running:
            series = [one for _, one in counted_series([trial.attempt])]
            if not trial.attempt.closed and why_stop(rules, series, experiment.spec.objective):
                trial.message.status.condition = TrialStatus.EARLYSTOPPED
        running = [t for t in running if t.message.status.condition == TrialStatus.RUNNING]
    epochs = sum(min(len(trial.curve) + 1, EPOCHS) for trial in started)
    return Outcome(epochs, _best(trial.curve for trial in started if trial.attempt.closed))


def _best(curves: Iterable[list[Accuracy]]) -> Accuracy:
    return max((epoch for curve in curves for epoch in curve), key=lambda epoch: epoch.validation)


@contextmanager
def running_services() -> Iterator[Services]:
    with (
        tempfile.TemporaryDirectory() as folder,
        db_manager.serve(f"sqlite:///{folder}/metrics.db") as database,
        grpc.insecure_channel(database.address) as to_database,
        suggestion_service() as to_suggestion,
    ):
        yield Services(to_suggestion, ResultsStub(to_database), database.address)


def replay(services: Services, seed: int, searches: Sequence[Search]) -> dict[Search, Outcome]:
    most = max(search.trials for search in searches)
    widest = Experiment.model_validate(manifest(seed, Search(most, DEFAULT_RUNG)))
    points = Service(services.suggestion, wire.experiment_message(widest)).ask(most)
    trainings = [Training(seed, **point) for point in points]
    outcomes = {}
    for search in searches:
        its_trainings = trainings[: search.trials]
        if search.min_resource:
            experiment = Experiment.model_validate(manifest(seed, search))
            outcomes[search] = _with_asha(services, experiment, its_trainings)
        else:
            best = _best(training.curve(EPOCHS) for training in its_trainings)
            outcomes[search] = Outcome(search.trials * EPOCHS, best)
    return outcomes


def _print_table(by_seed: Sequence[dict[Search, Outcome]]) -> None:
    runs.print_heading("Search", "Epochs", "Validation", "Test", "Test, points above the first row")
    for search in SEARCHES:
        epochs = [outcomes[search].epochs for outcomes in by_seed]
        spent = f"{statistics.mean(epochs):,.0f}"
        if min(epochs) < max(epochs):
            spent += f" ({min(epochs):,} to {max(epochs):,})"
        mean = _mean_accuracy(by_seed, search)
        gaps = [100 * (each[search].best.test - each[FULL].best.test) for each in by_seed]
        error = statistics.stdev(gaps) / len(gaps) ** 0.5
        gap = "" if search == FULL else f"{statistics.mean(gaps):+.2f} ± {error:.2f}"
        runs.print_row(str(search), spent, f"{mean.validation:.2%}", f"{mean.test:.2%}", gap)


def _mean_accuracy(by_seed: Sequence[dict[Search, Outcome]], search: Search) -> Accuracy:
    bests = (outcomes[search].best for outcomes in by_seed)
    return Accuracy(*map(statistics.mean, zip(*bests, strict=True)))


def _misses(by_seed: Sequence[dict[Search, Outcome]]) -> Iterator[str]:
    share = max(outcomes[CANDIDATE].epochs / outcomes[FULL].epochs for outcomes in by_seed)
    if share > MOST_SHARE_OF_EPOCHS:
        yield f"epochs (up to {share:.0%} of the full search's)"
    reached, wanted = (_mean_accuracy(by_seed, search).validation for search in (CANDIDATE, FULL))
    if reached < wanted and not math.isclose(reached, wanted):
        yield f"validation accuracy ({reached:.2%} against {wanted:.2%})"


def main() -> None:
    """Print a table of means over the seeds, and exit 1 if the target is missed."""
    by_seed = []
    with running_services() as services:
        for seed in runs.SEEDS:
            print(f"asha, seed {seed}", file=sys.stderr, flush=True)
            by_seed.append(replay(services, seed, SEARCHES))
    _print_table(by_seed)
    runs.exit_if_missed(list(_misses(by_seed)))
