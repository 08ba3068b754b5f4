"""Calling tune again under one name, with another space."""

import pytest

import pykatib
from pykatib import Float, Int
from tests.python_api.conftest import defined

TRAIN = """
def train(x, scale, depth=None, kind="a"):
    return x * scale + (depth or 0)
"""


def test_added_parameters_get_the_values_that_earlier_trials_had(tmp_path):
    def tune(space, trials):
        options = {"state": tmp_path, "progress": False, "max_trials": trials}
        return pykatib.tune(defined(TRAIN), space, name="edited", minimize="loss", **options)

    tune({"x": Int(1, 1), "scale": 2}, 1)
    for space, cause in [
        ({"x": [1], "scale": 3}, r'(?s)constants.*name="edited-2", warm_start="edited"'),
        ({"x": [1], "scale": Int(1, 9, default=3)}, "the earlier trials ran with 2"),
        ({"depth": [1], "scale": 2, "x": [1], "kind": "b"}, "constants"),
    ]:
        with pytest.raises(pykatib.Error, match=cause):
            tune(space, 2)

    run = tune({"x": Float(2.5, 2.5), "depth": [7], "scale": [4], "kind": ["b"]}, 2)

    assert [(trial.parameters, trial.value) for trial in run.trials] == [
        ({"x": 1, "depth": None, "scale": 2, "kind": "a"}, 2),
        ({"x": 2.5, "depth": 7, "scale": 4, "kind": "b"}, 17),
    ]
    assert run.best == run.trials[0]


def test_an_initial_trial_may_leave_the_space_only_once_it_has_run(tmp_path):
    def options(x):
        search = {"minimize": "loss", "algorithm": "random", "initial_trials": [{"x": x}]}
        return {"name": "narrowed", "state": tmp_path / "state", **search}

    narrow = {"x": Float(5, 9), "y": Float(0, 1, default=0.5)}
    with pytest.raises(pykatib.Error, match=r"from 5.* to 9"):
        pykatib.tune(lambda x, y: x, narrow, **options(1))
    with pykatib.Study({"x": Float(0, 9)}, **options(1)) as study:
        study.tell(study.ask(), 0)

    with pytest.raises(pykatib.Error, match=r"from 5.* to 9"):
        pykatib.Study(narrow, **options(2))
    for _ in range(2):
        with pykatib.Study(narrow, **options(1)) as study:
            study.tell(trial := study.ask(), 1)
            assert trial.parameters["x"] >= 5
            assert study.best.parameters == {"x": 1, "y": 0.5}
