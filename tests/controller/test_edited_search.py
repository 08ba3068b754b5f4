"""What an edit does to the values that were suggested before it."""

from katib_api.models.labels import TRIAL_NUMBER
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.results.trial_index import TrialIndex
from katib_api.validation import check_experiment
from katib_controller.config.experiment_specs import search_digest
from katib_controller.suggestion.edited_search import (
    due_initial_trials,
    follow_edit,
    unstarted_outside_space,
)
from tests.scenarios.features import initial
from tests.scenarios.manifests import experiment


def trial(number, x, **status):
    metadata = {
        "name": f"t{number}",
        "uid": str(number),
        "annotations": {TRIAL_NUMBER: str(number)},
    }
    return {"metadata": metadata, "spec": initial(x)[0], "status": status}


def test_only_what_has_not_started_and_is_outside_the_space_is_dropped():
    obj = experiment("echo $1", list("bdeg"), initialTrials=initial("g", "b", "e", "d"))
    spec = check_experiment(obj).value.spec
    trials = TrialIndex(
        [trial(1, "a", runStartTime="2024-01-01T00:00:00Z"), trial(2, "b"), trial(3, "c")]
    )
    records = [
        TrialAssignment(name=x, number=number, **initial(x)[0])
        for number, x in enumerate("df", start=4)
    ]
    status = SuggestionStatus(
        search_digest="earlier", suggestion_count=5, space_size=5, suggestions=records
    )

    def due():
        return [t.parameter_assignments[0].value for t in due_initial_trials(status, spec, trials)]

    follow_edit(status, spec, search_digest(spec), trials, generation=2)

    assert [record.name for record in status.suggestions] == ["d"]
    assert [found.name for found in unstarted_outside_space(status, spec, trials)] == ["t3"]
    assert (status.space_size, due()) == (None, ["g", "e"])
    status.suggestion_count += 1
    follow_edit(status, spec, search_digest(spec), trials, generation=3)
    assert due() == ["e"]
