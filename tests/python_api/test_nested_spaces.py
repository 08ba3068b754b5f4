"""Nested spaces, constants, Switch and defaults."""

import sys

import pytest

import pykatib
from pykatib import Float, Int, Switch, When
from pykatib._api.space import FormattedSpace

NESTED = {
    "optimizer": {
        "name": ["adam", "sgd"],
        "momentum": When("optimizer.name", ["sgd"], [0.5], default=0),
        "eps": 1e-8,
        "weights": {0: "1", 1: [None]},
        "extra": {},
    },
    "augment": Switch(),
    "epochs": 3,
}


def test_a_function_gets_nested_dicts_and_so_does_whoever_takes_the_best(tmp_path):
    def train(optimizer, augment, epochs):
        assert list(optimizer) == ["name", "momentum", "eps", "weights", "extra"]
        assert list(optimizer.values())[2:] == [1e-8, {0: "1", 1: None}, {}]
        assert type(augment) is bool
        return epochs + optimizer["momentum"] + 10 * augment

    run = pykatib.tune(
        train, NESTED, minimize="loss", algorithm="grid", state=tmp_path, progress=False
    )

    assert sorted(trial.value for trial in run.trials) == [3, 3.5, 13, 13.5]
    assert all(train(**trial.parameters) == trial.value for trial in run.trials)
    assert {"optimizer.name", "optimizer.weights.1"} <= run.to_records()[0].keys()
    assert "epochs" not in run.to_records()[0]
    again = [trial.parameters for trial in run.trials]
    assert pykatib.Experiment.build(train, NESTED, minimize="loss", initial_trials=again)


def test_a_command_gets_dotted_flags_and_switches(tmp_path):
    script = "import sys; print('loss =', len(sys.argv)); assert '--model.kind=a $$' in sys.argv"
    space = {
        "model": {"kind": "a $$", "layers": When("amp", [True], [2], default=1)},
        "amp": Switch("--use-amp"),
    }

    run = pykatib.tune(
        [sys.executable, "-c", script],
        space,
        minimize="loss",
        initial_trials=[{"amp": False}],
        state=tmp_path,
        progress=False,
    )

    assert [(trial.value, trial.parameters) for trial in run.trials] == [
        (3, {"model": {"kind": "a $$", "layers": 1}, "amp": False}),
        (4, {"model": {"kind": "a $$", "layers": 2}, "amp": True}),
    ]


def test_another_constant_makes_another_search():
    def digest(epochs):
        built = pykatib.Experiment.build(dict, {"x": [1], "epochs": epochs}, minimize="loss")
        return built._packed.digest

    assert digest(3) == digest(3) != digest(4)


@pytest.mark.parametrize(
    ("domain", "for_function", "default"),
    [
        (Float(0, 1, default=0.5), True, "0.5"),
        (Int(1, 4, default=0), False, "0"),
        (Switch(default=False), True, "False"),
        (Switch(default=False), False, ""),
        (Switch(default=True), False, "--x"),
        (When("y", [1], Int(1, 4, default=2)), False, "2"),
        (Switch(), False, None),
    ],
)
def test_a_default_is_written_as_its_values_are(domain, for_function, default):
    space = FormattedSpace({"x": domain, "y": [1, 2]}, for_function=for_function)

    assert space.parameters[0].get("default") == default


def _circular():
    space = {}
    space["a"] = space
    return space


@pytest.mark.parametrize(
    ("space", "said"),
    [
        ({"a": {"b": [1]}, "a.b": [2]}, "two entries of the space have the name a.b"),
        ({"a": {"betas": (0.9, 0.99)}}, "a.betas is .* a list of one"),
        ({"a": {"b": 1}}, "a dict of parameters"),
        ({"a": {"b c": [1]}}, "'a.b c' cannot name"),
        (_circular(), "more than 20 deep"),
        ({"x": [1], "bn": False}, "--bn=False"),
        ({"x": [1], "text": "a" * 70_000}, "64 KiB"),
        ({"x": Switch("amp")}, "is no flag"),
        ({"x": Switch(True)}, "is no flag"),
        ({"x": Switch(default="no")}, "True or False"),
        ({"x": Float(0, 1, default="a")}, "not a number"),
    ],
)
def test_a_space_that_cannot_be_meant_is_refused(space, said):
    with pytest.raises(pykatib.Error, match=said):
        pykatib.Experiment.build(["true"], space, minimize="loss")
