"""Experiments whose template is in a ConfigMap."""

import yaml

from katib_api.kube.objects import status_of
from katib_api.models import labels
from katib_api.models.kinds import CONFIG_MAP
from tests.scenarios.manifests import AT_THE_GATE, X, container, experiment, replica, tfjob
from tests.scenarios.tuning import REPORT, best
from tests.scenarios.world import outcome


def config_map(job=None, name="templates", **metadata):
    job = job or tfjob(Worker=replica(container(REPORT, X)))
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, **metadata},
        "data": {"job.yaml": job if isinstance(job, str) else yaml.safe_dump(job)},
    }


def from_config_map(values=("0.5",), name="templates", namespace=None, template=None, **spec):
    obj = experiment(REPORT, values, template=template, **spec)
    source = {"configMapName": name, "configMapNamespace": namespace, "templatePath": "job.yaml"}
    del obj["spec"]["trialTemplate"]["trialSpec"]
    obj["spec"]["trialTemplate"]["configMap"] = source
    return obj


class StoredTemplateScenarios:
    async def test_missing_template_is_named_and_awaited(self, world):
        obj = await world.create(from_config_map())

        waiting = await world.until_condition(obj, "Waiting", "TemplateUnusable")
        await world.create(config_map())

        assert f"{world.namespace}/templates" in waiting["message"]
        assert best(await world.ended(obj)) == ("0.5", "0.5")

    async def test_edit_reaches_later_trials_and_a_slip_in_it_ends_nothing(self, world):
        gated = tfjob(Worker=world.gated(container(f"{AT_THE_GATE}; echo loss=9", X)))
        await world.create(config_map(gated))
        obj = await world.create(from_config_map("12", parallelTrialCount=1))
        await world.first_trial()

        async def store(job):
            stored = await world.get("ConfigMap", "templates")
            await world.cluster.update(CONFIG_MAP, {**stored, "data": config_map(job)["data"]})

        await store("kind: [")
        world.open_gate()
        waiting = await world.until_condition(obj, "Waiting", "TemplateUnusable")
        await store(tfjob(Worker=replica(container("echo loss=7", X))))

        await world.ended(obj)
        assert "job.yaml:1: this is not valid YAML" in waiting["message"]
        assert [trial.score for trial in await world.trials()] == [9, 7]

    async def test_only_labelled_templates_of_the_controllers_namespace_are_shared(self, world):
        shared = {labels.COMPONENT: "trial-templates"}
        for name, given in (("shared", shared), ("private", {})):
            made = config_map(name=f"{world.namespace}-{name}", namespace="kubeflow", labels=given)
            await world.cluster.create(CONFIG_MAP, made)
        private = from_config_map(
            name=f"{world.namespace}-private",
            namespace="kubeflow",
            template={"startDeadlineSeconds": 1},
        )
        private["metadata"]["name"] = "private"

        refused = await world.run(private)
        ended = await world.run(
            from_config_map(name=f"{world.namespace}-shared", namespace="kubeflow")
        )

        assert outcome(refused)[0] == "Failed"
        assert "not among the shared templates" in outcome(refused)[2]
        assert status_of(refused)["trials"] == 0
        assert best(ended) == ("0.5", "0.5")

    async def test_template_of_a_kind_that_is_not_allowed_makes_nothing(self, world):
        job = {"apiVersion": "v1", "kind": "Secret", "stringData": {"x": X}}
        rules = {"successCondition": "a", "failureCondition": "b", "primaryContainerName": "c"}
        await world.create(config_map(job))

        ended = await world.run(from_config_map(template=rules))

        assert outcome(ended)[1] == "InvalidSpec"
        assert "not among this installation's trialResources" in outcome(ended)[2]
