"""The form edits a document, and keeps what it has no field for."""

import pytest

from katib_api.jobs.registry import pod_templates
from katib_api.validation import check_experiment
from katib_ui import drafts, form
from tests.scenarios.manifests import experiment, replica, tfjob
from tests.ui.odd_state import trade_off

STARTS = [drafts.BLANK, *(path.read_text() for path in drafts.examples().values())]


def edited(document, **fields):
    shown = form.form_of(document)
    shown.fields |= fields
    return form.apply(shown, document)


@pytest.mark.parametrize("text", STARTS, ids=["blank", *drafts.examples()])
def test_an_untouched_form_changes_nothing_and_any_kind_of_job_is_valid(text):
    document = drafts.read(text).content
    assert edited(document) == document

    for kind in ("Job", "TFJob", "PyTorchJob"):
        changed = edited(document, kind=kind, workers="3", gpus="1")
        assert check_experiment(changed).errors == []
        (pods,) = pod_templates(changed["spec"]["trialTemplate"]["trialSpec"])
        assert pods.replicas == (1 if kind == "Job" else 3)
        assert form.form_of(changed).fields["command"] == form.form_of(document).fields["command"]


def test_fields_are_written_in_the_types_that_the_api_wants():
    blank = drafts.read(drafts.BLANK).content
    fields = {"goal": "1e-3", "maxFailedTrialCount": "0", "maxTrialCount": "", "metrics": "a, b"}
    fields["algorithm"] = "tpe"

    changed = edited(blank, **fields, settings="gamma=0.3", collector="File", collectorPath="/o/m")

    spec = changed["spec"]
    assert (spec["objective"]["goal"], spec["maxFailedTrialCount"]) == (0.001, 0)
    assert "maxTrialCount" not in spec
    assert spec["objective"]["additionalMetricNames"] == ["a", "b"]
    assert spec["algorithm"]["algorithmSettings"] == [{"name": "gamma", "value": "0.3"}]
    assert check_experiment(changed).value.spec.metrics_collector_spec.metrics_file == "/o/m"


def test_a_list_keeps_its_odd_values_when_another_is_added():
    values = ["a,b", "it's", " padded", "", "c\\d", "two words"]
    document = experiment("true", values)
    shown = form.form_of(document)
    shown.parameters[0]["list"] += ", don't"

    (parameter,) = form.apply(shown, document)["spec"]["parameters"]

    assert parameter["feasibleSpace"]["list"] == [*values, "don't"]


def test_a_clone_keeps_its_conditions_objectives_and_head_start_through_the_form():
    original = trade_off()[0]
    original["spec"]["parameters"][1]["default"] = ""

    assert edited(drafts.clone(original, set()), name="other")["spec"] == original["spec"]


def test_conditions_objectives_and_constraints_can_be_edited():
    document = trade_off()[0]
    shown = form.form_of(document)
    shown.fields["objectives"] += ", minimize wall time"
    shown.fields["constraints"] += ", top-1>=0.9, memory >= 2"
    shown.fields["warmStart"] = ""
    shown.parameters[1]["parentValues"] += ", adam"

    spec = form.apply(shown, document)["spec"]

    assert spec["objective"]["additionalObjectives"] == [
        {"type": "maximize", "objectiveMetricName": "speed"},
        {"type": "minimize", "objectiveMetricName": "wall time"},
    ]
    assert spec["objective"]["constraints"] == [
        {"metricName": "memory", "min": 2, "max": 8},
        {"metricName": "top-1", "min": 0.9},
    ]
    assert spec["parameters"][1]["when"] == {"parameter": "x", "values": ["sgd", "adam"]}
    assert "warmStart" not in spec
    shown.parameters[1]["parent"] = ""
    assert not form.apply(shown, document)["spec"]["parameters"][1].keys() & {"when", "default"}


def test_a_job_with_several_kinds_of_pod_is_left_alone():
    document = experiment(tfjob(Chief=replica("a"), Worker=replica("b")))

    changed = edited(document, name="renamed", command="c")

    assert changed == {**document, "metadata": {"name": "renamed"}}


def test_each_problem_lands_beside_its_field():
    blank = drafts.read(drafts.BLANK).content
    broken = edited(
        blank, name="No", metric="", parallelTrialCount="x", settings="gama=1", image=""
    )

    errors = check_experiment(broken).errors

    places = {form.field_at(problem.path, broken) for problem in errors}
    assert places == {"name", "metric", "parallelTrialCount", "settings", "image"}


def test_a_clone_has_a_free_name_and_is_not_stopped():
    original = experiment("true", name="search-2", stop=True, suspend=True)
    original |= {"status": {"trials": 1}, "metadata": {"name": "search-2", "uid": "u"}}

    assert drafts.clone(original, {"search-3"}) == experiment("true", name="search-4")


def test_a_new_experiment_stops_early_and_can_be_made_resumable():
    blank = drafts.read(drafts.BLANK).content

    resumable = edited(blank, resumable="true")

    spec = check_experiment(resumable).value.spec
    assert (spec.early_stopping.algorithm_name, spec.trial_template.resumable) == ("auto", True)
    assert form.form_of(resumable).fields["resumable"] == "true"
    assert edited(resumable, resumable="") == blank


@pytest.mark.parametrize(("chosen", "expected"), [("auto", {"algorithmName": "auto"}), ("", None)])
def test_another_early_stopping_drops_the_settings_of_the_old_one(chosen, expected):
    settings = [{"name": "min_resource", "value": "2"}]
    stopping = {"algorithmName": "asha", "algorithmSettings": settings}

    changed = edited(experiment("true", earlyStopping=stopping), earlyStopping=chosen)

    assert changed["spec"].get("earlyStopping") == expected
