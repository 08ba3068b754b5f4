"""Whether `auto` finds more within a deadline when it is told of it.

The time is simulated from the tasks' recorded trainings. Each of 3 workers has as long as 8
trainings take on average, and a trial that would end after the deadline gives no result.
"""

import heapq
import statistics
from collections.abc import Callable

import grpc

from benchmarks.features import runs
from benchmarks.search.optimizers import Service, experiment, suggestion_service
from benchmarks.search.parameters import Values
from benchmarks.search.published import report, tabular
from benchmarks.search.published.catalog import Catalog
from benchmarks.search.published.task import Task
from benchmarks.search.schedule import PARALLEL

_TRAININGS = 8
# Cheap trials could be thousands, and the benchmark would take hours.
_MOST_TRIALS = 80


def main() -> None:
    runs.print_heading("Task", "Not told: regret", "trials", "Told: regret", "trials")
    ratios = []
    with suggestion_service() as channel:
        for name in Catalog(None).select(["report"], ()):
            table = tabular.Table(*name.split("-"))
            task, deadline = table.task(), _TRAININGS * table.mean_seconds()
            cells, regrets = [], []
            for is_told in (False, True):
                results = [
                    _run(channel, task, table.seconds, deadline, seed, is_told)
                    for seed in runs.SEEDS
                ]
                [regret] = report.mean_regrets([[loss] for loss, _ in results], task.least_loss())
                trials = statistics.fmean(count for _, count in results)
                cells += [f"{regret:.3g}", f"{trials:.0f}"]
                regrets.append(regret)
            runs.print_row(name, *cells)
            ratios.append(regrets[1] / regrets[0])
    ratio = statistics.geometric_mean(ratios)
    print(f"\nTold over not told, as a geometric mean: {ratio:.2f}")
    runs.exit_if_missed(["the geometric mean"] if ratio >= 1 else [])


def _run(
    channel: grpc.Channel,
    task: Task,
    seconds_of: Callable[[Values], float],
    deadline: float,
    seed: int,
    is_told: bool,
) -> tuple[float, int]:
    """Return the best loss at the deadline, and how many trials ended by then."""
    spec = experiment("auto", task.parameters, seed, PARALLEL)
    search = Service(channel, spec, deadline_seconds=deadline if is_told else 0)
    running: list[tuple[float, int, float, float]] = []
    losses: list[float] = []
    now = 0.0
    while len(losses) < _MOST_TRIALS:
        search.set_elapsed(now)
        for point in search.ask(PARALLEL - len(running)):
            seconds, number = seconds_of(point), len(losses) + len(running)
            heapq.heappush(running, (now + seconds, number, task.loss(point), seconds))
        now, number, loss, seconds = heapq.heappop(running)
        if now > deadline:
            break
        search.tell(number, loss, seconds=seconds)
        losses.append(loss)
    return min(losses, default=loss), len(losses)
