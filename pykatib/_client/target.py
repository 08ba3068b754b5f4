from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    """The state folder or the cluster that the user has named."""

    state: Path
    on_cluster: bool
    context: str | None
    namespace: str | None

    @property
    def is_on_cluster(self) -> bool:
        return self.on_cluster or bool(self.context)
