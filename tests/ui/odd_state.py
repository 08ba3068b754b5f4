"""A state folder with what a run of ours rarely or never leaves, written straight to the store."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

from katib_api.kube.objects import name_of, owner_reference, timestamp
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, TRIAL
from katib_controller.local.store import LocalCluster
from pykatib._local.state_folder import StateFolder
from tests.scenarios.manifests import container, experiment, replica, tfjob

MARKUP = '<a href="/x">%{x}</a><img src=x>&amp;'
FORMULA = "=1+1"
START, END = "2026-01-01T00:00:00Z", "2026-01-01T00:01:00Z"
LOSS = {"type": "minimize", "objectiveMetricName": "loss"}


def condition(state, reason="", message=""):
    return [{"type": state, "status": "True", "reason": reason or state, "message": message}]


def trial(name, values, value=None, state="Succeeded", message="", number=None, objective=LOSS):
    status = {"conditions": condition(state, message=message), "startTime": START}
    if state != "Running":
        status["completionTime"] = END
    if value is not None:
        status["objectiveValue"] = value
    annotations = {labels.TRIAL_NUMBER: str(number)} if number else {}
    return {
        "apiVersion": TRIAL.api_version,
        "kind": TRIAL.name,
        "metadata": {
            "name": name,
            "uid": name,
            "namespace": "default",
            "annotations": annotations,
            "creationTimestamp": START,
        },
        "spec": {
            "objective": objective,
            "parameterAssignments": [{"name": k, "value": v} for k, v in values.items()],
        },
        "status": status,
    }


def ended(best, **counts):
    optimal = {"bestTrialName": best["metadata"]["name"], **best["spec"], **best["status"]}
    conditions = condition("Succeeded")
    return {
        "conditions": conditions,
        "completionTime": END,
        "currentOptimalTrial": optimal,
        **counts,
    }


def marked_up():
    """Markup wherever a user's text goes, and every way for a trial to end."""
    objective = {"type": "minimize", "objectiveMetricName": MARKUP}
    kinds = [MARKUP, FORMULA, "a:b"]
    space = {"min": "0.001", "max": "1", "distribution": "logUniform"}
    parameters = [
        {"name": "lr", "parameterType": "double", "feasibleSpace": space},
        {"name": MARKUP, "parameterType": "categorical", "feasibleSpace": {"list": kinds}},
    ]
    endings = [
        *((str(number - 3), "Succeeded") for number in range(1, 13)),
        ("20", "EarlyStopped"),
        ("nan", "Succeeded"),
        ("-100", "Failed"),
        (None, "MetricsUnavailable"),
        (None, "Killed"),
    ]
    trials = [
        trial(
            f"marked-{number}",
            {"lr": f"{0.001 * 1.5 ** (number - 1):.4g}", MARKUP: kinds[number % 3]},
            *ending,
            message=MARKUP,
            number=number,
            objective=objective,
        )
        for number, ending in enumerate(endings, 1)
    ]
    status = ended(trials[0], trialsSucceeded=13, trialsFailed=1, warnings=[MARKUP])
    return (
        experiment("true", name="marked", objective=objective, parameters=parameters),
        status,
        trials,
    )


def made_by_katib():
    """No numbers and no objectiveValue. By its strategy the best is 0.7, not 0.9."""
    objective = {"type": "maximize", "objectiveMetricName": "acc"}
    objective["metricStrategies"] = [{"name": "acc", "value": "latest"}]
    only = trial("katib-a", {"x": "1"}, objective=objective)
    metric = {"name": "acc", "min": "0.7", "max": "0.9", "latest": "0.7"}
    only["status"]["observation"] = {"metrics": [metric]}
    return experiment("true", name="katib", objective=objective), ended(only), [only]


def architecture_search():
    """No parameters, a template in a ConfigMap, and a result that is text."""
    obj = experiment("true", name="nas", nasConfig={"graphConfig": {"numLayers": 1}})
    del obj["spec"]["parameters"]
    obj["spec"]["trialTemplate"] = {"configMap": {"configMapName": "templates"}}
    only = trial("nas-a", {"architecture": "[[1], [2, 0]]" * 40}, "Genotype(normal=[])", number=1)
    return obj, ended(only), [only]


def invalid():
    obj = experiment("true", name="invalid")
    obj["spec"] = {"objective": 3, "parameters": [{"name": "x"}, 7], "maxTrialCount": "many"}
    conditions = condition("Failed", "InvalidSpec", "spec.algorithm: is missing.")
    return obj, {"conditions": conditions, "completionTime": END}, []


def interrupted():
    running = trial("cut-a", {"x": "1"}, state="Running", number=1)
    status = {"conditions": condition("Running"), "trialsRunning": 1}
    return experiment("true", name="cut"), status, [running]


