"""A search space in Python, and the parameters that it stands for."""

import numbers
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from katib_api.models import literals
from katib_api.models.kinds import Object
from pykatib._errors import BadInput

_NAME = re.compile(r"\w[\w./-]*")
_PLAIN = (type(None), bool, int, float, str, bytes)
# Of a range or an array. An Experiment holds each as text.
_MOST_VALUES = 10_000


@dataclass(frozen=True)
class Float:
    """Any number from `low` to `high`, both included.

    With `log`, each decade is as likely as the next. With `step`, only `low` plus its multiples.
    """

    __module__ = "pykatib"

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None


@dataclass(frozen=True)
class Int:
    """A whole number from `low` to `high`, both included. `log` and `step` are as for Float."""

    __module__ = "pykatib"

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int | None = None


class Array(Protocol):
    """A NumPy array, named without importing NumPy."""

    def __array__(self) -> Any: ...


Values = list[Any] | range | Array
Domain = Float | Int | Values


@dataclass(frozen=True)
class When:
    """Try `domain` only in trials in which `parameter` has one of `values`.

    In the others the trainer gets `default`. Without one, a function's own default serves.
    """

    __module__ = "pykatib"

    parameter: str
    values: Values
    domain: Domain
    _: KW_ONLY
    default: Any = ...


Space = Mapping[str, Domain | When]


class FormattedSpace:
    """A space in an Experiment's terms, where every value is text."""

    def __init__(self, space: Space, *, for_function: bool) -> None:
        if not isinstance(space, Mapping) or not space:
            raise BadInput("the space must be a dict of parameters, such as {'x': Float(0, 1)}.")
        self._for_function = for_function
        self.conditions = {name: when for name, when in space.items() if isinstance(when, When)}
        self.python_lists: list[str] = []
        """The parameters whose list is written as Python literals."""
        self.booleans: list[str] = []
        """Those whose list holds True or False."""
        self.parameters = [
            self._parameter(name, given.domain if isinstance(given, When) else given)
            for name, given in space.items()
        ]
        for parameter in self.parameters:
            if when := self.conditions.get(parameter["name"]):
                parameter |= self._condition(parameter["name"], when)

    def written_values(self) -> dict[str, list[str]]:
        """Return each parameter's listed values, and its default."""
        defaults = {p["name"]: [p["default"]] for p in self.parameters if "default" in p}
        listed = {p["name"]: p["feasibleSpace"].get("list", []) for p in self.parameters}
        return {name: values + defaults.get(name, []) for name, values in listed.items()}

    def initial_trials(self, points: Sequence[Mapping[str, Any]]) -> list[Object]:
        if not (isinstance(points, list | tuple) and all(isinstance(p, Mapping) for p in points)):
            raise BadInput("initial_trials must be a list of dicts, such as [{'lr': 0.01}].")
        listed = ([{"name": n, "value": self._format(n, v)} for n, v in p.items()] for p in points)
        return [{"parameterAssignments": assignments} for assignments in listed]

    def _parameter(self, name: str, domain: Domain) -> Object:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise BadInput(f"{name!r} cannot name a parameter. Use letters, digits, _ . / and -.")
        if isinstance(domain, Float | Int):
            kind, feasible = _range(name, domain)
        else:
            choices = _choices(name, domain)
            if self._needs_python(name, choices):
                self.python_lists.append(name)
            if any(isinstance(choice, bool) for choice in choices):
                self.booleans.append(name)
            is_numeric = all(type(choice) in (int, float) for choice in choices)
            kind = "discrete" if is_numeric else "categorical"
            feasible = {"list": [self._format(name, choice) for choice in choices]}
        return {"name": name, "parameterType": kind, "feasibleSpace": feasible}

    def _needs_python(self, name: str, choices: list[Any]) -> bool:
        texts = [choice for choice in choices if isinstance(choice, str)]
        if len(texts) == len(choices):
            return self._for_function and not all(map(_can_be_passed, texts))
        # A command gets text without quotes, and the results are read from the same text.
        for text in () if self._for_function else texts:
            if (read := literals.read(text, literals.LITERAL)) != text:
                raise BadInput(
                    f"{name}: beside values that are not text, {text!r} would come back in the "
                    f"results as {read!r}. A command gets only text, so write all of them as text."
                )
        return True

    def _condition(self, name: str, when: When) -> Object:
        values = _as_list(name, when.values)
        if not isinstance(when.parameter, str) or values is None:
            raise BadInput(
                f"{name}: When takes a parameter's name and a list of its values, as in "
                "When('optimizer', ['sgd'], Float(0, 1))."
            )
        if self._for_function:
            default = literals.INACTIVE
        elif when.default is ...:
            raise BadInput(f"{name}: give When a default=, for the command to get while inactive.")
        else:
            default = str(_plain(name, when.default))
        listed = [self._format(when.parameter, value) for value in values]
        return {"when": {"parameter": when.parameter, "values": listed}, "default": default}

    def _format(self, name: str, value: Any) -> str:
        is_literal = self._for_function and name in self.python_lists
        return (literals.to_text if is_literal else str)(_plain(name, value))


