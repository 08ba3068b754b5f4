"""Parses and checks an object once for each edit, as that costs more than the rest of a pass."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

from katib_api.kube.cache import Cache
from katib_api.kube.objects import annotations_of, labels_of, status_of, uid_of
from katib_api.models.kinds import Object

T = TypeVar("T")

# Objects that have ended are many, and are soon not looked at again.
_ENDED_KEPT = 200


class ParseCache(Generic[T]):
    def __init__(self, objects: Cache, parse: Callable[[Object], T]) -> None:
        self._parse = parse
        self._known: dict[str, tuple[object, T]] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()
        objects.on_change(self._note_end)
        objects.on_removal(lambda obj: self._forget(uid_of(obj)))

    def of(self, obj: Object) -> T:
        """Return the parsed object, without its status. The result is shared."""
        revision = obj["metadata"].get("generation"), labels_of(obj), annotations_of(obj)
        known = self._known.get(uid_of(obj))
        if known is None or known[0] != revision:
            known = self._known[uid_of(obj)] = revision, self._parse({**obj, "status": None})
            self._note_end(obj)
        return known[1]

    def _note_end(self, obj: Object) -> None:
        if "completionTime" in status_of(obj) and uid_of(obj) in self._known:
            self._ended[uid_of(obj)] = None
            if len(self._ended) > _ENDED_KEPT:
                self._forget(next(iter(self._ended)))

    def _forget(self, uid: str) -> None:
        self._known.pop(uid, None)
        self._ended.pop(uid, None)
