import json

import pytest

from katib_api.kube.objects import labels_of, name_of
from katib_api.models.training import JobStatus
from katib_api.validation.training import parse_training_job
from katib_controller.training.children import replica_pod, replica_service
from katib_controller.training.decision import decide
from katib_controller.training.gang import GangScheduler
from tests.controller.builders import NOW, being_deleted, evicted, exited, later, pod, stored
from tests.scenarios.manifests import container, jaxjob, pytorchjob, replica, tfjob, xgboostjob

ALL = {"successPolicy": "AllWorkers"}
DYNAMIC = {"enableDynamicWorker": True}


def job(spec=None, restart="Never", **counts):
    replicas = {
        name: replica("true", replicas=count, restart=restart) for name, count in counts.items()
    }
    return parse_training_job(stored(tfjob(spec=spec, **replicas))).value


def state_after(found, pods, status=None, now=NOW):
    return decide(found, status or JobStatus(), pods, {}, now).status.conditions[-1].type


@pytest.mark.parametrize(
    ("found", "pods", "state"),
    [
        (job(Worker=2), [], "Created"),
        (job(Worker=2), [pod("worker-1")], "Running"),
        (job(Chief=1, Worker=1), [pod("worker-0")], "Created"),
        (job(Worker=2), [exited("worker-0", 0), pod("worker-1")], "Succeeded"),
        (job(Worker=2), [pod("worker-0"), exited("worker-1", 0)], "Running"),
        (job(ALL, Worker=2), [exited("worker-0", 0), pod("worker-1")], "Running"),
        (job(ALL, Master=1, Worker=1), [exited("master-0", 0), pod("worker-0")], "Succeeded"),
        (job(Chief=1, Worker=1), [exited("chief-0", 0), exited("worker-0", 1)], "Succeeded"),
        (job(Chief=1, Evaluator=1), [pod("chief-0"), exited("evaluator-0", 1)], "Failed"),
        (job(Worker=1), [pod("worker-0", state=0)], "Succeeded"),
        (job(Worker=1), [being_deleted(exited("worker-0", 0))], "Created"),
        (job(Worker=1), [being_deleted(exited("worker-0", 143))], "Created"),
        (job(Worker=1), [evicted("worker-0")], "Failed"),
        (job(restart="OnFailure", Worker=1), [evicted("worker-0")], "Restarting"),
        (job(restart="Always", Worker=1), [pod("worker-0", state=0, policy="Always")], "Running"),
        (
            job(restart="ExitCode", Worker=2),
            [exited("worker-0", 137), exited("worker-1", 1)],
            "Failed",
        ),
        (job(DYNAMIC, Worker=2), [pod("worker-0"), exited("worker-1", 1)], "Running"),
        (job(DYNAMIC | ALL, Worker=2), [exited("worker-0", 0), exited("worker-1", 1)], "Succeeded"),
        (job(DYNAMIC, Worker=2), [exited("worker-0", 1), exited("worker-1", 1)], "Failed"),
        (job(DYNAMIC, PS=1, Worker=1), [exited("ps-0", 1), pod("worker-0")], "Failed"),
    ],
)
def test_state_follows_the_pods(found, pods, state):
    assert state_after(found, pods) == state


def test_failed_pod_is_counted_once_and_replaced_after_a_growing_delay():
    found, status, delays, now = job(restart="ExitCode", Worker=1), JobStatus(), [], NOW
    for number in range(3):
        failed = exited("worker-0", 139)
        failed["metadata"]["uid"] = f"pod-{number}"
        first = decide(found, status, [failed], {}, now)
        assert first.to_delete == []
        delays.append((first.requeue_at - now).total_seconds())
        now = first.requeue_at
        second = decide(found, first.status, [failed], {}, now)
        assert second.to_delete == [failed]
        status = second.status

    assert delays == [2, 4, 8]
    assert status.restarts["j-worker-0"].count == 3


def test_eviction_spends_none_of_the_backoff_limit():
    found = job({"runPolicy": {"backoffLimit": 0}}, restart="OnFailure", Worker=1)

    assert state_after(found, [evicted("worker-0")]) == "Restarting"


