"""A search space in Python, and the parameters that it stands for."""

import json
import numbers
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Protocol

from katib_api.jobs.shell_commands import is_switch
from katib_api.models import labels, literals
from katib_api.models.kinds import Object
from pykatib._api.nested_spaces import MAX_DEPTH, Keys, dotted, keys_by_name, leaves_of
from pykatib._api.plain_values import as_constant, as_list, is_constant, plain
from pykatib._errors import BadInput

_NAME = re.compile(r"\w[\w./-]*")
# An object's annotations hold 256 KiB in all.
_MAX_LAYOUT = 64 << 10


@dataclass(frozen=True)
class Float:
    """Any number from `low` to `high`, both included.

    With `log`, each decade is as likely as the next. With `step`, only `low` plus its multiples.
    `default` is the value that earlier trials had, if the parameter is added to a search later.
    """

    __module__ = "pykatib"

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    default: float | None = None


@dataclass(frozen=True)
class Int:
    """A whole number from `low` to `high`, both included. The rest is as for Float."""

    __module__ = "pykatib"

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int | None = None
    default: int | None = None


@dataclass(frozen=True)
class Switch:
    """A flag that a command is given or not, --NAME unless `flag` is set. A function gets a bool.

    `default` is as for Float.
    """

    __module__ = "pykatib"

    flag: str | None = None
    _: KW_ONLY
    default: bool | None = None


class Array(Protocol):
    """A NumPy array, named without importing NumPy."""

    def __array__(self) -> Any: ...


Values = list[Any] | range | Array
Domain = Float | Int | Switch | Values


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


Constant = str | float | None
Space = Mapping[str, "Domain | When | Constant | Mapping[Any, Any]"]


