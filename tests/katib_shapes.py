"""Objects and rows as Katib 0.19 leaves them, for a search over `x` that minimizes `loss`."""

from copy import deepcopy

from katib_api.kube.objects import name_of, owner_reference
from katib_api.models import labels
from tests.db_manager.servers import run_sql
from tests.scenarios import manifests

THEN = "2025-01-01T00:00:00Z"
# What its collector stores for a line with no time of its own.
NO_TIME = "0001-01-01 00:00:00"
COLLECTOR = "metrics-logger-and-collector"
OBJECTIVE = {
    "type": "minimize",
    "objectiveMetricName": "loss",
    "metricStrategies": [{"name": "loss", "value": "min"}],
}
_TABLES = {
    "mysql": "id INT AUTO_INCREMENT PRIMARY KEY, time DATETIME(6)",
    "postgresql": "id serial PRIMARY KEY, time TIMESTAMP(6)",
}


def create_table(url):
    engine = url.split(":")[0]
    run_sql(
        url,
        f"CREATE TABLE observation_logs (trial_name VARCHAR(255) NOT NULL, {_TABLES[engine]}, "
        "metric_name VARCHAR(255) NOT NULL, value TEXT NOT NULL)"
        + (" DEFAULT CHARSET utf8mb4" if engine == "mysql" else ""),
    )


def add_rows(url, trial_name, *values, time=NO_TIME):
    moment = f"'{time}'" if time else "NULL"
    rows = ", ".join(f"('{trial_name}', {moment}, 'loss', '{value}')" for value in values)
    run_sql(
        url, f"INSERT INTO observation_logs (trial_name, time, metric_name, value) VALUES {rows}"
    )


def all_rows(url):
    return run_sql(url, "SELECT * FROM observation_logs ORDER BY id")


def condition(kind, name, status="True", reason=None):
    times = {"lastUpdateTime": THEN, "lastTransitionTime": THEN}
    return {
        "type": name,
        "status": status,
        "reason": reason or kind + name,
        "message": "-",
        **times,
    }


def status(kind, *ends, reason=None, **fields):
    """Running, unless it has ended. Katib leaves a trial that it has stopped early Running."""
    has_ended = ends not in ((), ("EarlyStopped",))
    conditions = [
        condition(kind, "Created"),
        condition(kind, "Running", "False" if has_ended else "True"),
        *(condition(kind, end, reason=reason) for end in ends),
    ]
    times = {"startTime": THEN, "completionTime": THEN if has_ended else None}
    return {"conditions": conditions, **times, **fields}


def observation(loss):
    return {"metrics": [{"name": "loss", "min": loss, "max": "9", "latest": loss}]}


def assignments(x):
    return [{"name": "x", "value": x}]


def rules(job):
    """The defaults that Katib's webhook stores."""
    is_batch = job["kind"] == "Job"
    matching = 'status.conditions.#(type=="{}")#|#(status=="True")#'.format
    return {
        "primaryContainerName": "main" if is_batch else "tensorflow",
        "successCondition": matching("Complete" if is_batch else "Succeeded"),
        "failureCondition": matching("Failed"),
        **({} if is_batch else {"primaryPodLabels": {labels.JOB_ROLE: "master"}}),
    }


def experiment(name, job, values, **spec):
    found = manifests.experiment(job, values, name, rules(job), objective=OBJECTIVE)
    found["metadata"]["finalizers"] = ["update-prometheus-metrics"]
    found["spec"]["parameters"][0]["feasibleSpace"]["distribution"] = "uniform"
    found["spec"] |= {
        "parallelTrialCount": 3,
        "resumePolicy": "Never",
        "metricsCollectorSpec": {"collector": {"kind": "StdOut"}},
        **spec,
    }
    return found


def trial(name, job, x="1", owner=None, **spec):
    metadata = {"name": name, "finalizers": ["clean-metrics-in-db"]}
    if owner:
        metadata["labels"] = {labels.EXPERIMENT: name_of(owner)}
        metadata["ownerReferences"] = [owner_reference(owner)]
    spec = {
        "objective": OBJECTIVE,
        "parameterAssignments": assignments(x),
        "runSpec": job | {"metadata": {"name": name}},
        "metricsCollector": {"collector": {"kind": "StdOut"}},
        **rules(job),
        **spec,
    }
    return {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Trial",
        "metadata": metadata,
        "spec": spec,
    }


def job_of(stored_trial, *collectors):
    """With collectors, its pods come out as from Katib's webhook. The job itself has no label."""
    job = deepcopy(stored_trial["spec"]["runSpec"])
    job["metadata"]["ownerReferences"] = [owner_reference(stored_trial)]
    if collectors:
        holder = job["spec"] if job["kind"] == "Job" else job["spec"]["tfReplicaSpecs"]["Worker"]
        holder["template"]["metadata"] = {"labels": {labels.TRIAL: name_of(stored_trial)}}
        holder["template"]["spec"]["containers"] += collectors
    return job