def _range(name: str, domain: Float | Int) -> tuple[str, dict[str, Any]]:
    fields = {"min": domain.low, "max": domain.high, "step": domain.step}
    feasible = {}
    for key, value in fields.items():
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            feasible[key] = str(value if isinstance(value, numbers.Integral) else float(value))
        elif value is not None or key != "step":
            raise BadInput(f"{name}: {value!r} in {domain} is not a number.")
    if domain.log:
        feasible["distribution"] = "logUniform"
    return "int" if isinstance(domain, Int) else "double", feasible


def _choices(name: str, domain: Any) -> list[Any]:
    if isinstance(domain, When):
        raise BadInput(f"{name} has a When in a When. To nest, make its parent conditional too.")
    if (values := _as_list(name, domain)) is None:
        raise BadInput(
            f"{name} is {domain!r:.60}. Give Float(low, high), Int(low, high), or a list of the "
            "values to try."
        )
    return [_plain(name, choice) for choice in values]


def _as_list(name: str, given: Any) -> list[Any] | None:
    """Return the values of a list, a range or an array, and None for anything else.

    A pair could be two bounds or two choices, and a wrong guess would go unnoticed.
    """
    if isinstance(given, range):
        if given[_MOST_VALUES:]:
            low, high = sorted((given[0], given[-1]))
            step = f", step={abs(given.step)}" if abs(given.step) > 1 else ""
            raise _too_many(name, f"Int({low}, {high}{step})")
        return list(given)
    if _is_array(given):
        if given.size > _MOST_VALUES:
            raise _too_many(name, "Float(low, high) or Int(low, high), with step= or log=True")
        return list(given)
    return given if isinstance(given, list) else None


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray and value.ndim > 0


def _too_many(name: str, instead: str) -> BadInput:
    return BadInput(f"{name} has more than {_MOST_VALUES:,} values. Give {instead}.")


def _plain(name: str, value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind in (list, tuple):
        return kind(_plain(name, item) for item in value)
    if kind is dict:
        return {_plain(name, key): _plain(name, item) for key, item in value.items()}
    if _is_array(value):
        return _choices(name, value)
    # A date in nanoseconds would turn into an int.
    is_scalar = kind.__module__ == "numpy" and getattr(value, "shape", None) == ()
    if is_scalar and value.dtype.kind not in "mM" and type(value.item()) in _PLAIN:
        return value.item()
    raise BadInput(
        f"{name}: {value!r:.60} is not a plain value: a number, text, True, False, None, or a "
        "list, tuple or dict of those. List names instead, and look them up in the function."
    )


def _can_be_passed(text: str) -> bool:
    return text.isprintable() and text != ""
