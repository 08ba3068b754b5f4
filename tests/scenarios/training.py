"""Training jobs on their own, with real processes."""

import json

import pytest

from katib_api.kube.objects import labels_of, owner_uid, status_of, uid_of
from katib_api.models import labels
from tests.scenarios.manifests import AT_THE_GATE, FOR_EVER, container, replica, tfjob
from tests.scenarios.world import outcome


def phase_is(phase):
    return lambda pod: status_of(pod).get("phase") == phase


class TrainingScenarios:
    async def test_each_replica_gets_a_pod_a_service_and_the_same_cluster(self, world):
        show = f'echo "$TF_CONFIG"; {FOR_EVER}'
        job = await world.create(tfjob("j", CHIEF=replica(show), Ps=replica(show, replicas=2)))
        names = ["j-chief-0", "j-ps-0", "j-ps-1"]

        configs = [json.loads(await world.until_output(name, "}\n")) for name in names]

        tasks = [(config["task"]["type"], config["task"]["index"]) for config in configs]
        assert tasks == [("chief", 0), ("ps", 0), ("ps", 1)]
        cluster = configs[0]["cluster"]
        assert all(config["cluster"] == cluster for config in configs)
        assert len({*cluster["chief"], *cluster["ps"]}) == 3
        pods, services = await world.list("Pod"), await world.list("Service")
        assert {owner_uid(child) for child in pods + services} == {uid_of(job)}
        assert [labels_of(pod).get(labels.JOB_ROLE) for pod in pods] == ["master", None, None]
        for pod, service in zip(pods, services, strict=True):
            assert service["spec"]["clusterIP"] == "None"
            assert service["spec"]["selector"].items() <= labels_of(pod).items()
        counts = {"Chief": {"active": 1}, "PS": {"active": 2}}
        await world.until("TFJob", "j", lambda job: status_of(job)["replicaStatuses"] == counts)

    async def test_chief_ends_the_job_and_an_old_style_policy_frees_the_rest(self, world):
        replicas = {"Chief": replica("true"), "PS": replica(FOR_EVER), "Worker": replica(FOR_EVER)}

        job = await world.run(tfjob("j", {"cleanPodPolicy": "Running"}, **replicas))

        assert outcome(job)[:2] == ("Succeeded", "TFJobSucceeded")
        await world.until_names("Pod", "j-chief-0")
        await world.until_names("Service", "j-chief-0")

    async def test_failed_worker_fails_the_job_and_the_rest_stop_with_their_logs(self, world):
        ps = replica(f"echo serving; {FOR_EVER}")
        worker = world.gated(container(f"{AT_THE_GATE}; echo 'ValueError: no data' >&2; exit 3"))
        job = await world.create(tfjob("j", PS=ps, Worker=worker))
        await world.until_output("j-ps-0", "serving")

        world.open_gate()
        job = await world.ended(job)

        message = "worker-0 exited with code 3. Last output: ValueError: no data"
        assert outcome(job) == ("Failed", "TFJobFailed", message)
        await world.until("Pod", "j-ps-0", phase_is("Failed"))
        assert await world.output("j-ps-0") == "serving\n"

    async def test_exit_code_policy_fails_after_the_restarts_it_allows(self, world):
        worker = replica("exit 137", restart="ExitCode")
        job = await world.create(tfjob("j", {"runPolicy": {"backoffLimit": 2}}, Worker=worker))
        pods = set()

        for _ in range(3):
            pod = await world.until("Pod", "j-worker-0", lambda pod: uid_of(pod) not in pods)
            pods.add(uid_of(pod))
        job = await world.ended(job)

        kind, _, message = outcome(job)
        assert kind == "Failed"
        assert "backoffLimit of 2" in message and "SIGKILL" in message
        assert uid_of(await world.get("Pod", "j-worker-0")) == uid_of(pod)

    async def test_exit_code_policy_takes_a_low_code_as_final(self, world):
        job = await world.run(tfjob("j", Worker=replica("exit 1", restart="ExitCode")))

        assert outcome(job)[::2] == ("Failed", "worker-0 exited with code 1. It left no output.")

    async def test_restart_policy_of_the_pod_is_honoured_and_its_restarts_count(self, world):
        worker = replica("echo boom; exit 1", restartPolicy="OnFailure")
        del worker["restartPolicy"]

        job = await world.run(tfjob("j", {"runPolicy": {"backoffLimit": 1}}, Worker=worker))

        assert outcome(job)[2].startswith("The backoffLimit of 1 restarts is used up: worker-0")
        pod = await world.until("Pod", "j-worker-0", phase_is("Failed"))
        assert status_of(pod)["containerStatuses"][0]["restartCount"] >= 1

    @pytest.mark.parametrize("restart", ["OnFailure", "Never"])
    async def test_deleted_pod_is_made_again_even_if_it_exits_0(self, world, restart):
        worker = replica("trap 'exit 0' TERM; echo up; sleep 3600 & wait", restart=restart)
        await world.create(tfjob("j", {"runPolicy": {"backoffLimit": 0}}, Worker=worker))
        await world.until_output("j-worker-0", "up")
        first = await world.get("Pod", "j-worker-0")

        await world.delete(first)

        await world.until("Pod", "j-worker-0", lambda pod: uid_of(pod) != uid_of(first))
        await world.until_running("j-worker-0")
        assert "completionTime" not in status_of(await world.get("TFJob", "j"))

    async def test_deadline_ends_a_quiet_job(self, world):
        policy = {"runPolicy": {"activeDeadlineSeconds": 3}}

        job = await world.run(tfjob("j", policy, Worker=replica(FOR_EVER)))

        assert outcome(job)[::2] == ("Failed", "The job ran past its activeDeadlineSeconds of 3.")

    async def test_job_goes_when_its_time_to_live_is_up(self, world):
        policy = {"runPolicy": {"ttlSecondsAfterFinished": 1}}
        await world.create(tfjob("j", policy, Worker=replica("true")))

        await world.until_names("TFJob")
        await world.until_names("Pod")

    async def test_suspend_frees_the_pods_and_resume_brings_them_back(self, world):
        job = await world.create(tfjob("j", Worker=replica(FOR_EVER)))
        await world.until_condition(job, "Running")

        await world.edit(job, lambda spec: spec.update(runPolicy={"suspend": True}))
        await world.until_condition(job, "Suspended")
        await world.until_names("Pod")
        await world.until_names("Service")
        await world.edit(job, lambda spec: spec.update(runPolicy={"suspend": False}))

        await world.until_condition(job, "Running")
        assert await world.names("Pod") == ["j-worker-0"]

    async def test_job_that_another_controller_manages_is_left_alone(self, world):
        policy = {"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue"}}
        await world.create(tfjob("theirs", policy, Worker=replica("true")))

        await world.run(tfjob("ours", Worker=replica(container("true", name="sole"))))

        assert await world.names("Pod") == ["ours-worker-0"]
        assert not status_of(await world.get("TFJob", "theirs"))

    async def test_long_name_that_starts_with_a_digit_gets_safe_children(self, world):
        job = await world.run(tfjob("7" + "x" * 59, Worker=replica("true", replicas=2)))

        assert outcome(job)[0] == "Succeeded"
        names = await world.names("Service")
        assert len(names) == 2 and all(len(name) <= 63 and name[0].isalpha() for name in names)
