import json
import linecache
import os
import subprocess
import sys
from textwrap import dedent

import pytest
import yaml

import pykatib
from katib_api.jobs.template import render_job
from katib_api.models.tuning import ParameterAssignment
from katib_api.validation import check_experiment
from katib_controller.local.sandbox import expand

PYTHON = os.environ.get("KATIB_TEST_OTHER_PYTHON", sys.executable)
SPACE = {"x": pykatib.Float(0, 9)}


def defined(source, *, cell="<cell 1>", is_known=True):
    """`train`, as a notebook makes it: in __main__, with a source that is in no file."""
    source, variables = dedent(source), {"__name__": "__main__"}
    if is_known:
        linecache.cache[cell] = (0, None, source.splitlines(keepends=True), cell)
    exec(compile(source, cell if is_known else "<string>", "exec"), variables)
    return variables["train"]


@pytest.fixture
def trial(tmp_path):
    def trial(function, space=SPACE, **environment):
        experiment = pykatib.Experiment.build(function, space, minimize="loss")
        checked = check_experiment(yaml.safe_load(experiment.to_yaml())).value
        listed = {p.name: p.feasible_space.values for p in checked.spec.parameters}
        chosen = {name: listed[name][0] for name in space if listed[name]} or {"x": "1"}
        assignments = [ParameterAssignment(name=n, value=v) for n, v in chosen.items()]
        job = render_job(checked, "trial", assignments)
        (trainer,) = job["spec"]["template"]["spec"]["containers"]
        file = tmp_path / "metrics.jsonl"
        variables = {entry["name"]: expand(entry["value"], {}) for entry in trainer["env"]}
        result = subprocess.run(
            [PYTHON, "-I", "-S", *(expand(word, {}) for word in trainer["command"][1:])],
            env={**variables, **environment, "KATIB_METRICS_FILE": str(file)},
            capture_output=True,
            text=True,
        )
        lines = file.read_text().splitlines() if file.exists() else []
        result.reports = [json.loads(line) for line in lines]
        print(result.stderr)  # For the report of a test that fails.
        return result

    return trial
