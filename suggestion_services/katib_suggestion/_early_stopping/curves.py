"""Reads trials' curves from the DB manager, and remembers the digests."""

import hashlib
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from katib_api.metrics.curve_reader import CurveReader
from katib_api.rpc import api_pb2
from katib_suggestion._early_stopping.policy import BasePolicy, Digest

# A running trial's curve can only be read whole, so a long one is read less often.
_ALWAYS_READ_POINTS = 1000
_POINTS_PER_SECOND = 1000


@dataclass(frozen=True)
class Source:
    """Whose curves are read, from where, and what is kept of them."""

    address: str
    authorization: str | None
    metric: str
    maximize: bool
    policy: BasePolicy[Any]


class _Entry(NamedTuple):
    digest: Digest
    # By `time.monotonic()`. A finished trial's curve never goes stale.
    stale_at: float


class Curves:
    """Holds `most_trials` digests, and forgets the least recently used first."""

    def __init__(self, most_trials: int = 100_000) -> None:
        self._most_trials = most_trials
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()

    def digests(
        self, source: Source, trials: Sequence[api_pb2.Trial], seconds: float
    ) -> list[Digest] | None:
        """Start reads for at most `seconds`, the stalest first. Raises DbManagerUnavailable.

        None if a finished trial is still unread after that: the next call goes on from here.
        """
        scope = hashlib.blake2b(repr(source).encode(), digest_size=16).digest()
        # A name can come again, but not with the same times.
        keys = [
            (scope, t.name, t.status.start_time, t.status.completion_time, _is_running(t))
            for t in trials
        ]
        entries = [self._get(key) for key in keys]
        now = time.monotonic()
        stale_at = [entry.stale_at if entry else -math.inf for entry in entries]
        due = sorted((at, place) for place, at in enumerate(stale_at) if at <= now)
        with CurveReader(source.address, source.authorization) as reader:
            for _, place in due:
                entries[place] = entry = _read(reader, source, trials[place])
                self._put(keys[place], entry)
                if time.monotonic() >= now + seconds:
                    break
        if not all(e or _is_running(t) for e, t in zip(entries, trials, strict=True)):
            return None
        return [entry.digest for entry in entries if entry]

    def _get(self, key: Hashable) -> _Entry | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def _put(self, key: Hashable, entry: _Entry) -> None:
        with self._lock:
            self._entries[key] = entry
            if len(self._entries) > self._most_trials:
                self._entries.popitem(last=False)


def _is_running(trial: api_pb2.Trial) -> bool:
    return trial.status.condition == api_pb2.TrialStatus.RUNNING


def _read(reader: CurveReader, source: Source, trial: api_pb2.Trial) -> _Entry:
    sign = -1 if source.maximize else 1
    values = reader.read(trial.name, source.metric)
    curve = [sign * value if math.isfinite(value) else math.inf for value in values]
    rest = max(len(curve) - _ALWAYS_READ_POINTS, 0) / _POINTS_PER_SECOND
    stale_at = time.monotonic() + rest if _is_running(trial) else math.inf
    return _Entry(source.policy.digest(curve), stale_at)