class FormattedSpace:
    """A space in an Experiment's terms, where names are dotted and every value is text.

    The names `in_file` go into a command's config file, except for a Switch that names its flag.
    """

    def __init__(self, space: Space, *, for_function: bool, in_file: Container[str] = ()) -> None:
        leaves = list(leaves_of(space)) if isinstance(space, Mapping) else []
        self._for_function = for_function
        self.keys = keys_by_name(leaves)
        """Where each parameter and constant stands in the nested dicts."""
        given = {dotted(keys): leaf for keys, leaf in leaves}
        self.in_file = {n for n, leaf in given.items() if n in in_file and not _has_flag(leaf)}
        self.constants = {n: as_constant(leaf) for n, leaf in given.items() if is_constant(leaf)}
        given = {name: leaf for name, leaf in given.items() if name not in self.constants}
        if not given:
            raise BadInput("the space must be a dict of parameters, such as {'x': Float(0, 1)}.")
        self.names = list(given)
        self.placed = [name for name in given if name not in self.in_file]
        """The parameters that reach the trainer through a placeholder."""
        self.conditions = {n: _with_default(w) for n, w in given.items() if isinstance(w, When)}
        self.python_lists: list[str] = []
        """The parameters whose list is written as Python literals."""
        self.booleans: list[str] = []
        """Those whose list holds True or False."""
        self._flags: dict[str, str] = {}
        self.parameters = [
            self._parameter(name, leaf.domain if isinstance(leaf, When) else leaf)
            for name, leaf in given.items()
        ]
        for parameter in self.parameters:
            if when := self.conditions.get(parameter["name"]):
                parameter |= self._condition(parameter["name"], when)
        self.layout = self._layout()

    def annotations(self) -> dict[str, str]:
        """Return the annotations by which values are read back with their types and nesting."""
        notes = {
            labels.PYTHON_LISTS: ",".join(self.python_lists),
            labels.SWITCHES: ",".join(self._flags),
            labels.PYTHON_LAYOUT: json.dumps(self.layout) if self.layout else "",
        }
        if len(notes[labels.PYTHON_LAYOUT]) > _MAX_LAYOUT:
            raise BadInput(
                f"the space's names and constants take more than {_MAX_LAYOUT >> 10} KiB. Bind "
                "large constants with functools.partial."
            )
        return {key: text for key, text in notes.items() if text}

    def keyword_defaults(self) -> dict[str, Any]:
        """Return the keyword arguments that a function gets in place of inactive parameters."""
        return {n: default for n, default in self._defaults().items() if len(self.keys[n]) == 1}

    def written_values(self) -> dict[str, list[str]]:
        """Return each parameter's listed values, and its default."""
        defaults = {p["name"]: [p["default"]] for p in self.parameters if "default" in p}
        listed = {p["name"]: p["feasibleSpace"].get("list", []) for p in self.parameters}
        return {name: values + defaults.get(name, []) for name, values in listed.items()}

    def initial_trials(self, points: Sequence[Mapping[str, Any]]) -> list[Object]:
        if not (isinstance(points, list | tuple) and all(isinstance(p, Mapping) for p in points)):
            raise BadInput("initial_trials must be a list of dicts, such as [{'lr': 0.01}].")
        listed = (
            [{"name": n, "value": t} for n, t in self.format_point(p).items()] for p in points
        )
        return [{"parameterAssignments": assignments} for assignments in listed]

    def format_point(self, point: Mapping[Any, Any], under: Keys = ()) -> dict[str, str]:
        """Return a point's values as text, by dotted name. It may be nested, as a trial's is."""
        values: dict[str, str] = {}
        for key, value in point.items():
            name = dotted(keys := (*under, key))
            if isinstance(value, Mapping) and name not in self.keys and len(keys) < MAX_DEPTH:
                values |= self.format_point(value, keys)
            elif name not in self.constants:
                values[name] = self._format(name, value)
        if under:
            return values
        # A trial's `parameters` hold the defaults of its nested parameters that are inactive.
        for name, default in self._defaults().items():
            when = self.conditions[name]
            listed = [self._format(when.parameter, v) for v in _choices(name, when.values)]
            is_nested_default = len(self.keys[name]) > 1 and name in values
            is_inactive = values.get(when.parameter) not in listed
            if is_nested_default and is_inactive and values[name] == self._format(name, default):
                del values[name]
        return values

    def _keeps_types(self, name: str) -> bool:
        return self._for_function or name in self.in_file

    def _defaults(self) -> dict[str, Any]:
        return {n: when.default for n, when in self.conditions.items() if when.default is not ...}

    def _layout(self) -> literals.Layout:
        if not self.constants and all(len(keys) == 1 for keys in self.keys.values()):
            return []
        defaults = {n: plain(n, d) for n, d in self._defaults().items() if len(self.keys[n]) > 1}
        fixed = {name: literals.to_text(v) for name, v in (self.constants | defaults).items()}
        return [(keys, fixed.get(name)) for name, keys in self.keys.items()]

    def _parameter(self, name: str, domain: Domain) -> Object:
        if not _NAME.fullmatch(name):
            raise BadInput(f"{name!r} cannot name a parameter. Use letters, digits, _ . / and -.")
        if isinstance(domain, Float | Int):
            kind, feasible = _range(name, domain)
        else:
            choices = self._switch(name, domain) if isinstance(domain, Switch) else None
            kind, feasible = self._list(name, choices or _choices(name, domain))
        parameter = {"name": name, "parameterType": kind, "feasibleSpace": feasible}
        if isinstance(domain, Float | Int | Switch) and domain.default is not None:
            parameter["default"] = self._format(name, domain.default)
        return parameter

    def _switch(self, name: str, switch: Switch) -> list[Any]:
        if not isinstance(plain(name, switch.default), bool | None):
            raise BadInput(f"{name}: a Switch's default is True or False, not {switch.default!r}.")
        if self._keeps_types(name):
            return [True, False]
        flag = f"--{name}" if switch.flag is None else switch.flag
        if not (isinstance(flag, str) and is_switch([flag, ""])):
            raise BadInput(f'{name}: {flag!r:.60} is no flag. Give one, as in Switch("--amp").')
        self._flags[name] = flag
        return [flag, ""]

    def _list(self, name: str, choices: list[Any]) -> tuple[str, Object]:
        if self._needs_python(name, choices):
            self.python_lists.append(name)
        if any(isinstance(choice, bool) for choice in choices):
            self.booleans.append(name)
        is_numeric = all(type(choice) in (int, float) for choice in choices)
        feasible = {"list": [self._format(name, choice) for choice in choices]}
        return "discrete" if is_numeric else "categorical", feasible

    def _needs_python(self, name: str, choices: list[Any]) -> bool:
        texts = [choice for choice in choices if isinstance(choice, str)]
        if len(texts) == len(choices):
            return self._keeps_types(name) and not all(map(_can_be_passed, texts))
        # A command gets text without quotes, and the results are read from the same text.
        for text in () if self._keeps_types(name) else texts:
            if (read := literals.read(text, literals.LITERAL)) != text:
                raise BadInput(
                    f"{name}: beside values that are not text, {text!r} would come back in the "
                    f"results as {read!r}. A command gets only text, so write all of them as text."
                )
        return True

    def _condition(self, name: str, when: When) -> Object:
        values = as_list(name, when.values)
        if not isinstance(when.parameter, str) or values is None:
            raise BadInput(
                f"{name}: When takes a parameter's name and a list of its values, as in "
                "When('optimizer', ['sgd'], Float(0, 1))."
            )
        if self._for_function or (name in self.in_file and when.default is ...):
            default = literals.INACTIVE
        elif when.default is ...:
            raise BadInput(f"{name}: give When a default=, for the command to get while inactive.")
        else:
            default = self._format(name, when.default)
        listed = [self._format(when.parameter, value) for value in values]
        return {"when": {"parameter": when.parameter, "values": listed}, "default": default}

    def _format(self, name: str, value: Any) -> str:
        value = plain(name, value)
        if name in self._flags and isinstance(value, bool):
            return self._flags[name] if value else ""
        is_literal = self._keeps_types(name) and name in self.python_lists
        return (literals.to_text if is_literal else str)(value)


def _has_flag(given: Any) -> bool:
    domain = given.domain if isinstance(given, When) else given
    return isinstance(domain, Switch) and domain.flag is not None


def _with_default(when: When) -> When:
    """Return a When with its domain's default, if it has none of its own."""
    own = when.domain.default if isinstance(when.domain, Float | Int | Switch) else None
    return replace(when, default=own) if when.default is ... and own is not None else when


def _range(name: str, domain: Float | Int) -> tuple[str, dict[str, Any]]:
    fields = {"min": domain.low, "max": domain.high, "step": domain.step}
    if isinstance(domain.default, bool) or not isinstance(domain.default, numbers.Real | None):
        raise BadInput(f"{name}: {domain.default!r} in {domain} is not a number.")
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
    if (values := as_list(name, domain)) is None:
        raise BadInput(
            f"{name} is {domain!r:.60}. Give Float(low, high), Int(low, high), or a list of the "
            "values to try. A constant that is no number or text goes in a list of one."
        )
    return [plain(name, choice) for choice in values]


def _can_be_passed(text: str) -> bool:
    return text.isprintable() and text != ""
