"""A trainer's config file: only the tuned values change, as the file's own parser sees it."""

import json
import math
import tomllib

import pytest
import yaml

from katib_api.jobs.config_files import files_of_pod
from katib_api.jobs.registry import pod_templates
from katib_api.jobs.template import render_job
from katib_api.models.tuning import ParameterAssignment
from katib_api.trainer_config.entries import BadConfig, entries_of
from katib_api.trainer_config.rendering import typed, with_values
from katib_api.validation import check_experiment
from katib_api.validation.credentials import find_secret
from katib_api.validation.edits import forbidden_edits
from tests.scenarios.manifests import batch_job, experiment

LOADERS = {"c.yaml": yaml.safe_load, "c.json": json.loads, "c.toml": tomllib.loads}
# Each « » marks the value of a.b.
SPELLINGS = [
    ("c.yaml", "# é😀\na:\n  b:\t«1e-3»  # why\n  on: no\nday: 2024-01-02\nn: ${a.b} $$ $(X)\n"),
    ("c.yaml", "a: {b: &lr !!float «0.1», c: 010}\nd: *lr\ne: !include x.yaml\n"),
    ("c.yaml", "base: &b 0.1\na:\n  b: «*b»\n  <<: {z: 123456789012345678901234567890}\n"),
    ("c.yaml", "%YAML 1.1\n---\n'a.b': «1_0.0»\n? [k]\n: !!python/tuple [1]\n---\n"),
    ("c.yaml", "a:\n  b: «|\n    text»\n\nc: >\n  b: 1\n"),
    ("c.json", '{"é\\"}": [1, {"b": 2}], "a": {"\\u0062"\t:«1E-3», "c": NaN}, "n": 1.10}'),
    ("c.toml", "s = '''\n[a]\nb = 1''''\nt = 1979-05-27 07:32:00Z\n[a] # b = 2\nb=«1e-3» # c\n"),
    ("c.toml", 'x = [ # ]\n 1, """\\"""\n""",\n]\n"a" . \'b\' = «+inf»\n'),
    ("c.toml", "[[l]]\n[[l.m]]\nb = 1\n[a]\nc = {d.e = 1, f = []}\nb = «0.1»\n[a.g]\n"),
]


@pytest.mark.parametrize(("path", "marked"), SPELLINGS)
def test_all_but_the_value_stays_as_it_is_written(path, marked):
    before, rest = marked.split("«")
    old, after = rest.split("»")

    assert with_values(path, before + old + after, {"a.b": 1e-5}) == f"{before}1.0e-05{after}"


def test_tables_of_an_array_are_numbered():
    text = "[[l]]\nu = 1\n[[l]]\nu = 2\n[[l.m]]\nv = 3\n[l.n]\nw = 4\n"

    assert list(entries_of("c.toml", text).by_name) == ["l.0.u", "l.1.u", "l.1.m.0.v", "l.1.n.w"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("c.yaml", "a: x\nl:\n- 1\n- 2\nm:\n  k: 1\nempty:\nz: 1\n"),
        ("c.json", '{"a": "x", "l": [1], "m": {"k": 1}, "empty": null, "z": 1}'),
        ("c.toml", 'a = "x"\nl = [\n1]\nm = {k = 1}\nempty = 0\nz = 1\n'),
    ],
)
@pytest.mark.parametrize(
    "word", ["", "no", "1", "a: b\nz: 2", '", "z": "', "[1]", "*a #", "\\", "é😀\x7f\x85\u2028\0\t"]
)
def test_no_value_changes_the_structure(path, text, word):
    values = {"a": word, "l": [word, [1e-7]], "m": {word: True}, "empty": -math.inf}

    assert LOADERS[path](with_values(path, text, values)) == values | {"z": 1}


@pytest.mark.parametrize(
    ("present", "parameter_type", "text", "value"),
    [
        ("0.5", "discrete", "1", 1.0),
        ("1e-3", "double", "1.0e-05", 1e-5),
        ("0", "double", "1.0", 1.0),
        ("8", "int", "3.0", 3),
        ("8", "categorical", "auto", "auto"),
        ("8", "categorical", "None", None),
        ("'0.1'", "double", "0.25", "0.25"),
        ("auto", "int", "3", 3),
        ("adam", "categorical", "true", "true"),
        ("adam", "categorical", "[1]", "[1]"),
        ("adam", "literal", "None", None),
        ("on", "categorical", "no", False),
        ("false", "categorical", "True", True),
        ("[1]", "categorical", "[64, true]", [64, True]),
    ],
)
def test_a_value_takes_the_type_of_its_key(present, parameter_type, text, value):
    entry = entries_of("c.yaml", f"a: {present}").find("a")

    assert repr(typed(text, parameter_type, entry)) == repr(value)


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        ("c.yaml", "a: 1\nb: [", "not valid YAML"),
        ("c.yaml", "a: 1\n---\nb: 2", "second document"),
        ("c.yaml", "a: \x01", "control character"),
        ("c.yaml", "[" * 5000, "50 levels"),
        ("c.json", "[" * 30_000 + "]" * 30_000, "50 levels"),
        ("c.json", '{"a": 1,}', "not valid JSON"),
        ("c.json", "1" * 5000, "too many digits"),
        ("c.toml", "a = ", "not valid TOML"),
        ("c.toml", "#" * 70_000, "64 KiB"),
        ("c.ini", "a = 1", "format is not known"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_used_is_refused(path, text, said):
    with pytest.raises(BadConfig, match=said):
        entries_of(path, text)


def search(content="lr: 0.1\n", key="lr", values=("0.5",), path="c.yaml", job=None, **fields):
    job = job or batch_job({"name": "main", "image": "a", "command": ["t", f"--config=./{path}"]})
    manifest = experiment(job, list(values))
    file = {"path": path, "content": content, "values": [{"key": key, "reference": "x"}], **fields}
    manifest["spec"]["trialTemplate"] |= {"trialParameters": [], "configFiles": [file]}
    return manifest


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        (search("optimizer: {lr: 1}"), 'no key "lr". Did you mean "optimizer.lr"?'),
        (search("lr: 1\nlr: 2"), 'sets "lr" twice'),
        (search("lr: [1]"), "holds a list, and 0.5 is not one"),
        (search("lr:\n- &a 1\nb: *a", values=["[2]"]), "with these set, no anchor &a"),
        (search("lr = 1", values=["null"], path="c.toml"), "TOML has no way to write None"),
        (search(None), "content: is missing"),
        (search("lr: 1\n" + "#" * 70_000), "64 KiB"),
        (search("lr: 1\nwandb: {api_key: abc}\neos_token: a"), '"wandb.api_key" looks like a'),
        (search("lr: 1\ndb: postgres://u:p@h/d"), '"db" looks like a secret'),
        (
            search(job=batch_job({"name": "main", "image": "a", "command": ["t", "old/c.yaml"]})),
            'no command or env names "c.yaml"',
        ),
    ],
)
def test_a_file_that_would_not_carry_the_values_is_reported(manifest, said):
    (problem,) = check_experiment(manifest).problems

    assert said in str(problem)


