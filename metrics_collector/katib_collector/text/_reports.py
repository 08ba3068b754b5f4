"""Finds the values in a line of `pykatib.callbacks`: `[pykatib] step=3 val_loss=0.25`."""

import re
from collections.abc import Sequence

from katib_api.metrics.accumulator import SeriesKey
from katib_api.metrics.qualifiers import Label, MetricQuery
from katib_collector.text._matches import ValueMatch

# It may follow a frame of a progress bar, on the same line.
MARKER = b"[pykatib] "
_STEP = re.compile(rb"step=(\d{1,18}) ")
# Ends the lines of a callback that keeps the model.
_KEEPS_LATEST = b" strategy=latest"
_PAIR = re.compile(
    rb"([^=\r\n]{1,300})=(-?(?:\d+(?:\.\d+)?(?:e[+-]\d+)?|inf|nan))(?: |$|(?=[\r\n]))"
)


def find_reported(
    line: bytes, queries: Sequence[MetricQuery]
) -> tuple[list[ValueMatch], int | None]:
    """Return the values that follow the marker, and their step."""
    position = line.rindex(MARKER) + len(MARKER)
    if step := _STEP.match(line, position):
        position = step.end()
    matches, keeps_latest = [], line.rstrip().endswith(_KEEPS_LATEST)
    while pair := _PAIR.match(line, position):
        name, position = pair[1].decode(errors="replace"), pair.end()
        for query in queries:
            if found := query.match(name, Label()):
                key = SeriesKey.labelled(query.metric, found[0], name, found[1])
                match = ValueMatch(key, "", pair.start(), *pair.span(2), keeps_latest=keeps_latest)
                matches.append(match)
    return matches, int(step[1]) if step else None
