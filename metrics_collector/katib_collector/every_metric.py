"""Finds the names of all metrics in a trainer's output, where no Experiment names any."""

from collections.abc import Callable, Sequence

from katib_api.metrics.qualifiers import MetricQuery, is_counter
from katib_api.rpc.results_pb2 import Attempt

# Gives the attempt in which these metrics were sought.
Read = Callable[[Sequence[str]], Attempt]

# No trainer prints it, so a reader that seeks it tells which names there are.
NO_NAME = "\0"


def other_names(read: Read, known: Sequence[str] = (), most: int = 60) -> list[str]:
    """Return the metrics besides `known`. A reader names only a few at a time, so this repeats."""
    names = list(known)
    while len(names) < most:
        bases = (MetricQuery.of(name).base for name in read([NO_NAME, *names]).names_seen)
        taken = set(map(str.lower, names))
        new = {b.lower(): b for b in bases if b.lower() not in taken and not is_counter(b)}
        if not new:
            break
        names += new.values()
    return names[len(known) :]
