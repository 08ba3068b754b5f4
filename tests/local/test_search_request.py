"""What the controller tells the search of the user's values and of the time."""

import pytest

from katib_api.results.trial_state import TrialState
from katib_controller.suggestion import wire
from katib_suggestion import server
from tests.scenarios.manifests import X, algorithm, bare_pod, container, experiment


@pytest.fixture
def sent():
    return []


@pytest.fixture
def suggestions(monkeypatch, sent):
    suggest = server._Search.Suggest

    def recording(self, request, context):
        sent.append(request)
        return suggest(self, request, context)

    monkeypatch.setattr(server._Search, "Suggest", recording)
    with server.serve() as service:
        yield service


async def test_a_request_has_the_initial_trials_and_the_time_used(world, sent):
    # The status counts time in whole seconds.
    job = bare_pod(container('sleep 1; echo "loss=$1"', X))
    initial = [{"parameterAssignments": [{"name": "x", "value": "2"}]}]
    search = {"algorithm": algorithm("auto"), "parallelTrialCount": 1, "initialTrials": initial}
    await world.run(experiment(job, "12", activeDeadlineSeconds=900, **search))

    [point] = sent[-1].initial_points
    assert [(each.name, each.value) for each in point.assignments] == [("x", "2")]
    assert 0 < sent[-1].elapsed_seconds < sent[-1].deadline_seconds == 900

    trial = (await world.first_trial()).object
    times = {"runStartTime": "2024-01-31T12:10:00Z", "earlierRunSeconds": 90}
    resumed = TrialState.of(trial | {"status": trial["status"] | times})
    assert wire.trial_message(resumed, "loss").status.start_time == "2024-01-31T12:08:30Z"
