"""Whether an Experiment ends, stays ended and reopens for true reasons."""

from tests.simulation.clock import seconds
from tests.simulation.ground_truth import is_told_to_stop, result_of
from tests.simulation.objects import (
    RESUME,
    TRIAL_NUMBER,
    annotation,
    condition,
    ending,
    name,
    status,
    uid,
)
from tests.simulation.ranking import costs, is_feasible, partiality
from tests.simulation.space import is_covered

_LISTS = (
    *("pendingTrialList", "runningTrialList", "pausedTrialList"),
    *("succeededTrialList", "failedTrialList"),
    *("killedTrialList", "earlyStoppedTrialList", "metricsUnavailableTrialList"),
)
# The controller gives up on the algorithm after 600 s, and its first try may take a minute.
_LONG_OUTAGE = 540


class Endings:
    """Follows one Experiment. `trials` is all that it has ever had, by their UIDs."""

    def __init__(self, simulation, trials):
        self._simulation = simulation
        self._trials = trials
        self._request = None
        # Failures up to this trial number came before the last request to resume.
        self._forgiven = 0
        self._outage_before = 0.0

    def sees_a_change(self, old, new):
        """Whether this status is the first since an edit or a request to resume. Call for each."""
        is_requested = annotation(new, RESUME) != self._request
        if is_requested:
            self._request = annotation(new, RESUME)
            self._forgiven = max(map(_number, self._listed(new, *_LISTS)), default=self._forgiven)
        return (
            is_requested or status(old).get("observedGeneration") != new["metadata"]["generation"]
        )

    def note_reopening(self):
        outages = self._simulation.suggestions.outages
        self._outage_before = outages.total - max(outages.until - seconds(), 0)

    def may_reopen(self, experiment):
        spec = experiment["spec"]
        finished = {name(trial) for trial in self._listed(experiment, *_LISTS[3:])}
        failed = status(experiment)["trialsFailed"]
        return not (
            spec["resumePolicy"] == "Never"
            or spec.get("stop")
            or len(finished) >= spec["maxTrialCount"]
            or failed >= spec.get("maxFailedTrialCount", failed + 1)
        )

    def may_stay_ended(self, experiment):
        """Whether something is in the way after a change, and a warning names it."""
        spec, warnings = experiment["spec"], status(experiment).get("warnings", ())
        warning = next((text for text in warnings if "did not reopen" in text), "")
        obstacles = {
            "resumePolicy": spec["resumePolicy"] == "Never",
            "maxTrialCount": self._is_spent(experiment),
            "FailedTrialCount": self._has_failed_enough(experiment),
            "activeDeadlineSeconds": is_told_to_stop(experiment),
            "goal": self._has_reached_goal(experiment),
            "Widen": self._is_exhausted(experiment),
        }
        named = [holds for word, holds in obstacles.items() if word in warning]
        return spec.get("stop") or (named and all(named))

    def is_true(self, experiment):
        state, reason = ending(experiment)
        message = condition(experiment, state)["message"]
        has_best = "currentOptimalTrial" in status(experiment)
        is_over = self._is_spent(experiment) or self._is_exhausted(experiment)
        if reason == "ExperimentGoalReached":
            return self._has_reached_goal(experiment)
        if reason in ("ExperimentStopped", "ExperimentDeadlineReached"):
            return is_told_to_stop(experiment) and has_best == (state == "Succeeded")
        if reason == "ExperimentMaxTrialsReached":
            return has_best and self._is_spent(experiment)
        if reason == "ExperimentSuggestionEndReached":
            return has_best and self._is_exhausted(experiment)
        if reason == "ExperimentConstraintsNotMet":
            results = [trial for trial in self._finished() if result_of(trial) is not None]
            return is_over and not has_best and not all(map(is_feasible, results))
        if "FailedTrialCount" in message:
            return self._has_failed_enough(experiment)
        if "ConfigMap" in message and "warmStart" in experiment["spec"]:
            return self._simulation.borrowing.lacks_its_import(experiment)
        if "No values came" in message:
            return self._simulation.suggestions.outages.total - self._outage_before >= _LONG_OUTAGE
        if "No trial gave a result" in message:
            return is_over and not has_best
        return name(experiment) == "broken"

    def ends_early(self, experiment):
        """Whether it has a reason to end before its budget is spent, other than a stop."""
        is_down = self._simulation.suggestions.outages.total - self._outage_before >= _LONG_OUTAGE
        lacks_import = "warmStart" in experiment["spec"] and (
            self._simulation.borrowing.lacks_its_import(experiment)
        )
        is_decided = self._has_reached_goal(experiment) or self._has_failed_enough(experiment)
        return is_down or lacks_import or is_decided

    def _finished(self):
        return [trial for trial in self._trials.values() if ending(trial)]

    def _listed(self, experiment, *lists):
        names = {listed for field in lists for listed in status(experiment).get(field, ())}
        return [trial for trial in self._trials.values() if name(trial) in names]

    def _is_spent(self, experiment):
        return len(self._finished()) >= experiment["spec"]["maxTrialCount"]

    def _is_exhausted(self, experiment):
        return is_covered(experiment["spec"], self._finished())

    def _has_reached_goal(self, experiment):
        objective = experiment["spec"]["objective"]
        sign = 1 if objective["type"] == "minimize" else -1
        full = [t for t in self._finished() if is_feasible(t) and not any(partiality(t))]
        return "goal" in objective and any(costs(t)[0] <= sign * objective["goal"] for t in full)

    def _has_failed_enough(self, experiment):
        spec = experiment["spec"]
        failed = [t for t in self._finished() if ending(t)[0] in ("Failed", "MetricsUnavailable")]
        if "maxFailedTrialCount" in spec:
            return len(failed) >= spec["maxFailedTrialCount"]
        since = {uid(trial) for trial in failed if _number(trial) > self._forgiven}
        return len(since) >= spec.get("maxConsecutiveFailedTrialCount", 20)


def _number(trial):
    return int(annotation(trial, TRIAL_NUMBER))
