"""The examples of the fields that Katib lacks, cut down to a few trials."""

from pathlib import Path

import pytest

from katib_api.files.documents import load_documents
from katib_api.kube.objects import status_of
from katib_api.validation import check_experiment

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.mark.parametrize(
    "files",
    [
        ["conditional/experiment.yaml"],
        ["pareto/experiment.yaml"],
        ["warm-start/earlier.yaml", "warm-start/experiment.yaml"],
        ["time-budget/experiment.yaml"],
    ],
)
async def test_example_has_no_warning_and_its_trials_succeed(world, files):
    for path in (EXAMPLES / name for name in files):
        (document,) = load_documents(path)
        assert check_experiment(document.content).problems == []
        document.content["spec"]["maxTrialCount"] = 3

        status = status_of(await world.run(document.content))

        assert status["trialsSucceeded"] == 3
