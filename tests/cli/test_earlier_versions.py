"""Every state folder that an earlier version left opens whole. See tests/fixtures."""

import json
import sys

import pytest

from katib_api.models import labels
from tests.fixtures.stored import (
    FULL_GENERATIONS,
    GENERATIONS,
    experiment_in,
    holds,
    objects_in,
    python_in,
    recorded,
    recorded_objects,
    unpack_state,
)

ENDINGS = {"Succeeded", "Failed", "MetricsUnavailable", "EarlyStopped", "Killed"}
in_full_generations = pytest.mark.parametrize(
    "generation", FULL_GENERATIONS, ids=lambda folder: folder.name, indirect=True
)


@pytest.fixture(params=GENERATIONS, ids=lambda folder: folder.name)
def generation(request, katib):
    unpack_state(request.param, katib.folder)
    return request.param


def test_finished_experiment_is_whole_and_stays_finished(katib, generation):
    then = recorded(generation, "state")
    trials = {t["spec"]["parameterAssignments"][0]["value"]: t for t in then["items"][1:]}
    conditions = [c for trial in trials.values() for c in trial["status"]["conditions"]]
    assert {c["type"] for c in conditions if c["status"] == "True"} >= ENDINGS

    assert "out of memory" in katib("logs", trials["fails"]["metadata"]["name"]).stdout
    assert "loss = 1.1\n" in katib("run", "finished.yaml").stdout
    holds(experiment_in(katib, "finished"), then)


def test_interrupted_experiment_resumes_to_the_right_result(katib, generation):
    (katib.folder / "resumed").touch()

    resumed = katib("run", "interrupted.yaml", "-o", "json")

    experiment, *trials = json.loads(resumed.stdout)["items"]
    assert "keeps the scoring rule" in resumed.stderr
    values = [trial["spec"]["parameterAssignments"][0]["value"] for trial in trials]
    assert experiment["status"]["trialsSucceeded"] == 3 and sorted(values) == ["1", "2", "3"]
    assert [trial["status"]["objectiveValue"] for trial in trials] == values
    assert not any("scoringRule" in trial["spec"] for trial in trials), "it keeps the first rule"
    starts = (katib.folder / "starts").read_text().split()
    own = katib.folder.glob(".katib/trials/*/*/work/starts")
    starts += [value for file in own for value in file.read_text().split()[len(starts) :]]
    assert sorted(starts) == sorted(values)


@in_full_generations
async def test_every_object_is_whole(katib, generation):
    holds(await objects_in(katib.folder), recorded_objects(generation))


@in_full_generations
def test_a_search_with_every_feature_resumes_to_the_right_front(katib, generation):
    (katib.folder / "resumed").touch()

    experiment, *trials = json.loads(katib("run", "features.yaml", "-o", "json").stdout)["items"]

    status = experiment["status"]
    assert [t["status"]["objectiveValue"] for t in trials] == ["10", "25", "26", "30", "40"]
    assert [t["metadata"]["name"] for t in trials[:3]] == trial_names(generation, "features")
    assert [best["objectiveValue"] for best in status["paretoOptimalTrials"]] == ["25", "26", "40"]
    assert (status["trialsOutsideConstraints"], status["borrowedTrials"]) == (1, {"finished": 3})


@in_full_generations
def test_the_same_call_to_tune_gives_the_results_that_it_had(katib, generation):
    names, parameters, values = tuned(katib, "command")

    assert names == trial_names(generation, "command")
    assert sorted(zip(parameters, values, strict=True)) == [("{'x': 1}", 1), ("{'x': 2}", 2)]


@in_full_generations
@pytest.mark.parametrize("call", [["get", "function"], ["function"]], ids=["get", "tune"])
def test_the_search_of_a_function_goes_on(katib, generation, call):
    python = "python:{}.{}-slim".format(*sys.version_info)
    if call == ["function"] and python not in json.dumps(recorded_objects(generation)):
        pytest.skip("under another Python, it counts as another function")
    (katib.folder / "resumed").touch()

    names, parameters, values = tuned(katib, *call)

    assert names[:2] == trial_names(generation, "function")
    assert parameters[:2] == ["{'layers': (1, 2), 'depth': 2}", "{'layers': None}"]
    assert values == [5, 5, 4]


def tuned(katib, *arguments):
    printed = katib.finish(python_in(katib, *arguments), expect=0).stdout
    return map(list, zip(*json.loads(printed), strict=True))


def trial_names(generation, experiment):
    numbers = {
        obj["metadata"]["name"]: int(obj["metadata"]["annotations"][labels.TRIAL_NUMBER])
        for obj in recorded_objects(generation)
        if obj["kind"] == "Trial" and obj["metadata"]["labels"][labels.EXPERIMENT] == experiment
    }
    return sorted(numbers, key=numbers.get)
