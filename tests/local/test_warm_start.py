"""Sources that are hidden, end late or go away, and what the suggestion service is then sent."""

from unittest.mock import AsyncMock

import pytest

from katib_api.kube.interface import Refused
from katib_api.kube.objects import status_of
from katib_api.models.kinds import CONTROLLER_REVISION, EXPERIMENT, TRIAL
from katib_controller.suggestion import stored_priors
from katib_suggestion import server
from tests.local.conftest import running
from tests.scenarios.manifests import X, algorithm, bare_pod, container, experiment
from tests.scenarios.schedules import RANGE

JOB = bare_pod(container('echo "loss=$1"', X))


def earlier(**spec):
    return experiment(JOB, "12", name="earlier", **spec)


def later(**spec):
    search = {"algorithm": algorithm("auto"), "parameters": [RANGE], "parallelTrialCount": 1}
    return experiment(JOB, name="later", warmStart={"experiments": ["earlier"]}, **search | spec)


def borrowed(count):
    return lambda obj: status_of(obj).get("borrowedTrials") == {"earlier": count}


def succeeded(count):
    return lambda obj: status_of(obj).get("trialsSucceeded") == count


@pytest.fixture
def sent():
    """How many borrowed trials each request of the later Experiment has had."""
    return []


@pytest.fixture
def suggestions(monkeypatch, sent):
    suggest = server._Search.Suggest

    def counting(self, request, context):
        if request.experiment.name == "later":
            sent.append(sum(len(prior.trials) for prior in request.borrowed))
        return suggest(self, request, context)

    monkeypatch.setattr(server._Search, "Suggest", counting)
    with server.serve() as service:
        yield service


async def test_a_controller_confined_to_its_own_run_borrows_from_another(
    idle_world, new_controller, sent
):
    async with running(new_controller()):
        await idle_world.run(earlier())
    obj = await idle_world.create(later(maxTrialCount=3))
    idle_world.cluster.confine_to(obj)

    async with running(new_controller()):
        ended = await idle_world.ended(obj)

    assert borrowed(2)(ended) and "warnings" not in status_of(ended)
    assert (sent[0], sent[-1]) == (2, 0), "they are sent only with the whole history"


async def test_a_source_that_cannot_be_read_does_not_hold_up_the_search(world):
    await world.run(earlier())
    trial = (await world.first_trial()).object
    await world.cluster.update_status(TRIAL, trial | {"status": {"conditions": ["Odd"]}})

    status = status_of(await world.run(later()))

    assert status["trialsSucceeded"] == 1
    assert 'a Trial of "earlier" cannot be read' in status["warnings"][0]


async def test_a_source_is_read_again_at_its_end_and_outlives_its_deletion_and_a_restart(
    idle_world, new_controller, sent
):
    world = idle_world
    async with running(new_controller()):
        source = await world.create(earlier(suspend=True))
        obj = await world.create(later(resumePolicy="LongRunning", suspend=True))
        (warning,) = status_of(await world.until("Experiment", "later", borrowed(0)))["warnings"]
        assert '"earlier" has not ended' in warning

        await world.edit(source, lambda spec: spec.update(suspend=False))
        assert "warnings" not in status_of(await world.until("Experiment", "later", borrowed(2)))

        await world.delete(source)
        await world.edit(obj, lambda spec: spec.update(suspend=False))
        assert borrowed(2)(await world.ended(obj)) and sent == [2]

    await world.edit(obj, lambda spec: spec.update(maxTrialCount=2))
    async with running(new_controller()):
        ended = await world.until("Experiment", "later", succeeded(2))
        assert borrowed(2)(ended) and "warnings" not in status_of(ended) and sent == [2, 2]

    assert len((await world.cluster.list(CONTROLLER_REVISION)).items) == 1
    await world.delete(obj)
    assert (await world.cluster.list(CONTROLLER_REVISION)).items == []


async def test_a_source_in_another_run_adds_its_trials_when_it_ends(idle_world, new_controller):
    world = idle_world
    async with running(new_controller()):
        await world.run(earlier(maxTrialCount=1, resumePolicy="LongRunning"))
    source = await world.get("Experiment", "earlier")
    # As it is between its last trial and its end, in a process of its own.
    unfinished = {k: v for k, v in status_of(source).items() if k != "completionTime"}
    open_source = await world.cluster.update_status(EXPERIMENT, source | {"status": unfinished})
    obj = await world.create(later(maxTrialCount=10_000))
    world.cluster.confine_to(obj)

    async with running(new_controller()):
        (warning,) = status_of(await world.until("Experiment", "later", borrowed(1)))["warnings"]
        assert '"earlier" has not ended' in warning
        await world.cluster.update_status(EXPERIMENT, open_source | {"status": status_of(source)})

        await world.until("Experiment", "later", lambda obj: "warnings" not in status_of(obj))
        assert len((await world.cluster.list(CONTROLLER_REVISION)).items) == 1


async def test_a_refusal_to_store_is_a_warning(world, monkeypatch):
    await world.run(earlier())
    monkeypatch.setattr(stored_priors, "save", AsyncMock(side_effect=Refused("over quota")))

    ended = await world.run(later())

    assert borrowed(2)(ended) and "cannot be stored (over quota)" in status_of(ended)["warnings"][0]
