"""The objective that `minimize`, `maximize`, `constraints` and `metrics` describe."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from katib_api.models.kinds import Object
from pykatib._errors import BadInput


def objective_from(options: Mapping[str, Any]) -> Object:
    """Return the `objective` field. Of several, the one that the call names first leads."""
    aims = [
        {"type": direction, "objectiveMetricName": name}
        for direction in options
        if direction in ("minimize", "maximize")
        for name in _names(direction, options[direction])
    ]
    if not aims:
        raise BadInput('name the metric to optimise: minimize="loss", or maximize="accuracy".')
    aimed_at = [aim["objectiveMetricName"] for aim in aims]
    others = [n for n in _names("metrics", options.get("metrics", ())) if n not in aimed_at]
    constraints = options.get("constraints", {})
    recorded = dict.fromkeys([*aimed_at, *constraints, *others])
    optional = {
        "additionalObjectives": aims[1:],
        "constraints": [_constraint(name, bounds) for name, bounds in constraints.items()],
    }
    return {
        **aims[0],
        **({"goal": options["goal"]} if "goal" in options else {}),
        **({"noisy": True} if options.get("noisy") else {}),
        **{field: listed for field, listed in optional.items() if listed},
        "additionalMetricNames": others,
        # What a function returns is its result, even if a point of its curve was better.
        "metricStrategies": [{"name": name, "value": "latest"} for name in recorded],
    }


def _names(option: str, given: Any) -> list[str]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    names = list(given) if is_several else [given]
    if not all(isinstance(name, str) for name in names):
        raise BadInput(f"{option} must be a name or a list of names, but is {given!r:.60}.")
    return names


def _constraint(name: Any, bounds: Any) -> Object:
    if not (isinstance(name, str) and isinstance(bounds, tuple | list) and len(bounds) == 2):
        raise BadInput(
            f"constraints holds {name!r}: {bounds!r:.60}. Give each metric's (min, max), with None "
            'for no limit, as in {"latency": (None, 10)}.'
        )
    ends = zip(("min", "max"), bounds, (-math.inf, math.inf), strict=True)
    limits = {end: limit for end, limit, endless in ends if limit not in (None, endless)}
    return {"metricName": name, **limits}
