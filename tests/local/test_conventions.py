"""The names, labels and status fields that Katib's clients and dashboards go by."""

import re

import pytest

from katib_api.config.runtime import Plugin, Storage
from katib_api.kube.objects import labels_of, name_of, owner_uid, status_of, uid_of
from katib_controller.suggestion.plugin_objects import new_claim, new_deployment, new_volume
from tests.scenarios.manifests import AT_THE_GATE, X, container, experiment, replica, tfjob
from tests.scenarios.tuning import REPORT
from tests.scenarios.world import World, outcome

PREFIX = "katib.kubeflow.org/"


def true_conditions(obj):
    return {c["type"]: c["reason"] for c in status_of(obj)["conditions"] if c["status"] == "True"}


async def test_names_owners_and_labels_pass_from_the_experiment_to_its_pods(world):
    job = tfjob(Worker=world.gated(container(AT_THE_GATE, X)), PS=replica("sleep 60"))
    obj = experiment(job)
    obj["metadata"] |= {"labels": {"team": "vision"}, "annotations": {"note": "kept"}}
    obj = await world.create(obj)

    name = (await world.first_trial()).name
    pod = await world.until_running(f"{name}-worker-0")
    trial, job = await world.get("Trial", name), await world.get("TFJob", name)
    suggestion = await world.get("Suggestion", "search")

    assert re.fullmatch("search-[a-z0-9]{8}", name)
    owners = [owner_uid(child) for child in (suggestion, trial, job, pod)]
    assert owners == [uid_of(owner) for owner in (obj, obj, trial, job)]
    inherited = {"team": "vision", f"{PREFIX}experiment": "search"}
    assert labels_of(trial) == labels_of(suggestion) == inherited
    assert suggestion["metadata"]["annotations"] == {"note": "kept"}
    for found in (pod, await world.until_running(f"{name}-ps-0")):
        assert (inherited | {f"{PREFIX}trial": name}).items() <= labels_of(found).items()
        assert {"name": "KATIB_TRIAL_NAME", "value": name} in found["spec"]["containers"][0]["env"]
    assert "metrics-logger-and-collector" in [c["name"] for c in pod["spec"]["initContainers"]]
    world.open_gate()
    await world.ended(obj)


async def test_each_state_has_its_count_its_list_and_its_reason(world):
    objective = {"type": "minimize", "objectiveMetricName": "loss", "additionalMetricNames": ["a"]}
    scripts = ["echo loss=0.1 loss=0.3 loss=0.2", "true", "false"]

    ended = await world.run(experiment('eval "$1"', scripts, objective=objective))

    trials = {trial.assignments["x"]: trial.object for trial in await world.trials()}
    good, silent, failed = (trials[script] for script in scripts)
    status = status_of(ended)
    for trial, count, listed, state, reason in [
        (good, "trialsSucceeded", "succeededTrialList", "Succeeded", "TrialSucceeded"),
        (failed, "trialsFailed", "failedTrialList", "Failed", "TrialFailed"),
        (
            *(silent, "trialMetricsUnavailable", "metricsUnavailableTrialList"),
            *("MetricsUnavailable", "MetricsUnavailable"),
        ),
    ]:
        assert (status[count], status[listed]) == (1, [name_of(trial)])
        assert true_conditions(trial) == {"Created": "TrialCreated", state: reason}
        assert outcome(trial)[0] == state
    assert status["currentOptimalTrial"]["observation"]["metrics"] == [
        {"name": "loss", "min": "0.1", "max": "0.3", "latest": "0.2"},
        {"name": "a", **dict.fromkeys(["min", "max", "latest"], "unavailable")},
    ]
    suggestion = await world.until("Suggestion", "search", lambda o: "Succeeded" in outcome(o))
    assert (suggestion["spec"]["requests"], status_of(suggestion)["suggestionCount"]) == (3, 3)


@pytest.mark.parametrize(("policy", "trials"), [("FromVolume", 2), ("Never", 1)])
async def test_resume_policy_decides_whether_a_raised_budget_is_used(world, policy, trials):
    ended = await world.run(experiment("echo loss=$1", "12", maxTrialCount=1, resumePolicy=policy))

    edited = await world.edit(ended, lambda spec: spec.update(maxTrialCount=2))

    def has_ended_again(obj):
        is_seen = status_of(obj)["observedGeneration"] == edited["metadata"]["generation"]
        return is_seen and outcome(obj)[0] == "Succeeded"

    assert status_of(await world.until("Experiment", "search", has_ended_again))["trials"] == trials


SUGGESTION = {
    "apiVersion": "kubeflow.org/v1beta1",
    "kind": "Suggestion",
    "metadata": {"namespace": "team", "name": "search", "uid": "1", "labels": {"team": "vision"}},
}


def test_plugins_pod_is_labelled_and_set_up_as_katib_config_says():
    resources = {"limits": {"memory": "-1"}, "requests": {"cpu": "2"}}
    plugin = Plugin("own", None, {"image": "own", "resources": resources}, "searcher", "/state")

    made = new_deployment(SUGGESTION, "search-own", {6789: plugin}, has_claim=True)

    pod = made["spec"]["template"]
    assert labels_of(pod) == {
        "team": "vision",
        f"{PREFIX}experiment": "search",
        f"{PREFIX}suggestion": "search",
        f"{PREFIX}deployment": "search-own",
        "sidecar.istio.io/inject": "false",
    }
    (main,) = pod["spec"]["containers"]
    assert pod["spec"]["serviceAccountName"] == "searcher"
    assert [mount["mountPath"] for mount in main["volumeMounts"]] == ["/state"]
    assert main["resources"] == {"requests": {"cpu": "2"}, "limits": {}}


def test_plugins_volume_is_as_katib_config_says():
    storage = Storage({"storageClassName": "fast"}, {"hostPath": {"path": "/a"}}, {"type": "local"})

    claim, volume = (new(SUGGESTION, "search-own", storage) for new in (new_claim, new_volume))

    assert claim["spec"] == {
        "storageClassName": "fast",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    assert (labels_of(volume), volume["spec"]["hostPath"]) == ({"type": "local"}, {"path": "/a"})
    assert volume["spec"]["claimRef"] == {"namespace": "team", "name": name_of(claim)}


async def test_trial_of_another_namespace_does_not_count_for_the_owner_that_it_names(world):
    job = tfjob(Worker=world.gated(container(f"{AT_THE_GATE}; {REPORT}", X)))
    obj = await world.create(experiment(job, "12", parallelTrialCount=1))
    own = (await world.first_trial()).object
    metadata = {"name": "foreign", "ownerReferences": own["metadata"]["ownerReferences"]}
    neighbour = World(world.cluster, "another", world.shared_folder)
    await neighbour.create(own | {"metadata": metadata, "status": {}})

    world.open_gate()

    status = status_of(await world.ended(obj))
    assert (status["trials"], status["trialsSucceeded"], len(await world.trials())) == (2, 2, 2)
