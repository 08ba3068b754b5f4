"""Adds to a drawn Experiment what only some have, and edits its space as its owner might."""

from tests.scenarios.manifests import algorithm
from tests.simulation.objects import copy
from tests.simulation.trainer import COST, METRIC

IMPORT = "history"
# The rows of that import. They are better than any trainer's values, in both directions.
IMPORTED = {"1": -5.0, "2": 5.0}
SPACE_EDITS = (
    "space is widened",
    "space is narrowed",
    "parameter is added",
    "algorithm is changed",
)


def whole(name, highest, **more):
    space = {"min": "1", "max": str(highest), "step": "1"}
    return {"name": name, "parameterType": "int", "feasibleSpace": space, **more}


def has_schedule(spec):
    return spec["algorithm"]["algorithmName"] == "hyperband"


def add_initial_trials(rng, spec):
    highest = int(spec["parameters"][0]["feasibleSpace"]["max"])
    spec["initialTrials"] = [
        {"parameterAssignments": [{"name": "x", "value": str(value)}]}
        for value in rng.sample(range(1, highest + 1), 2)
    ]


def add_condition(spec):
    """Add `y`, which is active only where `x` is odd."""
    odd = [*map(str, range(1, 100, 2))][: (int(_range_of_x(spec)["max"]) + 1) // 2]
    add_parameter(spec, whole("y", 2, when={"parameter": "x", "values": odd}, default="0"))
    for initial in spec.get("initialTrials", ()):
        if initial["parameterAssignments"][0]["value"] in odd:
            initial["parameterAssignments"].append({"name": "y", "value": "1"})


def add_cost(rng, spec):
    """Make the trainer's cost a second objective, a constraint, or both."""
    objective, kind = spec["objective"], rng.choice(("objective", "constraint", "both"))
    spec.pop("earlyStopping", None)
    objective["metricStrategies"].append({"name": COST, "value": "latest"})
    if kind != "constraint":
        objective["additionalObjectives"] = [{"type": "minimize", "objectiveMetricName": COST}]
    if kind != "objective":
        objective["constraints"] = [{"metricName": COST, "max": 2}]
    add_flag(spec, "--costs=yes")


def add_warm_start(rng, spec, source):
    # Within its first population, it needs no worker process.
    spec["algorithm"] = algorithm("nsga2", population_size=50, random_state=rng.getrandbits(16))
    if source == IMPORT:
        spec["warmStart"] = {"imports": [{"name": IMPORT, "configMapName": IMPORT}]}
    else:
        spec["warmStart"] = {"experiments": [source]}


def imported_trials(namespace):
    rows = [f"x,y,{METRIC},{COST}", *(f"{x},1,{value},1" for x, value in IMPORTED.items())]
    metadata = {"namespace": namespace, "name": IMPORT}
    data = {"trials.csv": "\n".join(rows)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def edited(rng, spec, edit):
    """Return the spec after one of SPACE_EDITS, or None if it cannot take that edit."""
    spec = copy(spec)
    space, names = _range_of_x(spec), [parameter["name"] for parameter in spec["parameters"]]
    low, high = int(space["min"]), int(space["max"])
    if edit == "space is widened":
        space |= {"min": "1", "max": str(high + 2)}
    elif edit == "space is narrowed":
        # A space of one point would be repeated, and a condition names values of x.
        if high - low < 2 or "y" in names:
            return None
        low = rng.choice((low + 1, high - 1))
        space["min"] = str(low)
        initial = spec.pop("initialTrials", ())
        if kept := [i for i in initial if int(i["parameterAssignments"][0]["value"]) >= low]:
            spec["initialTrials"] = kept
    elif edit == "parameter is added":
        if "z" in names:
            return None
        add_parameter(spec, whole("z", 2, default="1"))
    elif spec["algorithm"]["algorithmName"] in ("random", "grid"):
        is_grid = spec["algorithm"]["algorithmName"] == "grid"
        spec["algorithm"] = algorithm("random" if is_grid else "grid")
    else:
        return None
    return spec


def _range_of_x(spec):
    return spec["parameters"][0]["feasibleSpace"]


def add_parameter(spec, parameter):
    name = parameter["name"]
    spec["parameters"].append(parameter)
    spec["trialTemplate"]["trialParameters"].append({"name": name, "reference": name})
    add_flag(spec, f"--{name}=${{trialParameters.{name}}}")


def add_flag(spec, flag):
    def add(node):
        if isinstance(node, dict):
            if node.get("command", [None])[0] == "train":
                node["command"].append(flag)
            node = list(node.values())
        for child in node if isinstance(node, list) else ():
            add(child)

    add(spec["trialTemplate"].get("trialSpec"))
