"""Types of single values, read the way people write them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, PydanticKnownError, core_schema

INT32_MAX = 2**31 - 1

# Quoted text, or the first digit of a number that is alone or an item of a Python literal.
_WITHOUT_POINT = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.])(\d)(?=e[+-]\d\d+(?:$|[,:)\]}]))"""
)


def as_text(value: Any) -> Any:
    """Return a boolean or a number as text, and anything else as it is."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float) else value


def format_float(number: float) -> str:
    """Return it as Python prints it, but 1e-05 as 1.0e-05, which YAML 1.1 too reads as a number."""
    return with_decimal_points(repr(number))


def with_decimal_points(text: str) -> str:
    """Respell a number, or those of a Python literal, that has an exponent and no point."""
    if as_number(text) is None and not text.startswith(("[", "(", "{")):
        return text
    return _WITHOUT_POINT.sub(lambda found: f"{found[1]}.0" if found[1] else found[0], text)


def as_number(text: str | None) -> float | None:
    """Return the finite number that the text spells, or None."""
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticKnownError("float_type")
    return value


def fold(spelling: str) -> str:
    """Return a spelling without case and word separators."""
    return re.sub(r"[-_ ]", "", spelling).lower()


@dataclass(frozen=True, eq=False)
class AnySpelling:
    """Lets a `Literal` be written in any case, with separators, or as one of `aliases`."""

    aliases: Mapping[str, str] = field(default_factory=dict)
    in_list: bool = False
    """Whether a list of one value stands for that value."""

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        choices = get_args(source)
        spellings = self._spellings(choices)

        def respell(value: Any) -> Any:
            if value in choices:
                return value
            if self.in_list and isinstance(value, list) and len(value) == 1:
                value = value[0]
            return spellings.get(fold(value), value) if isinstance(value, str) else value

        return core_schema.no_info_before_validator_function(respell, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        described = dict(handler(schema))
        if "const" in described:
            described["enum"] = [described.pop("const")]
        spellings = self._spellings(described["enum"])
        return {**described, "x-spellings": spellings, "x-in-list": self.in_list}

    def _spellings(self, choices: Iterable[str]) -> dict[str, str]:
        return {fold(choice): choice for choice in choices} | dict(self.aliases)


class _MarkAsText:
    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return {**handler(schema), "x-text": True}


# Text that is often left unquoted, so that YAML makes a number or a boolean of it.
Text = Annotated[str, BeforeValidator(as_text), _MarkAsText()]
Name = Annotated[str, Field(min_length=1), BeforeValidator(as_text), _MarkAsText()]

NotBoolean = BeforeValidator(_not_boolean)
Number = Annotated[float, Field(allow_inf_nan=False), NotBoolean]
Count = Annotated[int, Field(ge=0, le=INT32_MAX), NotBoolean]
PositiveCount = Annotated[int, Field(ge=1, le=INT32_MAX), NotBoolean]
