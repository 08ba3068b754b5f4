"""A function as a container runs it: from the Experiment's YAML, in a Python with no packages.

With KATIB_TEST_OTHER_PYTHON, that Python stands for the image's.
"""

import importlib.util
import linecache
import os
import subprocess
import sys
import threading
import tomllib
from functools import partial

import pytest

import pykatib
from pykatib._packaging.archive import PackedFunction
from tests.cli.conftest import ROOT
from tests.python_api.conftest import PYTHON, defined

NOTEBOOK = """
import dataclasses, enum, functools, math
SCALE, WORDS = 10, {"one", "two", "three", "four"}

class Mode(enum.Enum):
    FAST = 2

@dataclasses.dataclass
class Settings:
    shift: float = 0.5

class Base:
    def size(self):
        return 1

class Model(Base):
    def __init__(self):
        super(Model, self).__init__()
        self.__hidden = 2
    def size(self):
        return super().size() + self.__hidden

@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1

def make(offset, settings=Settings()):
    double, triple = (lambda v: 2 * v), (lambda v: 3 * v)
    def train(x):
        class Local:
            value = sum(len(word) for word in WORDS if word in {"one", "two"})
        try:
            parts = [double(x), triple(x), math.sqrt(offset), Model().size(), factorial(3)]
        except KeyError:
            parts = []
        return SCALE * sum(parts) + settings.shift + Mode.FAST.value + Local.value
    return train

train = make(16)
"""


@pytest.fixture
def other_version(monkeypatch):
    monkeypatch.setattr(importlib.util, "MAGIC_NUMBER", b"none")


def test_closures_globals_and_classes_are_packed(trial):
    train = defined(NOTEBOOK)

    assert trial(train).reports == [{"loss": train(1.0)}]


def test_another_python_compiles_the_source(trial, other_version):
    train = defined(NOTEBOOK)

    assert trial(train).reports == [{"loss": train(1.0)}]


@pytest.mark.parametrize("on_file", ["", "def train(x):\n    return x - 1\n"])
def test_another_python_refuses_a_source_that_is_missing_or_stale(trial, other_version, on_file):
    train = defined("def train(x):\n    return x + 1\n")
    linecache.cache["<cell 1>"] = (0, None, on_file.splitlines(keepends=True), "<cell 1>")

    result = trial(train)

    assert result.reports == [] and result.returncode == 1
    assert f"image= with Python 3.{sys.version_info.minor}" in result.stderr


@pytest.mark.skipif(sys.executable != PYTHON, reason="only the same version can run byte code")
def test_function_with_no_source_runs(trial):
    assert trial(defined("train = lambda x: x + 1", is_known=False)).reports == [{"loss": 2}]


@pytest.mark.parametrize(
    ("body", "reports"),
    [
        ("return {'loss': x, 'acc': 2, 'model': object()}", [{"loss": 1, "acc": 2}]),
        ("yield 3; yield {'loss': 2}; return 2.5", [{"loss": 3}, {"loss": 2}, {"loss": 2.5}]),
        (
            "pykatib.report(loss=3, step=7); report({'a/b': 1})",
            [{"loss": 3, "step": 7}, {"a/b": 1}],
        ),
        (
            "report(loss=1, model='a', val={'loss': 0}, history=[1, 2], big=10**9999, no=None)",
            [{"loss": 1, "_unscored": {"model": "a", "val/loss": 0}}],
        ),
        ("print('loss=0'); return len(sys.argv)", [{"loss": 1}]),
        ("return len(pickle.loads(pickle.dumps([Model()])))", [{"loss": 1}]),
    ],
)
def test_ways_to_report(trial, body, reports):
    heading = "import pickle, pykatib, sys\nfrom pykatib import report\nclass Model: pass"

    assert trial(defined(f"{heading}\ndef train(x): {body}")).reports == reports


def test_partial_and_async_functions_are_called(trial):
    train = partial(defined("async def train(x, y): return x + y"), y=4)

    assert trial(train).reports == [{"loss": 5}]


@pytest.mark.parametrize(
    ("body", "last_line"),
    [
        ("return x / 0", "ZeroDivisionError"),
        ("pass", "gave no result. Return or yield loss"),
        ("return 1, 2", "gave a tuple"),
        ("return {'loss': '0.5'}", "the metric loss must be one number, but is '0.5'"),
        ("import pykatib; pykatib.report(loss=[1])", "the metric loss must be one number"),
        ("return yaml", "No module named 'yaml'. The function cannot be loaded here"),
    ],
)
def test_the_cause_of_a_failure_is_the_last_line(trial, body, last_line):
    result = trial(defined(f"import yaml\ndef train(x): {body}"))

    assert result.returncode == 1 and last_line in result.stderr.splitlines()[-1]
    assert "/ 0" not in body or "return x / 0" in result.stderr


