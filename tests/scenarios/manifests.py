"""Small jobs and Experiments whose trainers are shell scripts, so that they run anywhere."""

IMAGE = "localhost/busybox:test"
# A shell that is PID 1 would otherwise sit out the whole grace period.
FOR_EVER = "trap 'exit 143' TERM; sleep 3600 & wait"
# Holds a container of `World.gated` until the test calls `World.open_gate`.
AT_THE_GATE = "until [ -e /gate/open ]; do sleep 0.1; done"


def container(script, *arguments, name="tensorflow", **fields):
    return {
        "name": name,
        "image": IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", script, *(["sh", *arguments] if arguments else [])],
        **fields,
    }


def replica(*containers, replicas=1, restart="Never", **pod_fields):
    """Each container is a script, or a whole container."""
    listed = [container(c) if isinstance(c, str) else c for c in containers]
    template = {"spec": {"containers": listed, **pod_fields}}
    return {"replicas": replicas, "restartPolicy": restart, "template": template}


def tfjob(name=None, spec=None, **replicas):
    job = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob"}
    if name:
        job["metadata"] = {"name": name}
    return job | {"spec": {"tfReplicaSpecs": replicas, **(spec or {})}}


def pod_spec(*containers, **fields):
    listed = [container(c, name="main") if isinstance(c, str) else c for c in containers]
    return {"restartPolicy": "Never", "containers": listed, **fields}


def batch_job(*containers, pod=None, **spec):
    template = {"spec": pod_spec(*containers, **(pod or {}))}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template, **spec}}


def bare_pod(*containers, **fields):
    return {"apiVersion": "v1", "kind": "Pod", "spec": pod_spec(*containers, **fields)}


def pytorchjob(spec=None, **replicas):
    spec = {"pytorchReplicaSpecs": replicas, **(spec or {})}
    return {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "spec": spec}


def jaxjob(**replicas):
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "JAXJob",
        "spec": {"jaxReplicaSpecs": replicas},
    }


def xgboostjob(**replicas):
    spec = {"xgbReplicaSpecs": replicas}
    return {"apiVersion": "kubeflow.org/v1", "kind": "XGBoostJob", "spec": spec}


X = "${trialParameters.x}"


def algorithm(name, **settings):
    listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name, "algorithmSettings": listed}


def experiment(job, values=("1",), name="search", template=None, **spec):
    """A grid over `values` of one parameter, X. `job` may be a script, which gets X as $1."""
    if isinstance(job, str):
        job = tfjob(Worker=replica(container(job, X)))
    return {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Experiment",
        "metadata": {"name": name},
        "spec": {
            "objective": {"type": "minimize", "objectiveMetricName": "loss"},
            "algorithm": {"algorithmName": "grid"},
            "maxTrialCount": len(values),
            "parameters": [
                {"name": "x", "parameterType": "categorical", "feasibleSpace": {"list": [*values]}}
            ],
            "trialTemplate": {
                "trialParameters": [{"name": "x", "reference": "x"}],
                "trialSpec": job,
                **(template or {}),
            },
            **spec,
        },
    }
