"""Names and settings, as search algorithms and early-stopping algorithms both have them.

A setting's description completes the sentence "It must be ...".
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from katib_api.models.problems import FieldPath, Problem, choose_from, quote
from katib_api.models.tuning import Algorithm


class DeclaredSettings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    # Where Katib ignores an unknown setting, a file that has one must keep working.
    unknown_setting: ClassVar[Literal["error", "warning"]] = "error"


SettingsT = TypeVar("SettingsT", bound=DeclaredSettings)


@dataclass(frozen=True)
class Catalog(Generic[SettingsT]):
    # The field of an Experiment's spec that names one of these, and what messages call them.
    field: str
    noun: str
    built_in: Mapping[str, type[SettingsT]]
    aliases: Mapping[str, str]
    only_in_katib: Collection[str] = ()

    def canonical_name(self, name: str) -> str | None:
        letters = _letters(name)
        plain = (known for known in self.built_in if _letters(known) == letters)
        return next(plain, self.aliases.get(letters))

    def read_settings(self, algorithm: Algorithm) -> SettingsT:
        name = self.canonical_name(algorithm.algorithm_name) or algorithm.algorithm_name
        return self.built_in[name].model_validate(setting_values(algorithm))

    def check(self, algorithm: Algorithm, plugins: Collection[str]) -> list[Problem]:
        """What is wrong with the name, and with each setting taken alone."""
        typed, path = algorithm.algorithm_name, (self.field, "algorithmName")
        name = self.canonical_name(typed)
        if name is None:
            return [Problem(path, *self._explain_unknown(typed, plugins))]
        problems = []
        if name != typed:
            message = f"{quote(typed)} is taken as {name}"
            problems.append(Problem(path, message, f"Write {name}.", "warning"))
        return [*problems, *self._check_settings(name, algorithm)]

    def value_path(self, algorithm: Algorithm, setting: str) -> FieldPath:
        """Where the value that counts stands, of a setting that is set."""
        places = {s.name: index for index, s in enumerate(algorithm.algorithm_settings)}
        return (self.field, "algorithmSettings", places[setting], "value")

    def _explain_unknown(self, name: str, plugins: Collection[str]) -> tuple[str, str]:
        if _letters(name) in self.only_in_katib:
            return (
                f"{quote(name)} is not built in yet",
                "Katib's own image for it works as a plugin: name it in katib-config.",
            )
        named = f"has {', '.join(sorted(plugins))}" if plugins else "names none"
        return (
            f"there is no {self.noun} {quote(name)}",
            f"{choose_from(name, dict.fromkeys([*self.built_in, *sorted(plugins)]))} "
            f"A plugin must be in katib-config, which {named}.",
        )

    def _check_settings(self, name: str, algorithm: Algorithm) -> Iterator[Problem]:
        declared, path = self.built_in[name], (self.field, "algorithmSettings")
        fields = declared.model_fields
        seen = set()
        for index, setting in enumerate(algorithm.algorithm_settings):
            if setting.name not in fields:
                yield Problem(
                    (*path, index, "name"),
                    f"{name} has no setting {quote(setting.name)}",
                    choose_from(setting.name, fields),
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
            if not _takes(declared, setting.name, setting.value):
                yield Problem(
                    (*path, index, "value"),
                    f"{setting.name} cannot be {quote(setting.value)}",
                    f"It must be {fields[setting.name].description}.",
                )
        for missing, field in fields.items():
            if field.is_required() and missing not in seen:
                fix = f"Add it: it must be {field.description}."
                yield Problem(path, f"{name} needs the setting {missing}", fix)


def setting_values(algorithm: Algorithm) -> dict[str, str]:
    return {setting.name: setting.value for setting in algorithm.algorithm_settings}


def _takes(declared: type[DeclaredSettings], setting: str, value: str) -> bool:
    try:
        declared.model_validate({setting: value})
    except ValidationError as error:
        return all(detail["type"] == "missing" for detail in error.errors())
    return True


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()
