"""Caches parsed histories, so that a caller may send only what has changed."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

from katib_suggestion._history import History

# What an Experiment costs before its first trial, counted in trials.
_OVERHEAD = 20


class HistoryCache:
    """Holds about `most_trials`, and forgets the least recently used Experiment first."""

    def __init__(self, most_trials: int = 200_000) -> None:
        self._most_trials = most_trials
        self._lock = threading.Lock()
        self._revisions: OrderedDict[Hashable, dict[str, History]] = OrderedDict()
        self._trials = 0

    def get(self, experiment: Hashable, revision: str) -> History | None:
        with self._lock:
            return self._revisions.get(experiment, {}).get(revision)

    def put(self, experiment: Hashable, revision: str, history: History, base: str) -> None:
        """Keep a history, and its base too: a caller that misses the reply will name that again."""
        with self._lock:
            before = self._revisions.pop(experiment, {})
            after = {base: before[base]} if base in before else {}
            after[revision] = history
            self._revisions[experiment] = after
            self._trials += _cost(after) - _cost(before)
            while self._trials > self._most_trials and self._revisions:
                self._trials -= _cost(self._revisions.popitem(last=False)[1])


def _cost(revisions: dict[str, History]) -> int:
    # The revisions of one Experiment share most of their trials.
    counts = (len(h.trials) + sum(map(len, h.prior_trials)) for h in revisions.values())
    return max((_OVERHEAD + count for count in counts), default=0)
