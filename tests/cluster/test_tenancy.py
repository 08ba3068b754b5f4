"""The namespace is the boundary, as seen by ordinary tenants."""

import json
import os
import shutil
from dataclasses import replace

import pytest
import yaml

from katib_api.kube.objects import status_of, uid_of
from katib_api.models import labels
from katib_api.models.suggestion import TrialAssignment
from katib_api.validation import check_experiment, check_trial
from katib_controller.experiment.children import new_trial
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.trial.job import trial_job
from scripts.build_image import IMAGE
from tests.cli.conftest import Katib
from tests.cluster.conftest import SERVICE_UID
from tests.cluster.harness import faults
from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.harness.sandbox import ROOT
from tests.scenarios.collectors import PUSH, reporter
from tests.scenarios.manifests import X, algorithm, bare_pod, batch_job, container, experiment
from tests.scenarios.stored_templates import config_map, from_config_map
from tests.scenarios.tuning import REPORT, best

# Asks for a trial by its name and by its UID, then reports and deletes under that name.
NEIGHBOUR = """
import json, sys, grpc
from katib_api.rpc import api_pb2 as pb, api_pb2_grpc, results_pb2, results_pb2_grpc
name, uid = sys.argv[1:]
channel = grpc.insecure_channel("katib-db-manager.kubeflow:6789")
katib = api_pb2_grpc.DBManagerStub(channel)
logs = katib.GetObservationLog(pb.GetObservationLogRequest(trial_name=name)).observation_log
request = results_pb2.ListAttemptsRequest(trial_uid=uid)
by_uid = len(results_pb2_grpc.ResultsStub(channel).ListAttempts(request).attempts)
katib.DeleteObservationLog(pb.DeleteObservationLogRequest(trial_name=name))
print(json.dumps([[log.metric.value for log in logs.metric_logs], by_uid]))
"""


@pytest.fixture
def rivals(world):
    other = replace(world, namespace=f"{world.namespace}-rivals")
    Kubectl()("create", "namespace", other.namespace)
    Kubectl(other.namespace)("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    yield other
    Kubectl()("delete", "namespace", other.namespace, "--wait=false")


async def ask_as_neighbour(world, trial):
    asker = {
        "name": "main",
        "image": IMAGE,
        "command": ["python3", "-c", NEIGHBOUR, trial.name, uid_of(trial.object)],
    }
    await world.create(bare_pod(asker) | {"metadata": {"name": "neighbour"}})
    return json.loads(await world.until_output("neighbour", "]", container="main"))


async def test_pod_reaches_the_metrics_of_its_own_namespace_only(world, rivals):
    await world.run(experiment(REPORT, ["0.5"]))
    trial = await world.first_trial()

    assert await ask_as_neighbour(rivals, trial) == [[], 0]
    assert await ask_as_neighbour(world, trial) == [["0.5"], 1]


async def test_trials_of_one_name_in_two_namespaces_each_get_their_own_reports(world, rivals):
    def trial(value):
        spec = {
            "objective": {"type": "minimize", "objectiveMetricName": "loss"},
            "metricsCollector": PUSH,
            "runSpec": bare_pod(reporter(f"report loss={value}")),
        }
        kind = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial"}
        return kind | {"metadata": {"name": "namesake"}, "spec": spec}

    ours, theirs = await world.create(trial(5)), await rivals.create(trial(1))

    assert status_of(await rivals.ended(theirs))["objectiveValue"] == "1"
    assert status_of(await world.ended(ours))["objectiveValue"] == "5"


async def test_template_of_another_tenant_is_not_read(world, rivals):
    await rivals.create(config_map(labels={labels.COMPONENT: "trial-templates"}))

    obj = await world.create(from_config_map(namespace=rivals.namespace))

    waiting = await world.until_condition(obj, "Waiting", "TemplateUnusable")
    assert "not among the shared templates" in waiting["message"]


def test_all_that_is_added_to_a_trial_passes_the_restricted_level(kubectl, namespace):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    restricted = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    pbt = algorithm("pbt", suggestion_trial_dir="/ckpt", n_population=5, truncation_threshold=0.2)
    obj = experiment(
        bare_pod(container(REPORT, X, securityContext=restricted)),
        algorithm=pbt,
        metricsCollectorSpec={"collector": {"kind": "TensorFlowEvent"}},
    )
    obj["metadata"] |= {"namespace": namespace, "uid": "1"}
    values = [{"name": "x", "value": "1"}]
    record = TrialAssignment(
        name="child", parameter_assignments=values, labels={labels.PBT_PARENT: "parent"}
    )
    settings = CollectorSettings(IMAGE, "db:6789")
    trial = new_trial(obj, check_experiment(obj).value, record, settings, copies_checkpoints=True)
    trial["metadata"]["uid"] = "2"
    pod = trial_job(trial, check_trial(trial).value, settings)

    kubectl("create", "--dry-run=server", "--filename=-", input=json.dumps(pod))

    assert len(pod["spec"]["initContainers"]) == 4


@pytest.mark.disruptive
async def test_installation_for_one_namespace_needs_only_roles(world, kubectl, namespace, tmp_path):
    shutil.copytree(ROOT / "manifests", tmp_path / "manifests")
    overlay = tmp_path / "manifests/one-namespace/kustomization.yaml"
    overlay.write_text(overlay.read_text().replace("katib-team", namespace))
    objects = list(yaml.safe_load_all(kubectl("kustomize", overlay.parent).stdout))
    assert {obj["metadata"].get("namespace") for obj in objects} == {namespace}
    (volume := tmp_path / "volume").mkdir()
    os.chown(volume, SERVICE_UID, SERVICE_UID)
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": str(volume)},
        "claimRef": {"namespace": namespace, "name": "katib-metrics"},
    }
    kubectl.apply(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": namespace},
            "spec": spec,
        }
    )
    katib = Katib(tmp_path)
    katib.environment["KATIB_CORE_NAMESPACE"] = namespace

    with faults.scaled_to_zero("katib-controller"):
        kubectl("apply", "--kustomize", overlay.parent)
        try:
            kubectl("rollout", "status", "deployments", "--timeout=180s")
            job = batch_job(reporter('report "loss=$1"', X))
            pushed = await world.create(experiment(job, ["0.5"], metricsCollectorSpec=PUSH))
            katib("doctor", "-n", namespace)
            ended = await world.ended(pushed)
        finally:
            kubectl("delete", "deployments", "--all")

    assert best(ended) == ("0.5", "0.5")
