from collections import Counter
from itertools import product
from random import Random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from katib_api.models.conditional import active_parameters
from katib_api.models.experiment import FeasibleSpace, Parameter
from katib_api.validation.parameters import check_parameters
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._space import Space

numbers = st.floats(allow_nan=False, allow_infinity=False)


def parameter(kind, **space):
    return Parameter(name="x", parameter_type=kind, feasible_space=FeasibleSpace(**space))


def values(kind, **fields):
    space = Space([parameter(kind, **fields)])
    return [space.format((index,))["x"] for index in range(space.size)]


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("double", {"min": "0.1", "max": "0.3", "step": "0.1"}, ["0.1", "0.2", "0.3"]),
        ("double", {"min": "-0.1", "max": "0.15", "step": "0.1"}, ["-0.1", "0.0", "0.1"]),
        ("double", {"min": "1", "max": "2", "step": "5"}, ["1.0"]),
        ("double", {"min": "1", "max": "1.0"}, ["1.0"]),
        ("double", {"min": "1", "max": "1.0000000000000002"}, ["1.0", "1.0000000000000002"]),
        ("int", {"min": "1e1", "max": "12.0"}, ["10", "11", "12"]),
        ("int", {"min": "-3", "max": "4", "step": "3"}, ["-3", "0", "3"]),
        ("discrete", {"list": ["64", "8", "1e1", "8"]}, ["8", "1e1", "64"]),
        ("discrete", {"list": ["None", "8"]}, ["None", "8"]),
        ("categorical", {"list": ["1.0", "1", ""]}, ["1.0", "1", ""]),
    ],
)
def test_values(kind, fields, expected):
    assert values(kind, **fields) == expected


def test_the_ends_of_a_stepped_range_are_as_likely_as_the_middle():
    space = Space([parameter("int", min="1", max="4")])
    drawn = Counter(space.at_quantiles([(tick + 0.5) / 400]) for tick in range(400))

    assert list(drawn.values()) == [100] * 4


def test_drawn_doubles_are_short_but_resolve_a_narrow_range():
    wide, narrow = (Space([parameter("double", min="1", max=high)]) for high in ("9", "1.000001"))

    assert wide.format(wide.at_quantiles([1 / 3])) == {"x": "3.666667"}
    assert narrow.format(narrow.at_quantiles([1 / 3])) == {"x": "1.000000333333"}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    bounds=st.tuples(numbers, numbers).map(sorted),
    step=st.none() | numbers.map(abs),
    distribution=st.sampled_from(["uniform", "logUniform", "normal", "logNormal"]),
    quantile=st.floats(0, 1),
)
def test_any_valid_range_gives_values_in_bounds_that_read_back(
    bounds, step, distribution, quantile
):
    low, high = bounds
    step = repr(step) if step else None
    valid = parameter("double", min=repr(low), max=repr(high), step=step, distribution=distribution)
    assume(all(problem.severity == "warning" for problem in check_parameters([valid])))
    space = Space([valid])
    point = space.at_quantiles([quantile])

    assert low <= float(space.format(point)["x"]) <= high
    assert space.read(space.format(point)) == (point, True)
    assert 0 <= space.quantiles(point)[0] <= 1


@pytest.mark.parametrize(
    ("text", "reading"),
    [("0.26", ((3,), False)), ("7", ((10,), False)), ("1e-999999999", ((0,), True)), ("nan", None)],
)
def test_a_stray_value_is_read_as_the_nearest(text, reading):
    assert Space([parameter("double", min="0", max="1", step="0.1")]).read({"x": text}) == reading


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 1000])
def test_a_shuffle_visits_each_point_once(size):
    space = Space([parameter("int", min="1", max=str(size))])

    assert sorted(space.shuffled("seed", start=7)) == [(index,) for index in range(size)]


def test_a_long_history_is_cut_to_the_best_and_the_latest():
    losses = [*Random(0).sample(range(10, 100), 50), 1, 2, *range(100, 150)]
    history = History().updated(
        {str(place): Trial((place,), Outcome.SCORED, loss) for place, loss in enumerate(losses)}
    )

    assert [trial.loss for trial in history.observations(4)] == [1, 2, 148, 149]


def test_a_trial_that_is_given_other_values_frees_its_point():
    history = History().updated({"a": Trial((1,), Outcome.PENDING)})

    assert history.updated({"a": Trial((2,), Outcome.PENDING)}).tried == {(2,)}


@pytest.mark.parametrize("seed", range(20))
def test_a_tree_has_exactly_the_points_that_differ_in_an_active_parameter(seed):
    rng, lists, parameters = Random(seed), {}, []
    for name in "abcdef":
        parent = rng.choice([None, *lists])
        when = parent and {"parameter": parent, "values": rng.choices(lists[parent], k=2)}
        lists[name] = list("123"[: rng.randint(1, 3)])
        parameters.append(
            Parameter(
                name=name,
                parameter_type="discrete",
                feasible_space={"list": lists[name]},
                when=when,
            )
        )
    rng.shuffle(parameters)
    flat = [dict(zip(lists, texts, strict=True)) for texts in product(*lists.values())]
    expected = {
        frozenset((p.name, point[p.name]) for p in active_parameters(parameters, point))
        for point in flat
    }
    space = Space(parameters)
    listed = [frozenset(space.format(point).items()) for point in space.shuffled("seed")]

    assert (set(listed), len(listed)) == (expected, len(expected))
