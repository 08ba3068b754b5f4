"""A file that was written for Katib's v1alpha3 API, applied as its users apply it."""

import json

import pytest

from katib_api.kube.objects import status_of
from tests.cluster.harness.sandbox import ROOT
from tests.scenarios.world import outcome
from tests.trainers import TENSORFLOW_IMAGE, inline

# Katib's own files are not ours to ship, so they are tried only where a copy lies beside us.
EXAMPLES = ROOT.parent / "shared" / "data" / "katib-examples"

pytestmark = [
    pytest.mark.skipif(not EXAMPLES.is_dir(), reason="needs a copy of Katib's examples"),
    pytest.mark.timeout(600),
]


def swapped(text, swaps):
    for old, new in swaps.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


async def test_v1alpha3_tfjob_example_reaches_its_goal(world, kubectl):
    text = (EXAMPLES / "v1alpha3_tfjob-example.yaml").read_text()
    script = '"/var/tf_mnist/mnist_with_summaries.py"'
    indent = next(line for line in text.splitlines() if script in line).partition("-")[0]
    swaps = {
        "namespace: kubeflow": f"namespace: {world.namespace}",
        "gcr.io/kubeflow-ci/tf-mnist-with-summaries:1.0": TENSORFLOW_IMAGE,
        # Our image is on the node, and in no registry.
        "imagePullPolicy: Always": "imagePullPolicy: IfNotPresent",
        script: f"\n{indent}- ".join(map(json.dumps, inline("summaries.py"))),
    }

    kubectl("apply", "--filename", "-", input=swapped(text, swaps))

    ended = await world.ended(kubectl.get("experiment", "tfjob-example"))
    assert outcome(ended)[:2] == ("Succeeded", "ExperimentGoalReached"), outcome(ended)
    optimal = status_of(ended)["currentOptimalTrial"]
    point = {a["name"]: float(a["value"]) for a in optimal["parameterAssignments"]}
    rate, size = point["--learning_rate"], point["--batch_size"]
    assert 0.01 <= rate <= 0.05 and size in range(100, 201)
    assert float(optimal["objectiveValue"]) == pytest.approx(1 - rate * size / 2000, abs=1e-6)
    (metric,) = optimal["observation"]["metrics"]
    assert (metric["name"], metric["min"]) == ("accuracy_1", "0.5")
