"""The cache and the queue, on the real local store."""

import asyncio
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest

from katib_api.kube.cache import Cache
from katib_api.kube.interface import ClusterError, Key
from katib_api.kube.objects import is_being_deleted, owner_reference, timestamp, uid_of
from katib_api.models.kinds import EVENT, POD, SUGGESTION
from katib_controller.local.store import LocalCluster
from katib_controller.runtime import queue as work_queue
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.parse_cache import ParseCache
from katib_controller.runtime.queue import WorkQueue
from katib_controller.runtime.reconciler import system_clock
from tests.local.conftest import running
from tests.scenarios.contract import thing
from tests.waiting import eventually

A = Key("ns", "a")


class LaggingCluster(LocalCluster):
    """Hands out one watch event for each permit."""

    def __init__(self, folder):
        super().__init__(folder)
        self.permits = asyncio.Semaphore(0)
        self.held = self.delivered = 0

    async def watch(self, kind, selector, version):
        async for change in super().watch(kind, selector, version):
            self.held += 1
            await self.permits.acquire()
            yield change
            self.delivered += 1

    async def deliver(self):
        count = self.delivered
        self.permits.release()
        await eventually(lambda: self.delivered > count)


@pytest.fixture
def cluster(tmp_path):
    with closing(LaggingCluster(tmp_path)) as opened:
        yield opened


@pytest.fixture
async def cache(cluster):
    async with running(Cache(cluster, SUGGESTION)) as watching:
        await watching.synced.wait()
        yield watching


async def test_own_write_shows_at_once_and_an_older_event_does_not_undo_it(cluster, cache):
    created = await cache.create(thing("a", namespace="ns"))
    assert cache.get(A) == created
    await eventually(lambda: cluster.held)
    updated = await cache.update_status(created | {"status": {"suggestionCount": 1}})

    await cluster.deliver()

    assert cache.get(A) == updated


async def test_late_deletion_of_a_namesake_spares_the_new_object(cluster, cache):
    old = await cache.create(thing("a", namespace="ns"))
    await cache.delete(old)
    assert is_being_deleted(cache.get(A))
    await eventually(lambda: cluster.held)
    removed = []
    cache.on_removal(removed.append)
    new = await cache.create(thing("a", namespace="ns"))

    await cluster.deliver()

    assert cache.get(A) == new
    assert list(map(uid_of, removed)) == [uid_of(old)]


async def test_late_event_does_not_undo_a_deletion(cluster, cache):
    created = await cache.create(thing("a", namespace="ns"))
    await cluster.update_status(SUGGESTION, created | {"status": {"suggestionCount": 1}})
    await eventually(lambda: cluster.held)
    await cache.delete(created)

    await cluster.deliver()

    assert is_being_deleted(cache.get(A))


async def test_live_read_that_finds_nothing_marks_the_cached_object(cluster, cache):
    await cluster.delete(SUGGESTION, await cache.create(thing("a", namespace="ns")))

    assert await cache.fetch(A) is None
    assert is_being_deleted(cache.get(A))


async def test_pod_that_we_delete_keeps_its_grace_period(cluster):
    pods = Cache(cluster, POD)
    spec = {"terminationGracePeriodSeconds": 3600}
    pod = await pods.create(thing("a", namespace="ns") | {"spec": spec})

    await pods.delete(pod)

    assert pods.get(A)["metadata"]["deletionTimestamp"] > timestamp(
        system_clock() + timedelta(minutes=30)
    )


async def test_object_is_checked_once_for_each_edit(cache):
    seen = []
    parsed = ParseCache(cache, lambda obj: seen.append(obj["spec"]["requests"]))
    obj = await cache.create(thing("a", namespace="ns"))

    parsed.of(obj)
    parsed.of(obj := await cache.update_status(obj | {"status": {"suggestionCount": 1}}))
    parsed.of(await cache.update(obj | {"spec": {"requests": 2}}))

    assert seen == [1, 2]


