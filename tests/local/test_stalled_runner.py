"""A trial is not blamed when the runner is paused, or cannot start a process."""

import errno
import os
import subprocess
import time
from contextlib import suppress

import pytest

from katib_api.kube.interface import Conflict
from katib_api.kube.objects import add_metadata, status_of
from katib_api.kube.pod_state import has_final_phase
from katib_api.models.kinds import TRIAL
from tests.cli.test_run import is_alive
from tests.scenarios.manifests import (
    X,
    bare_pod,
    batch_job,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.world import outcome
from tests.waiting import eventually, wait_until

SECONDS = 8
DEADLINE = {"activeDeadlineSeconds": SECONDS}


def with_every_deadline(prefix, trainer):
    return [
        experiment(batch_job(trainer), name=f"{prefix}-trial", template=DEADLINE),
        experiment(tfjob(Worker=replica(trainer)), name=f"{prefix}-trial-tf", template=DEADLINE),
        experiment(batch_job(trainer, **DEADLINE), name=f"{prefix}-job"),
        experiment(
            tfjob(spec={"runPolicy": DEADLINE}, Worker=replica(trainer)), name=f"{prefix}-tf"
        ),
        experiment(bare_pod(trainer, **DEADLINE), name=f"{prefix}-pod"),
    ]


async def test_a_pause_of_the_runner_makes_no_trainer_miss_its_deadline(world, tmp_path):
    pids, gate = tmp_path / "pids", tmp_path / "gate"
    at_the_gate = f"until [ -e {gate} ]; do sleep 0.2; done"
    # Its end is reported a second late, in case a signal was why.
    quiet = f"trap 'exit 0' TERM; echo $$$$ >> {pids}; {at_the_gate}; echo loss=$1"
    # It stands still once its pipe is full.
    chatty = f"{at_the_gate}; seq 30000; sleep 0.2; echo loss=$1"
    searches = [
        *with_every_deadline("quiet", container(quiet, X)),
        *with_every_deadline("chatty", container(chatty, X)),
    ]
    late = experiment("sleep 100; echo loss=$1", name="late", template=DEADLINE)
    for search in (*searches, late):
        await world.create(search)

    async def all_run():
        started = [
            trial for trial in await world.list("Trial") if "runStartTime" in status_of(trial)
        ]
        return len(started) == 11 and pids.exists() and len(pids.read_text().split()) == 5

    await eventually(all_run)
    # So that their passes are due before the runner has noticed its pause.
    for trial in await world.list("Trial"):
        add_metadata(trial, "annotations", {"touched": "yes"})
        with suppress(Conflict):
            await world.cluster.update(TRIAL, trial)
    resumption = time.monotonic() + SECONDS + 0.5
    gate.touch()
    # These block the event loop, as SIGSTOP would.
    wait_until(lambda: not any(is_alive(int(pid)) for pid in pids.read_text().split()))
    wait_until(lambda: time.monotonic() > resumption)

    ended = [await world.ended(trial) for trial in await world.list("Trial")]
    reasons = {
        trial["metadata"]["ownerReferences"][0]["name"]: outcome(trial)[1] for trial in ended
    }
    assert reasons.pop("late") == "DeadlineExceeded"
    assert reasons == {search["metadata"]["name"]: "TrialSucceeded" for search in searches}


@pytest.fixture
def errors(monkeypatch):
    """While this list has an errno, no process can be started."""
    errors, popen = [], subprocess.Popen

    def refusing(*args, **options):
        if errors:
            raise OSError(errors[0], os.strerror(errors[0]))
        return popen(*args, **options)

    monkeypatch.setattr(subprocess, "Popen", refusing)
    return errors


@pytest.mark.parametrize(
    ("number", "cause"), [(errno.EAGAIN, "limit of processes"), (errno.ENOMEM, "out of memory")]
)
async def test_a_trial_waits_for_a_process_and_says_why(world, errors, number, cause):
    errors.append(number)
    await world.create(experiment(batch_job(container("echo loss=$1", X), backoffLimit=0)))
    trial = (await world.first_trial()).object

    waiting = await world.until_condition(trial, "Waiting", "MachineLimitReached")
    assert cause in waiting["message"]
    assert "runStartTime" not in status_of((await world.first_trial()).object)
    errors.clear()

    assert status_of(await world.ended(trial))["objectiveValue"] == "1"


async def test_a_pod_that_is_deleted_while_it_waits_gives_up_its_turn(idle_world, errors, tmp_path):
    errors.append(errno.EAGAIN)
    first, second = [
        await idle_world.create(bare_pod(f"touch {tmp_path}/{name}") | {"metadata": {"name": name}})
        for name in ("first", "second")
    ]
    await idle_world.until("Pod", "second", status_of)

    await idle_world.delete(first)
    errors.clear()

    await idle_world.until(second["kind"], "second", has_final_phase)
    assert [(tmp_path / name).exists() for name in ("first", "second")] == [False, True]
