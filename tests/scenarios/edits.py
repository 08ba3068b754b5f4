"""Edits to an Experiment that has begun."""

from katib_api.kube.objects import status_of
from tests.scenarios.manifests import AT_THE_GATE, X, container, experiment, tfjob
from tests.scenarios.world import outcome

Y = "${trialParameters.y}"


def command_of(spec):
    worker = spec["trialTemplate"]["trialSpec"]["spec"]["tfReplicaSpecs"]["Worker"]
    return worker["template"]["spec"]["containers"][0]["command"]


def add_y(spec, default):
    """Replace the choices of x, and search the command's last argument too."""
    spec["parameters"][0]["feasibleSpace"]["list"] = ["2"]
    space = {"list": ["0", "5"]}
    y = {"name": "y", "parameterType": "discrete", "feasibleSpace": space, "default": default}
    spec["parameters"][1:] = [y]
    spec["trialTemplate"]["trialParameters"][1:] = [{"name": "y", "reference": "y"}]
    command_of(spec)[-1] = Y


class EditScenarios:
    async def test_a_refused_edit_holds_the_search_and_its_correction_goes_on(self, world):
        job = tfjob(Worker=world.gated(container(f'{AT_THE_GATE}; echo "loss=$1$2"', X, "0")))
        obj = await world.create(experiment(job, ["1"], maxTrialCount=9, parallelTrialCount=1))
        first = await world.first_trial()
        await world.until("Trial", first.name, lambda found: "runStartTime" in status_of(found))

        def refusal_with(words):
            return lambda found: words in status_of(found).get("refusedEdit", "")

        # Neither is for the API server to see. The first trial ran with 0, and not with 5.
        await world.edit(obj, lambda spec: add_y(spec, default="5"))
        held = await world.until("Experiment", "search", refusal_with("could not be compared"))
        assert outcome(held)[:2] == ("Waiting", "EditRefused")
        assert '"warmStart":{"experiments":["search"]}' in outcome(held)[2]
        await world.edit(obj, lambda spec: spec["algorithm"].update(algorithmName="gird"))
        await world.until("Experiment", "search", refusal_with("gird"))
        assert len(await world.trials()) == 1

        def correct(spec):
            add_y(spec, default="0")
            spec["algorithm"]["algorithmName"] = "grid"

        await world.edit(obj, correct)
        world.open_gate()
        ended = await world.ended(obj)

        assert outcome(ended)[:2] == ("Succeeded", "ExperimentSuggestionEndReached")
        assert sorted(trial.score for trial in await world.trials()) == [10, 20, 25]
        assert "refusedEdit" not in status_of(ended)
        best = status_of(ended)["currentOptimalTrial"]["parameterAssignments"]
        assert best == [{"name": "x", "value": "1"}, {"name": "y", "value": "0"}]
