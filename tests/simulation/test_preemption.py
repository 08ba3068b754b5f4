"""A trainer that loses its pod and resumes from a checkpoint ends as its undisturbed twin does."""

import pytest

from tests.scenarios.manifests import bare_pod, batch_job, experiment, replica, tfjob
from tests.scenarios.schedules import RANGE
from tests.simulation.ground_truth import result_of
from tests.simulation.objects import ending
from tests.simulation.run import Simulation
from tests.simulation.scenario import NAMESPACE, Scenario
from tests.simulation.test_staged_faults import GRACE, SUCCEEDED, TRAINER, training, until
from tests.simulation.trainer import METRIC, flags_of, script_for

JOBS = {
    "TFJob": lambda main: tfjob(Worker=replica(main, **GRACE)),
    "Job": lambda main: batch_job(main, pod=GRACE, backoffLimit=3),
    "Pod": lambda main: bare_pod(main, **GRACE),
}
RESUMES = TRAINER | {"args": ["--resumes=yes", "--x=1", "--pause=100"]}
CURVE = script_for(flags_of(RESUMES), True, []).values
# Its best value is not its last, or a start that came after it would have it too.
STRATEGY = "max" if float(CURVE[0]) > float(CURVE[-1]) else "min"


def simulate(job, script=None):
    strategies = [{"name": METRIC, "value": STRATEGY}]
    objective = {"type": "minimize", "objectiveMetricName": METRIC, "metricStrategies": strategies}
    obj = experiment(job, objective=objective, parallelTrialCount=1)
    obj["metadata"]["namespace"] = NAMESPACE
    obj["spec"]["parameters"] = [RANGE | {"feasibleSpace": {"min": "1", "max": "1"}}]
    return Simulation(Scenario(0, [obj])).run(script)


def value_in(simulation):
    assert not simulation.violation, simulation.violation
    (trial,) = simulation.server.all("Trial")
    assert ending(trial) == SUCCEEDED
    return result_of(trial)


def before_the_last_step(disturbance):
    async def script(simulation):
        pod = await training(simulation)
        ((start,),) = simulation.kubelet.starts.values()
        await until(lambda: start.stored_values == len(CURVE) - 1)
        getattr(pod, disturbance)()

    return script


@pytest.mark.parametrize("disturbance", ["evict", "drain", "lose_node"])
@pytest.mark.parametrize("kind", JOBS)
def test_a_trainer_that_resumes_ends_with_its_twins_value(kind, disturbance):
    job = JOBS[kind](RESUMES)

    disturbed = simulate(job, before_the_last_step(disturbance))

    (starts,) = disturbed.kubelet.starts.values()
    assert [start.values for start in starts] == [CURVE[:-1], CURVE[-1:]]
    assert value_in(disturbed) == value_in(simulate(job)) != float(CURVE[-1])


@pytest.mark.parametrize("kind", JOBS)
def test_a_result_waits_for_the_db_manager_that_has_its_earlier_values(kind):
    async def script(simulation):
        await before_the_last_step("drain")(simulation)
        (starts,) = simulation.kubelet.starts.values()
        await until(lambda: len(starts) == 2)
        simulation.db_manager.outages.begin(300)

    job = JOBS[kind](RESUMES)

    assert value_in(simulate(job, script)) == value_in(simulate(job))


async def kill_the_first_sidecar(simulation):
    simulation.injector.arm("sidecar is killed", "")


@pytest.mark.parametrize("script", [None, kill_the_first_sidecar])
def test_the_values_of_a_start_that_crashed_do_not_count(script):
    crashes_once = RESUMES | {"args": [*RESUMES["args"], "--habits=crashes_once"]}

    crashed = simulate(JOBS["Job"](crashes_once), script)

    (starts,) = crashed.kubelet.starts.values()
    assert [start.end_reason for start in starts] == ["crashed", "finished"]
    assert value_in(crashed) == value_in(simulate(JOBS["Job"](RESUMES)))
