"""Writing to the terminal. Users' text stays text: no markup, and no control characters."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from katib_api.models.kinds import Object


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit on the spot, with the code of a failed run.
        raise BrokenPipeError


stdout = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_COLUMN_GAP = 2
_STATE_STYLES = {
    "Succeeded": "green",
    "Complete": "green",
    "Running": "cyan",
    "Failed": "red",
    "MetricsUnavailable": "yellow",
    "Waiting": "yellow",
    "Interrupted": "yellow",
    "Suspended": "yellow",
    "Pending": "dim",
    "Paused": "magenta",
}


def text(content: str, style: str = "") -> Text:
    shown = (c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in content)
    return Text("".join(shown), style)


def state_text(state: str) -> Text:
    return text(state, _STATE_STYLES.get(state, ""))


def new_table(*headers: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        # A number that is cut short would be a wrong number.
        table.add_column(text(header), overflow="fold")
    return table


def fitted_table(
    console: Console, headers: Sequence[str], rows: Sequence[Sequence[Text]], spare: Iterable[int]
) -> Table:
    """Keep each row to one line of a terminal, by leaving out `spare` columns in that order."""
    widths = {
        index: max(cell.cell_len for cell in column) + _COLUMN_GAP
        for index, column in enumerate(zip(map(text, headers), *rows, strict=True))
    }
    for index in spare if console.is_terminal else ():
        if sum(widths.values()) - _COLUMN_GAP > console.width:
            del widths[index]
    table = new_table(*(headers[index] for index in widths))
    for row in rows:
        table.add_row(*(row[index] for index in widths))
    if left_out := [header for index, header in enumerate(headers) if index not in widths]:
        names = ", ".join(left_out) if len(left_out) <= 2 else f"{len(left_out)} more columns"
        table.caption = text(f"No room for {names}.", "dim")
        table.caption_justify = "left"
    return table


def print_block(console: Console, block: RenderableType) -> None:
    """Fit a table to a terminal, but never wrap one that goes to a file or a pipe."""
    if console.is_terminal:
        console.print(block, soft_wrap=False)
        return
    options = console.options.update(width=100_000)
    for line in console.render_lines(block, options, pad=False):
        console.out("".join(segment.text for segment in line).rstrip())


def print_data(content: str) -> None:
    """Print data unchanged for a program, and without control characters on a terminal."""
    shown = text(content.replace("\r\n", "\n")).plain if sys.stdout.isatty() else content
    sys.stdout.buffer.write(shown.encode(errors="replace"))
    sys.stdout.buffer.flush()


def warn(message: str) -> None:
    stderr.print(text(f"warning: {message}", "yellow"))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


def as_list(objects: list[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", "items": objects}


def time_between(start: str | None, end: str | None = None) -> str:
    """Format the time from `start` to `end`, or until now."""
    if not start:
        return ""
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return span(until - datetime.fromisoformat(start))


def span(length: timedelta) -> str:
    """Format a duration, as in 42s, 3m05s or 2d04h."""
    seconds = max(int(length.total_seconds()), 0)
    for large, small, units in ((86400, 3600, "dh"), (3600, 60, "hm"), (60, 1, "ms")):
        if seconds >= large:
            return f"{seconds // large}{units[0]}{seconds % large // small:02}{units[1]}"
    return f"{seconds}s"