def trade_off():
    """The front is 3, 2 and 4, of which the status lists two. 1 has the lowest loss in vain."""
    objective = {
        **LOSS,
        "additionalObjectives": [{"type": "maximize", "objectiveMetricName": "speed"}],
        "constraints": [{"metricName": "memory", "max": 8}],
    }
    momentum = {
        "name": "momentum",
        "parameterType": "double",
        "feasibleSpace": {"min": "0", "max": "1"},
        "when": {"parameter": "x", "values": ["sgd"]},
        "default": "0",
    }
    results = [
        ({"x": "sgd", "momentum": "0.9"}, {"loss": "0.5", "speed": "50", "memory": "9"}),
        ({"x": "adam"}, {"loss": "2", "speed": "20", "memory": "8"}),
        ({"x": "sgd", "momentum": "0"}, {"loss": "1", "speed": "10", "memory": "2"}),
        ({"x": "sgd", "momentum": "0.5"}, {"loss": "4", "speed": "40", "memory": "3"}),
        ({"x": "sgd", "momentum": "0.2"}, {"loss": "3", "speed": "15", "memory": "1"}),
        ({"x": "sgd", "momentum": "0.7"}, {"loss": "0.7", "speed": "60"}),
    ]
    trials = []
    for number, (values, metrics) in enumerate(results, 1):
        made = trial(f"trade-{number}", values, metrics["loss"], number=number, objective=objective)
        observed = [{"name": n, "min": v, "max": v, "latest": v} for n, v in metrics.items()]
        made["status"]["observation"] = {"metrics": observed}
        trials.append(made)
    obj = experiment("true", ["sgd", "adam"], name="trade", objective=objective)
    obj["spec"]["parameters"].append(momentum)
    obj["spec"]["warmStart"] = {"experiments": ["marked"]}
    obj["spec"]["initialTrials"] = [{"parameterAssignments": [{"name": "x", "value": "adam"}]}]
    status = ended(trials[2], trialsSucceeded=6, trialsParetoOptimal=3, trialsOutsideConstraints=1)
    status["paretoOptimalTrials"] = [ended(trials[i])["currentOptimalTrial"] for i in (2, 3)]
    return obj, {**status, "borrowedTrials": {"marked": 13}}, trials


def out_of_bounds():
    objective = {**LOSS, "constraints": [{"metricName": "loss", "min": 1}]}
    only = trial("bound-a", {"x": "1"}, "0.5", number=1, objective=objective)
    only["status"]["observation"] = {"metrics": [{"name": "loss", "min": "0.5", "latest": "0.5"}]}
    status = {"conditions": condition("Failed"), "completionTime": END}
    obj = experiment("true", name="bound", objective=objective)
    return obj, {**status, "trialsSucceeded": 1, "trialsOutsideConstraints": 1}, [only]


def ran(name, state, steps, seconds, value="1", *, was_paused=False, gpus=1):
    """A trial of two workers that ran for so many seconds: within an hour, if it was paused."""
    made = trial(name, {"x": "1"}, value, state, "It is behind.", int(name.rpartition("-")[2]))
    trainer = container("true", resources={"limits": {"nvidia.com/gpu": gpus}})
    made["spec"]["runSpec"] = tfjob(Worker=replica(trainer, replicas=2))
    status, start = made["status"], datetime.fromisoformat(START)
    status["steps"] = steps
    if was_paused:
        status |= {"earlierRunSeconds": seconds, "pause": {"step": steps, "reason": ""}}
    else:
        status["runStartTime"] = START
    status["completionTime"] = timestamp(start + timedelta(seconds=3600 if was_paused else seconds))
    if state in ("Running", "Paused"):
        del status["completionTime"]
    return made


def with_paused_trials():
    """They have run for 1,500 s on 2 GPUs. The stopped one has saved 27 steps and 540 s."""
    trials = [
        ran("rest-1", "Succeeded", 30, 600, "0.5"),
        ran("rest-2", "Succeeded", 30, 600, "0.6", was_paused=True),
        ran("rest-3", "EarlyStopped", 3, 60, "2", was_paused=True),
        ran("rest-4", "Paused", 12, 240, "0.25", was_paused=True),
    ]
    status = ended(trials[0], trials=4, trialsSucceeded=2, trialsEarlyStopped=1, trialsPaused=1)
    del status["completionTime"]
    obj = experiment("true", name="rest", earlyStopping={"algorithmName": "auto"})
    return obj, {**status, "conditions": condition("Running")}, trials


ODDITIES = (
    marked_up,
    made_by_katib,
    architecture_search,
    invalid,
    interrupted,
    trade_off,
    out_of_bounds,
    with_paused_trials,
)


def fill_with_oddities(folder, oddities=ODDITIES):
    async def fill():
        with closing(LocalCluster(folder)) as cluster:
            for obj, status, trials in (make() for make in oddities):
                obj["metadata"]["namespace"] = "default"
                stored = await cluster.create(EXPERIMENT, obj)
                await cluster.update_status(EXPERIMENT, {**stored, "status": status})
                for child in trials:
                    child["metadata"]["ownerReferences"] = [owner_reference(stored)]
                    child["metadata"].setdefault("labels", {})[labels.EXPERIMENT] = name_of(obj)
                    created = await cluster.create(TRIAL, child)
                    await cluster.update_status(TRIAL, {**created, "status": child["status"]})

    folder.mkdir()
    StateFolder(folder).db_manager().stop()
    # Playwright may have an event loop running in this thread.
    with ThreadPoolExecutor() as elsewhere:
        elsewhere.submit(asyncio.run, fill()).result()
