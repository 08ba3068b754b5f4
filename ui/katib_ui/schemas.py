"""What the JSON API takes, and those of its replies that are not in `katib_api.results.schemas`."""

from typing import Literal

from pydantic import ConfigDict, Field, FiniteFloat

from katib_api.files.documents import MAX_BYTES
from katib_api.models.values import Count, PositiveCount
from katib_api.results.schemas import Schema


class Draft(Schema):
    yaml: str = Field(max_length=MAX_BYTES, description="One Experiment, as YAML or JSON.")
    origin: str | None = Field(
        default=None,
        description="An example's name, or NAMESPACE/NAME of the Experiment that this is a clone "
        "of. On one machine, the trials run in the same folder as its trials.",
    )


class Finding(Schema):
    severity: Literal["error", "warning"]
    line: int | None
    path: list[str | int]
    field: str
    message: str


class Verdict(Schema):
    is_valid: bool
    problems: list[Finding]


class Budget(Schema):
    """Fields that are left out stay as they are. A null takes a limit away."""

    model_config = ConfigDict(extra="forbid")

    max_trial_count: PositiveCount | None = None
    parallel_trial_count: PositiveCount | None = None
    max_failed_trial_count: Count | None = None
    active_deadline_seconds: PositiveCount | None = None
    goal: FiniteFloat | None = None


class TrialFile(Schema):
    path: str = Field(description="Backslashes, and characters that do not print, are escaped.")
    size: int
    link: str | None = Field(description="Where it points, if it is a symbolic link.")


class TrialFiles(Schema):
    files: list[TrialFile]
    notes: list[str] = Field(description="Why these may not be all.")


class Error(Schema):
    message: str
    problems: list[Finding] = Field(default_factory=list)
