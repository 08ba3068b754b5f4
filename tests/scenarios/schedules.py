"""Algorithms whose trials build on earlier ones."""

from collections import Counter

from katib_api.kube.objects import labels_of
from katib_api.models import labels
from tests.scenarios.manifests import X, algorithm, batch_job, container, experiment
from tests.scenarios.tuning import REPORT
from tests.scenarios.world import outcome

RANGE = {"name": "x", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "999"}}


class ScheduleScenarios:
    async def test_pbt_trial_starts_from_its_parents_checkpoints(self, world):
        # The loss is the sum of the values of the trial and of all its ancestors.
        script = (
            "umask 077; mkdir -p /ckpt/last; sum=$(( $(cat /ckpt/last/sum || echo 0) + $1 )); "
            'echo $sum > /ckpt/last/sum; echo "loss=$sum"'
        )
        pbt = algorithm(
            "pbt", suggestion_trial_dir="/ckpt", n_population=5, truncation_threshold=0.2
        )
        job = batch_job(container(script, X))

        await world.run(
            experiment(
                job, algorithm=pbt, parameters=[RANGE], maxTrialCount=8, parallelTrialCount=5
            )
        )

        trials = {trial.name: trial for trial in await world.trials()}
        parents = {name: labels_of(t.object).get(labels.PBT_PARENT) for name, t in trials.items()}
        assert [bool(parent) for parent in parents.values()] == [False] * 5 + [True] * 3
        for name, trial in trials.items():
            inherited = trials[parents[name]].score if parents[name] else 0
            assert trial.score == inherited + int(trial.assignments["x"])

    async def test_hyperband_promotes_the_best_and_ends_with_its_brackets(self, world):
        job = batch_job(container(REPORT, X, "${trialParameters.epochs}"))
        references = [{"name": name, "reference": name} for name in ("x", "epochs")]
        obj = experiment(
            job,
            algorithm=algorithm("hyperband", resource_name="epochs", r_l=2, eta=2),
            parameters=[RANGE, RANGE | {"name": "epochs"}],
            template={"trialParameters": references},
            maxTrialCount=None,
            parallelTrialCount=2,
        )

        ended = await world.run(obj)

        assert outcome(ended)[:2] == ("Succeeded", "ExperimentSuggestionEndReached")
        trials = await world.trials()
        assert Counter(trial.assignments["epochs"] for trial in trials) == {"1": 2, "2": 3}
        short = [t for t in trials if t.assignments["epochs"] == "1"]
        promoted = min(short, key=lambda trial: trial.score).assignments["x"]
        assert {"x": promoted, "epochs": "2"} in [trial.assignments for trial in trials]
