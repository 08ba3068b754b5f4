"""Which series of which attempts count.

Series are chosen first, over the whole trial, and attempts after that. So a resumed attempt that
only prints `restored, loss: 9` does not displace the one that printed `loss=0.1`.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from katib_api.jobs.pod_layout import SIGTERM_EXIT_CODE
from katib_api.metrics.accumulator import SeriesKey
from katib_api.metrics.attempt_order import oldest_first
from katib_api.metrics.scoring import _rule1
from katib_api.metrics.scoring._choice import (
    Choice,
    candidate_key,
    candidates_of,
    choose,
    is_withheld,
)
from katib_api.rpc.results_pb2 import Attempt, Series

Counted = list[tuple[Attempt, Series]]


@dataclass
class Selection:
    """What `select` has chosen from a trial's attempts."""

    # Those that may count, oldest first.
    attempts: list[Attempt]
    rule: int
    # The series of the result, and those of its curve.
    counted: Counted = field(default_factory=list)
    curves: Counted = field(default_factory=list)
    # By metric. Rule 1 has only the names that fit a metric equally well.
    choices: dict[str, Choice] = field(default_factory=dict)
    tied: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def counted_series(attempts: Sequence[Attempt]) -> Counted:
    """Return the series that make up the trial's curves so far, oldest attempt first."""
    return [(attempt, series) for attempt, series in select(attempts).curves if series.count]


def recorded_series(attempts: Sequence[Attempt]) -> Counted:
    """Return the series of `counted_series`, and after them the unlisted ones."""
    selection = select(attempts)
    return [pair for pair in selection.curves if pair[1].count] + unlisted_series(selection)


def unlisted_series(selection: Selection) -> Counted:
    """Return those of the attempts that count, and of any that had yet to report a listed one."""
    newest_run = max((attempt.ref.run for attempt in selection.attempts), default=0)
    last = {replica_name(attempt): attempt for attempt in selection.attempts}
    counting = {id(a) for a in (*last.values(), *(attempt for attempt, _ in selection.curves))}
    return [
        (attempt, series)
        for attempt in selection.attempts
        if id(attempt) in counting or (not attempt.series and _was_disrupted(attempt, newest_run))
        for series in attempt.unlisted
    ]


def select(attempts: Sequence[Attempt]) -> Selection:
    """Choose the series and the attempts that count, by the attempts' scoring rule."""
    rule = max((attempt.rule for attempt in attempts), default=0) or 1
    newest_run = max((attempt.ref.run for attempt in attempts), default=0)
    ordered = [
        attempt
        for attempt in oldest_first(list(attempts), lambda attempt: attempt.ref)
        if attempt.ref.run == newest_run or (rule > 1 and _was_disrupted(attempt, newest_run))
    ]
    selection = Selection(ordered, rule)
    if rule == 1:
        accepted = _rule1.accepted(ordered, selection.tied, selection.warnings)
        selection.curves = _of_attempts(selection, lambda s: SeriesKey.of(s) in accepted)
        selection.counted = selection.curves
    else:
        found = candidates_of(ordered)
        choices = selection.choices = {metric: choose(found[metric]) for metric in found}
        curves = {c.key for choice in choices.values() for c in choice.curve}
        results = {c.key for choice in choices.values() for c in choice.result}
        selection.curves = _of_attempts(
            selection, lambda s: candidate_key(s) in curves or is_withheld(s)
        )
        selection.counted = [
            (a, s) for a, s in selection.curves if candidate_key(s) in results or is_withheld(s)
        ]
    selection.warnings += [warning for _, s in selection.counted for warning in s.warnings]
    return selection


def _of_attempts(selection: Selection, is_accepted: Callable[[Series], bool]) -> Counted:
    """Return the series of each replica's last reporting attempt, and of disrupted earlier ones."""
    replicas: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in selection.attempts:
        replicas[replica_name(attempt)].append(attempt)
    newest_run = max((attempt.ref.run for attempt in selection.attempts), default=0)

    counting: list[Attempt] = []
    for attempts in replicas.values():
        reporting = [a for a in attempts if any(map(is_accepted, a.series))]
        if reporting:
            *earlier, latest = reporting
            counting.append(latest)
            selection.warnings += _attempt_warnings(latest, attempts[-1], newest_run)
            selection.warnings += latest.warnings
            if selection.rule > 1:
                counting += [
                    attempt
                    for index, attempt in enumerate(earlier)
                    if _was_disrupted(attempt, newest_run)
                    and not any(_repeats(a, attempt, is_accepted) for a in reporting[index + 1 :])
                ]
        selection.warnings += attempts[-1].warnings if attempts[-1:] != reporting[-1:] else []
    return [
        (attempt, series)
        for attempt in selection.attempts
        if any(attempt is other for other in counting)
        for series in filter(is_accepted, attempt.series)
    ]


def _attempt_warnings(reporting: Attempt, last: Attempt, newest_run: int) -> list[str]:
    warnings = []
    if not reporting.closed and reporting.ref.run == newest_run:
        pod = reporting.ref.pod
        warnings.append(
            f"The trainer in pod {pod} was not seen to end, so later values may be missing."
        )
    if reporting is not last:
        warnings.append(
            f"The last attempt in pod {last.ref.pod} reported no metric, so the values are those "
            "of an earlier attempt."
        )
    return warnings


def _was_disrupted(attempt: Attempt, newest_run: int) -> bool:
    """Return whether an earlier attempt was ended from outside, and did not crash."""
    if attempt.HasField("exit_code"):
        # One that finished is run again if its pod was lost first, and may find nothing left to do.
        was_rerun = attempt.exit_code == 0 and attempt.ref.run < newest_run
        return was_rerun or attempt.exit_code == SIGTERM_EXIT_CODE
    # With no exit code the launcher was killed too: for want of memory, unless the job was lost.
    return not attempt.closed or attempt.ref.run < newest_run


def _repeats(later: Attempt, earlier: Attempt, is_accepted: Callable[[Series], bool]) -> bool:
    """Return whether `later` started over and gave the same values, which must count once."""
    again = {candidate_key(series): series for series in later.series}
    for series in filter(is_accepted, earlier.series):
        repeat = again.get(candidate_key(series))
        if repeat is None or repeat.first != series.first:
            return False
        if later.closed and not repeat.min <= series.min <= series.max <= repeat.max:
            return False
    return True


def replica_name(attempt: Attempt) -> str:
    """Return a name that is the same for attempts that succeed each other."""
    return attempt.ref.replica or attempt.ref.pod
