"""The wheel in one environment with a library that pins older versions of our dependencies.

Nothing is locked here, so each test gets the versions that a user would get today.
"""

import sys

import pytest

from tests.cli.test_install import UV, built_wheel, call
from tests.katib_sdk import KATIB_SDK, KUBEFLOW_SDK
from tests.requirements import require

LIBRARIES = {
    "tensorflow": "tensorflow==2.18.*",
    "kfp": "kfp>=2.14",
    "kubeflow.optimizer": KUBEFLOW_SDK,
    "kubeflow.katib": KATIB_SDK,
    "optuna": "optuna==4.*",
}
# The search is Optuna's, so that it runs on the version that is installed.
TUNE = """
run = pykatib.tune(
    lambda x: print("trained with", x) or x * x,
    {"x": [2, 3]},
    minimize="loss",
    algorithm="multivariate-tpe",
    max_trials=2,
)
assert [trial.state for trial in run.trials] == ["Succeeded"] * 2
assert "trained with 2" in run.logs(run.best)
import katib_api.kube.client
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return built_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.mark.parametrize("module", LIBRARIES)
def test_tune_works_with_the_library_imported_before_or_after(wheel, tmp_path, monkeypatch, module):
    require(sys.version_info < (3, 13), "Python 3.11 or 3.12, for which these have wheels")
    # Byte code is written on first use, which is faster than compiling all of it.
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    venv = tmp_path / "venv"
    call(UV, "venv", "--python", sys.executable, venv, folder=tmp_path)
    call(UV, "pip", "install", "--python", venv, wheel, LIBRARIES[module], folder=tmp_path)
    call(UV, "pip", "check", "--python", venv, folder=tmp_path)

    for order, script in {
        "before": f"import {module}\nimport pykatib\n{TUNE}",
        "after": f"import pykatib\n{TUNE}\nimport {module}\n",
    }.items():
        (tmp_path / order).mkdir()
        (tmp_path / order / "search.py").write_text(f"{script}print(run.best.value)")

        output = call(venv / "bin/python", "search.py", folder=tmp_path / order).stdout

        assert float(output) == 4
