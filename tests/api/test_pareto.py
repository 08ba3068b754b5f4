import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from katib_api.models.tuning import Objective
from katib_api.results.pareto import Front, evaluate, front

OBJECTIVE = Objective(
    type="minimize",
    objective_metric_name="loss",
    additional_objectives=[{"type": "maximize", "objectiveMetricName": "speed"}],
    constraints=[{"metricName": "size", "min": 2, "max": 5}],
)


def metrics(**latest):
    return [{"name": k, "min": "1", "max": "9", "latest": value} for k, value in latest.items()]


@pytest.mark.parametrize(
    ("size", "violation"),
    [
        ("2", None),
        ("5", None),
        ("1.5", 'The metric "size" is 1.5, below its min of 2.0.'),
        ("6", 'The metric "size" is 6.0, above its max of 5.0.'),
        ("nan", 'The metric "size" has no finite value.'),
        ("unavailable", 'The metric "size" has no finite value.'),
    ],
)
def test_objectives_follow_their_directions_and_a_constraint_its_latest_value(size, violation):
    found = evaluate(OBJECTIVE, metrics(loss="4", speed="4", size=size))

    assert found.violations == ([violation] if violation else [])
    assert found.costs == (None if violation else (1, -9))


def points(axes):
    return st.lists(st.tuples(*[st.integers(0, 4)] * axes), max_size=25)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.integers(1, 4).flatmap(points))
def test_the_front_is_what_nothing_beats_in_whatever_order_it_is_built(costs):
    def is_beaten(mine):
        return any(o != mine and all(a <= b for a, b in zip(o, mine, strict=True)) for o in costs)

    expected = sorted((i for i, c in enumerate(costs) if not is_beaten(c)), key=costs.__getitem__)
    grown = Front()
    for index, point in enumerate(costs):
        grown.add(point, index)

    assert grown.keys == front(costs) == expected


def test_a_thinned_front_keeps_its_ends_and_even_steps():
    line = Front(((i, -i), i) for i in range(101))
    plane = Front(((i, -i, 0 if i == 37 else 1), i) for i in range(101))

    assert line.spread(5) == [0, 25, 50, 75, 100]
    assert plane.spread(4) == [0, 37, 50, 100]
