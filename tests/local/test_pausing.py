"""Trials are paused and go on, with real processes.

The tests pause trials themselves. With no early stopping to judge it, a paused trial goes on at
the next free slot.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

import grpc
import pytest

from katib_api.jobs.pod_layout import CHECKPOINT_GRACE_VARIABLE
from katib_api.kube.interface import Conflict
from katib_api.kube.objects import status_of
from katib_api.metrics.scoring import score_objective
from katib_api.models.kinds import TRIAL
from katib_api.models.trial import Trial
from katib_controller.local import checkpoint_writes
from katib_controller.local.resume import reset_interrupted_work
from katib_controller.runtime.reconciler import system_clock
from katib_controller.trial import pausing
from katib_controller.trial.results_client import ResultsClient
from tests.scenarios.collectors import file_collector, warnings_of
from tests.scenarios.manifests import FOR_EVER, X, batch_job, container, experiment
from tests.scenarios.world import outcome
from tests.waiting import eventually

# The best value comes before the pause, which is after epoch 4.
CURVE = [0.9125, 0.1125, 0.7125, 0.6125, 0.5125, 0.4125]
TRAINER = f"""
cd "$KATIB_TRIAL_DIR"; last=6; pace=0; [ "$1" = was-done ] && last=4
epoch=$(cat checkpoint || echo 0)
if [ -e was-paused ]; then case $1 in
  redoes) epoch=2;;
  differs) epoch=2; digit=5;;
  starts-over) epoch=0; pace=0.5;;
  cannot-load) echo "EOFError: Ran out of input"; exit 1;;
  fails-later) report 5 0.5125; exit 1;;
esac; fi
for loss in $(echo {" ".join(map(str, CURVE))} | cut -d " " -f "$((epoch + 1))-"); do
  [ $epoch = $last ] && break
  epoch=$((epoch + 1)); echo $epoch > checkpoint
  if [ $epoch = 4 ] && mkdir was-paused; then report $epoch $loss; {FOR_EVER}; fi
  report $epoch $loss$digit; sleep $pace
