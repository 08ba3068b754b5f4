import pytest

from katib_api.config.reader import Config, load_config
from katib_api.files.documents import UnreadableFile
from katib_api.jobs.registry import FRAMEWORKS

HEADER = "apiVersion: config.kubeflow.org/v1beta1\nkind: KatibConfig\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "katib-config.yaml"
        path.write_text(text)
        return load_config(path)

    return load


def resources(listed):
    return f"{HEADER}init:\n  controller:\n    trialResources: {listed}\n"


@pytest.mark.parametrize("text", [HEADER, f"{HEADER}init:\n", resources("[]")])
def test_defaults(load, text):
    assert load(text) == Config()
    assert {kind for _, kind in Config().trial_resources} == {"Job", "Pod", *FRAMEWORKS}


def test_trial_resources(load):
    config = load(resources("[Workflow.v1alpha1.argoproj.io, Job.v1.batch, Pod.v1., Pod.v1]"))
    assert config.trial_resources == (
        ("argoproj.io/v1alpha1", "Workflow"),
        ("batch/v1", "Job"),
        ("v1", "Pod"),
    )


def test_what_has_no_effect_is_named_with_its_line(load):
    text = f"""{HEADER}\
init:
  certGenerator: {{enable: true}}
  controller:
    trialResource: [Job.v1.batch]
runtime:
  metricsCollectors:
    - {{kind: StdOut, image: mine}}
"""
    webhooks, misspelt, collector = load(text).warnings
    assert ":4: warning: init.certGenerator: has no effect" in webhooks
    assert 'Did you mean "trialResources"?' in misspelt
    assert ":9: warning: runtime.metricsCollectors[0].image: has no effect" in collector


def test_katibs_images_give_way_to_the_built_ins_and_others_are_plugins(load):
    text = f"""{HEADER}\
init:
  controller: {{metricsAddr: ":9090"}}
runtime:
  metricsCollectors:
    - kind: TensorFlowEvent
      image: ghcr.io/kubeflow/katib/tfevent-metrics-collector:v0.19.0
      resources: {{limits: {{memory: 1Gi}}}}
  suggestions:
    - {{algorithmName: random, image: docker.io/kubeflowkatib/suggestion-hyperopt:v0.16.0}}
    - algorithmName: pbt
      image: ghcr.io/kubeflow/katib/suggestion-pbt:v0.19.0
      persistentVolumeClaimSpec: {{accessModes: [ReadWriteMany]}}
    - {{algorithmName: darts, image: ghcr.io/kubeflow/katib/suggestion-darts:v0.19.0}}
    - {{algorithmName: tpe, image: team/tpe, env: [{{name: THREADS, value: 2}}]}}
    - {{algorithmName: remote, endpoint: "search.team:6789"}}
  earlyStoppings:
    - {{algorithmName: medianstop, image: ghcr.io/kubeflow/katib/earlystopping-medianstop}}
"""
    config = load(text)

    runtime = config.runtime
    assert (config.warnings, config.metrics_port) == ((), 9090)
    assert (list(runtime.suggestions), runtime.early_stoppings) == (["darts", "tpe", "remote"], {})
    assert runtime.suggestions["tpe"].container["env"] == [{"name": "THREADS", "value": "2"}]
    assert runtime.storage["pbt"].claim_spec == {"accessModes": ["ReadWriteMany"]}
    assert runtime.sidecar_resources == {"TensorFlowEvent": {"limits": {"memory": "1Gi"}}}


def plugin(entry):
    return f"{HEADER}runtime:\n  suggestions:\n    - {entry}\n"


def test_of_two_entries_for_one_name_the_later_counts(load):
    config = load(plugin("{algorithmName: tpe, image: mine}\n    - {algorithmName: tpe}"))

    (warning,) = config.warnings
    assert config.runtime.suggestions == {}
    assert ":5: warning: runtime.suggestions[0]: has no effect, because a later entry" in warning


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (plugin("{algorithmName: a}"), r":5: .*suggestions\[0\].image: is missing"),
        (plugin("{image: a}"), "algorithmName: is missing"),
        (plugin("{algorithmName: a, endpoint: 'http://a:1'}"), "no scheme"),
        (plugin("{algorithmName: a, endpoint: 'a:1', image: a}"), "one of the two"),
        (plugin("{algorithmName: a, image: a, command: python a.py}"), "must be a list"),
        (plugin("{algorithmName: [a], image: a}"), "must be text"),
        (plugin("random"), "must be a mapping"),
        (f"{HEADER}init: {{controller: {{healthzAddr: localhost}}}}", "names no port"),
        (resources("[TFJob]"), r":5: .*trialResources\[0\].*Write it like TFJob.v1.kubeflow.org"),
        (resources("[kubeflow.org/v1/TFJob]"), "not a kind, a version and a group"),
        (resources("Job.v1.batch"), "must be a list"),
        (f"{HEADER}init: [a]", ":3: .*must be a mapping"),
        ("kind: KATIBCONFIG", "Write kind: KatibConfig"),
        (plugin("{algorithmName: a, endpoint: 'a:67890'}"), "not an address"),
        ("kind: ConfigMap", "KatibConfig itself"),
        (f"{HEADER}---\n{HEADER}", ":4: .*second object"),
        ("", "Write a KatibConfig"),
    ],
)
def test_mistakes(load, text, words):
    with pytest.raises(UnreadableFile, match=words):
        load(text)
