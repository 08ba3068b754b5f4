"""The Python API on a cluster, with an image that has only Python."""

import getpass
import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas
import yaml

import pykatib
from tests.katib_sdk import kubeflow_python
from tests.waiting import wait_until

SEARCH = """
import multiprocessing, sys, config, pykatib

def work(x):
    return config.SIZE + x

def train(x):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(work, [x]).get(120)

config.SIZE = 40
options = {"cluster": True, "namespace": sys.argv[1], "image": "python:3.12-slim"}
print(pykatib.tune(train, {"x": [2]}, minimize="loss", algorithm="grid", **options).best.value)
"""

BESIDE_KUBEFLOW = """
import sys
import kubeflow.optimizer, kubeflow.trainer, kubernetes, pykatib

def train(x):
    print("trained with", x)
    return x * x

kubernetes.config.load_kube_config()
options = {"cluster": True, "namespace": sys.argv[1], "image": "python:3.12-slim"}
run = pykatib.tune(train, {"x": [2, 3]}, minimize="loss", algorithm="grid", **options)
assert run.best.value == 4, run.best
assert "trained with 2" in run.logs(run.best)

api = kubernetes.client.CustomObjectsApi()
trials = api.list_namespaced_custom_object("kubeflow.org", "v1beta1", sys.argv[1], "trials")
print(kubernetes.__version__, len(trials["items"]))
"""


def test_function_is_tuned_and_its_best_job_is_applied(installed, namespace, kubectl):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    offset = 0.5

    def train(shape):
        pykatib.report(loss=0, rows=7, note="unlisted", shape=shape)
        return len(shape) + offset

    space = {"shape": [(8, 8), None]}
    options = {"minimize": "loss", "algorithm": "grid", "image": "python:3.12-slim"}
    submitted = pykatib.Experiment.build(train, space, **options).submit(namespace=namespace)
    run = pykatib.tune(train, space, cluster=True, namespace=namespace, **options)

    assert run.name == submitted.name
    assert (run.best.parameters, run.best.value) == ({"shape": (8, 8)}, 2.5)
    assert run.best.metrics == {"loss": 2.5, "rows": 7, "note": "unlisted"}
    assert [point.value for point in run.best.curve()] == [0, 2.5]
    assert run.curves("rows")["value"].tolist() == [7, 7]
    (failed,) = (trial for trial in run.trials if trial.state == "Failed")
    assert "TypeError: object of type 'NoneType' has no len()" in failed.message
    assert "return len(shape) + offset" in run.logs(failed)

    flags = ["-o", "manifest", "--job-name", "full", "--cluster", "-n", namespace]
    printed = subprocess.check_output([sys.executable, "-m", "pykatib", "best", run.name, *flags])
    kubectl.apply(yaml.safe_load(printed))
    kubectl("wait", "--for=condition=Complete", "job/full", "--timeout=120s")
    assert "loss=2.5" in kubectl("logs", "job/full").stdout


def test_a_table_is_imported_and_goes_with_its_experiment(installed, namespace, kubectl):
    table = pandas.DataFrame({"x": range(1000), "loss": [abs(x - 730) for x in range(1000)]})
    options = {"minimize": "loss", "max_trials": 1, "image": "python:3.12-slim", "name": "warm"}
    command, space = ["sh", "-c", "echo loss=1"], {"x": pykatib.Int(0, 1000)}

    run = pykatib.tune(
        command, space, cluster=True, namespace=namespace, warm_start=table, **options
    )

    def kept():
        selector = "katib.kubeflow.org/experiment=warm"
        return kubectl("get", "configmaps,controllerrevisions", "-l", selector, "-o", "name").stdout

    assert run.best.parameters == {"x": 730}
    assert len(kept().split()) == 2
    kubectl("delete", "experiment", "warm")
    wait_until(lambda: not kept())


def test_workers_get_what_the_cluster_needs_and_can_write_without_root(
    installed, namespace, kubectl
):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    kubectl("create", "serviceaccount", "trainer")
    kubectl("create", "configmap", "data", "--from-literal=rows=20")

    def train(x):
        Path("model").write_text(getpass.getuser())
        (Path.home() / ".cache/weights").mkdir(parents=True)
        workers = json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"]
        return {"loss": x + len(workers) * int(Path("/data/rows").read_text()), "uid": os.getuid()}

    experiment = pykatib.Experiment.build(
        train,
        {"x": [2]},
        minimize="loss",
        algorithm="grid",
        image="python:3.12-slim",
        job_kind="TFJob",
        workers=2,
        volumes={"/data": {"configMap": {"name": "data"}}},
        service_account="trainer",
        node_selector={"kubernetes.io/os": "linux"},
        tolerations=[{"key": "spot", "operator": "Exists"}],
        labels={"team": "vision"},
    )
    experiment.manifest["spec"]["trialTemplate"]["retain"] = True
    run = experiment.run(cluster=True, namespace=namespace)

    assert run.best.metrics == {"loss": 42, "uid": 1000}
    accounts = "jsonpath={.items[*].spec.serviceAccountName}"
    assert "trainer" in kubectl("get", "pods", "-l", "team=vision", "-o", accounts).stdout


def test_module_state_reaches_a_pod_and_its_spawned_worker(installed, namespace, tmp_path):
    (tmp_path / "config.py").write_text("SIZE = 1")
    (tmp_path / "search.py").write_text(SEARCH)

    output = subprocess.check_output([sys.executable, "search.py", namespace], cwd=tmp_path)

    assert float(output) == 42


def test_tune_works_with_the_kubeflow_sdks_kubernetes_client(installed, namespace, tmp_path):
    (tmp_path / "search.py").write_text(BESIDE_KUBEFLOW)

    command = [kubeflow_python(), "search.py", namespace]
    version, trials = subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert version != importlib.metadata.version("kubernetes")
    assert trials == "2"
