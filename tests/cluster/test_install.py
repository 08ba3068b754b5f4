"""What the manifests and the image promise, asked of a real API server and a real kubelet."""

import pytest
import yaml

from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.kube.objects import name_of
from scripts.build_image import IMAGE
from tests.cluster.harness.faults import leader
from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.harness.sandbox import ROOT
from tests.scenarios.manifests import experiment
from tests.scenarios.tuning import REPORT
from tests.waiting import wait_until

CONTROLLER = "system:serviceaccount:kubeflow:katib-controller"


def can(kubectl, user, request):
    return kubectl("auth", "can-i", "--as", user, *request.split(), check=False).returncode == 0


def test_services_pass_the_restricted_pod_security_level(installed, kubectl, namespace):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
    deployments = Kubectl("kubeflow").get("deployments")
    assert len(deployments) >= 3

    for deployment in deployments:
        idle_copy = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": deployment["metadata"]["name"]},
            "spec": {**deployment["spec"], "replicas": 0},
        }
        assert "PodSecurity" not in kubectl.apply(idle_copy).stderr


def test_controller_has_no_rights_beyond_its_work(installed, kubectl):
    assert can(kubectl, CONTROLLER, "create pods")
    for request in (
        "get secrets",
        "create pods --subresource=exec",
        "update experiments.kubeflow.org",
        "delete experiments.kubeflow.org",
    ):
        assert not can(kubectl, CONTROLLER, request), request


def test_ui_changes_nothing_in_its_own_name(installed, kubectl):
    ui = "system:serviceaccount:kubeflow:katib-ui"
    assert can(kubectl, ui, "watch trials.kubeflow.org")
    for request in (
        "create experiments.kubeflow.org",
        "get pods --subresource=log",
        "impersonate users",
    ):
        assert not can(kubectl, ui, request), request


@pytest.mark.parametrize(("role", "may_write"), [("view", False), ("edit", True), ("admin", True)])
def test_built_in_roles_cover_our_kinds(installed, kubectl, role, may_write):
    kubectl("create", "rolebinding", "ada", f"--clusterrole={role}", "--user=ada")

    wait_until(lambda: can(kubectl, "ada", "list experiments.kubeflow.org"))
    for kind in ("experiments", "trials", "suggestions", *(k.plural for k in TRAINING_KINDS)):
        assert can(kubectl, "ada", f"watch {kind}.kubeflow.org")
        assert can(kubectl, "ada", f"create {kind}.kubeflow.org") == may_write
        assert not can(kubectl, "ada", f"update {kind}.kubeflow.org --subresource=status")


def test_uninstalling_spares_only_the_namespace_the_crds_and_the_data(installed):
    def deleted_by(folder):
        options = ("--kustomize", ROOT / "manifests" / folder, "--dry-run=server", "--output=name")
        return set(Kubectl()("delete", *options).stdout.split())

    spared = deleted_by("standalone") - deleted_by("services")

    assert spared - deleted_by("crds") == {
        "namespace/kubeflow",
        "persistentvolumeclaim/katib-metrics",
        "secret/katib-token-key",
    }
    assert deleted_by("crds") <= spared


def test_image_runs_under_any_uid_with_a_read_only_root(kubectl):
    script = """
        python3 -c 'import katib_controller.manager.in_cluster'
        katib-launcher /scratch -- katib --help
        cat /scratch/*.exit
    """
    container = {
        "name": "katib",
        "image": IMAGE,
        "command": ["sh", "-ec", script],
        "securityContext": {"runAsUser": 1000770000, "readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
    }
    volumes = [{"name": "scratch", "emptyDir": {}}]
    spec = {"restartPolicy": "Never", "containers": [container], "volumes": volumes}

    kubectl.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "help"}, "spec": spec})

    kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/help", "--timeout=2m")
    log = kubectl("logs", "help").stdout
    assert "Usage: katib" in log
    assert log.split()[-1] == "0"


def test_overlay_leaves_training_jobs_to_another_operator():
    def rendered(folder):
        text = Kubectl()("kustomize", ROOT / "manifests" / folder).stdout
        return {(obj["kind"], obj["metadata"]["name"]): obj for obj in yaml.safe_load_all(text)}

    whole, overlay = rendered("standalone"), rendered("external-training-operator")

    assert {name for _, name in whole.keys() - overlay.keys()} == {
        "tfjobs.kubeflow.org",
        "pytorchjobs.kubeflow.org",
        "jaxjobs.kubeflow.org",
        "xgboostjobs.kubeflow.org",
        "katib-training-jobs",
        "katib-training-job-edits",
        "katib-controller-training",
    }
    pod = overlay["Deployment", "katib-controller"]["spec"]["template"]["spec"]
    assert "--no-training-operator" in pod["containers"][0]["args"]


async def test_controller_serves_its_metrics(world, kubectl, namespace):
    await world.run(experiment(REPORT))

    path = f"/api/v1/namespaces/kubeflow/pods/{name_of(leader())}:8080/proxy/metrics"
    wanted = f'katib_experiment_succeeded_total{{namespace="{namespace}"}} 1.0'
    wait_until(lambda: wanted in kubectl("get", "--raw", path).stdout)
