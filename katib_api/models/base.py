"""The base classes of all resources."""

from datetime import datetime
from functools import cache
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from katib_api.models.values import Text


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)
    # The optional fields in which empty text is a value.
    may_be_blank: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        """Drop nulls and optional empty texts, which mean "not set" in Katib's Go types."""
        if not isinstance(data, dict) or not (None in data.values() or "" in data.values()):
            return data
        return {
            key: value
            for key, value in data.items()
            if value is not None and (value != "" or key in _keys_that_keep_blanks(cls))
        }

    def to_json(self) -> dict[str, Any]:
        """Return the form that the API server stores: camelCase keys, and no nulls."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


@cache
def _keys_that_keep_blanks(model: type[Model]) -> frozenset[str]:
    required = [name for name, field in model.model_fields.items() if field.is_required()]
    return frozenset([*required, *map(to_camel, required), *model.may_be_blank])


def optional(description: str) -> Any:
    """Return a field that is None unless it is written."""
    return Field(default=None, description=description)


class ObjectMeta(Model):
    name: Text = Field(default="", description="The object's name, of at most 63 characters.")
    generate_name: Text | None = optional("With no name, the prefix of one that is made up.")
    namespace: Text | None = optional("The namespace it lives in.")
    uid: str | None = optional("Its identity, set by the cluster.")
    labels: dict[str, Text] = Field(default_factory=dict, description="Labels to select it by.")
    annotations: dict[str, Text] = Field(default_factory=dict, description="Free-form notes.")


class Condition(Model):
    type: str = Field(description="The state in question, such as Running or Succeeded.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether that state holds.")
    reason: str = Field(default="", description="Why, as one word for programs.")
    message: str = Field(default="", description="Why, as a sentence for people.")
    last_update_time: datetime | None = optional("When this entry last changed.")
    last_transition_time: datetime | None = optional("When its status last changed.")


class Status(Model):
    conditions: list[Condition] = Field(
        default_factory=list, description="One entry for each type; the last is the present state."
    )
    start_time: datetime | None = optional("When work began.")
    completion_time: datetime | None = optional("When it reached its final state.")

    def condition(self, condition_type: str) -> Condition | None:
        return next((c for c in self.conditions if c.type == condition_type), None)

    def holds(self, condition_type: str) -> bool:
        condition = self.condition(condition_type)
        return condition is not None and condition.status == "True"
