"""The scheduler, the nodes and their kubelets. Each pod has a node of its own."""

import asyncio
from collections import Counter, defaultdict

from tests.simulation.api_server import USER
from tests.simulation.clock import after, seconds, stamp
from tests.simulation.objects import (
    TRIAL_UID,
    annotation,
    is_being_deleted,
    name,
    owner,
    pod_has_ended,
    uid,
)
from tests.simulation.store import Store, is_deleter
from tests.simulation.trainer import Sidecar, Start, flags_of, script_for

MISSING_IMAGE = "no-such-image"

_NOT_READY_TOLERATION = 300
_EVICTED = {"reason": "Evicted", "message": "The node was low on resource: memory."}


def _disruption(reason):
    return {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "It goes."}


def _exited(code, message=""):
    ended = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": stamp()}
    return {"terminated": ended | ({"message": message} if message else {})}


class Kubelet:
    def __init__(self, server, db_manager, injector):
        self.server = server
        self.db_manager = db_manager
        self.injector = injector
        self.pods = {}
        self.store = Store(server, injector)
        # These are by the Trial's UID.
        self.starts = defaultdict(list)
        self.disturbed_pods = defaultdict(list)
        self.disturbances = Counter()
        self.on_start = lambda start: None
        server.listeners["Pod"].append(self._on_write)

    def _on_write(self, write):
        pod = write.object
        if write.old is None and is_deleter(pod):
            self.store.run(pod)
        elif write.old is None:
            self.pods[uid(pod)] = PodRun(self, pod)
        elif run := self.pods.get(uid(pod)):
            if write.new is None or is_being_deleted(pod):
                run.stop()
            elif "activeDeadlineSeconds" in pod["spec"] and "nodeName" in pod["spec"]:
                run.stop({"reason": "DeadlineExceeded", "message": "Pod was active too long"})


