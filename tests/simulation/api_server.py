"""An API server in memory, and its garbage collector. Stored objects are never changed in place."""

import hashlib
from collections import Counter, defaultdict
from typing import NamedTuple

from katib_api.kube.interface import Conflict, NotFound
from tests.simulation.clock import after, seconds, stamp
from tests.simulation.faults import Outages
from tests.simulation.objects import is_being_deleted, name, owner, pod_has_ended, uid

USER = "user"


class Write(NamedTuple):
    version: int
    time: float
    actor: str
    # None before an object's creation, and after its removal.
    old: dict | None
    new: dict | None
    # When the request left its sender.
    sent: float

    @property
    def object(self):
        return self.new or self.old


def _key(obj):
    return obj["metadata"]["namespace"], name(obj)


class ApiServer:
    def __init__(self, injector):
        self._injector = injector
        self._objects = defaultdict(dict)
        self._by_uid = {}
        self._children = defaultdict(dict)
        self._made = Counter()
        self.version = 1
        self.last_deletion_by_user = -1.0
        self.outages = Outages()
        self.history = defaultdict(list)
        # By kind, and under None for all kinds.
        self.listeners = defaultdict(list)

    def get(self, kind, key):
        return self._objects[kind].get(key)

    def all(self, kind):
        return list(self._objects[kind].values())

    def by_uid(self, wanted):
        return self._by_uid.get(wanted)

    def children(self, parent, kind=None):
        return [obj for obj in self._children[parent].values() if kind in (None, obj["kind"])]

    def create(self, actor, obj, sent=None):
        if self.get(obj["kind"], _key(obj)):
            raise Conflict(f"{obj['kind']} {name(obj)} already exists")
        # The same with and without faults, as an Experiment's UID seeds its search.
        self._made[obj["kind"], name(obj)] += 1
        words = self._injector.name, obj["kind"], name(obj), self._made[obj["kind"], name(obj)]
        identity = hashlib.sha256(repr(words).encode()).hexdigest()[:8]
        metadata = {"uid": identity, "generation": 1, "creationTimestamp": stamp()}
        new = {**obj, "metadata": obj["metadata"] | metadata}
        new.pop("status", None)
        if obj["kind"] == "Pod":
            new["status"] = {"phase": "Pending"}
        if owner(new) and not self.by_uid(owner(new)):
            self._collect_later(new)
        return self._commit(actor, None, new, sent)

    def update(self, actor, obj, sent=None):
        old = self._current(obj)
        editable = ("labels", "annotations", "ownerReferences")
        metadata = {key: value for key, value in old["metadata"].items() if key not in editable}
        metadata |= {key: obj["metadata"][key] for key in editable if key in obj["metadata"]}
        metadata["generation"] += obj["spec"] != old["spec"]
        return self._commit(actor, old, {**old, "metadata": metadata, "spec": obj["spec"]}, sent)

    def update_status(self, actor, obj, sent=None):
        old = self._current(obj)
        return self._commit(actor, old, {**old, "status": obj["status"]}, sent)

    def annotate(self, actor, obj, key, value):
        old = self.by_uid(uid(obj))
        annotations = {**old["metadata"].get("annotations", {}), key: value}
        self.update(actor, {**old, "metadata": {**old["metadata"], "annotations": annotations}})

    def delete(self, actor, obj, sent=None, *, force=False):
        old = self.by_uid(uid(obj))
        if old is None:
            return
        if actor == USER:
            self.last_deletion_by_user = seconds()
        is_on_node = old["kind"] == "Pod" and "nodeName" in old["spec"] and not pod_has_ended(old)
        if force or not is_on_node:
            self._commit(actor, old, None, sent)
            for child in self.children(uid(old)):
                self._collect_later(child)
        elif not is_being_deleted(old):
            grace = old["spec"].get("terminationGracePeriodSeconds", 30)
            marks = {"deletionTimestamp": stamp(grace), "deletionGracePeriodSeconds": grace}
            self._commit(actor, old, {**old, "metadata": old["metadata"] | marks}, sent)

    def _collect_later(self, orphan):
        is_slow = self._injector.happens("slow garbage collection", name(orphan))
        delay = self._injector.span(2, 120) if is_slow else self._injector.span(0.01, 1)
        after(delay, self.delete, "collector", orphan)

    def _current(self, obj):
        old = self.get(obj["kind"], _key(obj))
        if old is None:
            raise NotFound(f"{obj['kind']} {name(obj)} not found")
        if old["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"]:
            raise Conflict(f"{obj['kind']} {name(obj)} has been modified")
        return old

    def _commit(self, actor, old, new, sent):
        if new == old:
            return old
        self.version += 1
        obj = new or old
        kind = obj["kind"]
        if old:
            del self._objects[kind][_key(old)], self._by_uid[uid(old)]
            del self._children[owner(old)][uid(old)]
        if new:
            new["metadata"] = {**new["metadata"], "resourceVersion": str(self.version)}
            self._objects[kind][_key(new)] = self._by_uid[uid(new)] = new
            self._children[owner(new)][uid(new)] = new
        time = seconds()
        write = Write(self.version, time, actor, old, new, time if sent is None else sent)
        self.history[kind].append(write)
        if kind != "Event":
            self._injector.trace.append((time, write))
            for listener in self.listeners[None]:
                listener(write)
        for listener in self.listeners[kind]:
            listener(write)
        return new
