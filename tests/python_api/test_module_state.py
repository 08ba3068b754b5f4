"""What a program has set up before `tune` reaches its trials, and their workers."""

import importlib
import os
import subprocess
import sys

import pytest
import yaml

import pykatib
from pykatib._packaging.archive import PackedFunction
from tests.python_api.conftest import SPACE, defined

CONFIG = """
import argparse, dataclasses, enum, functools, logging, os, tempfile, threading, uuid
DATASET, SIZES, LAYERS = "small", {"train": 1, "test": 2, "deep": {"k": 3}}, [8]
PRESETS = {"small": {"width": 1}, "big": {"width": 9}}
ACTIVE = PRESETS["small"]
ACTIVATIONS = {"one": lambda v: 1,
               "two": lambda v: 2}
ACTIVATION = ACTIVATIONS["one"]
ARGS = argparse.Namespace(epochs=1)
WORDS, LOCK, LOG, SESSION = {"a", "b", "c"}, threading.Lock(), logging.getLogger("x"), None
RUN = {"id": uuid.uuid4().hex, "seed": 0}
SCRATCH = os.path.join(tempfile.gettempdir(), uuid.uuid4().hex)

class Mode(enum.Enum):
    FAST, SLOW = 1, 2

@dataclasses.dataclass(frozen=True)
class Settings:
    mode: Mode = Mode.FAST

class Net:
    depth = 2
    def __init__(self):
        self.lock, self.width = threading.Lock(), 4
    def size(self):
        return self.depth * self.width

SETTINGS, NET = Settings(), Net()

def scale(v, by=[1]):
    return v * by[0]

def setup(name):
    global DATASET
    DATASET = name
"""
READER = """
from lab.config import DATASET as AT_IMPORT, SIZES
from lab import config as c
def seen():
    return ascii([AT_IMPORT, SIZES, c.DATASET, c.SIZES, c.LAYERS, c.PRESETS, c.ACTIVE, c.ARGS,
        c.ACTIVATION(0), sorted(c.WORDS), c.RUN, c.SETTINGS, c.NET.size(), c.Net().size(),
        c.scale(3), getattr(c, "NEW", None), c.SESSION])
"""
TRAIN = "def train(x):\n    from lab import reader\n    print(reader.seen())\n    return 0"


@pytest.fixture
def config(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    for name, text in (("__init__", ""), ("config", CONFIG), ("reader", READER)):
        (tmp_path / f"lab/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("lab.reader").c
    for name in ("lab", "lab.config", "lab.reader"):
        del sys.modules[name]


@pytest.mark.parametrize(
    "changes",
    [
        "c.DATASET = 'full'; c.NEW = 5; c.SIZES['deep']['k'] = 4; del c.SIZES['test']; "
        "c.LAYERS.append(9); c.ARGS.epochs = 7; c.WORDS.add('d'); c.RUN['seed'] = 1; "
        "c.Net.depth = 3; c.NET.width = 5; c.scale.__defaults__[0][0] = 2; "
        "c.SESSION = c.Net",
        "c.setup('full'); c.SIZES = {'test': 5, 'train': 1}; c.ACTIVE = c.PRESETS['big']; "
        "c.ACTIVATION = c.ACTIVATIONS['two']; c.SETTINGS = c.Settings(c.Mode.SLOW); "
        "c.scale = lambda v: -v; c.Net.size = lambda self: 77",
    ],
    ids=["changed in place", "replaced"],
)
def test_a_trial_sees_what_a_direct_call_would(trial, config, changes):
    train = defined(f"from lab import config as c\n{changes}\n{TRAIN}")

    assert trial(train).stdout.splitlines()[0] == sys.modules["lab.reader"].seen()


def test_state_is_in_the_digest_unless_each_import_makes_it_up(config):
    train = defined(TRAIN)
    untouched = PackedFunction(train, {}, []).digest
    config.RUN["id"] = "as in another process"
    assert PackedFunction(train, {}, []).digest == untouched
    config.RUN["seed"] = 1
    assert PackedFunction(train, {}, []).digest != untouched


def test_a_scratch_folder_that_each_import_names_is_the_trials_own(trial, config):
    train = defined("from lab import config\ndef train(x): print(config.SCRATCH); return 0")

    assert config.SCRATCH not in trial(train).stdout
    config.SCRATCH = "/data/chosen"
    assert "/data/chosen" in trial(train).stdout


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("c.SESSION = c.threading.Lock()", "lab.config.SESSION has been set"),
        ("c.scale = c.functools.cache(c.scale)", "lab.config.scale is not what a fresh import"),
        ("c.LAYERS = c.os.urandom(200_000)", r"Largest: lab.config.LAYERS \(195 KiB"),
    ],
)
def test_state_that_cannot_be_pickled_is_named(trial, config, change, said):
    with pytest.raises(pykatib.Error, match=said):
        trial(defined(f"from lab import config as c\n{change}\n{TRAIN}"))


