"""Turns the runs' best losses into mean regrets, and those into a table and a plot."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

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


def plot(regrets: Regrets, epochs: Sequence[int], path: Path) -> None:
    """Write an SVG of regret against epochs, geometric over the tasks. A lone value is a level."""
    from matplotlib import pyplot, rc_context, ticker

    rows = list(regrets.values())
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10}):
        figure, axes = pyplot.subplots(figsize=(8, 4), layout="constrained")
        for name in (name for name in rows[0] if all(name in row for row in rows)):
            by_epoch = zip(*(row[name] for row in rows), strict=True)
            means = [statistics.geometric_mean(at) for at in by_epoch]
            if len(means) == 1:
                axes.axhline(means[0], color="grey", linestyle=":", label=name)
            else:
                axes.plot(epochs, means, "-" if name.startswith("auto") else "--", label=name)
        axes.set(
            xlabel="Epochs trained in all", ylabel="Regret, in points of accuracy", yscale="log"
        )
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right center", frameon=False)
        figure.savefig(path, metadata={"Date": None})
