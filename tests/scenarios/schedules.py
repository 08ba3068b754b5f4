"""Algorithms whose trials build on earlier ones."""

from collections import Counter

import pytest

from katib_api.kube.objects import labels_of, status_of
from katib_api.models import labels
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    algorithm,
    batch_job,
    container,
    experiment,
    tfjob,
)
from tests.scenarios.tuning import REPORT
from tests.scenarios.world import outcome
from tests.waiting import eventually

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


# Trains until it has $2 epochs, and lists each in its folder with the trial that ran it. The loss
# is lowest in the second epoch, and afterwards ranks the values of $1 the other way round.
OVERFITS = """
cd "$KATIB_TRIAL_DIR"; touch epochs; epoch=$(wc -l < epochs); start=$epoch
while [ $epoch -lt $2 ]; do
  epoch=$((epoch + 1)); echo "$3" >> epochs
  case $epoch in 1) loss=$(($1 + 1000));; 2) loss=$1;; *) loss=$((9000 - $1 + epoch));; esac
  echo "loss=$loss"
done
echo "trained=$((epoch - start))"
"""


def hyperband(r_l, eta, **spec):
    job = batch_job(container(OVERFITS, X, "${trialParameters.epochs}", "${trialParameters.name}"))
    references = [{"name": name, "reference": name} for name in ("x", "epochs")]
    references.append({"name": "name", "reference": "${trialSpec.Name}"})
    obj = experiment(
        job,
        algorithm=algorithm("hyperband", resource_name="epochs", r_l=r_l, eta=eta),
        parameters=[RANGE, RANGE | {"name": "epochs"}],
        template={"trialParameters": references, "resumable": True},
        maxTrialCount=None,
        parallelTrialCount=6,
        **spec,
    )
    obj["spec"]["objective"]["additionalMetricNames"] = ["trained"]
    return obj


def epochs_trained(trials):
    return sum(int(m["latest"]) for t in trials for m in t.metrics if m["name"] == "trained")


async def until_kept(world, count):
    """The Trials that keep their files, once those of all others are gone."""

    async def look():
        kept = [t for t in await world.trials() if "pruneTime" not in status_of(t.object)]
        return kept if len(kept) == count else None

    return await eventually(look, world.patience, interval=0.1)


class ContinuingScenarios:
    """Needs the fixtures `artifacts`, a store, and `folders`, which gives each trial's folder."""

    async def test_promotions_go_on_from_their_parents_and_the_best_keep_their_files(
        self, world, artifacts, folders
    ):
        world.patience *= 2  # For 22 trials, of which some wait for others.
        ended = await world.run(hyperband(9, 3, artifacts=artifacts | {"keepBest": 6}))

        trials = await world.trials()
        assert sum(int(trial.assignments["epochs"]) for trial in trials) == 78
        assert epochs_trained(trials) == 69
        # Each scores what it would have from scratch, though its second epoch ran in a parent.
        for trial in trials:
            is_short = trial.assignments["epochs"] == "1"
            assert trial.score == int(trial.assignments["x"]) + 1000 * is_short
        ranked = sorted(trials, key=lambda t: (-int(t.assignments["epochs"]), t.score))
        assert status_of(ended)["currentOptimalTrial"]["bestTrialName"] == ranked[0].name

        kept = {trial.name for trial in await until_kept(world, 6)}
        assert kept == {trial.name for trial in ranked[:6]}
        by_name = {trial.name: trial for trial in trials}

        def lineage(trial):
            parent = by_name.get(labels_of(trial.object).get(labels.HYPERBAND_PARENT))
            earlier = lineage(parent) if parent else []
            return earlier + [trial.name] * (int(trial.assignments["epochs"]) - len(earlier))

        for trial in await world.trials():
            if trial.name in kept:
                assert (folders(trial) / "epochs").read_text().split() == lineage(trial)
            else:
                assert status_of(trial.object)["files"]["state"] == "Pruned"
                assert not folders(trial).exists()

    async def test_paused_tfjob_has_no_pod_and_goes_on_from_its_checkpoint(self, world, artifacts):
        # 1 leads by far, and fails once the others are paused. Then 5 is the best hope.
        script = f"""
        cd "$KATIB_TRIAL_DIR"; epoch=$(cat epoch || echo 0); start=$epoch
        while [ $epoch -lt 16 ]; do
          epoch=$((epoch + 1)); echo $epoch > epoch; echo "loss=$(($1 * (100 + 800 / epoch)))"
          case $1/$epoch in 1/12) {AT_THE_GATE}; exit 1;; */12) {FOR_EVER};; esac
        done
        echo "trained=$((epoch - start))"
        """
        obj = experiment(
            tfjob(Worker=world.gated(container(script, X))),
            "159",
            template={"resumable": True, "retryLimit": 0},
            earlyStopping=algorithm("auto"),
            artifacts=artifacts,
        )
        obj["spec"]["objective"]["additionalMetricNames"] = ["trained"]
        obj = await world.create(obj)

        await world.until("Experiment", "search", lambda o: status_of(o).get("trialsPaused") == 2)
        (leader,) = await world.trials_with("1")
        await world.until_names("Pod", f"{leader.name}-worker-0")
        world.open_gate()
        ended = await world.ended(obj)

        winner, last = await world.trials_with("5", "9")
        assert (winner.state, winner.score, last.has_result) == ("Succeeded", 750, True)
        assert (epochs_trained([winner]), status_of(winner.object)["steps"]) == (4, 16)
        assert status_of(ended)["currentOptimalTrial"]["bestTrialName"] == winner.name

    async def test_resumable_pbt_needs_no_folder_of_its_own_and_no_store(self, world):
        script = (
            'cd "$KATIB_TRIAL_DIR"; umask 077; sum=$(( $(cat sum || echo 0) + $1 )); '
            'echo $sum > sum; echo "loss=$sum.$KATIB_PBT_GENERATION"'
        )
        obj = experiment(
            batch_job(container(script, X)),
            algorithm=algorithm("pbt", n_population=5, truncation_threshold=0.2),
            parameters=[RANGE],
            template={"resumable": True},
            maxTrialCount=7,
            parallelTrialCount=5,
        )

        await world.run(obj)

        trials = {trial.name: trial for trial in await world.trials()}
        parents = {name: labels_of(t.object).get(labels.PBT_PARENT) for name, t in trials.items()}
        assert sum(map(bool, parents.values())) == 2
        for name, trial in trials.items():
            inherited = trials[parents[name]].score + 0.1 if parents[name] else 0
            assert trial.score == pytest.approx(inherited + int(trial.assignments["x"]))