async def test_only_objects_that_have_ended_are_ever_checked_again(cache):
    seen = []
    parsed = ParseCache(cache, lambda obj: seen.append(uid_of(obj)))
    live = [{"metadata": {"uid": f"live-{number}"}} for number in range(1000)]
    ended = [{"metadata": {"uid": n}, "status": {"completionTime": ""}} for n in range(1000)]

    for obj in (*live, *ended, *live, ended[-1], ended[0]):
        parsed.of(obj)

    assert seen[2000:] == ["0"]


async def test_a_flood_of_routine_events_costs_no_warning(cluster):
    recorder = Recorder(cluster)
    obj = await cluster.create(SUGGESTION, thing("a", namespace="ns"))

    for number in range(3000):
        recorder.record(obj, "Routine", str(number))
    recorder.record(obj, "Trouble", "It matters.", warning=True)
    async with running(recorder):
        await recorder.flush()

    reasons = Counter(event["reason"] for event in (await cluster.list(EVENT)).items)
    assert reasons == {"Routine": 500, "Trouble": 1}


async def test_create_that_had_landed_returns_the_object(cluster, cache):
    landed = await cluster.create(SUGGESTION, thing("a", namespace="ns"))

    assert await cache.create(thing("a", namespace="ns")) == landed == cache.get(A)


async def test_expired_watch_lists_again_and_drops_what_went_meanwhile(cluster, cache):
    parent = await cache.create(thing("parent", namespace="ns"))
    await cache.create(thing("a", namespace="ns", ownerReferences=[owner_reference(parent)]))
    await eventually(lambda: cluster.held)
    assert len(cache.children(uid_of(parent))) == 1
    await cluster.delete(SUGGESTION, parent)
    cluster.compact()

    for _ in range(2):
        cluster.permits.release()

    await eventually(lambda: not cache.all())
    assert cache.children(uid_of(parent)) == []


async def test_write_by_another_process_is_noticed(cluster, cache, tmp_path):
    with closing(LocalCluster(tmp_path)) as other:
        await other.create(SUGGESTION, thing("a", namespace="ns"))

    await cluster.deliver()

    assert cache.get(A)


async def test_key_never_runs_twice_at_once_and_holds_up_no_other():
    calls, release = [], asyncio.Event()

    async def reconcile(key):
        calls.append(key)
        if key == "slow":
            await release.wait()

    async with running(WorkQueue("test", reconcile)) as queue:
        queue.wake("slow")
        await eventually(lambda: calls)
        for key in ("slow", "slow", "quick"):
            queue.wake(key)
        await eventually(lambda: "quick" in calls)
        assert calls == ["slow", "quick"]
        release.set()
        await eventually(lambda: len(calls) == 3)

    assert calls == ["slow", "quick", "slow"]


async def test_key_runs_again_after_a_failure_and_after_its_timer():
    outcomes, failures = [ClusterError("down"), 0.01, None], []

    async def reconcile(_):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    async with running(WorkQueue("test", reconcile, lambda *f: failures.append(f))) as queue:
        queue.wake("key")
        await eventually(lambda: not outcomes)

    assert [(key, str(error)) for key, error in failures] == [("key", "down")]


async def test_changes_that_can_wait_share_the_next_pass(monkeypatch):
    monkeypatch.setattr(work_queue, "COALESCE_SECONDS", 3600)
    calls = []

    async def reconcile(key):
        calls.append(key)
        queue.wake(key)  # As its own write would.

    async with running(WorkQueue("test", reconcile)) as queue:
        queue.wake("urgent")
        await eventually(lambda: calls)
        queue.wake("routine", can_wait=True)
        queue.wake("urgent")
        await eventually(lambda: len(calls) == 2)

    assert calls == ["urgent", "urgent"]


@pytest.mark.parametrize("asks_for", [None, 3600])
async def test_a_change_that_can_wait_gets_its_pass(asks_for):
    calls = []

    async def reconcile(key):
        calls.append(key)
        if len(calls) == 1:
            queue.wake(key)
        return asks_for

    async with running(WorkQueue("test", reconcile)) as queue:
        queue.wake("key")
        await eventually(lambda: len(calls) == 2)
        queue.wake("key", can_wait=True)
        await eventually(lambda: len(calls) == 3)
