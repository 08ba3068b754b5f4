"""Checks a search space, and whether a value lies in it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from katib_api.models.conditional import is_among
from katib_api.models.experiment import FeasibleSpace, Parameter
from katib_api.models.option_names import option
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.values import as_number, format_float

_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?\s*", re.ASCII)
# Algorithms compute with doubles, which skip whole numbers beyond this one.
_LARGEST_INT = 2**53
_WIDE_RANGE = 1000


def check_parameters(parameters: list[Parameter]) -> Iterator[Problem]:
    """Check each parameter's name and feasibleSpace. Paths start at the Experiment's spec."""
    names = set()
    for index, parameter in enumerate(parameters):
        if parameter.name in names:
            yield Problem(
                ("parameters", index, "name"),
                f"{quote(parameter.name)} is the name of an earlier parameter",
                "Give each parameter a name of its own.",
            )
        names.add(parameter.name)
        check = _check_range if parameter.parameter_type in ("int", "double") else _check_list
        yield from (p.under("parameters", index, "feasibleSpace") for p in check(parameter))


def is_continuous(parameter: Parameter) -> bool:
    space = parameter.feasible_space
    is_double = parameter.parameter_type == "double"
    return is_double and not space.step and float(space.min or 0) < float(space.max or 0)


def is_within(parameter: Parameter, text: str) -> bool:
    """Return whether the value is in the list or range, whatever the step.

    Some of Katib's own algorithms ignore steps.
    """
    space, number = parameter.feasible_space, as_number(text)
    if space.values:
        return is_among(parameter, text, space.values)
    if number is None or (parameter.parameter_type == "int" and not number.is_integer()):
        return False
    low, high = float(space.min or 0), float(space.max or 0)
    # exp(log(high)) may land a hair outside.
    return low <= number <= high or any(math.isclose(number, bound) for bound in (low, high))


def canonical_value(parameter: Parameter, text: str) -> str | None:
    """Return `text` as algorithms write it, or None if it is no value of this valid parameter."""
    space = parameter.feasible_space
    if space.values:
        equals = (value for value in space.values if is_among(parameter, value, [text]))
        return text if text in space.values else next(equals, None)
    if _check_number("", text, whole=parameter.parameter_type == "int"):
        return None
    # Exact, so that 0.3 is a step of 0.1.
    number, low, high = (_exact(each or "0") for each in (text, space.min, space.max))
    is_on_step = is_continuous(parameter) or (number - low) % _exact(space.step or "1") == 0
    if not (low <= number <= high and is_on_step):
        return None
    return str(int(number)) if parameter.parameter_type == "int" else format_float(float(number))


def outside_space(parameter: Parameter, text: str) -> Problem:
    space = parameter.feasible_space
    if space.values:
        fix = choose_from(text, space.values)
    else:
        kind = "whole number" if parameter.parameter_type == "int" else "number"
        steps = f", in steps of {space.step}" if space.step else ""
        fix = f"Use a {kind} from {space.min} to {space.max}{steps}."
    return Problem((), f"{quote(text)} is not a value of {quote(parameter.name)}", fix)


def _exact(number: str) -> Fraction:
    return Fraction(repr(float(number)))


def _check_list(parameter: Parameter) -> Iterator[Problem]:
    space, kind = parameter.feasible_space, parameter.parameter_type
    for key, text in _range_fields(space).items():
        if text is not None:
            yield Problem(
                (key,),
                f"does not apply to a {kind} parameter",
                "Remove it, or set parameterType to int or double.",
            )
    if not space.values:
        yield Problem(
            ("list",), f"a {kind} parameter needs at least one value", "List the values to try."
        )
    for value, count in Counter(space.values or ()).items():
        if count > 1:
            yield Problem(
                ("list",), f"has {quote(value)} {count} times", "Keep one of them.", "warning"
            )
    if space.distribution != "uniform":
        yield Problem(("distribution",), "has no effect on a list", "Remove it.", "warning")


def _check_range(parameter: Parameter) -> Iterator[Problem]:
    space, kind = parameter.feasible_space, parameter.parameter_type
    if space.values:
        yield Problem(
            ("list",),
            f"does not apply to a parameter of type {kind}",
            "Remove it, or set parameterType to discrete or categorical.",
        )
    numbers = {}
    for key, text in _range_fields(space).items():
        if text is None:
            if key != "step":
                yield Problem(
                    (key,), "is missing", f"Give both min and max for a parameter of type {kind}."
                )
        elif problem := _check_number(key, text, whole=kind == "int"):
            yield problem
        else:
            numbers[key] = float(text)
    if numbers.get("step", 1) <= 0:
        yield Problem(("step",), f"{space.step} is not above 0", "Use a positive step.")
    if "min" in numbers and space.distribution.startswith("log") and numbers["min"] <= 0:
        yield Problem(
            ("min",),
            f"a {space.distribution} range cannot start at {space.min}",
            "Use a min above 0, or the uniform distribution.",
        )
    if "min" in numbers and "max" in numbers:
        yield from _check_width(space, numbers["min"], numbers["max"], numbers.get("step"))


def _check_number(key: str, text: str, whole: bool) -> Problem | None:
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        fix = "Write a number such as 10, 0.01 or 1e-4, with no comma or unit."
        return Problem((key,), f"{quote(text)} is not a finite number", fix)
    if whole and not float(text).is_integer():
        fix = "Round it, or set parameterType to double."
        return Problem((key,), f"{text} is not a whole number", fix)
    if whole and abs(float(text)) > _LARGEST_INT:
        return Problem((key,), f"{text} is too large", f"Stay within ±{_LARGEST_INT}.")
    return None


def _check_width(
    space: FeasibleSpace, low: float, high: float, step: float | None
) -> Iterator[Problem]:
    if low > high:
        yield Problem(("min",), f"{space.min} is above max, {space.max}", "Swap the two.")
    elif not math.isfinite(high - low):
        yield Problem(("max",), "is too far from min to compute with", "Narrow the range.")
    elif step and low < high and step > high - low and not math.isclose(step, high - low):
        yield Problem(
            ("step",),
            f"{space.step} is wider than the range, so only {space.min} is tried",
            "Use a smaller step.",
            "warning",
        )
    elif low > 0 and space.distribution in ("uniform", "normal") and _is_wide(high / low):
        or_argument = option("", in_python=", or log=True in a Float or an Int")
        yield Problem(
            ("distribution",),
            f"{space.min} to {space.max} spans three decades or more on a linear scale, "
            "so small values are rarely tried",
            f"Set distribution: logUniform{or_argument}.",
            "warning",
        )


def _is_wide(ratio: float) -> bool:
    return ratio > _WIDE_RANGE or math.isclose(ratio, _WIDE_RANGE)


def _range_fields(space: FeasibleSpace) -> dict[str, str | None]:
    return {"min": space.min, "max": space.max, "step": space.step}
