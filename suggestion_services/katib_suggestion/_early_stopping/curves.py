"""Reads trials' curves from the DB manager, and caches their digests."""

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
from katib_suggestion._early_stopping.policy import BasePolicy, Digest, as_losses

# A running trial's curve can only be read whole, so a long one is read less often.
_ALWAYS_READ_POINTS = 1000
_POINTS_PER_SECOND = 1000


@dataclass(frozen=True)
class CurveQuery:
    """Which metric's curves to read, from which DB manager, and which policy digests them."""

    address: str
    authorization: str | None
    metric: str
    maximize: bool
    policy: BasePolicy[Any]


class _Entry(NamedTuple):
    digest: Digest
    # By `time.monotonic()`. A finished trial's curve never goes stale.
    stale_at: float


class DigestCache:
    """Holds `most_trials` digests, and forgets the least recently used first."""

    def __init__(self, most_trials: int = 100_000) -> None:
        self._most_trials = most_trials
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()

    def digests(
        self, query: CurveQuery, trials: Sequence[api_pb2.Trial], seconds: float
    ) -> list[Digest] | None:
        """Return the trials' digests, or None if a finished trial's curve is still unread.

        Reads start for at most `seconds`, the stalest first, and the next call goes on from there.
        Raises DbManagerUnavailable.
        """
        scope = hashlib.blake2b(repr(query).encode(), digest_size=16).digest()
        # A name can come again, but not with the same times.
        keys = [
            (scope, t.name, t.status.start_time, t.status.completion_time, _is_running(t))
            for t in trials
        ]
        entries = [self._get(key) for key in keys]
        now = time.monotonic()
        stale_at = [entry.stale_at if entry else -math.inf for entry in entries]
        due = sorted((at, index) for index, at in enumerate(stale_at) if at <= now)
        with CurveReader(query.address, query.authorization) as reader:
            for _, index in due:
                entries[index] = entry = _read(reader, query, trials[index])
                self._put(keys[index], entry)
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


def _read(reader: CurveReader, query: CurveQuery, trial: api_pb2.Trial) -> _Entry:
    curve = as_losses(reader.read(trial.name, query.metric), maximize=query.maximize)
    rest = max(len(curve) - _ALWAYS_READ_POINTS, 0) / _POINTS_PER_SECOND
    stale_at = time.monotonic() + rest if _is_running(trial) else math.inf
    return _Entry(query.policy.digest(curve), stale_at)
