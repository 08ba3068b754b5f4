"""Watches get this process's writes from memory, and must still miss nobody else's."""

import asyncio
from contextlib import aclosing, closing

import pytest

from katib_api.kube.interface import EVERYTHING, Selector
from katib_api.kube.objects import name_of
from katib_api.models.kinds import POD
from katib_controller.local import journal, store
from katib_controller.local.store import LocalCluster


def pod(name):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": name}}


@pytest.fixture
def ours(tmp_path):
    with closing(LocalCluster(tmp_path)) as cluster:
        yield cluster


@pytest.fixture
def theirs(tmp_path, ours):
    with closing(LocalCluster(tmp_path)) as cluster:
        yield cluster


@pytest.fixture
def no_timer(monkeypatch):
    monkeypatch.setattr(store, "_POLL_SECONDS", 3600)


@pytest.fixture
async def next_names(ours):
    """Return a function that reads a watch which has begun, and has seen a pod of ours."""
    async with aclosing(ours.watch(POD, EVERYTHING, 1)) as changes:

        async def next_names(count):
            async with asyncio.timeout(30):
                return [name_of((await anext(changes)).object) for _ in range(count)]

        await ours.create(POD, pod("first"))
        assert await next_names(1) == ["first"]
        yield next_names


async def test_a_write_of_theirs_between_ours_comes_in_order(no_timer, ours, theirs, next_names):
    for cluster, name in ((ours, "a"), (theirs, "b"), (ours, "c")):
        await cluster.create(POD, pod(name))
    assert await next_names(3) == ["a", "b", "c"]


async def test_a_write_of_theirs_is_seen_with_none_of_ours_after_it(theirs, next_names):
    for name in "ab":
        await theirs.create(POD, pod(name))
        assert await next_names(1) == [name]


async def test_a_watch_that_falls_far_behind_misses_nothing(no_timer, ours, next_names):
    names = [f"pod-{number}" for number in range(journal._KEPT_ROWS + 1)]
    for name in names:
        await ours.create(POD, pod(name))
    assert await next_names(len(names)) == names


async def test_a_write_that_is_rolled_back_reaches_no_watch(no_timer, ours, next_names):
    ours._db.execute(
        """CREATE TEMP TRIGGER refuse BEFORE INSERT ON objects WHEN new.name = 'refused'
        BEGIN SELECT raise(ABORT, 'refused'); END"""
    )
    with pytest.raises(store.ClusterError):
        await ours.create(POD, pod("refused"))
    await ours.create(POD, pod("stored"))
    assert await next_names(1) == ["stored"]


async def test_a_watch_is_told_when_an_object_stops_matching(no_timer, ours):
    labelled = pod("a")
    labelled["metadata"]["labels"] = {"watched": "yes"}
    stored = await ours.create(POD, labelled)
    async with aclosing(ours.watch(POD, Selector(labels={"watched": None}), 1)) as changes:
        assert (await anext(changes)).type == "updated"
        await ours.update(POD, {**stored, "metadata": {**stored["metadata"], "labels": {}}})
        async with asyncio.timeout(30):
            assert (await anext(changes)).type == "deleted"
