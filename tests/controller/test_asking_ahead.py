"""When values are asked for before they are needed, and what becomes of them."""

import pytest

from katib_api.models.experiment import ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.results.trial_index import TrialIndex
from katib_api.validation import PluginNames, check_experiment
from katib_controller.config.experiment_specs import search_digest
from katib_controller.experiment.asking_ahead import may_ask_ahead
from katib_controller.experiment.decision import decide
from katib_controller.suggestion.edited_search import follow_edit
from tests.controller.builders import later
from tests.controller.test_experiment import trial
from tests.scenarios.features import initial
from tests.scenarios.manifests import algorithm, experiment


def spec_of(**fields):
    obj = experiment("echo $1", list("ab"), **{"maxTrialCount": None} | fields)
    return check_experiment(obj, PluginNames({"mine"}, {"mine"})).value.spec


@pytest.mark.parametrize(
    ("finished", "seconds", "records", "budget", "asked_for"),
    [
        (5, 1, 0, None, 2 + 5),
        (50, 0, 0, None, 2 + 20),
        (5, 0, 0, 9, 2 + 1),
        (5, 0, 1, 9, 1 + 1),
        (5, 0, 2, None, 0),
        (5, 2, 0, None, 2),
        (0, 0, 0, None, 2),
    ],
)
def test_as_many_are_asked_for_as_short_trials_have_just_used(
    finished, seconds, records, budget, asked_for
):
    spec = spec_of(parallelTrialCount=3, maxTrialCount=budget)
    trials = TrialIndex(trial(n, word) for n, word in enumerate(["1"] * finished + ["run"], 1))
    suggestion = SuggestionStatus(
        suggestion_count=len(trials) + records,
        suggestions=[TrialAssignment(name=f"r{n}") for n in range(records)],
    )

    decision = decide(
        spec, ExperimentStatus(), trials, suggestion, later(seconds), may_ask_ahead=True
    )

    assert decision.requests - suggestion.suggestion_count == asked_for


@pytest.mark.parametrize(
    ("search", "stopping", "plugins", "is_allowed"),
    [
        ("random", "medianstop", (), True),
        ("grid", None, (), True),
        ("auto", None, (), False),
        ("tpe", None, (), False),
        ("mine", None, ("mine",), False),
        ("random", None, ("random",), False),
        ("random", "mine", ("mine",), False),
    ],
)
def test_nothing_that_may_learn_from_results_is_asked_ahead(search, stopping, plugins, is_allowed):
    stopper = algorithm(stopping) if stopping else None
    spec = spec_of(algorithm=algorithm(search), earlyStopping=stopper)

    assert may_ask_ahead(spec, PluginNames(plugins, plugins)) is is_allowed


def test_an_edited_search_does_not_first_run_what_was_asked_for_ahead():
    spec = spec_of(parallelTrialCount=2)
    records = [TrialAssignment(name=f"r{n}", number=n, **initial("a")[0]) for n in (1, 2, 3)]
    status = SuggestionStatus(search_digest="earlier", suggestion_count=3, suggestions=records)

    follow_edit(status, spec, search_digest(spec), TrialIndex(), generation=2)

    assert (status.suggestions, status.suggested_before_edit) == ([], 3)
