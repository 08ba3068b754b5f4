"""Services that are down, and a controller that restarts."""

import itertools
from datetime import timedelta

from katib_api.kube.interface import ClusterError
from katib_api.kube.objects import status_of
from katib_api.models.kinds import SUGGESTION
from katib_controller.runtime.reconciler import system_clock
from katib_controller.suggestion import reconciler as suggestion_reconciler
from katib_suggestion.server import serve
from tests.local.conftest import running
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    bare_pod,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.tuning import REPORT, best
from tests.scenarios.world import outcome

COUNTED = f'echo "$1" >> starts; {REPORT}'


def starts(world):
    return sorted((world.shared_folder / "starts").read_text().split())


async def test_result_survives_a_db_manager_that_is_down(world, db_manager):
    db_manager.stop()
    worker = world.gated(container(REPORT, X), terminationGracePeriodSeconds=0)

    ended = await world.run(experiment(tfjob(Worker=worker), ["0.5"]))

    assert best(ended) == ("0.5", "0.5")
    assert len(await world.list("Pod")) == 1, "its log is not stored yet"


async def test_suggestion_outage_is_named_and_the_search_goes_on_after_it(world, suggestions):
    job = tfjob(Worker=world.gated(container(f"{AT_THE_GATE}; {COUNTED}", X)))
    obj = await world.create(experiment(job, "123", parallelTrialCount=1))
    await world.first_trial()
    suggestions.stop()
    world.open_gate()

    waiting = await world.until_condition(obj, "Waiting", "SuggestionUnavailable")

    assert suggestions.address in waiting["message"]
    with serve(port=suggestions.port):
        assert best(await world.ended(obj))[0] == "1"
    assert starts(world) == ["1", "2", "3"]


async def test_suggestion_outage_that_lasts_fails_the_experiment(
    idle_world, new_controller, suggestions
):
    suggestions.stop()
    skew = timedelta()
    async with running(new_controller(clock=lambda: system_clock() + skew)):
        obj = await idle_world.create(experiment(REPORT))
        await idle_world.until_condition(obj, "Waiting", "SuggestionUnavailable")
        skew = timedelta(minutes=10)

        kind, _, message = outcome(await idle_world.ended(obj))

    assert kind == "Failed" and "No values came for 10 minutes" in message


async def test_restart_with_every_trial_loses_and_doubles_none(idle_world, new_controller):
    obj = await idle_world.create(
        experiment(COUNTED, "1234567", maxTrialCount=6, parallelTrialCount=2)
    )

    for count in range(1, 7):
        async with running(new_controller()):
            await idle_world.until(
                "Experiment", "search", lambda o, n=count: status_of(o).get("trials", 0) >= n
            )
    async with running(new_controller()):
        ended = await idle_world.ended(obj)

    assert (
        status_of(ended)["trialsSucceeded"]
        == len(set(starts(idle_world)))
        == len(starts(idle_world))
        == 6
    )


async def test_writes_that_land_but_report_an_error_change_no_outcome(
    idle_world, new_controller, monkeypatch
):
    obj = await idle_world.create(
        experiment(COUNTED, "1234567", maxTrialCount=5, parallelTrialCount=2)
    )
    calls = itertools.count()

    def unreliable(write):
        async def land_then_fail(kind, obj):
            written = await write(kind, obj)
            if next(calls) % 3 == 0 and kind.name != "Event":
                raise ClusterError("the connection broke")
            return written

        return land_then_fail

    for name in ("create", "update", "update_status"):
        monkeypatch.setattr(idle_world.cluster, name, unreliable(getattr(idle_world.cluster, name)))

    async with running(new_controller()):
        ended = await idle_world.ended(obj)

    assert (
        status_of(ended)["trialsSucceeded"]
        == len(set(starts(idle_world)))
        == len(starts(idle_world))
        == 5
    )


