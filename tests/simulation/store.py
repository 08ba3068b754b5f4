"""An artifact store, and the pods that delete folders from it."""

import asyncio

from tests.simulation.clock import stamp
from tests.simulation.objects import uid


def is_deleter(pod):
    return "delete" in pod["spec"]["containers"][0].get("args", ())


class Store:
    def __init__(self, server, injector):
        self._server = server
        self._injector = injector
        self._tasks = []
        self.deleted = set()
        self.on_delete = lambda path: None

    def run(self, pod):
        self._tasks.append(asyncio.create_task(self._delete(pod)))

    async def _delete(self, pod):
        container, code = pod["spec"]["containers"][0], 0
        if self._injector.happens("deleting pod never starts"):
            return
        for path in container["args"][2:]:
            await asyncio.sleep(self._injector.span(0.1, 10))
            if code := int(self._injector.happens("store refuses")):
                break
            self.on_delete(path)
            self.deleted.add(path)
        ended = {"exitCode": code, "finishedAt": stamp(), "message": "AccessDenied" * code}
        statuses = [{"name": container["name"], "state": {"terminated": ended}}]
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": statuses}
        if found := self._server.by_uid(uid(pod)):
            self._server.update_status("kubelet", {**found, "status": status})
