"""What the reconcilers may ask of a cluster. One contract suite holds both clusters to it."""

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
    """The cluster will not do this now: rights, a quota or an admission rule."""


class Invalid(Refused):
    """The cluster will never take this object."""


class Expired(ClusterError):
    """A watch cannot go on from that version. List again."""


class Key(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Key":
        """An object of the whole cluster has the empty namespace."""
        return cls(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Selector:
    namespace: str | None = None
    # A value of None asks only that the label is there.
    labels: Mapping[str, str | None] = field(default_factory=dict)
    # Dotted paths that the API server can select on, such as involvedObject.kind.
    fields: Mapping[str, str] = field(default_factory=dict)
    # On one machine, a controller lists only its own run, unless this is the UID of another.
    run: str | None = None


EVERYTHING = Selector()


class Listing(NamedTuple):
    items: list[Object]
    version: int


class Change(NamedTuple):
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
        """NotFound if the cluster does not serve that kind in namespaces."""
        ...

    async def get(self, kind: Kind, key: Key) -> Object | None: ...

    async def list(self, kind: Kind, selector: Selector = EVERYTHING) -> Listing: ...

    def watch(self, kind: Kind, selector: Selector, version: int) -> AsyncGenerator[Change]:
        """Changes after `version`, in order. States in between may be left out. It may end."""
        ...

    async def create(self, kind: Kind, obj: Object) -> Object: ...

    async def update(self, kind: Kind, obj: Object) -> Object:
        """Replace all but the status. Conflict unless `obj` has the current resourceVersion."""
        ...

    async def update_status(self, kind: Kind, obj: Object) -> Object:
        """Replace only the status. Conflict unless `obj` has the current resourceVersion."""
        ...

    async def delete(self, kind: Kind, obj: Object, *, force: bool = False) -> None:
        """Delete the object of that UID, if it is still there, and in time all that it owns.

        With `force`, a pod goes without its node's word that it has stopped.
        """
        ...

    async def read_log(self, pod: Key, container: str) -> LogTail | None:
        """The end of a container's output, or None if it has not started or is gone."""
        ...

    def follow_log(self, pod: Key, container: str, since: datetime | None) -> AsyncGenerator[bytes]:
        """A container's output until it ends, with its time before each line."""
        ...
