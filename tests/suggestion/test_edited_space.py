"""A search whose space has been edited, so that its history lies partly outside."""

from statistics import median

import pytest

from tests.suggestion.study import (
    LEARNERS,
    SAMPLERS,
    SETTINGS,
    Study,
    categorical,
    double,
    integer,
    label,
    values,
)


@pytest.mark.parametrize("algorithm", SAMPLERS)
def test_the_rest_of_the_new_space_is_tried_once(channel, algorithm):
    space = [integer("n", "2", "4"), categorical("kind", "b", "c")]
    study = Study(channel, algorithm, space, **SETTINGS[algorithm])
    for n, kind in ["1a", "1b", "2a", "2b", "3a", "3b", "9b"]:
        study.record({"n": n, "kind": kind}, n)

    study.run(lambda point: int(point["n"]), 99, parallel=2)

    assert sorted(point["n"] + point["kind"] for point in study.points[7:]) == [
        *("2c", "3c", "4b", "4c")
    ]


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_trials_outside_the_space_inform_the_search(channel, algorithm):
    def suggested(best):
        space = [double("x", "0", "1"), double("y", "0", "1"), categorical("kind", "b", "c")]
        study = Study(channel, algorithm, space, random_state=1, **SETTINGS[algorithm])
        for number in range(40):
            x, y = number * 0.618 % 1, 1.01 + number * 0.377 % 0.3
            study.record({"x": x, "y": y, "kind": "dropped"}, (x - best) ** 2)
        return median(float(point["x"]) for point in study.ask(3))

    assert suggested(best=0.1) < suggested(best=0.9) - 0.25


def test_hyperband_promotes_no_trial_whose_values_are_excluded(channel):
    space = [integer("epochs", "1", "9"), double("x", "0", "1")]
    study = Study(channel, "hyperband", space, resource_name="epochs", r_l=9)
    for point in study.ask(9):
        study.record(point, point["x"])
    _, second, *kept = sorted((point["x"] for point in study.points), key=float)
    study.experiment.spec.parameter_specs.parameters[1].feasible_space.min = kept[0]

    for point in study.ask(3):
        study.record(point)

    assert float(second) < float(kept[0])
    assert [(label(t, "rung"), values(t)["x"]) for t in study.trials[9:]] == [
        ("1", x) for x in kept[:3]
    ]
