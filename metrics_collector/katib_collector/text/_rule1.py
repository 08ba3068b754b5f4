"""The default notation of scoring rule 1, for the Experiments that began under it.

Its values have no labels: a series is a name, and whether `=` or `:` follows it.
"""

import re
from collections.abc import Iterator, Sequence

from katib_api.rpc.results_pb2 import Series
from katib_collector.text._filters import RawMatch
from katib_collector.text._notation import NAME_BYTES, word_before
from katib_collector.text._numbers import (
    NOTHING,
    NUMBER,
    SECOND_NUMBER,
    TENSOR_INDEX,
    is_part_of_a_number,
    skip_warning,
)

_AFTER_NAME = rb"""(?:[ \t]*=|["']?[ \t]*(?P<colon>:))(?:[ \t]*%b|%b)""" % (NUMBER, NOTHING)
_PATH_PREFIX = re.compile(rb"[A-Za-z][\w./-]*(?<=[\w-])[./]\Z")


class Rule1Notation:
    def __init__(self, metrics: Sequence[str]) -> None:
        # A pattern for each metric: one that starts with a literal is searched many times faster.
        self._patterns = [
            (metric, metric.encode(), re.compile(re.escape(metric.encode()) + _AFTER_NAME))
            for metric in metrics
        ]

    def find(self, text: bytes) -> Iterator[RawMatch]:
        for metric, literal, pattern in self._patterns:
            if literal in text:
                for match in pattern.finditer(text):
                    if raw_match := _to_match(metric, text, match):
                        yield raw_match


def _to_match(metric: str, text: bytes, match: re.Match[bytes]) -> RawMatch | None:
    position = match.start()
    prefix = _prefix(text, position)
    if prefix is None:
        return None
    colon = match["colon"]
    if colon and TENSOR_INDEX.match(text, match.start("colon")):
        return None
    if prefix:
        form = Series.COLON_SUFFIX if colon else Series.SUFFIX
    else:
        form = Series.COLON if colon else Series.EXACT
    name = prefix + metric

    start, end = match.span("value")
    if start < 0:
        return RawMatch(position, metric, form, name, "nan")
    if is_part_of_a_number(text, start, end) or (colon and SECOND_NUMBER.match(text, end)):
        warning = skip_warning(text, position - len(prefix), start)
        return RawMatch(position, metric, form, name, None, warning)
    return RawMatch(position, metric, form, name, text[start:end].decode())


def _prefix(text: bytes, position: int) -> str | None:
    """Return the name's part before `position`: "", "val/", or None if it is another word."""
    if position == 0 or text[position - 1] not in NAME_BYTES:
        return ""
    if text[position - 1] not in b"./":
        return None
    word = word_before(text, position).lstrip(b"./-")
    return word.decode() if _PATH_PREFIX.search(word) else ""
