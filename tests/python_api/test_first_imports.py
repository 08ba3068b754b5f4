"""Which libraries a fork server may import for a function's trials."""

import importlib
import io
import json
import sys
import zipfile

import pytest

from pykatib._packaging import module_state
from pykatib._packaging.archive import PackedFunction
from tests.python_api.conftest import defined


def preloaded(function):
    """Return which of the libraries `a`, `b` and `csv` are imported for all trials."""
    archive = zipfile.ZipFile(io.BytesIO(PackedFunction(function, {}, ["loss"]).for_this_machine()))
    names = [
        statement.split()[1] for statement in json.loads(archive.read("preload.json"))["imports"]
    ]
    return " ".join(name for name in names if name in ("a", "b", "csv"))


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()

    yield write
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize(
    ("before", "body", "expected"),
    [
        ("", "'Doc.'; import a; from b import c", "a b"),
        ("import csv", "import a; csv.reader(x)", "csv a"),
        (
            "import time, warnings",
            "t = time.time(); warnings.simplefilter('ignore'); import a",
            "a",
        ),
        ("", "n = int(x)\n if n > 1: print(n)\n import a", "a"),
        ("import os", "import a; os.environ['A'] = x; import b", "a"),
        ("", "from os import environ as e; e['A'] = x; import b", ""),
        ("", "import a; a.configure(x); import b", "a"),
        ("", "import sys; sys.path.insert(0, x); import b", ""),
        ("", "open('a.cfg', 'w').write(x); import a", ""),
        ("", "if x: import a\n import b", ""),
        ("", "if x: return 1\n import b", ""),
        ("def load():\n import a\n a.f()", "data = load(); import b", "a"),
        ("", "import harmless; import b", "a b"),
        ("", "import configures; import b", "a"),
    ],
)
def test_only_imports_that_nothing_before_them_can_affect(write, before, body, expected):
    write(
        harmless="import a\nSIZE = 3\ndef f(n=SIZE): a.f()",
        configures="import a, os\nos.environ['A'] = '1'\nimport csv",
    )
    assert preloaded(defined(f"{before}\ndef train(x):\n {body}")) == expected


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ("DATA = os.listdir('/') and os.environ.get('A')", "csv a"),
        ("os.environ.update({})", ""),
        ("import random; random.seed()", ""),
        ("import random\nif os.sep: random.seed()", ""),
        ("import sys; sys.path.extend([])", "csv a"),
        ("import sys; sys.modules['os'] = os", ""),
        ("import yaml; TEXT = yaml.dump(1)", "csv a"),
        ("import yaml; yaml.dump(1)", ""),
        ("import yaml; yaml.dump = yaml.dump", ""),
        ("try: from yaml import dump\nexcept ImportError: pass\ndump(1)", ""),
        ("def set_up(): pass\nset_up()", ""),
        ("import yaml\nif __name__ == '__main__': yaml.dump(1)", "csv a"),
    ],
)
def test_a_function_in_a_module(write, top, expected):
    write(model=f"import os\n{top}\nimport csv\ndef train(x):\n import a")
    assert preloaded(importlib.import_module("model").train) == expected


@pytest.mark.parametrize(
    "train", ["Model()", "Model().__call__", "with_default", "partial(with_argument, Model())"]
)
def test_a_bound_argument_may_configure_a_library(train):
    source = f"""
        from functools import partial
        class Model:
            def set_up(self): pass
            def __call__(self, x):
                import a; self.set_up(); import b
        def with_argument(model, x):
            import a; model.set_up(); import b
        def with_default(x, model=Model()):
            import a; model.set_up(); import b
        train = {train}
    """
    assert preloaded(defined(source)) == "a"


def test_a_module_of_definitions_needs_another_process_only_once_it_is_changed(write, monkeypatch):
    write(model="from csv import DictReader\nSIZES = {'a': 1}\ndef train(x: float = 1): pass")
    model = importlib.import_module("model")
    with monkeypatch.context() as patch:
        patch.delattr(module_state, "_import_afresh")
        assert module_state.changes_in(["model"]) == []
    model.SIZES["a"] = 2
    assert [change.name for change in module_state.changes_in(["model"])] == ["model.SIZES['a']"]