def test_function_that_finds_its_last_checkpoint_need_not_report(trial, tmp_path):
    (tmp_path / "checkpoint").touch()

    result = trial(defined("def train(x): yield from ()"), KATIB_TRIAL_DIR=str(tmp_path))

    assert (result.returncode, result.reports) == (0, [])


def test_choices_arrive_with_their_types(trial):
    choices = [None, True, 1, 1.0, "1", "None", "", " a", "a\n\0", "$(HOME) $$", "inf", b"b", "é"]
    choices += [float("-inf"), (64, (1,)), [0.5, "x"], {"k": float("inf")}, "--x=1", "'q'"]
    space = {f"p{n}": [choice, ["other"]] for n, choice in enumerate(choices)}
    space |= {"text": ["007", "None"], "number": [8, 0.5]}

    result = trial(defined("def train(**given): print(ascii([*given.values()])); return 0"), space)

    assert result.stdout.splitlines()[0] == ascii([*choices, "007", 8])


def test_own_modules_are_packed_with_what_they_import(trial, tmp_path, monkeypatch):
    project = tmp_path / "project"
    (project / "nets/parts").mkdir(parents=True)
    (project / "nets/__init__.py").write_text("")
    (project / "nets/small.py").write_text("from .parts import layer\nSIZE = layer.WIDTH + 1")
    (project / "nets/parts/layer.py").write_text("from widths import WIDTH")
    (project / "widths.py").write_text("WIDTH = 41")
    monkeypatch.syspath_prepend(project)
    train = defined("def train(x):\n    from nets import small\n    return small.SIZE")

    assert trial(train).reports == [{"loss": 42}]

    before = PackedFunction(train, {}, []).digest
    (project / "widths.py").write_text(f"WIDTH = {os.urandom(200_000)}")
    assert PackedFunction(train, {}, []).digest != before
    with pytest.warns(UserWarning, match="The image must have .*: nets, widths"):
        assert "No module named 'nets'" in trial(train).stderr


@pytest.mark.parametrize("name", ["ui", "db_manager", "metrics_collector", "suggestion_services"])
def test_a_module_named_like_one_of_our_folders_is_the_users(trial, tmp_path, monkeypatch, name):
    (tmp_path / f"{name}.py").write_text("SIZE = 7")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, name, raising=False)
    train = defined(f"def train(x):\n    import {name}\n    return {name}.SIZE")

    assert trial(train).reports == [{"loss": 7}]


def test_our_own_packages_are_never_the_users():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = ", ".join(settings["tool"]["importlinter"]["root_packages"])

    assert PackedFunction(defined(f"def train(x): import {packages}"), {}, []).files == []


def test_what_cannot_be_packed_is_named(trial):
    lock, data = threading.Lock(), os.urandom(200_000)

    def helper():
        return data

    with pytest.raises(pykatib.Error, match="uses lock, which cannot be sent"):
        trial(lambda x: lock)
    with pytest.raises(pykatib.Error, match=r"Largest: data \(195 KiB\)"):
        trial(lambda x: helper())


def test_digest_tells_keywords_apart():
    one, other = (defined(f"train = lambda x: dict({key}=x)") for key in ("lr", "momentum"))

    assert PackedFunction(one, {}, []).digest != PackedFunction(other, {}, []).digest


def test_digest_is_the_same_in_every_process_and_cell():
    def digest(source, seed):
        ending = "import pykatib._packaging.pickling as p; print(p.pickle_function(train).digest)"
        variables = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", source + ending], env=variables)

    assert digest(NOTEBOOK, "1") == digest(f"# moved down\n{NOTEBOOK}", "2")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE *", "SCALE +"),
        ("(16)", "(17)"),
        ('"four"', '"five"'),
        ("0.5", "0.6"),
        ("n 1", "n 2"),
    ],
)
def test_digest_changes_with_code_and_data(old, new):
    same, again, other = (
        PackedFunction(defined(source, cell=f"<cell {number}>"), {}, []).digest
        for number, source in enumerate((NOTEBOOK, NOTEBOOK, NOTEBOOK.replace(old, new)))
    )

    assert same == again != other
