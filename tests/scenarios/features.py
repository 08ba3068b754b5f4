"""Conditional parameters, several objectives, initial trials and warm starts."""

from katib_api.kube.objects import status_of
from katib_controller.suggestion import stored_priors
from tests.scenarios.manifests import X, algorithm, batch_job, container, experiment
from tests.scenarios.schedules import RANGE
from tests.scenarios.world import outcome


def initial(*values):
    return [{"parameterAssignments": [{"name": "x", "value": value}]} for value in values]


class FeatureScenarios:
    async def test_an_inactive_parameter_has_no_value_and_the_job_gets_its_default(self, world):
        job = batch_job(container('echo "loss=$1$2"', X, "${trialParameters.extra}"))
        references = [{"name": name, "reference": name} for name in ("x", "extra")]
        obj = experiment(job, ["1", "2"], template={"trialParameters": references}, maxTrialCount=9)
        obj["spec"]["parameters"].append(
            {
                "name": "extra",
                "parameterType": "discrete",
                "feasibleSpace": {"list": ["5", "6"]},
                "when": {"parameter": "x", "values": [2]},
                "default": 0,
            }
        )

        ended = await world.run(obj)

        assert outcome(ended)[:2] == ("Succeeded", "ExperimentSuggestionEndReached")
        assert {trial.score: trial.assignments for trial in await world.trials()} == {
            10: {"x": "1"},
            25: {"x": "2", "extra": "5"},
            26: {"x": "2", "extra": "6"},
        }

    async def test_the_front_has_only_trials_known_to_be_within_the_constraints(self, world):
        # A trial's value is its loss, its speed and its size. The size starts out small.
        script = (
            'set -- $1; echo "loss=$1 speed=$2"; [ -z "$3" ] || { echo size=0; echo "size=$3"; }'
        )
        objective = {
            "type": "minimize",
            "objectiveMetricName": "loss",
            "additionalObjectives": [{"type": "maximize", "objectiveMetricName": "speed"}],
            "constraints": [{"metricName": "size", "max": 5}],
        }
        values = ["2 1 5", "3 7 1", "1 9 6", "0 9"]
        job = batch_job(container(script, X))

        ended = await world.run(experiment(job, values, objective=objective, parallelTrialCount=4))

        status = status_of(ended)
        front = status["paretoOptimalTrials"]
        assert [best["parameterAssignments"][0]["value"] for best in front] == values[:2]
        assert status["currentOptimalTrial"] == front[0]
        assert (status["trialsParetoOptimal"], status["trialsOutsideConstraints"]) == (2, 1)
        ends = {trial.assignments["x"]: outcome(trial.object) for trial in await world.trials()}
        assert ends["1 9 6"][0] == "Succeeded" and "above its max of 5" in ends["1 9 6"][2]
        assert ends["0 9"][0] == "MetricsUnavailable" and '"size" was not found' in ends["0 9"][2]

    async def test_initial_trials_come_first_and_borrowed_ones_do_not_count(self, world):
        job = batch_job(container('echo "loss=$1"', X))
        search = {"algorithm": algorithm("auto"), "parameters": [RANGE]}
        await world.run(
            experiment(job, name="earlier", initialTrials=initial(1, 60), maxTrialCount=2, **search)
        )
        later = experiment(
            job,
            name="later",
            initialTrials=initial(70, "5e1"),
            warmStart={"experiments": ["earlier", "absent"]},
            maxTrialCount=3,
            **search | {"parameters": [RANGE | {"feasibleSpace": {"min": "2", "max": "99"}}]},
        )

        status = status_of(await world.run(later))

        own = [trial for trial in await world.trials() if trial.name.startswith("later")]
        assert [trial.assignments["x"] for trial in own[:2]] == ["70", "50"]
        assert status["trials"] == len({trial.score for trial in own}) == 3
        assert float(status["currentOptimalTrial"]["objectiveValue"]) == min(t.score for t in own)
        assert status["borrowedTrials"] == {"earlier": 2, "absent": 0}
        (warning,) = status["warnings"]
        assert warning.startswith('spec.warmStart: there is no Experiment "absent"')

    async def test_an_import_is_awaited_steers_the_search_and_is_kept(self, world):
        search = {"algorithm": algorithm("auto"), "parameters": [RANGE], "parallelTrialCount": 1}
        warm_start = {"imports": [{"name": "trials.csv", "configMapName": "earlier"}]}
        job = batch_job(container('echo "loss=$1"', X))
        obj = await world.create(experiment(job, warmStart=warm_start, maxTrialCount=1, **search))
        waiting = await world.until_condition(obj, "Waiting", "SuggestionUnavailable")
        data = {"trials.csv": "x,loss\n50,3.5\n37,1.0\n20,2\n"}
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "earlier"}}
        await world.create({**config_map, "data": data})

        status = status_of(await world.ended(obj))

        assert f"{world.namespace}/earlier does not exist" in waiting["message"]
        assert status["borrowedTrials"] == {"trials.csv": 3} and "warnings" not in status
        assert (await world.first_trial()).assignments == {"x": "37"}
        (kept,) = (await stored_priors.load(world.cluster, obj)).values()
        assert [trial.values["loss"] for trial in kept.prior.trials] == [3.5, 1, 2]

    async def test_a_listed_value_is_as_many_arguments_as_in_katib(self, world):
        counts = {"--fast": 1, "": 0, "64 32": 2, "a;b": 1}
        counter = container("", command=["awk", 'BEGIN { print "loss=" (ARGC - 1) }', X])

        await world.run(experiment(batch_job(counter), list(counts)))

        assert {t.assignments["x"]: t.score for t in await world.trials()} == counts
