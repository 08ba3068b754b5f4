"""One controller process's connection to the API server, with all that can go wrong on it."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from functools import partial

from katib_api.kube.interface import (
    EVERYTHING,
    Change,
    ClusterError,
    Expired,
    Listing,
    LogTail,
    NotFound,
    Refused,
)
from katib_api.models import kinds
from tests.simulation.clock import after, seconds
from tests.simulation.objects import copy, name, uid

CONTROLLER = "controller"
# For each request, or each watch event.
RATED_FAULTS = (
    "request fails",
    "slow request",
    "conflict",
    "write lands but reports an error",
    "write lands after its error",
    "crash after a write",
    "quota refuses",
    "watch stalls",
    "watch breaks",
    "watch expires",
    "watch repeats",
)
# A write that its sender has given up on lands within this time, or never.
LATEST_LANDING = 3

_SERVED = (kinds.TFJOB, kinds.PYTORCHJOB, kinds.JOB, kinds.POD)
# The real client gives up on a silent watch after this long.
_LONGEST_STALL = 255


class Connection:
    def __init__(self, server, injector, on_crash=None):
        self._server = server
        self._injector = injector
        self._on_crash = on_crash
        self.is_closed = False
        self.last_request = 0.0

    async def discover(self, api_version, kind_name):
        await self._send(kind_name)
        for kind in _SERVED:
            if (kind.api_version, kind.name) == (api_version, kind_name):
                return kind
        raise NotFound(f"{api_version} has no {kind_name}")

    async def get(self, kind, key):
        await self._send(kind.name)
        return await self._reply(self._server.get(kind.name, key))

    async def list(self, kind, selector=EVERYTHING):
        await self._send(kind.name)
        version = self._server.version
        items = [obj for obj in self._server.all(kind.name) if _matches(obj, selector)]
        return Listing(await self._reply(sorted(items, key=name)), version)

    async def create(self, kind, obj):
        if kind == kinds.EVENT:
            await self._send(kind.name)
            return self._server.create(CONTROLLER, copy(obj))
        if kind in _SERVED and self._injector.happens("quota refuses", name(obj)):
            await self._send(kind.name)
            raise Refused(f'{kind.plural} "{name(obj)}" is forbidden: exceeded quota: gpus')
        return await self._write(self._server.create, obj)

    async def update(self, kind, obj):
        self._maybe_write_first(obj)
        return await self._write(self._server.update, obj)

    async def update_status(self, kind, obj):
        self._maybe_write_first(obj)
        return await self._write(self._server.update_status, obj)

    async def delete(self, kind, obj, *, force=False):
        identity = {"kind": kind.name, "metadata": {"name": name(obj), "uid": uid(obj)}}
        await self._write(partial(self._server.delete, force=force), identity)

    async def read_log(self, pod, container):
        found = await self.get(kinds.POD, pod)
        return LogTail(b"epoch 1\n", False) if found and "nodeName" in found["spec"] else None

    def follow_log(self, pod, container, since):
        raise AssertionError("every simulated trainer has a sidecar")

    async def watch(self, kind, selector, version):
        await self._send(kind.name)
        due, arrived = deque(), asyncio.Event()

        def offer(write):
            if change := _change(write, selector):
                due.append((write.time, change))
                arrived.set()

        for write in self._server.history[kind.name]:
            if write.version > version:
                offer(write)
        self._server.listeners[kind.name].append(offer)
        lag, given = self._injector.span(0.002, 0.5), deque(maxlen=3)
        try:
            while True:
                if not due:
                    yield Change("bookmark", {}, self._server.version)
                    arrived.clear()
                    await arrived.wait()
                time, change = due.popleft()
                if time + lag > seconds():
                    await asyncio.sleep(time + lag - seconds())
                await self._maybe_break_watch(" ".join([kind.name, *selector.labels]))
                given.append(change)
                is_repeating = self._injector.happens("watch repeats", kind.name)
                for each in [change, *given] if is_repeating else [change]:
                    yield each._replace(object=copy(each.object))
        finally:
            self._server.listeners[kind.name].remove(offer)

    async def _maybe_break_watch(self, kind):
        """Stall or end the watch. A real one never skips an event and goes on."""
        if self._injector.happens("watch stalls", kind):
            stall = self._injector.delay(1, _LONGEST_STALL)
            self._injector.excuse_delay(stall)
            await asyncio.sleep(stall)
            self._injector.note(f"the watch of {kind} goes on")
            if self._injector.random() < 0.3:
                raise Expired("too old resource version")
        if self._server.outages.is_down or self._injector.happens("watch breaks", kind):
            raise ClusterError("the connection was reset")
        if self._injector.happens("watch expires", kind):
            raise Expired("too old resource version")

    def _maybe_write_first(self, obj):
        if self._server.by_uid(uid(obj)) and self._injector.happens("conflict", name(obj)):
            self._server.annotate("tool", obj, "seen", str(self._server.version))

    async def _write(self, operation, obj):
        what = f"{obj['kind']} {name(obj)}"
        land = partial(operation, CONTROLLER, json.loads(json.dumps(obj)), seconds())
        await self._send(what)
        is_late = self._injector.happens("write lands after its error", what)
        if is_late:
            after(self._injector.delay(0.01, LATEST_LANDING), self._land_late, land, seconds())
        written = None if is_late else land()
        if self._injector.happens("crash after a write", what):
            self._on_crash()
        reply = await self._reply(written)
        if is_late or self._injector.happens("write lands but reports an error", what):
            raise ClusterError("no answer in time")
        return reply

    def _land_late(self, land, sent):
        # A limit, stated in the docs: no client can keep a create that is still on its way from
        # bringing back what a user has deleted meanwhile.
        if land.func == self._server.create and self._server.last_deletion_by_user >= sent:
            return
        with suppress(ClusterError):
            land()

    async def _send(self, what):
        self.last_request = seconds()
        await self._pause()
        if self._server.outages.is_down or self._injector.happens("request fails", what):
            raise ClusterError("cannot reach the API server")

    async def _reply(self, content):
        await self._pause()
        return copy(content)

    async def _pause(self):
        delay = 0.001 + self._injector.random() / 50
        if self._injector.happens("slow request"):
            self._injector.excuse_delay(delay := self._injector.span(0.1, 15))
        await asyncio.sleep(delay)
        if self.is_closed:
            raise asyncio.CancelledError


def _change(write, selector):
    if write.new and _matches(write.new, selector):
        return Change("updated", write.new, write.version)
    if write.old and _matches(write.old, selector):
        return Change("deleted", write.old, write.version)
    return None


def _matches(obj, selector):
    if selector.namespace not in (None, obj["metadata"]["namespace"]):
        return False
    labels = obj["metadata"].get("labels", {})
    for label, value in selector.labels.items():
        if label not in labels or value not in (None, labels[label]):
            return False
    for path, value in selector.fields.items():
        found = obj
        for part in path.split("."):
            found = found.get(part, {})
        if found != value:
            return False
    return True
