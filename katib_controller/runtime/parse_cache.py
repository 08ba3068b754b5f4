"""Checking an object costs more than all the rest of a pass, so it is done once for each edit."""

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
    def __init__(self, objects: Cache, read: Callable[[Object], T]) -> None:
        self._read = read
        self._known: dict[str, tuple[object, T]] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()
        objects.on_change(self._note_end)
        objects.on_removal(lambda obj: self._forget(uid_of(obj)))

    def of(self, obj: Object) -> T:
        """The result is shared, and knows nothing of the object's status."""
        basis = obj["metadata"].get("generation"), labels_of(obj), annotations_of(obj)
        known = self._known.get(uid_of(obj))
        if known is None or known[0] != basis:
            known = self._known[uid_of(obj)] = basis, self._read({**obj, "status": None})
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
