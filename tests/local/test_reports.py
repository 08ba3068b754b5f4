"""The waits of the Push and Custom collectors, and the collectors that are refused here."""

from datetime import timedelta

import pytest

from katib_controller.runtime.reconciler import system_clock
from katib_db_manager.server import serve
from pykatib._local.submission import local_problems
from tests.api.samples import dotted
from tests.local.conftest import running
from tests.scenarios.collectors import PUSH, WithOurPython, custom_collector, reporter, warnings_of
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    container,
    experiment,
    replica,
    tfjob,
)


class Clock:
    skew = timedelta()

    def __call__(self):
        return system_clock() + self.skew


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def world(idle_world, new_controller, clock):
    async with running(new_controller(clock=clock)):
        yield idle_world


async def push_then_lose_the_db_manager(world, db_manager):
    trainer = reporter(f'report "loss=$1"; echo pushed; {AT_THE_GATE}', X)
    job = tfjob(Worker=world.gated(trainer))
    obj = await world.create(experiment(job, ["0.5"], metricsCollectorSpec=PUSH))
    trial = await world.first_trial()
    await world.until_running(f"{trial.name}-worker-0")
    await world.until_output(f"{trial.name}-worker-0", "pushed")
    db_manager.stop()
    world.open_gate()
    waiting = await world.until_condition(trial.object, "Waiting", "Collecting")
    assert db_manager.address in waiting["message"]
    return obj


class TestWaits(WithOurPython):
    async def test_pushed_result_is_read_once_the_db_manager_is_back(
        self, world, db_manager, tmp_path
    ):
        obj = await push_then_lose_the_db_manager(world, db_manager)

        with serve(f"sqlite:///{tmp_path}/metrics.db", port=db_manager.port):
            await world.ended(obj)

        assert (await world.first_trial()).objective_value == "0.5"

    async def test_outage_that_lasts_loses_the_result(self, world, db_manager, clock):
        obj = await push_then_lose_the_db_manager(world, db_manager)

        clock.skew = timedelta(minutes=11)

        await world.ended(obj)
        assert (await world.first_trial()).cause.reason == "MetricsLost"

    async def test_no_job_starts_that_could_not_report(self, world, db_manager, clock):
        db_manager.stop()
        obj = await world.create(experiment("echo $1", metricsCollectorSpec=PUSH))
        trial = (await world.first_trial()).object
        await world.until_condition(trial, "Waiting", "DBManagerUnavailable")
        assert await world.list("TFJob") == []

        clock.skew = timedelta(minutes=16)

        await world.ended(obj)
        assert (await world.first_trial()).cause.reason == "StartDeadlineExceeded"

    async def test_collector_that_never_exits_does_not_hold_the_trial(self, world, clock):
        collector = custom_collector(f"report loss=0.5; echo sent; {FOR_EVER}")
        job = tfjob(Worker=replica(container("true", X), replicas=2))
        obj = await world.create(experiment(job, metricsCollectorSpec=collector))
        trial = await world.first_trial()
        await world.until_condition(trial.object, "Waiting", "Collecting")
        await world.until_output(f"{trial.name}-worker-0", "sent", container="own")
        await world.until_names("Pod", f"{trial.name}-worker-0", f"{trial.name}-worker-1")
        assert [len(pod["spec"]["containers"]) for pod in await world.list("Pod")] == [2, 1]

        clock.skew = timedelta(minutes=3)

        await world.ended(obj)
        trial = await world.first_trial()
        assert trial.objective_value == "0.5"
        assert "It should exit once it has reported" in warnings_of(trial)
        await world.until_names("Pod")


def test_custom_collector_with_no_command_is_refused_on_this_machine():
    collector = custom_collector("")
    del collector["collector"]["customCollector"]["command"]
    problems = local_problems(experiment("true", metricsCollectorSpec=collector), {})
    assert dotted(problems) == ["spec.metricsCollectorSpec.collector.customCollector.command"]


def test_prometheus_collector_is_refused_on_this_machine():
    collector = {"collector": {"kind": "PrometheusMetric"}}
    (problem,) = local_problems(experiment("true", metricsCollectorSpec=collector), {})
    assert "PrometheusMetric" in problem.message
