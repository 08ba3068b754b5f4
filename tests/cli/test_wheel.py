import zipfile

from katib_ui.drafts import examples
from pykatib._draft.writer import SCHEMA_NAME
from tests.cli.conftest import ROOT
from tests.cli.test_install import built_wheel


def test_the_wheel_has_the_files_that_are_not_python(tmp_path):
    files = [
        *(ROOT / "ui/katib_ui/static").rglob("*.*"),
        *(ROOT / "ui/katib_ui/templates").iterdir(),
    ]
    wanted = {str(path.relative_to(ROOT / "ui")) for path in files}
    wanted |= {f"katib_ui/examples/{name}/experiment.yaml" for name in examples()}
    wanted |= {f"pykatib/_draft/{name}" for name in ("experiment.yaml.jinja", SCHEMA_NAME)}

    with zipfile.ZipFile(built_wheel(tmp_path)) as wheel:
        assert {*wanted, "katib_ui/examples/tensorflow/train.py"} <= set(wheel.namelist())
