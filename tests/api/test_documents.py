import json
from pathlib import Path

import pytest
import yaml

from katib_api.files.documents import MAX_BYTES, UnreadableFile, load_documents
from katib_api.models.problems import Problem
from katib_api.validation import check_experiment
from tests.api.samples import experiment, tfjob

SAMPLE = experiment({"metadata.annotations.note": "café 🙂"})
TEXT = yaml.safe_dump(SAMPLE, allow_unicode=True)

UNQUOTED = """\
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: 2024, labels: {version: 1.10}}
spec:
  maxTrialCount: 1_000
  objective: {type: minimize, objectiveMetricName: loss, goal: 1e-3}
  algorithm: {algorithmName: random, algorithmSettings: ~}
  parameters:
    - name: y
      parameterType: categorical
      feasibleSpace:
        list: [on, no, 010, 3.10, 1e-4, null, 12:30, 2024-01-01]
  trialTemplate:
    retain: yes
    trialParameters: [{name: y, reference: y}]
    trialSpec:
      apiVersion: kubeflow.org/v1
      kind: TFJob
      spec:
        tfReplicaSpecs:
          Worker:
            replicas: 2
            template:
              spec:
                volumes: [{name: script, configMap: {name: script, defaultMode: 0755}}]
                containers:
                  - name: tensorflow
                    image: trainer
                    command: [sleep, 1.50]
                    env: [{name: DEBUG, value: off}]
                    args:
                      - ${trialParameters.y}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(data):
        path = Path("search.yaml")
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return load_documents(path)

    return load


@pytest.mark.parametrize(
    "data",
    [
        *(TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("kind: Experiment", "kind:\tExperiment\t"),
        f"# empty\n---\n---\n{TEXT}---\n",
        json.dumps(SAMPLE, indent="\t"),
        json.dumps(SAMPLE, separators=(",", ":")),
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [SAMPLE]}),
    ],
    ids=lambda data: ascii(data[:20]),
)
def test_any_way_of_saving_gives_the_same_object(load, data):
    assert [document.content for document in load(data)] == [SAMPLE]


def test_several_documents_keep_their_own_lines(load):
    first, second = load(f"{TEXT}---\n\ufeff{yaml.safe_dump(tfjob())}")
    assert (first.content, second.content) == (SAMPLE, tfjob())
    assert second.locate(Problem(("kind",), "", "")) == TEXT.count("\n") + 3


def test_text_stays_as_typed_and_the_rest_is_typed_as_by_kubectl(load):
    raw = load(UNQUOTED)[0].content
    spec = raw["spec"]
    worker = spec["trialTemplate"]["trialSpec"]["spec"]["tfReplicaSpecs"]["Worker"]
    pod = worker["template"]["spec"]
    assert raw["metadata"] == {"name": "2024", "labels": {"version": "1.10"}}
    assert spec["parameters"][0]["feasibleSpace"]["list"] == (
        ["on", "no", "010", "3.10", "1e-4", "null", "12:30", "2024-01-01"]
    )
    assert pod["containers"][0]["command"] == ["sleep", "1.50"]
    assert pod["containers"][0]["env"] == [{"name": "DEBUG", "value": "off"}]
    assert (spec["maxTrialCount"], spec["objective"]["goal"], worker["replicas"]) == (1000, 1e-3, 2)
    assert spec["trialTemplate"]["retain"] is True
    assert spec["algorithm"]["algorithmSettings"] is None
    assert pod["volumes"][0]["configMap"]["defaultMode"] == 0o755
    assert check_experiment(raw).problems == []


def test_an_unquoted_double_brace_is_reported_with_the_other_errors(load):
    text = UNQUOTED.replace("${trialParameters.y}", "{{trialParameters.y}}")
    (document,) = load(text.replace("    image: trainer\n", "    workingDir: /\n"))
    field = "spec.trialTemplate.trialSpec.spec.tfReplicaSpecs.Worker.template.spec.containers[0]"
    assert [document.describe(error) for error in check_experiment(document.content).errors] == [
        f'search.yaml:32: error: {field}.args[0]: the placeholder for "y" is not in the form that '
        "is filled in. Write ${trialParameters.y}.",
        f"search.yaml:27: error: {field}.image: is missing. Add image.",
    ]


def test_aliases_and_merges(load):
    text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc:\n  z: !!str 3\n  <<: [*a, *b]\n"
    assert load(text)[0].content["c"] == {"x": 1, "w": 2, "z": "3"}


def alias_tower(width, height):
    floors = (f"k{i}: &k{i} [{', '.join([f'*k{i - 1}'] * width)}]" for i in range(1, height))
    return "\n".join(["k0: &k0 x", *floors])


@pytest.mark.parametrize(
    ("data", "start"),
    [
        ("", "1: error: the file holds no object"),
        ("- a\n- b\n", "1: error: this is not a Kubernetes object"),
        ("spec:\n\tgoal: 1\n", "2: error: this line is indented with a tab. Indent with spaces."),
        ("spec:\n  a: 1\n\tgoal: 1\n", "3: error: this line is indented with a tab"),
        ("a: 1\nb: 2\na: 3\n", '3: error: "a" is already set on line 1'),
        ('a: 1\nb: "open\nc: 3\n', "2: error: this is not valid YAML"),
        ("a: 1\nb\nc: 3\n", "2: error: this is not valid YAML"),
        ("a: 1\nb: \0\n", "2: error: '\\x00' is a control character"),
        ("a: 1\nb: é".encode("latin-1"), "2: error: this is not UTF-8 text"),
        *(
            ("a: 1\n".encode(name), "1: error: this is not UTF-8 text. Save it as UTF-8.")
            for name in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
        ),
        ("a:\xa01\nb: 2\n", "1: error: this line has a no-break space"),
        ("```yaml\na: 1\n```\n", "1: error: this is a Markdown fence"),
        ("a: !Ref x\n", "1: error: the tag !Ref is not known"),
        ("a: &a [*a]\n", "1: error: no anchor &a comes before"),
        ("a: " + "[" * 60 + "]" * 60, "1: error: this is nested more than 50"),
        ("a: " + "[" * 100_000, "1: error: "),
        (alias_tower(1, 60), "50: error: this is nested more than 50"),
        (alias_tower(10, 10), "6: error: with its aliases expanded"),
        ("#" * (MAX_BYTES + 1), " error: the file is larger than 1 MiB"),
    ],
    ids=lambda data: ascii(data[:20]),
)
def test_unreadable_file_names_line_and_cause(load, data, start):
    with pytest.raises(UnreadableFile) as raised:
        load(data)
    assert str(raised.value).startswith(f"search.yaml:{start}")


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("a: [--lr=${trialParameters.lr}]", "holds a placeholder in quotes"),
        ("a: {{trialParameters.lr}}/x", "as ${trialParameters.NAME}"),
        (r'a: "(\w+)=(\d+)"', "single quotes"),
    ],
)
def test_syntax_errors_come_with_their_own_fix(load, line, fix):
    with pytest.raises(UnreadableFile) as raised:
        load(line)
    assert fix in str(raised.value)


def test_missing_file(tmp_path):
    with pytest.raises(UnreadableFile, match=r"gone\.yaml: error: no such file"):
        load_documents(tmp_path / "gone.yaml")


def test_a_word_that_kubectl_takes_for_a_boolean_gets_a_warning(tmp_path):
    path = tmp_path / "experiment.yaml"
    path.write_text(
        "kind: Experiment\n"
        "spec:\n"
        "  allowDuplicates: yes\n"
        "  parameters: [{name: x}, {name: y}, {name: 'n'}]\n"
    )
    (document,) = load_documents(path)
    assert [document.describe(warning) for warning in document.warnings] == [
        f"{path}:4: warning: spec.parameters[1].name: is not quoted, so kubectl would read it as "
        "true. Put it in quotes."
    ]