def test_pod_that_fills_its_own_volume_has_failed_and_is_not_disrupted():
    full = evicted("worker-0")
    full["status"]["message"] = 'Usage of EmptyDir volume "x" exceeds the limit "1Mi". '
    found = job({"runPolicy": {"backoffLimit": 0}}, restart="OnFailure", Worker=1)

    ended = decide(found, JobStatus(), [full], {}, NOW).status.conditions[-1]

    assert ended.type == "Failed" and "passed a limit of its own pod" in ended.message


def test_restart_of_a_native_sidecar_spends_none_of_the_backoff_limit():
    meshed = pod(policy="OnFailure", initContainerStatuses=[{"name": "proxy", "restartCount": 1}])
    meshed["spec"]["initContainers"] = [{"name": "proxy", "restartPolicy": "Always"}]
    found = job({"runPolicy": {"backoffLimit": 0}}, restart="OnFailure", Worker=1)

    assert state_after(found, [meshed]) == "Running"


def test_replica_that_has_succeeded_is_not_run_again_when_its_pod_goes():
    found = job(ALL, Worker=2)
    half = decide(found, JobStatus(), [pod("worker-0"), exited("worker-1", 0)], {}, NOW).status

    assert decide(found, half, [pod("worker-0")], {}, NOW).to_start == []
    assert state_after(found, [exited("worker-0", 0)], half) == "Succeeded"


def test_scaling_down_removes_the_highest_index_and_fails_nothing():
    pods = [pod("worker-0"), exited("worker-1", 143)]

    decision = decide(job(Worker=1), JobStatus(), pods, {}, NOW)

    assert list(map(name_of, decision.to_delete)) == ["j-worker-1"]
    assert decision.status.completion_time is None


def test_deadline_starts_again_on_resume():
    policy = {"activeDeadlineSeconds": 60}
    running = decide(job({"runPolicy": policy}, Worker=1), JobStatus(), [pod()], {}, NOW)
    suspended = job({"runPolicy": policy | {"suspend": True}}, Worker=1)
    paused = decide(suspended, running.status, [pod()], {}, later(30))

    resumed = decide(job({"runPolicy": policy}, Worker=1), paused.status, [], {}, later(500))

    assert (running.requeue_at, resumed.requeue_at) == (later(60), later(560))


def environment(found, index):
    main = replica_pod(found, found.replicas[index])["spec"]["containers"][0]
    return {entry["name"]: entry["value"] for entry in main.get("env", [])}


def test_tf_config_is_upstreams_to_the_letter(monkeypatch):
    found = job(Worker=2, PS=1, Chief=1)

    assert environment(found, 1)["TF_CONFIG"] == (
        '{"cluster":{"chief":["j-chief-0.ns.svc:2222"],"ps":["j-ps-0.ns.svc:2222"],'
        '"worker":["j-worker-0.ns.svc:2222","j-worker-1.ns.svc:2222"]},'
        '"task":{"type":"worker","index":1},"environment":"cloud"}'
    )
    assert environment(job(Worker=1), 0) == {}
    monkeypatch.setenv("CUSTOM_CLUSTER_DOMAIN", "corp.local")
    assert "j-ps-0.ns.svc.corp.local:2222" in environment(found, 0)["TF_CONFIG"]


def test_users_port_is_used_for_that_replica_type_alone():
    ports = [{"name": "tfjob-port", "containerPort": 9000}, {"containerPort": 6006}]
    raw = tfjob(PS=replica(container("true", ports=ports)), Worker=replica("true"))
    found = parse_training_job(stored(raw)).value

    cluster = json.loads(environment(found, 0)["TF_CONFIG"])["cluster"]

    assert cluster == {"ps": ["j-ps-0.ns.svc:9000"], "worker": ["j-worker-0.ns.svc:2222"]}
    assert [p["port"] for p in replica_service(found, found.replicas[0])["spec"]["ports"]] == [
        9000,
        6006,
    ]


def test_old_labels_stand_beside_the_new():
    found = job(Chief=1)

    old = {
        "tf-job-name": "j",
        "tf-replica-type": "chief",
        "replica-index": "0",
        "job-role": "master",
    }
    assert old.items() <= labels_of(replica_pod(found, found.replicas[0])).items()


