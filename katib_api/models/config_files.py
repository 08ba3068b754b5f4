"""The trainer's config files, of which each trial gets a copy with its own values."""

from pydantic import Field

from katib_api.models.base import Model, optional
from katib_api.models.values import Name

# Of all files together. A pod's annotations hold 256 KiB, and every Trial has a copy.
MAX_BYTES = 64 << 10


class ConfigValue(Model):
    key: Name = Field(
        description="A key of the file. Nested keys and list indexes are joined by dots, as in "
        "optimizer.lr and layers.0.units."
    )
    reference: Name = Field(description="What replaces its value, as in trialParameters.")


class ConfigFile(Model):
    path: Name = Field(
        description="The file as the trainer's command or env names it. It ends in .yaml, .yml, "
        ".json or .toml."
    )
    values: list[ConfigValue] = Field(
        default_factory=list, description="The keys that each trial sets."
    )
    content: str | None = optional(
        "The file's text, of at most 64 KiB. Without it, `katib run` reads the file. A cluster "
        "needs it."
    )
