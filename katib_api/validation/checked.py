"""The steps that the check of every resource takes, and their result."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from katib_api.conversion import convert
from katib_api.models.base import Model
from katib_api.models.job_fields import walk
from katib_api.models.kinds import Kind, Object
from katib_api.models.problems import Problem, quote
from katib_api.validation.metadata import check_metadata, without_server_fields
from katib_api.validation.shape import in_stages, read

MAX_DEPTH = 64

T = TypeVar("T")
M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Checked(Generic[T]):
    value: T | None
    """None exactly when there are errors."""
    problems: list[Problem]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "warning"]


def check_resource(
    raw: Any, kind: Kind, model: type[M], check_spec: Callable[[Object], Iterable[Problem]]
) -> Checked[M]:
    """Check an object's shape, metadata and spec.

    An old object is converted first; its problems still point at the fields as written.
    `check_spec` gets the whole object, malformed or not, and gives paths within its spec.
    """
    if not isinstance(raw, dict):
        problem = Problem((), "this is not an object", f"Start with kind: {kind.name}.")
        return Checked(None, [problem])
    written = {key: value for key, value in raw.items() if key != "status"}
    written["metadata"] = without_server_fields(raw.get("metadata"))
    if too_deep := next((path for path, _ in walk(written) if len(path) > MAX_DEPTH), None):
        problem = Problem(too_deep[:4], f"nests more than {MAX_DEPTH} levels deep", "Flatten it.")
        return Checked(None, [problem])
    # The other fields mean nothing in an object of another kind.
    if raw.get("kind") not in (None, kind.name):
        problem = Problem(("kind",), f"is {quote(raw['kind'])}", f"Write kind: {kind.name}.")
        return Checked(None, [problem])
    converted = convert(written)
    problems = [*filter(None, [converted.age]), *converted.problems]
    if converted.content is None or Checked(None, problems).errors:
        return Checked(None, problems)

    value, malformed = read(model, converted.content)
    found = in_stages(malformed, _check_content(converted.content, kind, check_spec))
    checked = Checked(value, list(dict.fromkeys([*problems, *map(converted.at_origin, found)])))
    if value is None or checked.errors:
        return Checked(None, checked.problems)
    _attach_status(value, raw.get("status"))
    return checked


def _check_content(
    raw: Object, kind: Kind, check_spec: Callable[[Object], Iterable[Problem]]
) -> Iterator[Problem]:
    for key, wanted in (("apiVersion", kind.api_version), ("kind", kind.name)):
        if not raw.get(key):
            yield Problem((key,), "is missing", f"Write {key}: {wanted}.")
    yield from check_metadata(raw["metadata"])
    yield from (problem.under("spec") for problem in check_spec(raw))


def _attach_status(value: Model, status: Any) -> None:
    """Parse the status into `value`. One that is malformed is left empty: no user wrote it."""
    field = type(value).model_fields.get("status")
    if status and field and (status_model := field.annotation):
        with suppress(ValidationError):
            setattr(value, "status", status_model.model_validate(status))  # noqa: B010
