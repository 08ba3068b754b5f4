"""Lines that label the values below them, such as `=== Validation ===` or `Model: SVM`."""

import re
from functools import lru_cache

from katib_api.metrics.qualifiers import (
    SPLITS,
    STATISTICS,
    is_known,
    parts_of,
    split_of,
    word_set,
)
from katib_collector.text._context import PROSE

# How far back a heading is looked for.
HEADING_BYTES = 1024
# In place of a heading: for a line whose numbers are no values, and with a number, for an
# evaluation that has no name.
NO_VALUES, EVALUATED = "<none>", "<evaluate>"

_LOG_PREFIX = re.compile(
    r".*\b(?:INFO|DEBUG|WARNING)\b(?::[\w.]+:| - [\w.]+ - )?|[\W\d]*\d\d:\d\d:\d\d[\d.,]*"
)
_COUNTER = re.compile(r"(?i)\b(?:epoch|step|iter\w*|round)\W{0,3}\d+(?: ?/ ?\d+)?")
_WORD = re.compile(r"[^\W_][\w.'-]*")
_INTRODUCING = word_set(
    "on for of the at after running run starting start now performance error report classification"
)
# `Test data` announces it, and `on the test data` says where the values below come from.
_NOT_A_HEADING = word_set("data samples images examples loader dataloader checkpoint time")
_ON_DATA = re.compile(r"(?i)\b((?:on|for) (?:the )?\w+) (?:data|samples|images|examples)\b")
_SIZE = re.compile(r"\((?:\w+ ?= ?)?[\d,]+(?: \w+)?\)")
_NAMED = re.compile(
    r"\W*(?i:model|classifier)\s*:\s*([\w .-]+)\W*|[=*#-]{2,}\s*([\w .-]+?)\s*[=*#-]{2,}"
)
# Stable-Baselines3 prints `rollout/` above its `ep_rew_mean`.
_GROUP = re.compile(r"\| (\w+)/ +\|[ |]*")
# `Test: [20/20] …` above its summary, ` * Acc@1 63.2`.
_OPENING = re.compile(r"(\w+): ")
_VALUE = re.compile(rb"""[\w)%'"][ |]*[:=| ][ |'"]*[+-]?\.?\d""")
# A summary, or a line at the margin that counts epochs or batches.
_NEW_SECTION = re.compile(rb" ?\* |(?=\S).{0,60}?(?:(?i:epoch|step|iter\w*)\W{0,3}\d|\d/ *\d)")
_HAS_WORD = re.compile(rb"[A-Za-z]")
_COLUMN_TITLES = re.compile(r"\S+(?:  +\S+){2,}")
_PLACE_IN_CODE = re.compile(rb"""(?::\d+: \w*Warning: |File ".*", line \d+).*\r?\n\Z""")
# Python quotes nothing if it cannot find the file.
_COMPUTES = re.compile(rb"  +\S.*(?:\w[(\[]|\*| [+/] )")


def heading_above(before: bytes, line: bytes, of_last_line: tuple[bytes, str]) -> str:
    """Return the heading of `line`, which follows `before`. Several splits are columns.

    Only other values may stand between them. `of_last_line` is the last line that was asked about,
    with its heading.
    """
    if _COMPUTES.match(line) and _PLACE_IN_CODE.search(before):
        return NO_VALUES  # It is code, quoted under a warning or in a traceback.
    is_summary = line.lstrip().startswith(b"* ")
    for above in reversed(before.splitlines(keepends=True)[len(before) >= HEADING_BYTES :]):
        if not _HAS_WORD.search(above):
            continue
        text = above[:200].decode(errors="replace").strip()
        if is_summary and (opening := _OPENING.match(text)) and split_of(opening[1]):
            return opening[1]
        if above == of_last_line[0]:
            return "" if ends_section(above) else of_last_line[1]
        if (heading := _as_heading(text)) is not None:
            return heading
        if _COUNTER.search(text) or not (_VALUE.search(above) or _COLUMN_TITLES.fullmatch(text)):
            break
    return ""


def ends_section(line: bytes) -> bool:
    """Return whether a line with a value is not under the heading of the line before it."""
    return bool(_NEW_SECTION.match(line))


@lru_cache(maxsize=512)
def _as_heading(text: str) -> str | None:
    """Return the words that a line gives to those below it, or None if it is no heading."""
    prefix = _LOG_PREFIX.match(text)
    text = text[prefix.end() if prefix else 0 :].strip()
    bare = _ON_DATA.sub(r"\1", _SIZE.sub("", _COUNTER.sub("", text)))
    words = [word.rstrip(".") for word in _WORD.findall(bare)]
    labels = [w for w in words if any(p in SPLITS or p in STATISTICS for p in parts_of(w))]
    is_plain = all(
        (is_known(word) or word.lower() in _INTRODUCING)
        and word.lower() not in _NOT_A_HEADING
        and not word[0].isdigit()
        for word in words
    )
    if labels and is_plain:
        splits = list(filter(split_of, labels))
        is_columns = len(splits) > 1 and re.search(r"\w(?:  +|\t| ?\|)[ |\t]*\w", text)
        return "|".join(splits) if is_columns else " ".join(labels)
    if named := _NAMED.fullmatch(text) or _GROUP.fullmatch(text):
        words = _COUNTER.sub("", named[named.lastindex or 0]).split()
        return "" if any(w.lower() in PROSE or is_known(w) for w in words) else " ".join(words)
    return None
