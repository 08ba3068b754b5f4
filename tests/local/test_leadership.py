"""Replicas of the controller that elect a leader by a Lease, on a clock that the test moves."""

import asyncio
from dataclasses import replace

import pytest

from katib_api.kube.interface import ClusterError, Key
from katib_api.kube.objects import status_of, true_condition
from katib_api.kube.scoped import NotLeader, ScopedCluster
from katib_api.models.kinds import CONFIG_MAP, EVENT
from katib_controller.manager.in_cluster import ControllerReplica
from katib_controller.manager.last_good_config import read_copy
from katib_controller.runtime.leadership import LEASE, Leadership, Timing
from tests.local.conftest import running
from tests.scenarios.manifests import AT_THE_GATE, X, container, experiment, tfjob
from tests.scenarios.tuning import REPORT
from tests.waiting import eventually

KEY = Key("kubeflow", "katib-controller")
FAST = Timing(renew_period=0.01, retry_period=0.01)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class Connection:
    """One replica's connection to the API server. It counts Lease reads, and can be cut."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.is_cut = False
        self.reads = 0

    async def get(self, kind, key):
        self.reads += kind == LEASE
        if self.is_cut and kind == LEASE:
            raise ClusterError("no route to host")
        return await self._cluster.get(kind, key)

    async def read_again(self):
        seen = self.reads
        await eventually(lambda: self.reads > seen + 1)

    def __getattr__(self, name):
        return getattr(self._cluster, name)


@pytest.fixture
def candidate(idle_world, settings):
    def new(name, **changes):
        connection, clock = Connection(idle_world.cluster), Clock()
        leadership = Leadership(connection, KEY, name, FAST, clock)
        made = ControllerReplica(connection, replace(settings, **changes), leadership, KEY)
        made.connection, made.clock, made.leadership = connection, clock, leadership
        return made

    return new


def reconciles(one):
    return one.metrics.registry.get_sample_value("katib_leader") == 1


async def test_leader_that_is_cut_off_stops_before_the_other_starts(idle_world, candidate):
    first, second = candidate("first"), candidate("second")
    script = f'echo "$1" >> /gate/starts; {AT_THE_GATE}; {REPORT}'
    job = tfjob(Worker=idle_world.gated(container(script, X)))
    async with running(first):
        obj = await idle_world.create(experiment(job, "123", parallelTrialCount=2))
        await idle_world.first_trial()
        async with running(second):
            first.connection.is_cut = True
            await first.connection.read_again()
            await second.connection.read_again()
            assert (first.why_not_ready(), second.why_not_ready()) == ("no route to host", None)

            first.clock.now = second.clock.now = FAST.renew_deadline
            await eventually(lambda: not reconciles(first))
            await second.connection.read_again()
            assert not reconciles(second)

            second.clock.now = FAST.lease_duration
            idle_world.open_gate()
            await idle_world.ended(obj)

            first.connection.is_cut = False
            await first.connection.read_again()
            assert (reconciles(first), reconciles(second)) == (False, True)
    assert sorted((idle_world.shared_folder / "starts").read_text().split()) == ["1", "2", "3"]


async def test_clean_shutdown_hands_over_with_no_time_passing(candidate):
    first, second = candidate("first"), candidate("second")
    leading = asyncio.create_task(first.run())
    await eventually(lambda: reconciles(first))

    async with running(second):
        leading.cancel()
        await eventually(lambda: reconciles(second))

    assert leading.cancelled()


async def test_deleted_lease_is_waited_out(idle_world, candidate):
    first, second = candidate("first"), candidate("second")
    async with running(first):
        await eventually(lambda: reconciles(first))
        async with running(second):
            await second.connection.read_again()

            await idle_world.cluster.delete(LEASE, await idle_world.cluster.get(LEASE, KEY))

            await eventually(lambda: not reconciles(first))
            await second.connection.read_again()
            assert not reconciles(second)
            second.clock.now = FAST.lease_duration
            await eventually(lambda: reconciles(second))


async def test_leader_that_wakes_from_a_long_pause_writes_nothing(idle_world, candidate):
    paused = candidate("paused")
    await paused.leadership.acquire()
    cluster = ScopedCluster(idle_world.cluster, None, paused.leadership.is_held)

    paused.clock.now = FAST.lease_duration

    with pytest.raises(NotLeader):
        await cluster.create(EVENT, {"metadata": {"namespace": "default", "name": "late"}})


async def test_next_leader_knows_the_plugins_of_the_last_good_config(idle_world, candidate):
    cluster, key = idle_world.cluster, Key("kubeflow", "katib-config")
    first, second = (candidate(name, config_map=key) for name in ("first", "second"))
    good = "runtime: {suggestions: [{algorithmName: ours, image: ours}]}"
    stored = await cluster.create(
        CONFIG_MAP,
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": key._asdict(),
            "data": {"katib-config.yaml": good},
        },
    )

    async def is_reported():
        return any(e["reason"] == "InvalidConfig" for e in (await cluster.list(EVENT)).items)

    async with running(first):
        await eventually(lambda: read_copy(cluster, KEY))
        await cluster.update(CONFIG_MAP, stored | {"data": {"katib-config.yaml": good[:-1]}})
        await eventually(is_reported)
    async with running(second):
        await idle_world.create(experiment(REPORT, algorithm={"algorithmName": "ours"}))
        seen = await idle_world.until("Experiment", "search", status_of)
        assert true_condition(seen, "Created") and not true_condition(seen, "Failed")

    assert (await read_copy(cluster, KEY)).runtime.suggestions.keys() == {"ours"}
