"""A table and a plot of regrets."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.search.race import CHECKPOINTS
from benchmarks.search.tables import markdown, rounded

# By problem and optimizer, the median regret at each checkpoint.
Medians = Mapping[str, Mapping[str, Sequence[float]]]

_BASELINE = "optuna-gp"
_REPORTED = (CHECKPOINTS.index(50), CHECKPOINTS.index(100))
# Smaller regrets count as this much, so that digits that nobody needs cannot carry a mean.
_SOLVED = 1e-3
_MEANS: Mapping[str, Callable[[list[float]], float]] = {
    "Geometric mean": statistics.geometric_mean,
    "Median": statistics.median,
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.size": 9,
    "axes.formatter.min_exponent": 4,
}


def medians(problem: str, curves: Mapping[str, list[list[float]]]) -> dict[str, list[float]]:
    """Return each optimizer's median regret at each checkpoint, given its curve for each seed."""
    # A real task's optimum is unknown, so the best loss of any run stands in for it.
    is_real = problem.startswith("sklearn")
    optimum = min(run[-1] for runs in curves.values() for run in runs) if is_real else 0
    return {
        name: [max(statistics.median(at) - optimum, _SOLVED) for at in zip(*runs, strict=True)]
        for name, runs in curves.items()
    }


def table(regrets: Medians) -> Iterator[str]:
    """Return a Markdown table whose cells have the regret after 50 trials, and after 100."""
    names = list(next(iter(regrets.values())))
    rows = {
        problem: [[curves[name][index] for index in _REPORTED] for name in names]
        for problem, curves in regrets.items()
    }
    if _BASELINE in names:
        for title, mean in _MEANS.items():
            rows[f"**{title} of the ratios to `{_BASELINE}`**"] = [
                [
                    mean([c[name][index] / c[_BASELINE][index] for c in regrets.values()])
                    for index in _REPORTED
                ]
                for name in names
            ]
    cells = {title: [" / ".join(map(rounded, cell)) for cell in row] for title, row in rows.items()}
    return markdown("Problem", names, cells)


def plot(regrets: Medians, path: Path) -> None:
    from matplotlib import pyplot, rc_context

    columns = min(len(regrets), 4)
    rows = -(-len(regrets) // columns)
    with rc_context(_STYLE):
        figure, grid = pyplot.subplots(
            rows, columns, figsize=(10, 1.9 * rows + 0.5), squeeze=False, layout="constrained"
        )
        for axes, (problem, curves) in zip(grid.flat, regrets.items(), strict=False):
            for name, curve in curves.items():
                axes.semilogy(CHECKPOINTS, curve, label=name, linewidth=1 + (name == "auto"))
            axes.set_title(problem)
            axes.spines[["top", "right"]].set_visible(False)
        for axes in grid.flat[len(regrets) :]:
            axes.remove()
        figure.supxlabel("Trials")
        figure.supylabel("Median regret")
        figure.legend(handles=grid[0, 0].lines, loc="outside upper center", ncols=5, frameon=False)
        figure.savefig(path, metadata={"Date": None})
