"""Batch Jobs, bare Pods and the training jobs other than TFJob."""

import pytest

from katib_api.kube.objects import status_of
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    bare_pod,
    batch_job,
    container,
    experiment,
    jaxjob,
    pytorchjob,
    replica,
    xgboostjob,
)
from tests.scenarios.tuning import REPORT, best
from tests.scenarios.world import outcome
from tests.waiting import eventually

PROXY = container(FOR_EVER, name="proxy")
MAIN = {"primaryContainerName": "main"}


def trainer(script=REPORT, **fields):
    return container(script, X, name="main", **fields)


class JobKindScenarios:
    @pytest.mark.parametrize("new_job", [batch_job, bare_pod])
    async def test_plain_job_gives_its_value_and_is_retained(self, world, new_job):
        job = new_job(trainer())

        ended = await world.run(experiment(job, ["0.5"], template={"retain": True}))

        assert best(ended) == ("0.5", "0.5")
        name = (await world.first_trial()).name
        await world.until(
            job["kind"],
            name,
            lambda obj: "katib.kubeflow.org/released" in obj["metadata"]["annotations"],
        )

    @pytest.mark.parametrize("new_job", [batch_job, bare_pod])
    async def test_trainer_decides_beside_a_container_that_never_exits(self, world, new_job):
        ended = await world.run(experiment(new_job(PROXY, trainer()), ["0.5"], template=MAIN))

        assert best(ended) == ("0.5", "0.5")
        await world.until_names("Pod")

    @pytest.mark.parametrize("kind", ["Job", "Pod"])
    async def test_failure_is_explained_beside_a_container_that_never_exits(self, world, kind):
        containers = PROXY, trainer("echo 'OSError: no such file'; exit 2")
        job = batch_job(*containers, backoffLimit=0) if kind == "Job" else bare_pod(*containers)

        await world.run(experiment(job, template=MAIN))

        trial = await world.first_trial()
        assert trial.state == "Failed"
        assert trial.cause.message.endswith(
            "exited with code 2. Last output: OSError: no such file"
        )

    @pytest.mark.parametrize(("second_try", "value"), [(REPORT, "0.5"), ("true", "0.1")])
    async def test_jobs_pods_are_tries_and_only_the_last_that_reports_counts(
        self, world, second_try, value
    ):
        script = f"mkdir /gate/tried 2>/dev/null && {{ echo loss=0.1; exit 1; }}; {second_try}"
        template = world.gated(trainer(script))["template"]["spec"]
        job = batch_job(*template["containers"], pod={"volumes": template["volumes"]})

        ended = await world.run(experiment(job, ["0.5"]))

        assert best(ended) == ("0.5", value)
        warnings = status_of((await world.first_trial()).object).get("warnings", [])
        assert ["earlier attempt" in warning for warning in warnings] == [True] * (value == "0.1")

    async def test_indexed_jobs_pods_are_pooled_beside_containers_that_never_exit(self, world):
        script = 'echo "loss=$1$JOB_COMPLETION_INDEX"'
        counts = {"completions": 2, "parallelism": 2, "completionMode": "Indexed"}

        ended = await world.run(
            experiment(batch_job(trainer(script), PROXY, **counts), ["4"], template=MAIN)
        )

        (metric,) = status_of(ended)["currentOptimalTrial"]["observation"]["metrics"]
        assert (float(metric["min"]), float(metric["max"])) == (40, 41)

    async def test_pod_that_is_not_primary_does_not_count_even_once_it_is_gone(self, world):
        script = f'[ "$JOB_COMPLETION_INDEX" = 1 ] && exec echo loss=0; {AT_THE_GATE}; {REPORT}'
        pod = world.gated(trainer(script))["template"]["spec"]
        counts = {"completions": 2, "parallelism": 2, "completionMode": "Indexed"}
        job = batch_job(*pod["containers"], pod={"volumes": pod["volumes"]}, **counts)
        template = {"primaryPodLabels": {"batch.kubernetes.io/job-completion-index": "0"}}
        obj = await world.create(experiment(job, ["0.5"], template=template))

        async def finished_pod():
            pods = await world.list("Pod")
            return next((p for p in pods if status_of(p).get("phase") == "Succeeded"), None)

        await world.delete(await eventually(finished_pod, world.patience, interval=0.1))
        world.open_gate()

        assert best(await world.ended(obj)) == ("0.5", "0.5")

    async def test_jobs_time_to_live_waits_for_the_result(self, world):
        job = batch_job(trainer(), ttlSecondsAfterFinished=0)

        ended = await world.run(experiment(job, ["0.5"], template={"retain": True}))

        assert best(ended) == ("0.5", "0.5")
        await world.until_names("Job")

    async def test_pytorchjob_gives_each_rank_its_place_and_is_read_from_its_master(self, world):
        script = 'echo "$RANK of $WORLD_SIZE at $MASTER_ADDR:$MASTER_PORT"; echo "loss=$1$RANK"'
        rank = container(script, X, name="pytorch")
        master = world.gated(container(f"{AT_THE_GATE}; {script}", X, name="pytorch"))
        job = pytorchjob(Master=master, Worker=replica(rank, replicas=2))
        obj = await world.create(experiment(job, ["-1"], template={"retain": True}))
        name = (await world.first_trial()).name

        workers = [
            await world.until_output(f"{name}-worker-{i}", "loss", "pytorch") for i in (0, 1)
        ]
        world.open_gate()

        assert best(await world.ended(obj)) == ("-1", "-10")
        outputs = [await world.output(f"{name}-master-0", "pytorch"), *workers]
        assert [output.split(" at ")[0] for output in outputs] == ["0 of 3", "1 of 3", "2 of 3"]
        assert len({output.split()[4] for output in outputs}) == 1

    async def test_jaxjob_tells_each_worker_of_one_coordinator(self, world):
        script = 'echo "$PROCESS_ID of $NUM_PROCESSES at $COORDINATOR_ADDRESS:$COORDINATOR_PORT $1"'
        worker = container(script, "$(COORDINATOR_ADDRESS):$(COORDINATOR_PORT)", name="jax")
        job = jaxjob(Worker=replica(worker, replicas=2)) | {"metadata": {"name": "j"}}

        assert outcome(await world.run(job))[:2] == ("Succeeded", "JAXJobSucceeded")

        lines = [(await world.until_output(f"j-worker-{i}", "\n", "jax")).split() for i in (0, 1)]
        assert [" ".join(words[:3]) for words in lines] == ["0 of 2", "1 of 2"]
        assert len({address for words in lines for address in words[4:]}) == 1

    async def test_jaxjob_as_a_trial_is_read_from_worker_0(self, world):
        worker = container('echo "loss=$1$PROCESS_ID"', X, name="jax")

        ended = await world.run(experiment(jaxjob(Worker=replica(worker, replicas=2)), ["-1"]))

        assert best(ended) == ("-1", "-10")

    async def test_xgboostjob_ends_with_its_master_which_the_workers_are_told_of(self, world):
        show = 'echo "$RANK of $WORLD_SIZE at $MASTER_ADDR:$MASTER_PORT"'
        master = world.gated(container(f"{show}; {AT_THE_GATE}", name="xgboost"))
        workers = replica(container(f"{show}; {FOR_EVER}", name="xgboost"), replicas=2)
        job = xgboostjob(Master=master, Worker=workers) | {"metadata": {"name": "j"}}
        job = await world.create(job)

        pods = ("j-master-0", "j-worker-0", "j-worker-1")
        lines = [(await world.until_output(pod, "\n", "xgboost")).split(" at ") for pod in pods]
        world.open_gate()

        assert outcome(await world.ended(job))[:2] == ("Succeeded", "XGBoostJobSucceeded")
        assert [rank for rank, _ in lines] == ["0 of 3", "1 of 3", "2 of 3"]
        assert len({address for _, address in lines}) == 1

    async def test_xgboostjob_as_a_trial_is_read_from_its_master(self, world):
        rank = replica(container('echo "loss=$1$RANK"', X, name="xgboost"))

        ended = await world.run(experiment(xgboostjob(Master=rank, Worker=rank), ["-1"]))

        assert best(ended) == ("-1", "-10")
