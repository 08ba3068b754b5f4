"""Finds the active parameters of a conditional search space, and fills in defaults."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from katib_api.models.experiment import Parameter
from katib_api.models.values import as_number


def parents_first(parameters: Sequence[Parameter]) -> list[Parameter]:
    """Return the parameters in order, except that each comes after the one that it depends on.

    Raises ValueError for a cycle or an unknown parent.
    """
    by_name = {parameter.name: parameter for parameter in parameters}
    ordered: dict[str, Parameter] = {}
    for parameter in parameters:
        line = lineage(parameter, by_name, until=ordered)
        if (when := line[-1].when) and when.parameter not in ordered:
            fault = "depends on it in turn" if when.parameter in by_name else "is no parameter"
            raise ValueError(f"{line[-1].name} depends on {when.parameter}, which {fault}")
        ordered.update((member.name, member) for member in reversed(line))
    return list(ordered.values())


def lineage(
    parameter: Parameter, by_name: Mapping[str, Parameter], until: Container[str] = ()
) -> list[Parameter]:
    """Return the parameter and its ancestors, up to one that is unknown, repeated or in `until`."""
    line = {parameter.name: parameter}
    while (when := parameter.when) and (name := when.parameter) in by_name:
        if name in line or name in until:
            break
        parameter = line[name] = by_name[name]
    return list(line.values())


def active_parameters(
    parameters: Sequence[Parameter], values: Mapping[str, str]
) -> list[Parameter]:
    """Return the parameters that these values make active, parents first.

    A parent that is inactive, or has no value, makes its children inactive.
    """
    active: dict[str, Parameter] = {}
    for parameter in parents_first(parameters):
        if when := parameter.when:
            parent, value = active.get(when.parameter), values.get(when.parameter)
            if parent is None or value is None or not is_among(parent, value, when.values):
                continue
        active[parameter.name] = parameter
    return list(active.values())


def is_among(parameter: Parameter, value: str, listed: Iterable[str]) -> bool:
    """Return whether the value is listed. Categories are compared as text, numbers by value."""
    number = None if parameter.parameter_type == "categorical" else as_number(value)
    return any(
        other == value or (number is not None and as_number(other) == number) for other in listed
    )


def with_defaults(parameters: Iterable[Parameter], values: Mapping[str, str]) -> dict[str, str]:
    """Return a trial's values, and the default of each parameter that it has none for."""
    defaults = {p.name: p.default for p in parameters if p.default is not None}
    return defaults | dict(values)


@dataclass(frozen=True)
class Defaults:
    """The values that a trial counts as having had for the parameters that were added after it."""

    # Parents first. Empty if none has a default.
    parameters: tuple[Parameter, ...] = ()

    @classmethod
    def of(cls, parameters: Sequence[Parameter]) -> Self:
        with suppress(ValueError):  # Views also show invalid Experiments.
            if any(map(_has_value_as_default, parameters)):
                return cls(tuple(parents_first(parameters)))
        return cls()

    def fill(self, values: Mapping[str, str]) -> dict[str, str]:
        """Return the values, and the default of each active parameter that they lack."""
        filled = dict(values)
        active: dict[str, Parameter] = {}
        for parameter in self.parameters:
            if (when := parameter.when) and not (
                (parent := active.get(when.parameter))
                and is_among(parent, filled[parent.name], when.values)
            ):
                continue
            if _has_value_as_default(parameter):
                filled.setdefault(parameter.name, parameter.default or "")
            if parameter.name in filled:
                active[parameter.name] = parameter
        return filled


def _has_value_as_default(parameter: Parameter) -> bool:
    """Return whether it has a default, other than a blank that only stands for "inactive"."""
    if parameter.when and parameter.default == "":
        return "" in (parameter.feasible_space.values or ())
    return parameter.default is not None
