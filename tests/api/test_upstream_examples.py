"""Katib's and the training operator's own example files."""

from katib_api.conversion import convert
from katib_api.files.documents import load_documents
from katib_api.validation import NO_PLUGINS, PluginNames, check_object
from tests.api.samples import dotted, upstream_files

NAS = ["nas_darts-cpu", "nas_darts-gpu", "nas_enas-cpu", "nas_enas-gpu"]


def examples():
    return {path.stem: load_documents(path)[0].content for path in upstream_files()}


def refused(plugins):
    errors = {name: check_object(raw, plugins).errors for name, raw in examples().items()}
    return {name: dotted(found) for name, found in errors.items() if found}


def test_only_architecture_search_needs_a_plugin():
    assert refused(NO_PLUGINS) == {name: ["spec.algorithm.algorithmName"] for name in NAS}
    assert refused(PluginNames(("enas", "darts"))) == {}


def test_tekton_example_is_warned_that_its_value_reaches_no_job():
    warnings = check_object(examples()["tekton_pipeline-run"]).warnings

    assert any("never uses ${trialParameters.learningRate}" in w.message for w in warnings)


def test_the_old_ones_convert_to_files_with_no_problem():
    old = [result for result in map(convert, examples().values()) if result.age]
    assert [check_object(result.content).problems for result in old] == [[], [], []]
