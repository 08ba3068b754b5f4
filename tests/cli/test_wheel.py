"""What the wheel holds, and that it leaves the names of a user's modules alone."""

import re
import zipfile

import pytest

from katib_ui.drafts import examples
from pykatib._draft.writer import SCHEMA_NAME
from tests.cli.conftest import ROOT
from tests.cli.test_install import built_wheel, call, install

SEARCH = """
import db_manager, metrics_collector, pykatib, {module}

def train(x):
    print("trained by", {module}.OWNER, db_manager.OWNER, metrics_collector.OWNER)
    return x * x

run = pykatib.tune(train, {{"x": [2, 3]}}, minimize="loss", algorithm="grid")
print(run.best.value, run.logs(run.best))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return built_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def venv(wheel):
    return install(wheel, wheel.parent)


def test_the_wheel_has_the_files_that_are_not_python(wheel):
    files = [
        *(ROOT / "ui/katib_ui/static").rglob("*.*"),
        *(ROOT / "ui/katib_ui/templates").iterdir(),
    ]
    wanted = {str(path.relative_to(ROOT / "ui")) for path in files}
    wanted |= {f"katib_ui/examples/{name}/experiment.yaml" for name in examples()}
    wanted |= {f"pykatib/_draft/{name}" for name in ("experiment.yaml.jinja", SCHEMA_NAME)}

    with zipfile.ZipFile(wheel) as archive:
        assert {*wanted, "katib_ui/examples/tensorflow/train.py"} <= set(archive.namelist())


def test_the_wheel_claims_only_our_own_import_names(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name.partition("/")[0] for name in archive.namelist()}

    others = {name for name in names if not re.fullmatch(r"katib_\w+|pykatib-.*\.dist-info", name)}
    assert others == {"pykatib"}


@pytest.mark.parametrize("module", ["ui", "ui.widgets"])
def test_tune_and_logs_work_beside_modules_named_like_our_folders(
    venv, tmp_path, monkeypatch, module
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for name in (module, "db_manager", "metrics_collector"):
        path = tmp_path / f"{name.replace('.', '/')}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text("OWNER = 'user'")
    (tmp_path / "search.py").write_text(SEARCH.format(module=module))

    output = call(venv / "bin/python", "search.py", folder=tmp_path).stdout

    assert float(output.split()[0]) == 4
    assert "trained by user user user" in output
