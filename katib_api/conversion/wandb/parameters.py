"""Converts a sweep's parameters: their distributions, and how each value is spelt."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from katib_api.conversion._record import Record
from katib_api.models import literals
from katib_api.models.kinds import Object
from katib_api.models.problems import FieldPath, Problem, choose_from, quote
from katib_api.models.values import as_number, format_float, with_decimal_points

_NAME = re.compile(r"[\w.-]+")
_BOUNDS, _MOMENTS, _SHAPE = ("min", "max"), ("mu", "sigma"), ("a", "b")
_DEFAULTS = {"mu": 0, "sigma": 1, "a": 1, "b": 1, "q": 1}
# The keys of each distribution, besides `distribution` itself.
_KEYS: dict[str, tuple[str, ...]] = {
    "constant": ("value",),
    "categorical": ("values",),
    "categorical_w_probabilities": ("values", "probabilities"),
    **dict.fromkeys(("int_uniform", "uniform", "log_uniform", "log_uniform_values"), _BOUNDS),
    **dict.fromkeys(("inv_log_uniform", "inv_log_uniform_values"), _BOUNDS),
    **dict.fromkeys(("q_uniform", "q_log_uniform", "q_log_uniform_values"), (*_BOUNDS, "q")),
    **dict.fromkeys(("normal", "log_normal"), _MOMENTS),
    **dict.fromkeys(("q_normal", "q_log_normal"), (*_MOMENTS, "q")),
    "beta": _SHAPE,
    "q_beta": (*_SHAPE, "q"),
}
# Our normal distributions have their bounds this many deviations from the mean.
_DEVIATIONS = 3
_LARGEST_EXPONENT = 700


@dataclass(frozen=True)
class Entry:
    """One value of `wandb.config`: a constant, or a parameter that is searched."""

    # Through the groups that hold it.
    names: tuple[str, ...]
    # Its choices, its constant alone, or nothing for a range.
    values: list[Any]
    parameter: Object | None

    @property
    def name(self) -> str:
        return ".".join(self.names)

    @property
    def is_literal(self) -> bool:
        """Whether its list needs Python's syntax to keep each value's type."""
        return not all(type(v) in (int, float) or spell(v) == v for v in self.values)


class _Refusal(Exception):
    def __init__(self, path: FieldPath, message: str, fix: str) -> None:
        self.problem = Problem(path, message, fix)


class _Range(NamedTuple):
    low: float
    high: float
    distribution: str


def spell(value: Any) -> str:
    """Return a value as the text from which the agent gets it back."""
    return with_decimal_points(literals.to_text(value))


def convert_parameters(
    written: Any, record: Record, *, is_grid: bool, groups: tuple[str, ...] = ()
) -> Iterator[Entry]:
    """Yield the entries under a `parameters` key, at which `record` points."""
    if not isinstance(written, dict) or not written:
        fix = "Map each name to its values, or to its min and max."
        record.report(Problem((), "holds no parameter", fix))
        return
    for name, given in written.items():
        names, own = (*groups, name), record.under(name)
        try:
            if not _NAME.fullmatch(name):
                raise _Refusal((), "is not a parameter's name", "Use letters, digits, _ . and -.")
            if not isinstance(given, dict):
                fix = "Put it under `value:` for a constant, or `values:` for a list to try."
                raise _Refusal((), f"is {quote(given)}", fix)
            if "parameters" in given:
                _warn_of_unused(given, ("parameters",), own)
                inner = own.under("parameters")
                yield from convert_parameters(
                    given["parameters"], inner, is_grid=is_grid, groups=names
                )
            else:
                yield _entry(names, given, own, is_grid=is_grid)
        except _Refusal as refusal:
            own.report(refusal.problem)


def _entry(names: tuple[str, ...], given: Object, record: Record, *, is_grid: bool) -> Entry:
    kind = _distribution_of(given)
    if missing := [key for key in _KEYS[kind] if key not in given and key not in _DEFAULTS]:
        raise _Refusal((missing[0],), "is missing", f"The distribution {kind} needs it.")
    if kind == "constant":
        _warn_of_unused(given, ("value",), record)
        return Entry(names, [given["value"]], None)
    values: list[Any] = []
    if "values" in _KEYS[kind]:
        _warn_of_unused(given, ("values", "probabilities"), record)
        values = _choices(given, record)
        is_numeric = all(type(value) in (int, float) for value in values)
        parameter_type = "discrete" if is_numeric else "categorical"
        space: Object = {"list": [*map(spell, values)]}
    else:
        _warn_of_unused(given, _KEYS[kind], record)
        numbers = {key: _number(given, key) for key in _KEYS[kind]}
        parameter_type, space = _numeric_space(kind, numbers, record, is_grid=is_grid)
    parameter = {"name": ".".join(names), "parameterType": parameter_type, "feasibleSpace": space}
    return Entry(names, values, parameter)


def _distribution_of(given: Object) -> str:
    if (kind := given.get("distribution")) is not None:
        if not isinstance(kind, str) or kind not in _KEYS:
            message = f"{quote(kind)} is not a distribution of W&B"
            raise _Refusal(("distribution",), message, choose_from(kind, _KEYS))
        return kind
    if "values" in given or "value" in given:
        return "categorical" if "values" in given else "constant"
    if given.keys().isdisjoint(_BOUNDS):
        raise _Refusal((), "has no values", "Give it value, values, or min and max.")
    is_whole = all(str(given.get(key)).lstrip("+-").isdecimal() for key in _BOUNDS)
    return "int_uniform" if is_whole else "uniform"


def _warn_of_unused(given: Object, used: tuple[str, ...], record: Record) -> None:
    for key in (key for key in given if key not in (*used, "distribution")):
        fix = f"It takes only: {', '.join(used)}."
        record.report(Problem((key,), "does not apply to this parameter", fix, "warning"))


def _choices(given: Object, record: Record) -> list[Any]:
    values, weights = given["values"], given.get("probabilities")
    if not isinstance(values, list) or not values:
        raise _Refusal(("values",), "is not a list of values", "Write one such as [16, 32].")
    if weights is not None:
        if not isinstance(weights, list) or len(weights) != len(values) or not any(weights):
            raise _Refusal(("probabilities",), "must have a number for each value", "Mend it.")
        kept = [(value, weight) for value, weight in zip(values, weights, strict=True) if weight]
        values = [value for value, _ in kept]
        if any(weight != kept[0][1] for _, weight in kept):
            fix = "Each value with a probability above 0 is as likely as any other."
            record.report(Problem(("probabilities",), "is not carried over", fix, "warning"))
    return list({spell(value): value for value in values}.values())


def _number(given: Object, key: str) -> float:
    value = given.get(key, _DEFAULTS.get(key))
    number = None if isinstance(value, bool) else as_number(str(value))
    if number is None:
        raise _Refusal((key,), f"{quote(value)} is not a number", "Write one such as 0.01 or 1e-4.")
    if key in ("q", "sigma", *_SHAPE) and number <= 0:
        raise _Refusal((key,), f"{value} is not above 0", "Use a positive number.")
    return number


def _numeric_space(
    kind: str, numbers: dict[str, float], record: Record, *, is_grid: bool
) -> tuple[str, Object]:
    if is_grid and kind not in ("int_uniform", "q_uniform"):
        fix = "List its values, or use another method."
        raise _Refusal((), f"is {kind}, which a grid cannot search", fix)
    low, high, distribution = _range(kind.removeprefix("q_"), numbers, record)
    shape = {} if distribution == "uniform" else {"distribution": distribution}
    if kind == "int_uniform":
        if not (low.is_integer() and high.is_integer()):
            raise _Refusal((), "has a bound that is not whole", "Round it, or use uniform.")
        return "int", {"min": str(int(low)), "max": str(int(high))}
    if "q" not in numbers:
        return "double", {"min": format_float(low), "max": format_float(high), **shape}
    start, end, step = (Decimal(repr(number)) for number in (low, high, numbers["q"]))
    if is_grid:
        # W&B's grid counts from min, and stops short of max.
        end = start + (math.ceil((end - start) / step) - 1) * step
    else:
        start, end = round(start / step) * step, round(end / step) * step
    if distribution.startswith("log") and start <= 0:
        start, end = step, max(end, step)
        message = f"can be rounded to 0, which a log scale lacks, so it now starts at {step:g}"
        record.report(Problem((), message, "To try 0, list its values.", "warning"))
    is_whole = all(number == number.to_integral_value() for number in (start, step))
    texts = (str(int(n)) if is_whole else format_float(float(n)) for n in (start, end, step))
    space = dict(zip(("min", "max", "step"), texts, strict=True))
    return "int" if is_whole else "double", space | shape


def _range(kind: str, numbers: dict[str, float], record: Record) -> _Range:
    if kind == "beta":
        if (numbers["a"], numbers["b"]) != (1, 1):
            message = "has a beta distribution, which is not carried over"
            record.report(Problem((), message, "It is uniform from 0 to 1.", "warning"))
        return _Range(0.0, 1.0, "uniform")
    if kind.endswith("normal"):
        ends = [numbers["mu"] + side * _DEVIATIONS * numbers["sigma"] for side in (-1, 1)]
        low, high = (_exp(end) if kind == "log_normal" else _tidy(end) for end in ends)
        message = f"is cut off {_DEVIATIONS} deviations from its mean, at {low:g} and {high:g}"
        record.report(Problem((), message, "Check that both suit the trainer.", "warning"))
        return _Range(low, high, "logNormal" if kind == "log_normal" else "normal")
    low, high = numbers["min"], numbers["max"]
    if low > high:
        raise _Refusal(("min",), f"{low:g} is above max, {high:g}", "Swap the two.")
    if kind.endswith("_values") and low <= 0:
        raise _Refusal(("min",), f"a log scale cannot start at {low:g}", "Use a min above 0.")
    if kind in ("log_uniform", "inv_log_uniform"):
        low, high = sorted(_exp(-end if kind.startswith("inv") else end) for end in (low, high))
        message = f"has natural logarithms as its min and max, so it runs from {low:g} to {high:g}"
        fix = "If they were meant as the values themselves, use log_uniform_values."
        record.report(Problem((), message, fix, "warning"))
    # The inverse of a value that is uniform in its logarithm is so too.
    return _Range(low, high, "logUniform" if "log" in kind else "uniform")


def _exp(exponent: float) -> float:
    if abs(exponent) > _LARGEST_EXPONENT:
        fix = "Give logarithms here, or the values themselves to log_uniform_values."
        raise _Refusal((), f"would reach e to the power of {exponent:g}", fix)
    return _tidy(math.exp(exponent))


def _tidy(number: float) -> float:
    return float(f"{number:.10g}")
