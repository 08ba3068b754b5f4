"""Explains why a metric has no value, and what to do about it."""

import re

from katib_api.metrics.accumulator import similarity
from katib_api.metrics.scoring._choice import Choice
from katib_api.metrics.scoring._names import quote_list, selecting_name
from katib_api.metrics.scoring._selection import Selection
from katib_api.rpc.results_pb2 import Series

_MOST_QUOTED = 6
_NUMBER = re.compile(r"(?<![\w.])[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?")
_ANY_NUMBER = r"([+-]?\d*\.?\d+(?:[eE][+-]?\d+)?)"
_SPECIAL = re.compile(r"([\\.+*?()|\[\]{}^$])")


def explain_ambiguity(metric: str, selection: Selection) -> str | None:
    """Return the message for a metric that is ambiguous, or None if it is not."""
    choice = selection.choices.get(metric, Choice())
    if choice.folds:
        one = choice.folds[0].series[0]
        or_one = f' Or name one, as in "{selecting_name(one)}".' if one.in_fold else ""
        return (
            f'The metric "{metric}" is reported only for each fold, as in '
            f"{_source_of(one)}, and the luckiest fold is no result. Print "
            f'their mean at the end, as in "mean {metric}=0.5".{or_one}'
        )
    if not choice.tied:
        return None
    found = [series for candidate in choice.tied for series in candidate.series]
    names = {selecting_name(series): series for series in reversed(found)}
    if len(names) == 1:
        sources = " and ".join(dict.fromkeys(map(_source_of, found)))
        return f'The metric "{metric}" is reported in several units: {sources}. Keep to one.'
    quoted = [f'"{name}", as in {_source_of(names[name])}' for name in sorted(names)]
    return (
        f'The metric "{metric}" fits several series: {"; ".join(quoted[:_MOST_QUOTED])}. '
        "Name one of them as the metric."
    )


def explain_missing(metric: str, selection: Selection) -> str:
    if ambiguity := explain_ambiguity(metric, selection):
        return ambiguity
    sources = sorted({attempt.source for attempt in selection.attempts if attempt.source})
    gap = f'The metric "{metric}" was not found in {" or ".join(sources) or "the trial"}.'
    if unreadable := [s for _, s in selection.counted if s.metric == metric]:
        reasons = [warning for series in unreadable for warning in series.warnings]
        return " ".join([f'The metric "{metric}" has no value that can be read.', *reasons[:1]])
    if tied := selection.tied.get(metric):
        return f"{gap} Several names fit it: {quote_list(tied)}. Name one of them in full."
    if any(s.metric == metric for attempt in selection.attempts for s in attempt.series):
        return f"{gap} Only an earlier attempt reported it, and a later one reported other metrics."
    lines = [a.unread_lines[metric] for a in selection.attempts if metric in a.unread_lines]
    if lines and (expression := filter_for(metric, lines[-1])):
        return (
            f'{gap} Its name is in the line "{lines[-1]}". To read that, add to '
            f"metricsCollectorSpec.source.filter.metricsFormat: '{expression}'"
        )
    return f"{gap} {_names_seen(metric, selection)}"


def filter_for(metric: str, line: str) -> str | None:
    """Return a filter that catches the first fraction after the metric, or else any number."""
    name = re.search(rf"(?<!\w){re.escape(metric)}(?!\w)", line)
    numbers = list(_NUMBER.finditer(line, name.end())) if name else []
    if not (name and numbers):
        return None
    number = next((n for n in numbers if "." in n[0]), numbers[0])
    between = _SPECIAL.sub(r"\\\1", line[name.end() : number.start()]).replace("'", ".")
    between = re.sub(r" +", r"\\s+", re.sub(r"\d+", r"\\d+", between))
    return "({}){}{}".format(_SPECIAL.sub(r"\\\1", metric), between, _ANY_NUMBER)


def _names_seen(metric: str, selection: Selection) -> str:
    seen = {name for attempt in selection.attempts for name in attempt.names_seen}
    seen.update(selecting_name(s) for attempt in selection.attempts for s in attempt.series)
    seen.update(s.name for a in selection.attempts for s in a.unlisted if s.HasField("min"))
    if not seen:
        return "No other metric was seen there either."
    names = sorted(seen, key=lambda name: (-similarity((metric,), name), name))
    # A name that counts for another metric is no misspelling of this one.
    taken = {name for _, s in selection.counted for name in (s.name, selecting_name(s))}
    alike = (name for name in names if name not in taken and _is_near(metric, name))
    hint = next((f' The nearest is "{name}".' for name in alike), "")
    return f"Names seen: {quote_list(names)}.{hint}"


def _is_near(metric: str, name: str) -> bool:
    one, other = metric.lower(), name.lower()
    return similarity((metric,), name) >= 0.5 or one in other or (len(other) > 2 and other in one)


def _source_of(series: Series) -> str:
    return f'"{series.line or selecting_name(series)}"'