RANDOM = "a1b2c3d4" * 5


@pytest.mark.parametrize(
    ("line", "place"),
    [
        (f"wandb_key: {RANDOM}", '"wandb_key"'),
        (f"login: hf_{RANDOM}", '"login"'),
        (f"url: https://host/data?token={RANDOM}", '"url"'),
        (f"headers: {{Authorization: Bearer {RANDOM}}}", '"headers.Authorization"'),
        ("secrets: {db: abc}", '"secrets.db"'),
        ("password: $abc1", '"password"'),
        (f"# api_key: {RANDOM}", "line 2"),
        ("password: ${oc.env:PASSWORD}", None),
        ("{pad_token: <pad>, max_tokens: 512, label_key: label, token: null}", None),
        (f"revision: {RANDOM}", None),
        ("key: data/train_2024-01-02/part-00000.parquet", None),
    ],
)
def test_a_secret_is_found_by_its_name_or_its_looks(line, place):
    text = f"# A config.\n{line}"

    assert find_secret(entries_of("c.yaml", text), text) == place


@pytest.mark.parametrize(
    ("content", "added", "refused"),
    [
        ("# Now with a comment.\nwd: 0.0010\nlr: 7\nnet: !new:A {n: 1}", None, None),
        ("lr: 1\nwd: 1e-3\nnet: !new:A {n: 1}", ("wd", "0.001"), None),
        ("lr: 1\nwd: 1e-3\nnet: !new:A {n: 1}\nnew: {m: 1}", ("new.m", "0.5"), None),
        ("lr: 1\nwd: 1e-3\nnet: !new:A {n: 1}", ("wd", "0.5"), "wd"),
        ("lr: 1\nwd: 1e-3\nnet: !new:A {n: 2}", None, "net.n"),
        ("lr: 1\nwd: 1e-3\nnet: !new:B {n: 1}", None, "net"),
        ("lr: 1\nnet: !new:A {n: 1}", None, "wd"),
    ],
)
def test_an_edit_is_refused_if_earlier_trials_had_other_values(content, added, refused):
    old, new = search("lr: 1\nwd: 1e-3\nnet: !new:A {n: 1}"), search(content)
    if added:
        space = {"parameterType": "double", "feasibleSpace": {"min": "0", "max": "1", "step": "1"}}
        new["spec"]["parameters"].append({"name": "y", "default": added[1], **space})
        (file,) = new["spec"]["trialTemplate"]["configFiles"]
        file["values"].append({"key": added[0], "reference": "y"})

    assert check_experiment(new).value
    assert [p.path[-1] for p in forbidden_edits(old, new)] == ([refused] if refused else [])


def test_every_replica_gets_the_file_and_is_pointed_at_it():
    def replica(**fields):
        container = {"name": "pytorch", "image": "a", "command": ["sh", "-c", "t 'c.yaml'|tee"]}
        return {"replicas": 1, "template": {"spec": {"containers": [container | fields]}}}

    replicas = {"Master": replica(), "Worker": replica(workingDir="/app")}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    manifest = search("lr: 0.1 # $(A) $$", job=job | {"spec": {"pytorchReplicaSpecs": replicas}})
    values = [ParameterAssignment(name="x", value="0.5")]

    rendered = render_job(check_experiment(manifest).value, "trial", values)

    paths = ("/var/run/katib-config/0/c.yaml", "/app/c.yaml")
    for pod, path in zip(pod_templates(rendered), paths, strict=True):
        (container,) = pod.template["spec"]["containers"]
        assert files_of_pod(pod.template) == {"0": ("c.yaml", "lr: 0.5 # $(A) $$")}
        assert container["command"][2] == f"t '{path}'|tee"
        assert [mount["mountPath"] for mount in container["volumeMounts"]] == [path]
