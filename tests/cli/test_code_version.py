"""A local Experiment ranks only the results of one version of its code, unless told otherwise."""

import json
import shutil
import sys

import pytest

from katib_api.labels import CODE_VERSION
from pykatib._local.code_files import find_code
from tests.cli.test_trial_folder import losses, python_job, write
from tests.scenarios.manifests import X, bare_pod, container, experiment

# The name of its config file and of one module are only known when it runs.
PROJECT = {
    "train.py": """
import importlib, json, os, sys
from lib.model import UNITS
tens = importlib.import_module("plug" + "in").TENS
hundreds = json.load(open(f"settings/{'base'}.json"))
if edit := os.environ.get("EDIT"):
    os.system(edit)
json.dump({}, open("results.json", "w"))
print(f"loss={1}{hundreds}{tens}{UNITS}")
""",
    "lib/model.py": "UNITS = 1",
    "plugin.py": "TENS = 1",
    "settings/base.json": "1",
    "settings/other.json": "1",
    "results.json": "[]",
    "README.md": "",
    "plot.py": "",
}
CODE = ["lib/model.py", "plugin.py", "settings/base.json", "train.py"]

TUNES = """
import sys, pykatib, model
def train(x):
    return model.LOSS + {own}
try:
    run = pykatib.tune(
        train, {{"x": [1, 2, 3]}}, minimize="loss", algorithm="grid", name="search",
        max_trials={count}, allow_changed_code={allowed},
    )
except pykatib.Error as error:
    print(error)
    sys.exit(2)
"""


def search(job, count):
    counts = {"maxTrialCount": count, "parallelTrialCount": 1}
    return experiment(job, "1234", resumePolicy="LongRunning", **counts)


def versions(items):
    return [item["metadata"]["labels"].get(CODE_VERSION) for item in items]


def test_an_edited_script_is_refused_until_it_is_allowed(katib):
    job = python_job("sh", "t.sh", X)
    write(katib.folder, {"t.sh": "echo loss=1"})
    katib("run", katib.write(search(job, 1)))
    write(katib.folder, {"t.sh": "echo loss=9"})
    file = katib.write(search(job, 2))

    refusal = katib("run", file, expect=2).stderr
    result = katib("run", file, "--allow-changed-code", "-o", "json")

    assert "t.sh changed" in refusal and "new name" in refusal and "--allow-changed-code" in refusal
    assert list(losses(result).values()) == ["1", "9"]
    whole, old, new = versions(json.loads(result.stdout)["items"])
    assert old and old != new == whole
    katib("run", file)


def test_only_files_that_trials_use_count_as_code(katib):
    job = python_job(sys.executable, "train.py", X)
    write(katib.folder, PROJECT)
    katib("run", katib.write(search(job, 1)))
    others = [name for name in PROJECT if name not in CODE]
    write(katib.folder, dict.fromkeys([*others, "outputs/config.yaml", "best.pkl"], "2"))
    (katib.folder / "train.py").touch()

    result = katib("run", katib.write(search(job, 2)), "-o", "json")
    write(katib.folder, {name: f"{PROJECT[name]}\n" for name in CODE})
    refusal = katib("run", katib.write(search(job, 3)), expect=2).stderr

    assert len(set(versions(json.loads(result.stdout)["items"]))) == 1
    assert f"error: {', '.join(CODE)} changed since" in refusal


@pytest.mark.parametrize("way", ["copies", "overlay", "workingDir"])
def test_later_trials_of_a_run_get_the_code_that_it_began_with(katib, way):
    write(katib.folder, PROJECT | {f"data/{n}": "" for n in range(300 * (way == "overlay"))})
    paths = " ".join(str(katib.folder / name) for name in CODE)
    katib.environment["EDIT"] = f"sed -i.old s/1/22/ {paths}; rm -f {katib.folder}/*.old"
    fields = {"workingDir": "."} if way == "workingDir" else {}
    job = python_job(sys.executable, "train.py", X, **fields)

    result = katib("run", katib.write(search(job, 2)), "-o", "json")

    assert list(losses(result).values()) == ["1111", "1111"]
    assert (katib.folder / "plugin.py").read_text() == "TENS = 22"


def test_an_experiment_with_no_record_of_its_code_goes_on(katib):
    job = python_job("sh", "t.sh", X)
    write(katib.folder, {"t.sh": "echo loss=1"})
    katib("run", katib.write(search(job, 1)))
    shutil.rmtree(katib.folder / ".katib/code")
    write(katib.folder, {"t.sh": "echo loss=9"})

    result = katib("run", katib.write(search(job, 2)), "-o", "json")

    assert list(losses(result).values()) == ["1", "9"]


def test_a_function_or_its_module_changes_only_when_allowed(katib):
    def tune(own, count, allowed=False, expect=0):
        write(katib.folder, {"tune.py": TUNES.format(own=own, count=count, allowed=allowed)})
        return katib.finish(katib.start_program([sys.executable, "-B", "tune.py"]), expect).stdout

    write(katib.folder, {"model.py": "LOSS = 10"})
    tune(1, count=1)
    assert "allow_changed_code=True" in tune(2, count=2, expect=2)
    write(katib.folder, {"model.py": "LOSS = 200"})
    assert "model.py changed" in tune(1, count=2, expect=2)
    tune(2, count=2, allowed=True)

    result = katib("get", "search", "-o", "json")
    assert [float(loss) for loss in losses(result).values()] == [11, 202]
    assert len(set(versions(json.loads(result.stdout)["items"][1:]))) == 2


@pytest.mark.parametrize(
    ("script", "code", "named"),
    [
        ("python -m pkg.main", {"pkg/__init__.py", "pkg/main.py", "pkg/net.py"}, set()),
        ("cd pkg && python net.py --config=../a.yaml", {"pkg/net.py", "a.yaml"}, set()),
        ("sh run.sh --data set.csv --out out.json > log.txt", {"run.sh", "lib.sh"}, {"set.csv"}),
        ("python loads.py file.yaml", {"loads.py", "a.yaml"}, set()),
    ],
)
def test_code_is_found_from_the_command(tmp_path, script, code, named):
    files = {
        "pkg/main.py": "import os\nfrom . import net",
        "run.sh": '# See loads.py\n. "$(dirname "$0")/lib.sh"',
        "loads.py": 'open("a.yaml")\nopen("out.json", "w")',
        "file.yaml": "kind: Experiment",
    }
    empty = ("pkg/__init__.py", "pkg/net.py", "lib.sh", "a.yaml", "set.csv", "out.json", "log.txt")
    write(tmp_path, files | dict.fromkeys(empty, ""))

    found, others = find_code(bare_pod(container(script)), [], tmp_path, [])

    assert found.files == {tmp_path / name for name in code}
    assert others == {tmp_path / name for name in named}