done
"""
PLAIN = 'habit=$1; report() { [ $habit = differs ] && echo "Epoch $1/6"; echo "loss=$2"; }'
AS_JSON = 'report() { echo "{\\"step\\": $1, \\"loss\\": $2}" >> /katib-logs/m.json; }'


@pytest.fixture
def settings(settings):
    return replace(settings, collector=replace(settings.collector, shared_volumes=frozenset()))


@pytest.fixture
async def results(db_manager, settings):
    async with grpc.aio.insecure_channel(db_manager.address) as channel:
        yield ResultsClient(channel, db_manager.address, settings.collector.signer)


async def pause(world, results, x, step):
    """Pause the trial that has this value, once it has reported so often."""

    async def attempt():
        for found in await world.trials():
            trial = Trial.model_validate(found.object)
            is_due = found.assignments["x"] == x and found.state == "Running"
            if is_due and len(await results.objective_values(trial)) == step:
                attempts = await results.attempts(trial.metadata.uid)
                result = score_objective(attempts, trial.spec.objective)
                pausing.pause(trial.status, result, step, "It is behind.", system_clock())
                with suppress(Conflict):
                    paused = found.object | {"status": trial.status.to_json()}
                    return await world.cluster.update_status(TRIAL, paused)
        return None

    return await eventually(attempt, interval=0.1)


def search(script, values, pod=None, env=(), **spec):
    job = batch_job(container(script, X, env=list(env)), pod=pod, backoffLimit=0)
    template = {"resumable": True, "retryLimit": 0, "retain": True}
    return experiment(job, values, template=template, **spec)


async def curves(world, results):
    return {
        t.assignments["x"]: await results.objective_values(Trial.model_validate(t.object))
        for t in await world.trials()
    }


async def test_result_and_curve_cover_all_training_once(world, results):
    habits = ["goes-on", "redoes", "was-done", "starts-over", "differs"]
    habits += ["cannot-load", "fails-later"]
    obj = search(f"{PLAIN}\n{TRAINER}", habits, parallelTrialCount=7, maxFailedTrialCount=2)
    obj = await world.create(obj)

    await asyncio.gather(*(pause(world, results, habit, 4) for habit in habits))
    ended = await world.ended(obj)

    trials = dict(zip(habits, await world.trials_with(*habits), strict=True))
    assert {habit: (trial.cause.reason, trial.score) for habit, trial in trials.items()} == {
        **dict.fromkeys(habits[:5], ("TrialSucceeded", 0.1125)),
        "cannot-load": ("ResumeFailed", 0.1125),
        "fails-later": ("TrialFailed", None),
    }
    found = await curves(world, results)
    assert [found[habit] for habit in habits[:4]] == [CURVE, CURVE, CURVE[:4], CURVE]
    assert found["differs"] == [*CURVE[:2], 0.71255, 0.61255, 0.51255, 0.41255]
    assert [status_of(trials[h].object)["steps"] for h in ("redoes", "differs")] == [6, 6]
    assert [h for h in habits if "started over" in warnings_of(trials[h])] == ["starts-over"]
    assert "EOFError: Ran out of input" in trials["cannot-load"].cause.message
    assert outcome(ended)[:2] == ("Succeeded", "ExperimentMaxTrialsReached")
    assert "did not go on from its checkpoint" in status_of(ended)["warnings"][-1]


async def test_paused_trial_gives_up_a_metrics_file_that_all_share(world, results, tmp_path):
    logs = {"name": "logs", "hostPath": {"path": str(tmp_path / "logs")}}
    habits = ["redoes", "was-done"]
    obj = search(f"{AS_JSON}\n{TRAINER}", habits, {"volumes": [logs]}, parallelTrialCount=1)
    (main,) = obj["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    main["volumeMounts"] = [{"name": "logs", "mountPath": "/katib-logs"}]
    obj["spec"]["metricsCollectorSpec"] = file_collector("/katib-logs/m.json", format="JSON")
    obj = await world.create(obj)

    await asyncio.gather(*(pause(world, results, habit, 4) for habit in habits))
    ended = await world.ended(obj)

    assert status_of(ended)["trialsSucceeded"] == 2
    assert await curves(world, results) == {"redoes": CURVE, "was-done": CURVE[:4]}


async def test_trial_goes_on_only_after_its_checkpoint_is_whole_and_its_trainer_gone(
    world, results, monkeypatch
):
    monkeypatch.setattr(checkpoint_writes, "_LOG_SECONDS", 3600)  # A busy machine writes slowly.
    # It writes until the gate opens, and takes its time to exit.
    script = f"""
    cd "$KATIB_TRIAL_DIR"
    if [ -e model ]; then [ -e gone ] && echo "loss=$(tail -n 1 model)"; exit; fi
    trap 'touch cut-off; exit' TERM
    {{ echo loss=$1 >&2
      until [ -e {world.shared_folder}/open ]; do head -c 100000 /dev/zero; sleep 0.05; done
      trap 'sleep 0.5; touch gone; exit' TERM; printf '\\n0.25\\n'; }} > model
    sleep 3600 & wait
    """
    grace = {"name": CHECKPOINT_GRACE_VARIABLE, "value": "25"}
    obj = await world.create(search(script, ["0.5"], env=[grace]))

    await pause(world, results, "0.5", 1)
    trial = await world.first_trial()
    await world.until("Trial", trial.name, lambda t: status_of(t).get("reruns"))
    await eventually(lambda: world.list("Pod"))
    world.open_gate()
    await world.ended(obj)

    assert await curves(world, results) == {"0.5": [0.5, 0.25]}


async def test_paused_trial_has_no_job_outlasts_its_runner_and_keeps_its_result_at_a_stop(
    world, results, tmp_path
):
    obj = await world.create(search(f"{PLAIN}\n{TRAINER}", ["goes-on"]))
    await world.until("Experiment", "search", lambda o: status_of(o).get("trialsRunning"))
    await world.edit(obj, lambda spec: spec.update(suspend=True))
    await world.until_condition(obj, "Suspended")

    await pause(world, results, "goes-on", 4)
    await reset_interrupted_work(world.cluster, tmp_path)
    await world.until_names("Job")
    await world.until_names("Pod")
    await world.until("Experiment", "search", lambda o: status_of(o).get("trialsPaused"))
    await world.edit(obj, lambda spec: spec.update(stop=True))
    ended = await world.ended(obj)

    trial = await world.first_trial()
    assert (trial.state, trial.score) == ("EarlyStopped", 0.1125)
    assert outcome(ended)[:2] == ("Succeeded", "ExperimentStopped")
    assert status_of(ended)["currentOptimalTrial"]["partial"]
