from contextlib import ExitStack

import pytest

from katib_api.kube.interface import ClusterError
from katib_controller.manager.prometheus import Metrics
from tests.local.conftest import running
from tests.scenarios.manifests import experiment
from tests.waiting import eventually


@pytest.fixture
def observed():
    with ExitStack() as stack:

        def observe(controller):
            metrics = Metrics()
            stack.enter_context(metrics.observing(controller))
            return lambda name, **labels: metrics.registry.get_sample_value(name, labels)

        yield observe


async def test_each_thing_that_happens_is_counted_once(idle_world, new_controller, observed):
    here = {"namespace": "default"}
    jobs = {"job_namespace": "default", "framework": "tensorflow"}
    first, second = new_controller(), new_controller()
    before, after = observed(first), observed(second)

    async with running(first):
        ended = await idle_world.run(
            experiment('echo "loss=$1"; [ $1 != no ]', ["1", "none", "no"])
        )
    async with running(second):
        await second.ready.wait()
        assert after("katib_trials_current", status="Failed", **here) == 1
        await idle_world.delete(ended)
        await eventually(lambda: after("katib_trial_deleted_total", **here) == 3)

    words = ("created", "succeeded", "failed", "metrics_unavailable")
    assert [before(f"katib_trial_{word}_total", **here) for word in words] == [3, 1, 1, 1]
    assert before("katib_experiment_succeeded_total", **here) == 1
    assert before("training_operator_jobs_successful_total", **jobs) == 2
    assert after("katib_trial_created_total", **here) is None
    assert after("katib_trials_current", status="Failed", **here) is None


async def test_queues_show_their_time_and_their_errors(
    idle_world, new_controller, observed, monkeypatch
):
    async def refuse(kind, obj):
        raise ClusterError("etcd is full")

    controller = new_controller()
    value = observed(controller)
    async with running(controller):
        with monkeypatch.context() as broken:
            broken.setattr(idle_world.cluster, "update_status", refuse)
            obj = await idle_world.create(experiment("echo loss=1"))
            await eventually(lambda: value("katib_queue_failing", queue="experiment") == 1)
        await idle_world.ended(obj)
        await eventually(lambda: value("katib_queue_depth", queue="experiment") == 0)

    assert value("katib_reconcile_errors_total", queue="experiment") >= 1
    assert value("katib_reconcile_errors_total", queue="tfjob") == 0
    assert value("katib_reconcile_seconds_sum", queue="trial") > 0
