"""The sidecar's termination message: a copy of the result that survives a database outage.

The controller may pool one pod's summary with other pods' attempts, so detail is given up only in
ways that leave the objective's value the same whatever those others hold.
"""

import copy
import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from katib_api.jobs.pod_layout import SIGTERM_EXIT_CODE
from katib_api.metrics.accumulator import SeriesKey
from katib_api.metrics.scoring import Strategy, score, select
from katib_api.rpc.results_pb2 import Attempt, ListAttemptsReply, Series

# The kubelet reads 4,096 bytes, then cuts each message to 12 KiB over the number of containers,
# init containers included. We aim for what six containers leave. A longer message is the last
# resort: once cut, it is no longer JSON and decodes to nothing.
_SAFE_BYTES = 2048
_MAX_BYTES = 4096

_VERSION_KEY = "pykatibSummary"
_VERSION = 1
_DECODING_ERRORS = (json_format.Error, zlib.error, DecodeError)
_METRICS_LEFT_OUT = "Some additional metrics did not fit in the sidecar's termination message."


def encode_summary(attempts: Sequence[Attempt], by_importance: Sequence[str] = ()) -> str:
    """Return at most 4,096 bytes of JSON that score as `attempts` do, or else hold no attempt.

    If metrics must be left out, the first of `by_importance` are the last to go.
    """
    if len(whole := _encode(attempts)) <= _SAFE_BYTES:
        return whole
    # With no objective named, any metric may be it.
    essential = {attempt.objective for attempt in attempts if attempt.objective} or {
        series.metric for attempt in attempts for series in attempt.series
    }
    expected = _objective_values(attempts, essential)
    last_resort = _encode([])
    copies = [copy.deepcopy(attempt) for attempt in attempts]
    for shorter in _shorter_versions(copies, essential, by_importance):
        text = _encode(shorter)
        if (
            len(text) <= _MAX_BYTES
            and _objective_values(decode_summary(text), essential) == expected
        ):
            if len(text) <= _SAFE_BYTES:
                return text
            last_resort = text
    return last_resort


def decode_summary(text: str) -> list[Attempt]:
    """Return the attempts in a whole summary, and none for any other text."""
    try:
        summary = json.loads(text)
        if summary[_VERSION_KEY] != _VERSION:
            return []
        attempts = [json_format.ParseDict(fields, Attempt()) for fields in summary["attempts"]]
        if packed := summary.get("packed"):
            attempts += ListAttemptsReply.FromString(zlib.decompress(b64decode(packed))).attempts
    except (ValueError, LookupError, TypeError, RecursionError, *_DECODING_ERRORS):
        return []
    return attempts if all(attempt.HasField("ref") for attempt in attempts) else []


def _encode(attempts: Sequence[Attempt]) -> str:
    """Return JSON in ASCII, so that characters are bytes. It is compressed only if too long."""
    summary = {_VERSION_KEY: _VERSION, "attempts": [json_format.MessageToDict(a) for a in attempts]}
    if len(text := json.dumps(summary, separators=(",", ":"))) <= _SAFE_BYTES:
        return text
    packed = b64encode(zlib.compress(ListAttemptsReply(attempts=attempts).SerializeToString()))
    return json.dumps({**summary, "attempts": [], "packed": packed.decode()}, separators=(",", ":"))


def _objective_values(
    attempts: Sequence[Attempt], metrics: set[str]
) -> list[tuple[str | None, str]]:
    scores = (
        score(attempts, [metric], strategy, with_strategy)
        for metric in sorted(metrics)
        for strategy in get_args(Strategy)
        for with_strategy in ([], [metric])
    )
    return [(each.objective_value, each.reason) for each in scores]


def _shorter_versions(
    attempts: list[Attempt], essential: set[str], by_importance: Sequence[str]
) -> Iterator[list[Attempt]]:
    """Trim `attempts` in place, the least important detail first, and yield after each step."""
    yield attempts

    for attempt in attempts:
        if attempt.unlisted:
            attempt.ClearField("unlisted")
            attempt.warnings.append(_METRICS_LEFT_OUT)
            yield attempts

    _drop_outranked_series(attempts, essential)
    attempts = [a for a in attempts if not any(_supersedes(later, a) for later in attempts)]
    yield attempts

    for kept in (5, 1, 0):
        for attempt in attempts:
            del attempt.names_seen[kept:]
            del attempt.warnings[kept:]
            for series in attempt.series:
                del series.warnings[kept:]
        yield attempts

    for attempt in attempts:
        attempt.ClearField("source")
        attempt.ClearField("unread_lines")
        for series in attempt.series:
            series.line = series.line[:80] if series.metric in essential else ""
    yield attempts

    found = dict.fromkeys(series.metric for attempt in attempts for series in attempt.series)
    ranked = dict.fromkeys([*by_importance, *found])
    additional = [metric for metric in ranked if metric in found and metric not in essential]
    while additional:
        # A quarter at a time, which keeps the steps few when there are hundreds.
        del additional[len(additional) * 3 // 4 :]
        for attempt in attempts:
            _keep_series(attempt, lambda series: series.metric in (*essential, *additional))
            attempt.warnings[:] = [_METRICS_LEFT_OUT]
        yield attempts


def _drop_outranked_series(attempts: list[Attempt], essential: set[str]) -> None:
    """Drop series that do not count, but keep the objective's if another pod could change that."""
    selection = select(attempts)
    counted = {SeriesKey.of(series) for _, series in selection.curves}
    settled = {
        key.metric
        for key in counted
        if (key.metric not in essential if selection.rule > 1 else key.form == Series.EXACT)
    }

    def may_count(series: Series) -> bool:
        is_exact = selection.rule == 1 and series.form == Series.EXACT
        return series.metric not in settled or SeriesKey.of(series) in counted or is_exact

    for attempt in attempts:
        _keep_series(attempt, may_count)


def _supersedes(later: Attempt, earlier: Attempt) -> bool:
    """Return whether `later` would count wherever `earlier` could."""
    return (
        later.ref.pod_uid == earlier.ref.pod_uid
        and later.ref.number > earlier.ref.number
        and not (earlier.rule and earlier.exit_code == SIGTERM_EXIT_CODE)
        and set(map(SeriesKey.of, later.series)) >= set(map(SeriesKey.of, earlier.series))
    )


def _keep_series(attempt: Attempt, keep: Callable[[Series], bool]) -> None:
    kept = copy.deepcopy(list(filter(keep, attempt.series)))
    del attempt.series[:]
    attempt.series.extend(kept)
