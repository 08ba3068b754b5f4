"""What search and early-stopping algorithms share: a spec, a registry, and checks of settings.

A setting's description completes the sentence "It must be ...".
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from katib_api.models.experiment import Parameter
from katib_api.models.problems import FieldPath, Problem, choose_from, quote
from katib_api.models.tuning import Algorithm


class DeclaredSettings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    # Where Katib ignores an unknown setting, a file that has one must keep working.
    unknown_setting: ClassVar[Literal["error", "warning"]] = "error"


SettingsT = TypeVar("SettingsT", bound=DeclaredSettings)


@dataclass(frozen=True, kw_only=True)
class AlgorithmSpec(Generic[SettingsT]):
    name: str
    settings: type[SettingsT]
    # Its module in the suggestion service, if not `name`. Text, so that no check imports NumPy.
    module_name: str = ""
    # Other names for it. Case and separators never matter.
    aliases: tuple[str, ...] = ()
    # Each yields the problems that no setting shows alone, given the Experiment's parameters.
    checks: tuple[Callable[[Algorithm, Sequence[Parameter]], Iterable[Problem]], ...] = ()

    @property
    def module(self) -> str:
        return self.module_name or self.name

    def read_settings(self, algorithm: Algorithm) -> SettingsT:
        """Return the typed settings of an algorithm in which `Registry.check` found no error."""
        return self.settings.model_validate(algorithm.settings)


SpecT = TypeVar("SpecT", bound=AlgorithmSpec[Any])


class Registry(dict[str, SpecT]):
    """The specs of one kind of algorithm by name, in the order in which messages list them."""

    def __init__(
        self, *specs: SpecT, field: str, noun: str, only_in_katib: Collection[str] = ()
    ) -> None:
        """`field` of an Experiment's spec names one of these, and messages call them `noun`."""
        super().__init__((spec.name, spec) for spec in specs)
        self.field, self.noun, self.only_in_katib = field, noun, only_in_katib
        self._by_alias = {_normalize(n): spec for spec in specs for n in (spec.name, *spec.aliases)}

    def find(self, name: str) -> SpecT | None:
        """Return the spec that a name stands for, in any spelling or by an alias."""
        return self._by_alias.get(_normalize(name))

    def canonical_name(self, name: str) -> str | None:
        return spec.name if (spec := self.find(name)) else None

    def names(self, where: Callable[[SpecT], object]) -> list[str]:
        return [name for name, spec in self.items() if where(spec)]

    def check(
        self,
        algorithm: Algorithm,
        parameters: Sequence[Parameter] = (),
        plugins: Collection[str] = (),
    ) -> list[Problem]:
        """Return the problems of the name and settings, with paths from the Experiment's spec.

        A name in `plugins` is a plugin's, even if a built-in has it too, and is not checked.
        """
        typed, path = algorithm.algorithm_name, (self.field, "algorithmName")
        if typed in plugins:
            return []
        spec = self.find(typed)
        if spec is None:
            return [Problem(path, *self._explain_unknown(typed, plugins))]
        problems = []
        if spec.name != typed:
            message = f"{quote(typed)} is taken as {spec.name}"
            problems.append(Problem(path, message, f"Write {spec.name}.", "warning"))
        problems += self._check_settings(spec.name, algorithm)
        for check in spec.checks:
            problems += check(algorithm, parameters)
        return problems

    def value_path(self, algorithm: Algorithm, setting: str) -> FieldPath:
        """Return the path of the last value given for a setting, which must be set."""
        indices = {s.name: index for index, s in enumerate(algorithm.algorithm_settings)}
        return (self.field, "algorithmSettings", indices[setting], "value")

    def _explain_unknown(self, name: str, plugins: Collection[str]) -> tuple[str, str]:
        if _normalize(name) in self.only_in_katib:
            return (
                f"{quote(name)} is not built in yet",
                "Katib's own image for it works as a plugin: name it in katib-config.",
            )
        named = f"has {', '.join(sorted(plugins))}" if plugins else "names none"
        return (
            f"there is no {self.noun} {quote(name)}",
            f"{choose_from(name, dict.fromkeys([*self, *sorted(plugins)]))} "
            f"A plugin must be in katib-config, which {named}.",
        )

    def _check_settings(self, name: str, algorithm: Algorithm) -> Iterator[Problem]:
        declared, path = self[name].settings, (self.field, "algorithmSettings")
        fields = declared.model_fields
        seen = set()
        for index, setting in enumerate(algorithm.algorithm_settings):
            if setting.name not in fields:
                yield Problem(
                    (*path, index, "name"),
                    f"{name} has no setting {quote(setting.name)}",
                    choose_from(setting.name, fields) if fields else "Remove it: it takes none.",
                    declared.unknown_setting,
                )
                continue
            if setting.name in seen:
                yield Problem(
                    (*path, index, "name"),
                    f"{setting.name} is set twice, and the last value counts",
                    "Remove one of them.",
                    "warning",
                )
            seen.add(setting.name)
            if not _is_valid(declared, setting.name, setting.value):
                yield Problem(
                    (*path, index, "value"),
                    f"{setting.name} cannot be {quote(setting.value)}",
                    f"It must be {fields[setting.name].description}.",
                )
        for missing, field in fields.items():
            if field.is_required() and missing not in seen:
                fix = f"Add it: it must be {field.description}."
                yield Problem(path, f"{name} needs the setting {missing}", fix)


def _is_valid(declared: type[DeclaredSettings], setting: str, value: str) -> bool:
    try:
        declared.model_validate({setting: value})
    except ValidationError as error:
        return all(detail["type"] == "missing" for detail in error.errors())
    return True


def _normalize(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()
