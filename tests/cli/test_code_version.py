"""A local Experiment ranks only the results of one version of its code, unless told otherwise."""

import json
import shutil
import signal
import sys

import pytest

from katib_api.models.labels import CODE_VERSION
from pykatib._analysis.code_files import find_code
from tests.cli.test_trial_folder import losses, python_job, write
from tests.scenarios.manifests import X, bare_pod, container, experiment
from tests.waiting import wait_until

# The name of its config file and of one module are only known when it runs.
PROJECT = {
    "train.py": """
import importlib, json, os, sys
from lib.model import UNITS
tens = importlib.import_module("plug" + "in").TENS
hundreds = json.load(open(f"settings/{'base'}.json"))
one = json.load(open(os.path.join("..", "conf", "a" + ".json")))
if edit := os.environ.get("EDIT"):
    os.system(edit)
json.dump({}, open("results.json", "w"))
print(f"loss={one}{hundreds}{tens}{UNITS}")
""",
    "lib/model.py": "UNITS = 1",
    "../conf/a.json": "1",
    "plugin.py": "TENS = 1",
    "settings/base.json": "1",
    "settings/other.json": "1",
    "results.json": "[]",
    "README.md": "",
    "plot.py": "",
}
CODE = ["../conf/a.json", "lib/model.py", "plugin.py", "settings/base.json", "train.py"]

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


@pytest.fixture(autouse=True)
def project(katib, tmp_path):
    katib.folder = tmp_path / "home" / "project"
    katib.folder.mkdir(parents=True)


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


def test_an_interrupted_trial_starts_over_with_changed_code(katib, tmp_path):
    saves = 'echo 0 > state; echo 0 > "$KATIB_TRIAL_DIR/state"'
    old = f"echo loss=1; echo loss=1000; {saves}; touch {tmp_path}/began; sleep 600"
    write(katib.folder, {"t.sh": old})
    file = katib.write(search(python_job("sh", "t.sh", X), 1))
    process = katib.start("run", file)
    wait_until((tmp_path / "began").exists)
    process.send_signal(signal.SIGINT)
    process.wait()
    write(katib.folder, {"t.sh": 'echo loss=9$(cat state "$KATIB_TRIAL_DIR/state")'})

    result = katib("run", file, "--allow-changed-code", "-o", "json")

    (loss,) = json.loads(result.stdout)["items"][1]["status"]["observation"]["metrics"]
    assert (loss["min"], loss["max"]) == ("9", "9")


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
        ("sh tune.sh", {"tune.sh", "a.yaml"}, {"hp.txt"}),
    ],
)
def test_code_is_found_from_the_command(tmp_path, script, code, named):
    files = {
        "pkg/main.py": "import os\nfrom . import net",
        "run.sh": '# See loads.py\n. "$(dirname "$0")/lib.sh"',
        "loads.py": 'open("a.yaml")\nopen("out.json", "w")',
        "tune.sh": "train $(cat hp.txt) $1.yaml > log.txt",
        "hp.txt": "",
        "file.yaml": "kind: Experiment",
    }
    empty = ("pkg/__init__.py", "pkg/net.py", "lib.sh", "a.yaml", "set.csv", "out.json", "log.txt")
    write(tmp_path, files | dict.fromkeys(empty, ""))

    found, others = find_code(bare_pod(container(script)), [], tmp_path, [])

    assert found.files == {tmp_path / name for name in code}
    assert others == {tmp_path / name for name in named}