def test_a_module_that_tunes_when_imported_is_refused(tmp_path):
    source = "import pykatib\ndef f(x): return x\npykatib.tune(f, {'x': [1]}, minimize='loss')"
    (tmp_path / "search.py").write_text(source)

    command = [sys.executable, "-c", "import search"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert ended.returncode == 1 and "__main__" in ended.stderr.splitlines()[-1]


def test_a_variable_that_the_function_reads_is_in_the_digest_and_asked_for(monkeypatch):
    train = defined("import os\ndef train(x): return len(os.environ['SPLIT'] + os.environ['HOME'])")
    before = PackedFunction(train, {}, []).digest
    monkeypatch.setenv("UNRELATED", "1")
    assert PackedFunction(train, {}, []).digest == before
    monkeypatch.setenv("SPLIT", "full")
    packed = PackedFunction(train, {}, [])

    assert packed.digest != before
    with pytest.raises(pykatib.Error, match="environment's SPLIT, which"):
        packed.check_variables({"env": []})
    packed.check_variables({"env": [{"name": "SPLIT", "valueFrom": {}}]})


SETTINGS = """
import os, pykatib, quiet
os.environ["KERAS_BACKEND"] = "jax"
build = lambda **more: pykatib.Experiment.build(quiet.train, {"x": [1]}, minimize="loss", **more)
build(env={"KERAS_BACKEND": "jax"}).to_yaml()
print("passed", flush=True)
build().to_yaml()
"""


def test_a_librarys_variable_that_the_script_sets_is_asked_for(tmp_path):
    module = "import os\nos.environ.setdefault('LOG_LEVEL', '3')\ndef train(x): return x"
    (tmp_path / "quiet.py").write_text(module)
    (tmp_path / "search.py").write_text(SETTINGS)

    command = [sys.executable, "search.py"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert ended.stdout == "passed\n" and "environment's KERAS_BACKEND, which" in ended.stderr


WORKERS = """
import functools, multiprocessing, os, pykatib
import config
OFFSET = 100

def doubled(function):
    @functools.wraps(function)
    def wrapper(point):
        return Point(2 * function(point))
    return wrapper

class Point:
    def __init__(self, x):
        self.x = x

@doubled
def measure(point):
    return point.x + OFFSET + config.SIZE + int(os.environ["EXTRA"])

def train(how):
    with multiprocessing.get_context(how).Pool(1) as pool:
        return sum(point.x for point in pool.map_async(measure, [Point(1), Point(2)]).get(120))

config.SIZE = 1000
os.environ["EXTRA"] = "10"
run = pykatib.tune(train, {"how": ["fork", "spawn", "forkserver"]}, minimize="loss",
                   algorithm="grid", progress=False)
print([trial.value for trial in run.trials])
"""


def test_workers_of_every_start_method_see_the_script_and_its_state(tmp_path):
    (tmp_path / "config.py").write_text("SIZE = 0")
    (tmp_path / "search.py").write_text(WORKERS)

    output = subprocess.check_output([sys.executable, "search.py"], cwd=tmp_path, text=True)

    assert output.strip() == str([2.0 * (1111 + 1112)] * 3)


def test_spawned_workers_need_no_pykatib_in_the_image(trial):
    source = """
        import multiprocessing, pykatib
        def work(x):
            pykatib.report(step=x)
            return x + 1
        def train(x):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply_async(work, [x]).get(120)
    """

    assert trial(defined(source)).reports == [{"step": 1}, {"loss": 2}]


@pytest.mark.skipif("KATIB_TEST_TORCH_PYTHON" not in os.environ, reason="needs PyTorch")
def test_pytorch_data_loader_with_spawned_workers(tmp_path):
    source = """
        def train(x):
            from torch.utils.data import DataLoader
            loader = DataLoader(Squares(), batch_size=2, num_workers=1, collate_fn=collate,
                                multiprocessing_context="spawn")
            return sum(loader)
        def collate(items):
            return sum(items)
        class Squares:
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return index**2
    """
    experiment = pykatib.Experiment.build(defined(source), SPACE, minimize="loss")
    job = yaml.safe_load(experiment.to_yaml())["spec"]["trialTemplate"]["trialSpec"]
    (trainer,) = job["spec"]["template"]["spec"]["containers"]

    output = subprocess.check_output(
        [os.environ["KATIB_TEST_TORCH_PYTHON"], *trainer["command"][1:3], "--x=1"],
        env={entry["name"]: entry["value"] for entry in trainer["env"]} | {"TMPDIR": str(tmp_path)},
        text=True,
    )

    assert output.strip() == "loss=14"
