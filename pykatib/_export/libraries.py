"""Checks that TensorBoard or MLflow is installed, and sets it up before its import."""

import os
import sys
from importlib.util import find_spec
from types import ModuleType

from pykatib._errors import BadInput

_MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own would try a server that is down for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def prepare_tensorboard() -> None:
    _require("tensorboard", "TensorBoard")
    # TensorBoard's switch for working without TensorFlow, which takes seconds to import.
    sys.modules.setdefault("tensorboard.compat.notf", ModuleType("notf"))


def prepare_mlflow() -> None:
    _require("mlflow", "MLflow")
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name, value in _MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)


def _require(extra: str, title: str) -> None:
    found = find_spec(extra)
    # A folder of that name with no code, as of an earlier export, passes for a namespace package.
    if found is None or found.origin is None:
        raise BadInput(f"this needs {title}. Install it with `pip install 'pykatib[{extra}]'`.")
