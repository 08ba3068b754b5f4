"""Whether a Trial's final state is what happened to its trainers."""

import math
from itertools import chain, product

from tests.simulation.clock import seconds
from tests.simulation.objects import assignments, condition, ending, owner, status, uid


def value_of(values, strategy):
    numbers = [float(value) for value in values]
    candidates = numbers[-1:] if strategy == "latest" else numbers
    finite = [number for number in candidates if math.isfinite(number)]
    return (max if strategy == "max" else min)(finite, default=None)


def result_of(trial):
    value = status(trial).get("objectiveValue")
    return None if value is None else float(value)


class GroundTruth:
    def __init__(self, simulation, trial):
        self._server = simulation.server
        self._kubelet = simulation.kubelet
        self._db_manager = simulation.db_manager
        self._invariants = simulation.invariants
        self._trial = trial
        self._strategy = trial["spec"]["objective"]["metricStrategies"][0]["value"]
        self._starts = self._kubelet.starts[uid(trial)]
        self._leads = [
            start
            for start in self._starts
            if start.is_lead and start.flags.items() >= assignments(trial).items()
        ]
        self._finished = [start for start in self._leads if start.end_reason == "finished"]
        self._disturbances = self._kubelet.disturbances[uid(trial)]

    def has_its_trainers_value(self):
        state, _ = ending(self._trial)
        if state == "Succeeded":
            curves = self._whole_curves()
        elif state == "EarlyStopped":
            curves = self._curves_so_far()
        else:
            return result_of(self._trial) is None
        values = {value_of(curve, self._strategy) for curve in curves} - {None}
        return result_of(self._trial) in values

    def losses_at(self, step):
        """Return what it may have been seen to score after so many reports. Lower is better."""
        sign = 1 if self._trial["spec"]["objective"]["type"] == "minimize" else -1
        values = (value_of(c, self._strategy) for c in self._curves_so_far() if len(c) == step)
        return [math.inf if value is None else sign * value for value in values]

    def _whole_curves(self):
        """Return those that it may be scored on: a finished start's values, after earlier ones'."""
        return [
            [*chain(*parts), *start.values]
            for start in self._finished
            for parts in product(*map(self._what_counts, self._before(start)))
        ]

    def _curves_so_far(self):
        """Return every prefix of its curves, as values may still be on their way."""
        return [
            [*chain(*parts), *so_far]
            for start in self._leads
            for parts in product(*(_prefixes(s.values) for s in self._before(start)))
            for so_far in _prefixes(start.values)
        ]

    def _what_counts(self, earlier):
        """Return the parts of an earlier start's values, of which one must count."""
        if earlier.end_reason == "crashed" and not self._passes_for_a_disruption(earlier):
            return [[]]
        # What never reached the DB manager may be lost.
        stored = _prefixes(earlier.values)[earlier.stored_values :]
        is_continued = earlier.end_reason == "finished" and "resumes" in earlier.flags
        is_disrupted = earlier.end_reason in ("stopped", "lost its node")
        return stored if is_continued or is_disrupted else [[], *stored]

    def _passes_for_a_disruption(self, crashed):
        """Whether a crash looks like a lost node (no closing record, no pod), or a lost peer."""
        left_no_trace = not (crashed.is_delivered or self._server.by_uid(crashed.pod))
        has_peers = any(start.replica != crashed.replica for start in self._starts)
        was_rerun = self._disturbances and crashed.job != self._starts[-1].job
        return left_no_trace or (has_peers and was_rerun)

    def _before(self, start):
        return [other for other in self._leads if other.began < start.began]

    def has_a_true_reason(self, sent):
        """Whether the final reason is true. `sent` is when the controller sent the status."""
        trial, (_, reason) = self._trial, ending(self._trial)
        match reason:
            case "TrialSucceeded" | "TrialEarlyStopped" | "ExperimentEnded":
                return True
            case "ResumeFailed":
                has_crashed = any(s.end_reason == "crashed" for s in self._starts)
                return has_crashed or self._disturbances or "activeDeadlineSeconds" in trial["spec"]
            case "TrialFailed":
                return (
                    any(s.end_reason == "crashed" for s in self._starts)
                    or self._lost_its_evidence()
                )
            case "RetryLimitReached":
                return self._disturbances > trial["spec"]["retryLimit"]
            case "DeadlineExceeded":
                return self._ran_too_long(sent)
            case "StartDeadlineExceeded":
                return not self._starts and "image" in condition(trial, "Failed")["message"]
            case "MetricsUnavailable":
                return [] in self._whole_curves()
            case "Diverged":
                was_stopped = "stopped at" in condition(trial, "MetricsUnavailable")["message"]
                so_far = self._curves_so_far() if was_stopped else self._whole_curves()
                curves = filter(None, so_far)
                return any(value_of(curve, self._strategy) is None for curve in curves)
            case "MetricsLost":
                is_down = self._db_manager.outages.total >= 600
                return any(is_down or not start.is_delivered for start in self._finished)
            case "TrialKilled":
                known = self._invariants.known_versions(owner(trial), sent)
                return self._server.by_uid(owner(trial)) is None or any(map(is_told_to_stop, known))
        return False

    def _lost_its_evidence(self):
        """Whether no pod shows the disruption, without which a failed job is not rerun."""
        pods = map(self._server.by_uid, self._kubelet.disturbed_pods[uid(self._trial)])
        return any(pod is None or not condition(pod, "DisruptionTarget") for pod in pods)

    def _ran_too_long(self, sent):
        limit = self._trial["spec"]["activeDeadlineSeconds"]
        began = min((start.began for start in self._starts), default=0)
        # Reading the pods, and then the next request, may each be slow.
        in_time = [s for s in self._finished if s.ended < min(began + limit, sent - 60)]
        return seconds() >= began + limit - 1 and (self._disturbances or not in_time)


def _prefixes(values):
    return [values[:count] for count in range(len(values) + 1)]


def was_behind(stopped, peers, experiment):
    """Whether, at a step that has a cut-off, another trial did better by the same strategy."""
    stopping = experiment["spec"]["earlyStopping"]
    first = next(
        int(s["value"]) for s in stopping["algorithmSettings"] if s["name"] == "start_step"
    )
    steps = (first, 4 * first, 16 * first) if stopping["algorithmName"] == "asha" else (first,)
    return any(
        own > other
        for step in steps
        for own in stopped.losses_at(step)
        for peer in peers
        for other in peer.losses_at(step)
    )


def is_told_to_stop(experiment):
    spec = experiment["spec"]
    return spec.get("stop") or seconds() >= spec.get("activeDeadlineSeconds", math.inf)
