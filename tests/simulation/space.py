"""Reads a search space of whole numbers without the product's code."""

from tests.simulation.objects import assignments

_ANY_EPOCHS = {"epochs": None}


def points_of(spec):
    """Return each point of the space: a value for every active parameter."""
    points = [{}]
    for parameter in spec["parameters"]:
        points = [
            point | value
            for point in points
            for value in (
                [{parameter["name"]: text} for text in _values(parameter)]
                if _is_active(parameter, point)
                else [{}]
            )
        ]
    return points


def point_of(trial, spec):
    """Return a trial's values, with the default of each active parameter that was added since."""
    point = assignments(trial)
    for parameter in spec["parameters"]:
        if "when" not in parameter and "default" in parameter:
            point.setdefault(parameter["name"], parameter["default"])
    return point


def is_in_space(trial, spec):
    point = point_of(trial, spec)
    active = [parameter for parameter in spec["parameters"] if _is_active(parameter, point)]
    return point.keys() == {parameter["name"] for parameter in active} and all(
        point[parameter["name"]] in _values(parameter) for parameter in active
    )


def is_covered(spec, trials):
    """Whether each point has been tried. Under hyperband, for any number of epochs."""
    tried = [point_of(trial, spec) | _ANY_EPOCHS for trial in trials]
    return all(point | _ANY_EPOCHS in tried for point in points_of(spec))


def _values(parameter):
    space = parameter["feasibleSpace"]
    return [*map(str, range(int(space["min"]), int(space["max"]) + 1))]


def _is_active(parameter, point):
    when = parameter.get("when")
    return when is None or point.get(when["parameter"]) in when["values"]
