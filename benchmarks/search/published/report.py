"""Turns the runs' best losses into mean regrets, and those into a table."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.search.tables import markdown, rounded

# By task and optimizer, the mean regret at each checkpoint.
Regrets = Mapping[str, Mapping[str, Sequence[float]]]

# A mean regret is at least this share of the optimum, so that a solved task has a ratio.
# That is about 0.001 points of accuracy.
_SOLVED = 1e-5


def mean_regrets(runs: Sequence[Sequence[float]], least_loss: float) -> list[float]:
    """Return the mean regret at each checkpoint, given the best losses of each seed's run."""
    regrets = ([max(loss - least_loss, 0) for loss in at] for at in zip(*runs, strict=True))
    return [max(statistics.fmean(at), _SOLVED * abs(least_loss)) for at in regrets]


def table(regrets: Regrets, baselines: Sequence[str]) -> Iterator[str]:
    """Return the final regrets, and their ratios to each baseline's on the tasks that both ran."""
    names = list(dict.fromkeys(name for row in regrets.values() for name in row))
    rows = {
        task: [f"{row[name][-1]:.3g}" if name in row else "" for name in names]
        for task, row in regrets.items()
    }
    for baseline in (name for name in baselines if name in names):
        cells = [_comparison(regrets, name, baseline) if name != baseline else "" for name in names]
        rows[f"**Over `{baseline}`**"] = cells
    return markdown("Task", names, rows)


def _comparison(regrets: Regrets, name: str, baseline: str) -> str:
    shared = [row for row in regrets.values() if name in row and baseline in row]
    if not (ratios := [row[name][-1] / row[baseline][-1] for row in shared]):
        return ""
    ahead = sum(ratio < 1 for ratio in ratios)
    return f"{rounded(statistics.geometric_mean(ratios))}, ahead on {ahead} of {len(ratios)}"
