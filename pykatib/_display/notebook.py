"""An Experiment as HTML for a notebook, and a copy of it that is updated in place."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from katib_api.kube.conditions import PAUSED
from katib_api.kube.objects import name_of
from katib_api.models.kinds import Object
from katib_api.results.baseline import describe_gain
from katib_api.results.best import why_best_is_partial
from katib_api.results.columns import broken_limit, cell, columns_of, is_inactive
from katib_api.results.fields import count_in
from katib_api.results.noise import describe_best
from katib_api.results.schemas import Column, TrialRow
from katib_api.results.states import State, state_of
from katib_api.results.totals import counts_of
from katib_api.results.trial_state import FINAL_STATES
from katib_api.results.view import ExperimentView
from pykatib._display.compute import compute_lines
from pykatib._display.short_values import clipped, short_value
from pykatib._display.status import time_left, trial_counts, trial_time
from pykatib._display.terminal import text

if TYPE_CHECKING:
    import jinja2

MOST_ROWS = 10
_MOST_COLUMNS = 30
_UPDATE_SECONDS = 0.5

# It sets no colour or font, so that it suits any theme. The classes keep MathJax off `$...$`.
_TEMPLATE = """\
<div class="tex2jax_ignore mathjax_ignore">
<p><strong>{{ name }}</strong>: {{ state }}. {{ message | printable }}</p>
<p>
{% if budget %}<progress value="{{ finished + paused }}" max="{{ budget }}"></progress> {% endif %}
{{ finished }}{{ "/%d" % budget if budget }} trials: {{ counts }}
</p>
{% if rows %}
<div style="overflow-x: auto"><table style="white-space: nowrap">
<thead><tr>
<th>trial</th><th>state</th><th>time</th>
{% for column in columns %}<th>{{ column.name | printable | clipped(40) }}</th>{% endfor %}
</tr></thead>
<tbody>
{% for row in rows %}
<tr{% if row.name in starred %} style="font-weight: bold"{% endif %}>
<td>{{ "★ " if row.name in starred }}{{ row.name }}</td>
<td title="{{ row.remarks | printable }}">{{ row.state }}{{ ", partial" if row.why_partial }}
{{- ", repeat" if row.is_repeat }}</td>
<td>{{ time_of(row) }}</td>
{% for column in columns %}<td>{{ shown(row, column) | printable }}</td>{% endfor %}
</tr>
{% endfor %}
</tbody>
</table></div>
{% endif %}
{% for remark in remarks if remark %}<p>{{ remark | printable }}</p>{% endfor %}
</div>
"""


def results_html(view: ExperimentView) -> str:
    """Return the Experiment's state and its best trials."""
    feasible_first = sorted(view.results, key=lambda row: bool(row.violations))
    ranked = {row.name: row for row in (*view.best_rows, *feasible_first, *view.rows)}
    rows = list(ranked.values())[:MOST_ROWS]
    starred = {trial.name for trial in view.best_trials}
    more = len(ranked) - len(rows)
    remark = f"And {more} more, in trials and to_dataframe()." if more else ""
    remarks = [remark, *compute_lines(view)]
    return experiment_html(view.experiment, rows, starred, view.idle, remarks)


def experiment_html(
    experiment: Object,
    rows: Sequence[TrialRow],
    starred: set[str],
    idle: State | None = None,
    remarks: Sequence[str] = (),
) -> str:
    state, cause = state_of(experiment, idle)
    counts = counts_of(experiment)
    columns = columns_of(experiment, rows)
    hidden = len(columns[_MOST_COLUMNS:])
    return _template().render(
        name=name_of(experiment),
        state=state,
        message=cause.message,
        budget=count_in(experiment, "maxTrialCount"),
        finished=sum(counts[final] for final in FINAL_STATES),
        paused=counts[PAUSED],
        counts="; ".join(filter(None, (trial_counts(experiment, idle), time_left(experiment)))),
        columns=columns[:_MOST_COLUMNS],
        rows=rows,
        starred=starred,
        remarks=[
            describe_best(experiment),
            describe_gain(experiment),
            why_best_is_partial(experiment),
            *remarks,
            f"No room for {hidden} more columns." if hidden else "",
        ],
        time_of=trial_time,
        shown=_shown,
    )


@contextmanager
def live_output(render: Callable[[], dict[str, str]]) -> Iterator[None]:
    """Show what `render` returns, by media type, as one output of the cell that is kept current."""
    from IPython import display

    ipython: Any = display
    shown = render()
    handle = ipython.display(shown, raw=True, display_id=True)

    def update() -> None:
        nonlocal shown
        if (current := render()) != shown:
            shown = current
            handle.update(current, raw=True)

    async def keep_updating() -> None:
        while True:
            await asyncio.sleep(_UPDATE_SECONDS)
            update()

    updating = asyncio.create_task(keep_updating())
    try:
        yield
    finally:
        updating.cancel()
        update()


def _shown(row: TrialRow, column: Column) -> str:
    if is_inactive(row, column):
        return "(inactive)"
    value = cell(row, column) or ""
    value = clipped(value if column.scale == "category" else short_value(value), 40)
    return f"{value} ({limit})" if (limit := broken_limit(row, column)) else value


@cache
def _template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {"printable": lambda content: text(content).plain, "clipped": clipped}
    return environment.from_string(_TEMPLATE)