def torch_job(spec=None, **counts):
    replicas = {
        n: replica(container("true", name="pytorch"), replicas=c) for n, c in counts.items()
    }
    return parse_training_job(stored(pytorchjob(spec, **replicas))).value


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (
            torch_job({"nprocPerNode": "4"}, Master=1, Worker=2),
            {
                "MASTER_ADDR": "j-master-0",
                "MASTER_PORT": "23456",
                "RANK": "2",
                "WORLD_SIZE": "12",
                "PET_NNODES": "3",
            },
        ),
        (
            torch_job(
                {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3, "maxRestarts": 0}}, Worker=2
            ),
            {"PET_NNODES": "1:3", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "PET_MAX_RESTARTS": "0"},
        ),
    ],
)
def test_pytorch_environment(found, expected):
    assert expected.items() <= environment(found, -1).items()


@pytest.mark.parametrize(
    ("spec", "state"), [(None, "Running"), ({"elasticPolicy": {}}, "Succeeded")]
)
def test_pytorch_workers_end_together_unless_elastic(spec, state):
    pods = [pod("worker-0"), exited("worker-1", 0)]

    assert state_after(torch_job(spec, Worker=2), pods) == state


def test_jax_workers_are_told_of_worker_0_and_must_all_succeed():
    found = parse_training_job(stored(jaxjob(Worker=replica("true", replicas=2)))).value

    assert environment(found, 1) == {
        "PYTHONUNBUFFERED": "1",
        "COORDINATOR_ADDRESS": "j-worker-0",
        "COORDINATOR_PORT": "6666",
        "NUM_PROCESSES": "2",
        "PROCESS_ID": "1",
    }
    assert state_after(found, [exited("worker-0", 0), pod("worker-1")]) == "Running"
    assert state_after(found, [exited("worker-0", 0), exited("worker-1", 0)]) == "Succeeded"
    assert state_after(found, [exited("worker-0", 0), exited("worker-1", 1)]) == "Failed"


def test_xgboost_ranks_start_at_the_master_which_decides_success():
    worker = container("true", ports=[{"name": "xgboostjob-port", "containerPort": 9991}])
    raw = xgboostjob(Master=replica("true"), Worker=replica(worker, replicas=2))
    found = parse_training_job(stored(raw)).value
    alone = parse_training_job(stored(xgboostjob(Master=replica("true")))).value

    common = {"PYTHONUNBUFFERED": "1", "MASTER_ADDR": "j-master-0", "MASTER_PORT": "9999"}
    peers = {"WORKER_ADDRS": "j-worker-0,j-worker-1", "WORKER_PORT": "9991"}
    assert environment(found, 2) == common | peers | {"WORLD_SIZE": "3", "RANK": "2"}
    assert environment(alone, 0) == common | {"WORLD_SIZE": "1", "RANK": "0"}
    workers = [exited("worker-0", 0), exited("worker-1", 0)]
    assert state_after(found, [pod("master-0"), *workers]) == "Running"
    assert state_after(found, [exited("master-0", 0), pod("worker-0")]) == "Succeeded"


@pytest.mark.parametrize(
    ("scheduler", "own_fields", "mark"),
    [
        ("volcano", {"queue": "fast"}, ("annotations", "scheduling.k8s.io/group-name")),
        (
            "scheduler-plugins",
            {"scheduleTimeoutSeconds": 9},
            ("labels", "scheduling.x-k8s.io/pod-group"),
        ),
    ],
)
def test_pod_group_asks_for_what_its_members_need(scheduler, own_fields, mark):
    def asking(**resources):
        return container("true", resources=resources)

    policy = {"minAvailable": 3, "queue": "fast", "scheduleTimeoutSeconds": 9}
    raw = tfjob(
        spec={"runPolicy": {"schedulingPolicy": policy}},
        Worker=replica(
            asking(requests={"cpu": "500m"}, limits={"cpu": 2, "nvidia.com/gpu": 1}), replicas=4
        ),
        PS=replica(asking(requests={"cpu": "250m", "memory": "1Ki"})),
    )
    found, gang = parse_training_job(stored(raw)).value, GangScheduler(scheduler)
    member = replica_pod(found, found.replicas[0])

    gang.add_to_group(member, found, found.replicas[0])

    resources = {"cpu": "1.25", "memory": "1024", "nvidia.com/gpu": "2"}
    assert gang.pod_group(found)["spec"] == {
        "minMember": 3,
        "minResources": resources,
        **own_fields,
    }
    assert (member["spec"]["schedulerName"], member["metadata"][mark[0]][mark[1]]) == (
        scheduler,
        "j",
    )
