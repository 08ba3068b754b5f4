import sys

from tests.cli.conftest import katib  # noqa: F401

SCRIPT = """
import os, pathlib, pykatib
HERE = pathlib.Path(__file__).resolve().parent
MODEL = os.path.join(HERE, "model.txt")

def train(x):
    pathlib.Path(MODEL).write_text(str(x))
    return float((HERE / "model.txt").read_text())

run = pykatib.tune(train, {"x": [1, 2]}, minimize="loss", algorithm="grid", progress=False)
print(sorted(trial.value for trial in run.trials))
"""


def test_a_path_made_from_the_scripts_own_leads_into_the_trials_folder(katib):  # noqa: F811
    (katib.folder / "search.py").write_text(SCRIPT)
    (katib.folder / "model.txt").write_text("the user's")

    printed = katib.finish(katib.start_program([sys.executable, "search.py"]), expect=0).stdout

    assert printed == "[1.0, 2.0]\n"
    assert (katib.folder / "model.txt").read_text() == "the user's"
    kept = katib.folder.glob(".katib/trials/*/*/work/model.txt")
    assert sorted(model.read_text() for model in kept) == ["1", "2"]
