"""The `Cluster` interface and its errors. Kubernetes and the local cluster both implement it."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from katib_api.models.kinds import Kind, Object


class ClusterError(Exception):
    """A request failed. A write may have landed all the same, unless a subclass says otherwise."""


class NotFound(ClusterError):
    """The object, or its kind, does not exist."""


class Conflict(ClusterError):
    """The name is taken, or the object has changed since it was read."""


class Refused(ClusterError):
    """The request was denied for now, by RBAC, a quota or an admission rule."""


class Invalid(Refused):
    """The object is invalid, so a retry cannot help."""


class Expired(ClusterError):
    """The resource version is too old to watch from. List again."""


class Key(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Key":
        """Return an object's key. A cluster-scoped object has the empty namespace."""
        return cls(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Selector:
    """Which objects to list or watch."""

    namespace: str | None = None
    # A value of None asks only that the label is there.
    labels: Mapping[str, str | None] = field(default_factory=dict)
    # Dotted paths that the API server can select on, such as involvedObject.kind.
    fields: Mapping[str, str] = field(default_factory=dict)
    # On one machine, a controller lists only its own run, unless this is the UID of another.
    run: str | None = None


EVERYTHING = Selector()


class Listing(NamedTuple):
    """The result of a list request, with the resource version to watch from."""

    items: list[Object]
    version: int


class Change(NamedTuple):
    """One event of a watch."""

    # A bookmark only moves the version on; its object is empty.
    type: Literal["updated", "deleted", "bookmark"]
    object: Object
    version: int


class LogTail(NamedTuple):
    output: bytes
    truncated: bool


LOG_TAIL_BYTES = 1 << 20


class Cluster(Protocol):
    async def discover(self, api_version: str, kind_name: str) -> Kind:
        """Look up a namespaced kind. Raise NotFound if the cluster does not serve it."""
        ...

    async def get(self, kind: Kind, key: Key) -> Object | None: ...

    async def list(self, kind: Kind, selector: Selector = EVERYTHING) -> Listing: ...

    def watch(self, kind: Kind, selector: Selector, version: int) -> AsyncGenerator[Change]:
        """Yield the changes after `version` in order. It may skip states, and end at any time."""
        ...

    async def create(self, kind: Kind, obj: Object) -> Object: ...

    async def update(self, kind: Kind, obj: Object) -> Object:
        """Replace all but the status. Raise Conflict if the resourceVersion is stale."""
        ...

    async def update_status(self, kind: Kind, obj: Object) -> Object:
        """Replace only the status. Raise Conflict if the resourceVersion is stale."""
        ...

    async def delete(self, kind: Kind, obj: Object, *, force: bool = False) -> None:
        """Delete the object with that UID if it exists, and its dependents in the background.

        With `force`, a pod is removed before its kubelet confirms that it has stopped.
        """
        ...

    async def read_log(self, pod: Key, container: str) -> LogTail | None:
        """Return the tail of a container's log, or None if it has not started or is gone."""
        ...

    def follow_log(self, pod: Key, container: str, since: datetime | None) -> AsyncGenerator[bytes]:
        """Stream a container's log until it ends, with a timestamp before each line."""
        ...
