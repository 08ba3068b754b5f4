"""Experiments whose trials are paused, the verdicts on them, and what must hold of them."""

from collections import defaultdict
from random import Random

import grpc

from katib_api.rpc.search_pb2 import ForecastReply, TrialForecast
from tests.simulation import features
from tests.simulation.clock import seconds
from tests.simulation.ground_truth import is_told_to_stop, result_of
from tests.simulation.objects import (
    condition,
    ending,
    is_being_deleted,
    is_paused,
    name,
    owner,
    status,
    uid,
)

STOPPING_IS_REMOVED = "early stopping is removed"
NO_LAST_VERDICT = "the closing forecast is refused"
AT_A_PAUSE = "an event comes just after a pause"
EVENTS_AT_A_PAUSE = (
    *("stop", STOPPING_IS_REMOVED) * 3,
    *("suspend", "controller is killed", "Trial is deleted", "maxTrialCount is edited"),
)

NO_POD = "a paused trial holds no pod"
NOT_LOST = "a paused trial's result is never lost"
JUDGED = "a trial is paused or stopped only by a verdict, or at the end"
STEPS_ONCE = "a resumed trial has each step once"

CONTINUE, PAUSE, STOP = TrialForecast.CONTINUE, TrialForecast.PAUSE, TrialForecast.STOP
# A job is kept for a minute while its logs cannot be stored, and retries back off to 30 s.
_TIME_TO_REMOVE = 120


def add_pausing(rng, scenario):
    """Put a scenario's first Experiment under the early stopping `auto`, if it can take that."""
    spec = scenario.experiments[0]["spec"]
    is_taken = "earlyStopping" in spec or "--costs=yes" in repr(spec)
    if scenario.is_comparable or features.has_schedule(spec) or is_taken:
        return
    spec |= {"earlyStopping": {"algorithmName": "auto"}, "artifacts": {"claimName": "models"}}
    spec["trialTemplate"]["resumable"] = True
    for flag in ("--resumes=yes", "--pausable=yes", f"--pause={rng.choice((1.5, 3))}"):
        features.add_flag(spec, flag)
    scenario.rates |= {AT_A_PAUSE: rng.choice((0, 0.6, 1)), NO_LAST_VERDICT: rng.choice((0, 0, 1))}


class Forecaster:
    """Gives verdicts at random, within the contract: the controller must cope with any."""

    def __init__(self, injector):
        self._injector = injector
        # By the trial's name.
        self.given = defaultdict(set)
        # The controller itself sets aside the trials that cannot finish in time.
        self.unjudged_near_deadline = set()

    def Forecast(self, request, context):
        curves = request.search.curves
        running = {t.name for t in request.search.trials if t.status.condition == t.status.RUNNING}
        is_last = request.is_closing and not running
        if is_last and self._injector.happens(NO_LAST_VERDICT):
            context.abort(grpc.StatusCode.UNAVAILABLE, "It is down.")
        if request.search.deadline_seconds:
            trials = {trial.name for trial in request.search.trials}
            self.unjudged_near_deadline |= trials - {curve.trial for curve in curves}
        reply = ForecastReply()
        for curve in (c for c in curves if c.is_paused or c.trial in running):
            # A paused trial's verdict changes as the others go on.
            others = [c.steps[-1] for c in curves] if curve.is_paused else ()
            rng = Random(f"{curve.trial}/{curve.steps[-1]}/{others}")
            weights = (3, 0 if is_last else 6, 0.7) if curve.is_paused else (5, 6, 0.5)
            (verdict,) = rng.choices((CONTINUE, PAUSE, STOP), weights)
            reply.trials.add(trial=curve.trial, verdict=verdict, reason="It was drawn.")
            self.given[curve.trial].add(verdict)
        return reply


class Pauses:
    """Checks the writes to trials that are or have been paused."""

    def __init__(self, simulation, require):
        self._simulation = simulation
        self._server = simulation.server
        self._require = require
        self._paused_since = {}

    def check(self, write, endings):
        old, trial = write.old, write.new
        given = self._simulation.suggestions.forecaster.given[name(trial)]
        if name(trial) in self._simulation.suggestions.forecaster.unjudged_near_deadline:
            given = given | {PAUSE, STOP}
        if is_paused(trial) and not is_paused(old):
            self._paused_since[uid(trial)] = seconds()
            self._require(PAUSE in given, JUDGED, trial, "is paused")
            self._require(result_of(trial) is not None, NOT_LOST, trial, "is paused without one")
        if is_paused(trial) and "jobUid" in status(old).keys() - status(trial).keys():
            self._require(not self._trainers(trial), NO_POD, trial, "is taken to have no pod")
            self._note("is paused with no pod")
        if is_paused(old) and not (is_paused(trial) or ending(trial)):
            self._note("goes on after a pause")
            if CONTINUE not in given:
                self._note("goes on unjudged")
        if ending(trial) and not ending(old):
            if "pause" in status(trial):
                self._check_end(write, endings)
            if ending(trial)[1] == "TrialEarlyStopped" and has_pausing(trial):
                self._require(STOP in given, JUDGED, trial, "is stopped")

    def _check_end(self, write, endings):
        trial, (state, reason) = write.new, ending(write.new)
        starts = [start for start in self._simulation.kubelet.starts[uid(trial)] if start.is_lead]
        self._note(f"is {state} after a pause")
        if result_of(trial) is None:
            has_gone_on = sum(bool(start.values) for start in starts) > 1
            self._require(has_gone_on or reason != "TrialFailed", NOT_LOST, trial, "has failed")
            self._require(state != "Killed", NOT_LOST, trial, "is killed")
        if reason == "ExperimentEnded" and self._server.by_uid(owner(trial)):
            known = self._simulation.invariants.known_versions(owner(trial), write.sent)
            is_over = any(ending(e) or is_told_to_stop(e) or endings.ends_early(e) for e in known)
            self._require(is_over, JUDGED, trial, "is stopped while it might go on")
        is_whole = all(s.is_delivered and s.end_reason in ("stopped", "finished") for s in starts)
        values = [value for start in starts for value in start.values]
        is_whole = is_whole and not self._simulation.db_manager.outages.total
        if state == "Succeeded" and is_whole and "nan" not in values:
            steps = len(set(values))
            shown = status(trial).get("steps")
            self._require(shown == steps, STEPS_ONCE, trial, f"has {shown} of {steps} steps")
            if len(values) > steps:
                self._note("does a step again")

    def check_wait(self, trial):
        if seconds() - self._paused_since[uid(trial)] < _TIME_TO_REMOVE:
            return
        # One whose job had just succeeded waits for its last values.
        if not condition(trial, "Waiting"):
            runs = self._simulation.kubelet.pods.values()
            is_gone = all(run.is_ending for run in runs if run.trial == uid(trial))
            jobs = self._server.children(uid(trial))
            self._require(is_gone and all(map(is_being_deleted, jobs)), NO_POD, trial, "runs on")

    def _trainers(self, trial):
        return [s for s in self._simulation.kubelet.starts[uid(trial)] if s.end_reason is None]

    def _note(self, milestone):
        self._simulation.invariants.milestones["Trial", milestone] += 1


def has_pausing(trial):
    return "--pausable=yes" in repr(trial["spec"]["runSpec"])
