"""The schedulers name each trial's parent, and keepBest knows in time which those may be."""

from random import Random

import pytest

from katib_api.algorithms.parents import PastTrial, parent_in, possible_parents
from katib_api.validation import check_experiment
from tests.scenarios.manifests import algorithm, experiment
from tests.scenarios.schedules import RANGE
from tests.suggestion.study import SETTINGS, finish, integer, label, values

SPACE = [integer("x", "1", "999"), integer("epochs", "1", "999")]
SCHEDULES = {
    "hyperband": {"resource_name": "epochs", "r_l": 9},
    "pbt": SETTINGS["pbt"] | {"n_population": 5, "truncation_threshold": 0.4},
}


def spec_of(name):
    obj = experiment("true", algorithm=algorithm(name, **SCHEDULES[name]))
    obj["spec"]["parameters"] = [RANGE, RANGE | {"name": "epochs"}]
    obj["spec"]["trialTemplate"]["resumable"] = True
    obj["spec"]["trialTemplate"]["trialParameters"].append({"name": "e", "reference": "epochs"})
    trainer = obj["spec"]["trialTemplate"]["trialSpec"]["spec"]["tfReplicaSpecs"]["Worker"]
    trainer["template"]["spec"]["containers"][0]["command"].append("${trialParameters.e}")
    return check_experiment(obj).value.spec


def past(trial):
    scores = [float(metric.value) for metric in trial.status.observation.metrics]
    is_stopped = trial.status.condition == trial.status.EARLYSTOPPED
    return PastTrial(trial.name, trial.spec.labels, (is_stopped, scores[0]) if scores else None)


@pytest.mark.parametrize("duplicates", [False, True])
def test_a_promotion_names_the_trial_that_it_repeats(new_study, duplicates):
    space = [integer("x", "1", "2" if duplicates else "999"), SPACE[1]]
    study = new_study("hyperband", space, **SCHEDULES["hyperband"])
    study.features = {"allow_duplicates": duplicates}
    study.run_to_end(lambda trial: values(trial)["x"], parallel=2)

    by_name = {trial.name: trial for trial in study.trials}
    pairs = [(by_name[label(t, "parent")], t) for t in study.trials if label(t, "parent")]
    assert len({parent.name for parent, _ in pairs}) == len(pairs) == 5
    for parent, child in pairs:
        assert values(parent)["x"] == values(child)["x"]
        assert int(values(parent)["epochs"]) * 3 == int(values(child)["epochs"])


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("seed", range(12))
def test_no_trial_is_chosen_after_it_was_given_up(new_study, name, seed):
    rng, spec = Random(seed), spec_of(name)
    study = new_study(name, SPACE, **SCHEDULES[name], random_state=seed)
    budget = study.experiment.spec.max_trial_count = rng.choice((11, 30, 60))
    parallel, failures, given_up = rng.choice((1, 3, 9)), rng.choice((0, 0.2, 0.6)), set()

    def end_one():
        # The newest most often, so that some members fall far behind.
        trial = rng.choice([*study.running, *study.running[-1:] * 3])
        finish(trial, None if rng.random() < failures else rng.randint(0, 20))
        if trial.status.observation.metrics and rng.random() < 0.1:
            trial.status.condition = trial.status.EARLYSTOPPED
        kept = possible_parents(spec, list(map(past, study.trials)))
        given_up.update({t.name for t in study.trials} - {t.name for t in study.running} - kept)

    while len(study.trials) < budget:
        room = min(parallel - len(study.running), budget - len(study.trials))
        points = study.ask(room) if room else []
        # Trials end while the algorithm works.
        while study.running and (not points or rng.random() < 0.4):
            end_one()
            if not points:
                break
        for point in points:
            assert parent_in(point.labels) not in given_up
            study.record(point, condition="RUNNING")

    assert given_up or budget == 11
