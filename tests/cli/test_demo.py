"""`make demo`, cut down to two trials."""

import json
import re
import subprocess
import sys

import yaml

from tests.cli.conftest import ROOT

EXAMPLE = ROOT / "examples" / "tensorflow"
MEASURE = """
import sys, keras, train
_, images, _, labels = train.load_data()
print(train.evaluate(keras.saving.load_model(sys.argv[1]), images, labels)["accuracy"])
"""


def test_the_demo_ends_by_naming_a_model_that_has_the_reported_accuracy(katib):
    search = yaml.safe_load((EXAMPLE / "experiment.yaml").read_text())
    assert search["spec"]["algorithm"]["algorithmName"] == "auto"
    search["spec"]["maxTrialCount"] = 2
    (katib.folder / "train.py").write_bytes((EXAMPLE / "train.py").read_bytes())

    ran = katib.in_shell(f"katib run {katib.write(search)} 2>&1")

    assert ran.returncode == 0, ran.stdout
    best = json.loads(katib("best", "digits", "-o", "json").stdout)
    model = ran.stdout.split()[-1]
    assert re.fullmatch(rf".*/{best['bestTrialName']}/files/model\.keras", model), ran.stdout
    measured = subprocess.run(
        [sys.executable, "-c", MEASURE, model], cwd=katib.folder, capture_output=True, text=True
    )
    assert measured.returncode == 0, measured.stderr
    # Event files hold 32-bit floats.
    assert abs(float(measured.stdout) - float(best["objectiveValue"])) < 1e-6