async def test_create_that_keeps_failing_is_named_and_has_a_deadline(world, monkeypatch):
    create = world.cluster.create

    async def without_webhook(kind, obj):
        if kind.name == "Pod":
            raise ClusterError("failed calling webhook: dial tcp 127.0.0.1:443: refused")
        return await create(kind, obj)

    monkeypatch.setattr(world.cluster, "create", without_webhook)

    ended = await world.run(experiment(REPORT, template={"startDeadlineSeconds": 1}))

    assert "The Pod cannot be created: failed calling webhook" in outcome(ended)[2]


async def test_condition_that_never_holds_is_named_and_has_a_deadline(idle_world, new_controller):
    condition = 'status.conditions.#(type=="Complete")#|#(status=="True")#'
    obj = await idle_world.create(experiment(REPORT, template={"successCondition": condition}))

    async with running(new_controller(clock=lambda: system_clock() + timedelta(minutes=1))):
        waiting = await idle_world.until_condition(obj, "Waiting", "JobNotEnded")
    async with running(new_controller(clock=lambda: system_clock() + timedelta(minutes=12))):
        ended = await idle_world.ended(obj)

    assert condition in waiting["message"]
    assert outcome(ended)[0] == "Failed" and condition in outcome(ended)[2]


async def test_deadline_runs_while_one_replica_trains_and_another_cannot_start(world, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    trainer = container(FOR_EVER, X, resources={"limits": {"nvidia.com/gpu": 1}})
    job = tfjob(Worker=replica(trainer, replicas=2))

    await world.run(experiment(job, template={"activeDeadlineSeconds": 1}))

    assert (await world.first_trial()).cause.reason == "DeadlineExceeded"


async def test_jobs_are_left_to_another_operator_and_a_trial_says_if_none_comes(
    idle_world, new_controller
):
    obj = await idle_world.create(experiment(REPORT))

    def clock():
        return system_clock() + timedelta(minutes=1)

    async with running(new_controller(clock, operate_training_jobs=False)):
        await idle_world.until_condition(obj, "Waiting", "NotPickedUp")

    (job,) = await idle_world.list("TFJob")
    assert not status_of(job) and await idle_world.list("Pod") == []


async def test_another_operator_that_replaces_pods_for_ever_is_held_to_the_limit(
    idle_world, new_controller
):
    world = idle_world
    job = tfjob(spec={"runPolicy": {"backoffLimit": 1}}, Worker=replica(container(FOR_EVER, X)))
    obj = await world.create(experiment(job))

    async with running(new_controller(operate_training_jobs=False)):
        name = (await world.first_trial()).name
        template = (await world.until("TFJob", name, bool))["spec"]["tfReplicaSpecs"]["Worker"][
            "template"
        ]
        for count in (1, 2, 3):
            assert not (await world.first_trial()).is_finished
            await world.create(
                bare_pod(FOR_EVER) | {"metadata": template["metadata"] | {"name": f"p{count}"}}
            )
            await world.until(
                "Trial", name, lambda t, n=count: len(status_of(t).get("podUids", [])) == n
            )

        assert "more pods than the backoffLimit allows" in outcome(await world.ended(obj))[2]


async def test_huge_parallelism_is_filled_in_batches_that_an_object_can_hold(
    idle_world, new_controller, monkeypatch
):
    monkeypatch.setattr(suggestion_reconciler, "_MAX_VALUES", 10)
    controller, held = new_controller(), []
    suggestions = next(cache for cache in controller.caches if cache.kind == SUGGESTION)
    suggestions.on_change(lambda obj: held.append(len(status_of(obj).get("suggestions", ()))))

    async with running(controller):
        await idle_world.create(experiment(FOR_EVER, "12345", parallelTrialCount=2**31 - 1))
        await idle_world.until("Experiment", "search", lambda o: status_of(o).get("trials") == 5)

    assert max(held) == 2


async def test_running_trial_fails_when_an_edit_leaves_its_job_without_a_kind(world):
    await world.create(experiment(FOR_EVER))
    trial = (await world.first_trial()).object
    await world.until_condition(trial, "Running")

    await world.edit(trial, lambda spec: spec["runSpec"].pop("kind"))

    assert await world.until_condition(trial, "Failed", "InvalidSpec")
