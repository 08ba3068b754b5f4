"""Experiments with a noisy objective, and what must hold of their repeats and their best."""

import math
import statistics
from collections import defaultdict

from tests.simulation import features
from tests.simulation.ground_truth import result_of
from tests.simulation.objects import assignments, ending, is_paused, name, owner, status, uid
from tests.simulation.ranking import is_feasible, partiality
from tests.simulation.space import point_of

OWN_SEED = "each trial has a seed of its own, in every start"
OF_A_RESULT = "a repeat runs a point that has given a result, in full"
ESTIMATE = "the best has the best estimate"

_LABEL = "noisy.suggestion.katib.kubeflow.org/repeat"


def add_noise(rng, scenario):
    """Make a scenario's first Experiment noisy, if it can take that."""
    spec = scenario.experiments[0]["spec"]
    has_front = "additionalObjectives" in spec["objective"]
    if scenario.is_comparable or features.has_schedule(spec) or has_front:
        return
    spec["objective"]["noisy"] = True
    spec["maxTrialCount"] += rng.randint(8, 10)
    features.add_flag(spec, "--noisy=yes")


def is_repeat(trial):
    return _LABEL in trial["metadata"].get("labels", ())


class Repeats:
    def __init__(self, simulation, require):
        self._simulation = simulation
        self._server = simulation.server
        self._require = require
        # By the Trial's UID.
        self._seeds = {}

    def check_start(self, trial, start):
        seed = self._seeds.setdefault(uid(trial), start.flags["seed"])
        siblings = self._server.children(owner(trial), "Trial")
        owners = [other for other in siblings if self._seeds.get(uid(other)) == seed]
        self._require(start.flags["seed"] == seed and len(owners) == 1, OWN_SEED, trial, "has not")

    def check_new(self, trial, earlier, spec):
        """`earlier` are all the Trials that its Experiment has had."""
        alike = [other for other in earlier if point_of(other, spec) == point_of(trial, spec)]
        self._require(any(map(is_feasible, alike)), OF_A_RESULT, trial, "has no such point")
        self._note("Trial", "is a repeat")

    def check_change(self, trial):
        state = (ending(trial) or ("",))[0]
        is_cut = is_paused(trial) or state == "EarlyStopped"
        self._require(not is_cut, OF_A_RESULT, trial, "is paused or stopped")
        if state in ("Failed", "MetricsUnavailable"):
            self._note("Trial", "is a repeat that fails")

    def check_best(self, experiment, rivals, everything):
        """Hold the estimate to the results, and the best to every point that is plainly better."""
        spec, claim = experiment["spec"], status(experiment)["currentOptimalTrial"]
        # An ended Experiment keeps its estimate, and of namesakes the status may mean either.
        has_namesakes = len(set(map(name, everything))) < len(everything)
        has_lost = any(self._server.by_uid(uid(trial)) is None for trial in everything)
        if has_namesakes or (has_lost and ending(experiment)):
            return
        sign = 1 if spec["objective"]["type"] == "minimize" else -1
        points = defaultdict(dict)
        for trial in (rival for rival in rivals if not any(partiality(rival))):
            points[_key(trial, spec)][name(trial)] = sign * result_of(trial)
        own, estimate = points[_key({"spec": claim}, spec)], claim["estimate"]
        mean = statistics.fmean(own.values())
        error = statistics.stdev(own.values()) / math.sqrt(len(own)) if len(own) > 1 else 0
        shown = sign * estimate["mean"], estimate.get("standardError", 0), estimate["count"]
        is_true = all(map(_is_close, shown, (mean, error, len(own))))
        is_true &= own.get(claim["bestTrialName"]) == min(own.values())
        self._require(is_true, ESTIMATE, experiment, f"has {estimate} of {own}")
        failed = {_key(t, spec) for t in everything if ending(t) and not is_feasible(t)}
        for point, losses in points.items():
            is_better = statistics.fmean(losses.values()) < mean - 1e-9
            is_as_sure = len(losses) >= len(own) and point not in failed
            self._require(not (is_better and is_as_sure), ESTIMATE, experiment, f"passes {losses}")
            if is_better and len(losses) == 1:
                self._note("Experiment", "prefers a mean to a better single result")

    def _note(self, *milestone):
        self._simulation.invariants.milestones[milestone] += 1


def _key(trial, spec):
    defaults = {each["name"]: each.get("default") for each in spec["parameters"]}
    return repr(sorted((defaults | assignments(trial)).items()))


def _is_close(one, other):
    return math.isclose(one, other, abs_tol=1e-9)
