"""What a container's process is started with."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    environment: dict[str, str]
    folder: Path
