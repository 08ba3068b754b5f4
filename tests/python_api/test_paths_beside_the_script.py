import sys

import pytest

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
RESUMES = """
import argparse, os, pathlib, pickle, pykatib
HERE = pathlib.Path(__file__).resolve().parent
NAME, BESIDE, args = "last.pkl", HERE / "last.pkl", argparse.Namespace(state="last.pkl")

def resume(x, path):
    loss = pickle.load(open({path}, "rb")) if os.path.exists({path}) else x
    pickle.dump(loss, open({path}, "wb"))
    return loss

def train(x, path="last.pkl"):
    return resume(x, path)

train(0)
run = pykatib.tune(train, {{"x": [1, 2]}}, minimize="loss", algorithm="grid", progress=False)
print(sorted(trial.value for trial in run.trials))
"""


@pytest.mark.parametrize("path", ["'last.pkl'", "NAME", "BESIDE", "args.state", "path"])
def test_no_trial_resumes_from_what_a_direct_call_has_saved(katib, path):  # noqa: F811
    (katib.folder / "search.py").write_text(RESUMES.format(path=path))

    result = katib.finish(katib.start_program([sys.executable, "search.py"]), expect=0)

    assert result.stdout == "[1.0, 2.0]\n"
    assert "trials do not see last.pkl" in result.stderr


def test_a_path_made_from_the_scripts_own_leads_into_the_trials_folder(katib):  # noqa: F811
    (katib.folder / "search.py").write_text(SCRIPT)
    (katib.folder / "model.txt").write_text("the user's")

    printed = katib.finish(katib.start_program([sys.executable, "search.py"]), expect=0).stdout

    assert printed == "[1.0, 2.0]\n"
    assert (katib.folder / "model.txt").read_text() == "the user's"
    kept = katib.folder.glob(".katib/trials/*/*/work/model.txt")
    assert sorted(model.read_text() for model in kept) == ["1", "2"]