class PodRun:
    def __init__(self, kubelet, pod):
        self._kubelet = kubelet
        self._server = kubelet.server
        self._injector = kubelet.injector
        self.pod = pod
        self.trial = annotation(pod, TRIAL_UID)
        self._job = uid(pod) if owner(pod) == self.trial else owner(pod)
        self._main, *self._others = pod["spec"]["containers"]
        self._statuses = {}
        self._sidecar = self._sidecar_name = self._start = None
        self._peer_is_lost = asyncio.Event()
        self.is_placed = self.is_ending = False
        self._task = asyncio.create_task(self._run())

    def stop(self, why=None, conditions=()):
        if not self.is_ending:
            self.is_ending = True
            self._task.cancel()
            self._task = asyncio.create_task(self._shut_down(why or {}, conditions))

    def evict(self):
        """As the kubelet does when its node is short of memory."""
        self._disturb()
        self.stop(_EVICTED, [_disruption("TerminationByKubelet")])

    def drain(self):
        self._disturb()
        self._publish(conditions=[_disruption("EvictionByEvictionAPI")])
        self._server.delete("drain", self.pod)

    def delete(self):
        self._disturb()
        self._server.delete(USER, self.pod)

    def lose_node(self):
        """The pod's status stays as it was, and nobody will confirm its deletion."""
        self._disturb()
        self.is_ending = True
        self._task.cancel()
        if self._start:
            self._start.end("lost its node")
        if self._sidecar:
            self._sidecar.kill()
        self._injector.excuse_delay(_NOT_READY_TOLERATION)
        after(_NOT_READY_TOLERATION, self._evict_by_taint)
        del self._kubelet.pods[uid(self.pod)]

    def _evict_by_taint(self):
        self._publish(conditions=[_disruption("DeletionByTaintManager")])
        self._server.delete("taint manager", self.pod)

    def _disturb(self):
        self._kubelet.disturbances[self.trial] += 1
        self._kubelet.disturbed_pods[self.trial].append(uid(self.pod))
        for peer in self._kubelet.pods.values():
            if peer is not self and peer._job == self._job and "coupled" in flags_of(peer._main):
                after(self._injector.span(0.1, 60), peer._peer_is_lost.set)

    async def _run(self):
        await self._start_up()
        restarts = 0
        while True:
            code = await self._train()
            await asyncio.sleep(self._injector.span(0.01, 1))
            if code == 0 or self.pod["spec"]["restartPolicy"] == "Never":
                break
            crash = self._statuses[self._main["name"]]["state"]
            if restarts:
                self._set(self._main, state={"waiting": {"reason": "CrashLoopBackOff"}})
                self._set(self._main, lastState=crash)
            self._publish()
            await asyncio.sleep(min(5 * 2**restarts, 300) if restarts else 1)
            restarts += 1
            self._set(self._main, lastState=crash, restartCount=restarts)
        self._publish()
        if not self._others:  # A mesh proxy holds the pod at Running.
            self.stop()

    async def _start_up(self):
        await asyncio.sleep(self._injector.span(0.01, 0.3))
        if self._injector.happens("no room for a pod", name(self.pod)):
            message = "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
            self._publish(
                conditions=[{"type": "PodScheduled", "status": "False", "message": message}]
            )
            await asyncio.sleep(self._injector.span(5, 200))
        pod = self._server.by_uid(uid(self.pod))
        self._server.update("scheduler", {**pod, "spec": {**pod["spec"], "nodeName": uid(pod)}})
        self.is_placed = True
        is_missing = self._main["image"] == MISSING_IMAGE
        reason = "ImagePullBackOff" if is_missing else "PodInitializing"
        self._set(self._main, state={"waiting": {"reason": reason}})
        self._publish(conditions=[], startTime=stamp())
        if is_missing:
            await asyncio.Future()
        await asyncio.sleep(self._injector.span(0.3, 3))
        for container in pod["spec"].get("initContainers", ()):
            if container.get("restartPolicy") == "Always":
                self._sidecar = Sidecar(container, pod, self._kubelet.db_manager, self._injector)
                self._sidecar_name = container["name"]
                self._set(container, state={"running": {}})
        for container in self._others:
            self._set(container, state={"running": {}})

    async def _train(self):
        script = self._begin()
        self._set(self._main, state={"running": {"startedAt": stamp()}})
        self._publish(phase="Running")
        self._peer_is_lost.clear()
        for value in script.values:
            await asyncio.sleep(script.pause)
            if self._peer_is_lost.is_set():
                return self._exit("lost a peer", 1)
            if value:
                self._start.values.append(value)
                if self._sidecar:
                    self._sidecar.read(value)
        if script.exit_code is None:
            await asyncio.Future()
        return self._exit("crashed" if script.exit_code else "finished", script.exit_code)

    def _begin(self):
        flags, labels = flags_of(self._main), self.pod["metadata"]["labels"]
        index = labels.get("training.kubeflow.org/replica-index", "0")
        replica, is_lead = f"{flags['role']}-{index}", (flags["role"], index) == ("lead", "0")
        starts = self._kubelet.starts[self.trial]
        earlier = [start for start in starts if start.replica == replica]
        self._start = Start(
            self.trial, self._job, uid(self.pod), replica, is_lead, flags, seconds()
        )
        starts.append(self._start)
        self._kubelet.on_start(self._start)
        if self._sidecar:
            self._sidecar.begin(self._start)
        return script_for(flags, is_lead, earlier)

    def _exit(self, end_reason, code):
        self._start.end(end_reason)
        self._injector.note(f"trainer in {name(self.pod)} {end_reason}, with {self._start.values}")
        self._set(self._main, state=_exited(code))
        if self._sidecar:
            # The launcher does not pass off a trainer that was told to stop as finished.
            self._sidecar.close(143 if end_reason == "stopped" else code)
        return code

    async def _shut_down(self, why, conditions):
        if self._start and self._start.end_reason is None:
            # It may use its grace period to save a checkpoint.
            grace = self.pod["spec"]["terminationGracePeriodSeconds"]
            await asyncio.sleep(self._injector.delay(0.05, grace * 0.8))
            self._exit(
                "stopped", 0 if self._injector.is_scripted else self._injector.choice((0, 143))
            )
        for container in self._others if self._start else ():
            self._set(container, state=_exited(0))
        if self._sidecar:
            self._statuses[self._sidecar_name]["state"] = _exited(*await self._sidecar.stop())
        await asyncio.sleep(self._injector.span(0.1, 2))
        state = self._statuses.get(self._main["name"], {}).get("state", {})
        is_success = not why and state.get("terminated", {}).get("exitCode") == 0
        extra = {"conditions": list(conditions)} if conditions else {}
        self._publish(phase="Succeeded" if is_success else "Failed", **why, **extra)
        del self._kubelet.pods[uid(self.pod)]
        if (pod := self._server.by_uid(uid(self.pod))) and is_being_deleted(pod):
            after(self._injector.span(0.01, 1), self._server.delete, "kubelet", pod)

    def _set(self, container, **fields):
        first = {"name": container["name"], "image": container["image"], "restartCount": 0}
        self._statuses.setdefault(container["name"], first).update(fields)

    def _publish(self, **fields):
        pod = self._server.by_uid(uid(self.pod))
        if pod is None or pod_has_ended(pod):
            return
        status = pod["status"] | fields
        if "conditions" not in fields or "phase" in fields or "startTime" in fields:
            own = {key: dict(found) for key, found in self._statuses.items()}
            sidecar = own.pop(self._sidecar_name, None)
            status["initContainerStatuses"] = [sidecar] if sidecar else []
            status["containerStatuses"] = list(own.values())
        self._server.update_status("kubelet", {**pod, "status": status})