@pytest.mark.parametrize(
    ("source", "hidden"),
    [
        ('PATH = "model.pt"\nif exists(PATH): load(PATH)\nsave(net, PATH)', {"model.pt"}),
        ('path = join(args.out_dir, "model.pt")\nload(path)\nsave(net, path)', {"out/model.pt"}),
        ('load(max(glob("out/e*.pt")))\nsave(net, f"out/e{epoch}.pt")', {"out/e1.pt"}),
        ('def fit(path="model.pt"):\n    save(load(path), path)', {"model.pt"}),
        ('def go(p):\n    save(load(p), p)\ndef main():\n    p = "model.pt"', {"model.pt"}),
        (
            'class A:\n    def f(self, p="model.pt"):\n        self.p = p\n        load(self.p)\n'
            'class B:\n    def f(self, p="new.pt"):\n        self.p = p\n        save(self.p)',
            set(),
        ),
        ('def a(p="model.pt"):\n    load(p)\ndef b(p):\n    save(net, p)\nb(c())', set()),
        (
            '@option("--state", default="model.pt")\ndef f(state): save(load(state), state)',
            {"model.pt"},
        ),
        ('p = getenv("STATE", "model.pt")\nsave(load(p), p)', {"model.pt"}),
        ('c = {"state": "model.pt"}\nsave(load(c["state"]), c["state"])', {"model.pt"}),
        ('c = read("conf/a.yaml")\nsave(load(c["last"]), c.get("last"))', {"out/model.pt"}),
        ('main(config_path="conf", config_name="a")\nsave(load(c.last), c.last)', {"out/model.pt"}),
        ('c = read("conf/a.yaml")\nsave(load(c.base.path), c.new.path)', set()),
        ('p = Path(c.run.into, "e1.pt")\nsave(load(p), p)', {"out/e1.pt"}),
        ('load(max(glob("out/e*.pt")))\nsave(net, "out/e{}.pt".format(n))', {"out/e1.pt"}),
        ('load(max(glob("out/e*.pt")))\nsave(net, "out/e%02d.pt" % n)', {"out/e1.pt"}),
        ('load("{}/e1.pt".format(a.out_dir))\nsave("out/{}.pt".format(a.run.into))', set()),
        ('load(join(c.run.into, "e1.pt"))\nsave(net, join(c.other.into, "..", "e1.pt"))', set()),
        ('resume = write("' + "long " * 60 + '")', set()),
        ('add_argument("--net", default="model.pt")\nload(a.net)\nsave(net, "new.pt")', set()),
        ('net = load("model.pt")\nsave(net, "out/model.pt")', set()),
        ('load("out/model.pt")\nsave(net, join(somewhere(), "model.pt"))', set()),
        ('load("cache.pt")\nsave(rows, "cache.pt")', set()),
    ],
)
def test_only_a_checkpoint_that_is_saved_and_loaded_is_hidden(tmp_path, source, hidden):
    files = dict.fromkeys(("model.pt", "out/model.pt", "out/e1.pt", "cache.pt"), "")
    config = "last: out/model.pt  # resumed\nbase: {path: model.pt}\nnew: {path: '${x}/new.pt'}\n"
    write(tmp_path, {"t.py": source, "conf/a.yaml": config, **files})
    job = bare_pod(container("python t.py --out-dir out run.into=out"))

    found, _ = find_code(job, [], tmp_path, [])

    assert found.checkpoints == {tmp_path / name for name in hidden}


@pytest.mark.parametrize(
    ("source", "is_hidden"),
    [
        ('Trainer(TrainingArguments(output_dir="o")).train(resume_from_checkpoint=True)', True),
        ('args = TrainingArguments("o")\nlast = get_last_checkpoint(args.output_dir)', True),
        ('ckpt.restore(CheckpointManager(ckpt, "./o", 3).latest_checkpoint)', True),
        ('ckpt.restore(latest_checkpoint("o"))\nckpt.save(join("o", "ckpt"))', True),
        ('model.fit(callbacks=[BackupAndRestore("o")])', True),
        ('ModelCheckpoint(dirpath="o", save_last=True)\ntrainer.fit(m, ckpt_path="last")', True),
        ('Trainer(TrainingArguments(output_dir="o")).train()', False),
        ('ckpt.restore(latest_checkpoint("o"))\nckpt.save("new/ckpt")', False),
        ('ckpt.restore(latest_checkpoint("o"))\nmodel.save("o/exported")', False),
    ],
)
def test_what_a_library_would_resume_from_is_hidden(tmp_path, source, is_hidden):
    left = ("checkpoint", "ckpt-3.index", "last.ckpt", "latest.weights.h5", "checkpoint-9/weights")
    files = [*left, "checkpoint-5/weights", "ckpt-0.index", "latest.csv"]
    source += '\nbase.load("o/ckpt-0")'
    write(tmp_path, {"t.py": source, **{f"o/{name}": "" for name in files}})

    found, _ = find_code(bare_pod(container("python t.py --base o/checkpoint-5")), [], tmp_path, [])

    hidden = {tmp_path / "o" / name.removesuffix("/weights") for name in left}
    assert found.checkpoints == (hidden if is_hidden else set())
