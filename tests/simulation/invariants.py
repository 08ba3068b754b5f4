"""What must hold at every write, every minute, and at the end. docs/reliability.md lists it."""

from collections import Counter, defaultdict

from tests.simulation.clock import seconds
from tests.simulation.connection import CONTROLLER
from tests.simulation.ground_truth import GroundTruth, is_told_to_stop, result_of, was_behind
from tests.simulation.objects import (
    TRIAL_NUMBER,
    TRIAL_RUN,
    TRIAL_UID,
    annotation,
    assignments,
    condition,
    ending,
    is_being_deleted,
    name,
    owner,
    status,
    uid,
)
from tests.simulation.trainer import FULL_EPOCHS

ENDS = "everything ends"
BUDGET = "no budget is passed"
ONCE = "no trial runs twice at once"
FIRST = "initial trials come first, in order"
FINAL = "a final state never changes"
VALUE = "a trial has its trainer's value"
TRUE_STATE = "a final state is true"
BEST = "the best is the best"
FULL_FIRST = "a partial result never beats a fuller one"
BEHIND = "a stopped trial was behind"
STORED = "a result is stored before its job is deleted"
REASON = "whatever is not moving says why"
SAME = "harmless faults change no outcome"
NO_BUG = "the controller raises no unforeseen error"

# Retries back off to 30 s.
_TIME_TO_SAY_WHY = 60
_COUNTS = {
    "Succeeded": "trialsSucceeded",
    "Failed": "trialsFailed",
    "Killed": "trialsKilled",
    "EarlyStopped": "trialsEarlyStopped",
    "MetricsUnavailable": "trialMetricsUnavailable",
}


class Invariants:
    def __init__(self, simulation):
        self._simulation = simulation
        self._server = simulation.server
        self._starts = simulation.kubelet.starts
        self.endings = Counter()
        # By the Experiment's UID: its versions as Writes, and all the Trials that it ever had.
        self._versions = defaultdict(list)
        self._trials = defaultdict(dict)
        self._created = {}
        self._last_trial_write = {}
        self._server.listeners[None].append(self._on_write)
        simulation.kubelet.on_start = self._on_start

    def _require(self, holds, invariant, obj, complaint):
        if not holds:
            self._simulation.fail(invariant, f"{obj['kind']} {name(obj)} {complaint}")

    def _on_write(self, write):
        old, new, kind = write.old, write.new, write.object["kind"]
        self._created.setdefault(uid(write.object), write.time)
        if kind == "Trial":
            self._last_trial_write[owner(write.object)] = write.time
        if old and new and ending(old) and kind not in ("Experiment", "Suggestion"):
            before, after = ((ending(obj), result_of(obj)) for obj in (old, new))
            self._require(before == after, FINAL, new, f"went from {before} to {after}")
        if new and kind == "Experiment":
            self._versions[uid(new)].append(write)
            if write.actor == CONTROLLER:
                self._check_experiment(write)
        elif new and kind == "Trial":
            self._trials[owner(new)][uid(new)] = new
            self._check_budget(write) if old is None else self._check_trial(write)
        elif old and not is_being_deleted(old) and (new is None or is_being_deleted(new)):
            self._check_deletion(write)

    def _known_versions(self, experiment_uid, time):
        """Return the versions that the controller may go by: its own last write, and all since."""
        writes = self._versions[experiment_uid]
        own = [n for n, w in enumerate(writes) if w.actor == CONTROLLER and w.time <= time]
        return [write.new for write in writes[max(own, default=0) :]]

    def _check_budget(self, write):
        trial = write.new
        if self._server.by_uid(owner(trial)) is None:
            return
        trials = self._server.children(owner(trial), "Trial")
        unfinished = sum(not ending(each) for each in trials)
        self._require(
            any(
                unfinished <= spec["parallelTrialCount"]
                and len(trials) <= spec["maxTrialCount"]
                and not (spec.get("suspend") or spec.get("stop"))
                for spec in (obj["spec"] for obj in self._known_versions(owner(trial), write.sent))
            ),
            BUDGET,
            trial,
            f"makes {len(trials)} Trials, {unfinished} of them unfinished",
        )
        known = self._known_versions(owner(trial), write.sent)
        may_resume = any(obj["spec"] != known[0]["spec"] for obj in known)
        self._require(may_resume or not ending(known[0]), BUDGET, trial, "comes after the end")
        points = [assignments(each) for each in trials]
        self._require(points.count(assignments(trial)) == 1, ONCE, trial, "repeats a point")
        initial = known[0]["spec"].get("initialTrials", [])
        for wanted in initial[int(annotation(trial, TRIAL_NUMBER)) - 1 :][:1]:
            is_given = trial["spec"]["parameterAssignments"] == wanted["parameterAssignments"]
            self._require(is_given, FIRST, trial, f"has {assignments(trial)}")

    def _on_start(self, start):
        for other in self._starts[start.trial][:-1]:
            if other.end_reason is None and (
                other.replica == start.replica or other.job != start.job
            ):
                pods = f"{other.pod} and {start.pod}"
                self._simulation.fail(ONCE, f"the Trial {start.trial} runs in the pods {pods}")

    def _check_trial(self, write):
        trial = write.new
        reruns, losses = status(trial).get("reruns", 0), self._simulation.kubelet.disturbances
        self._require(reruns <= losses[uid(trial)], TRUE_STATE, trial, "is rerun for no reason")
        if ending(trial) and not ending(write.old):
            self.endings["Trial", *ending(trial)] += 1
            truth = GroundTruth(self._simulation, trial)
            complaint = f"is {ending(trial)} with {result_of(trial)}"
            self._require(truth.has_its_trainers_value(), VALUE, trial, complaint)
            self._require(truth.has_a_true_reason(write.sent), TRUE_STATE, trial, complaint)
            if ending(trial)[0] == "EarlyStopped":
                experiment = self._versions[owner(trial)][-1].new
                others = [t for t in self._trials[owner(trial)].values() if t is not trial]
                peers = [GroundTruth(self._simulation, other) for other in others]
                self._require(was_behind(truth, peers, experiment), BEHIND, trial, complaint)

    def _check_deletion(self, write):
        obj = write.old
        trial = self._server.by_uid(annotation(obj, TRIAL_UID))
        if trial is None or ending(trial) or write.actor not in (CONTROLLER, "TTL controller"):
            return
        is_given_up = status(trial).get("reruns", 0) > int(annotation(obj, TRIAL_RUN))
        holds_result = owner(obj) == uid(trial) or any(
            start.pod == uid(obj) and start.is_lead and start.end_reason == "finished"
            for start in self._starts[uid(trial)]
        )
        is_lost = uid(obj) in self._simulation.kubelet.disturbed_pods[uid(trial)]
        is_orphan = self._server.by_uid(owner(obj)) is None
        is_safe = is_given_up or is_lost or is_orphan or not holds_result
        self._require(is_safe, STORED, obj, "is deleted while its Trial has no result")

    def _check_experiment(self, write):
        old, new = write.old, write.new
        if ending(old) and ending(new) != ending(old):
            may_resume = (
                ending(old) == ("Succeeded", "ExperimentMaxTrialsReached")
                and new["spec"]["resumePolicy"] != "Never"
                and status(old)["observedGeneration"] != status(new)["observedGeneration"]
            )
            self._require(may_resume, FINAL, new, f"went from {ending(old)} to {ending(new)}")
            self.endings["Experiment", "Running", "Resumed"] += 1
        if ending(new) and ending(new) != ending(old):
            self.endings["Experiment", *ending(new)] += 1
            self._require(self._has_truly_ended(new), TRUE_STATE, new, f"is {ending(new)}")
        counted = [
            trial_name
            for field in ("succeededTrialList", "earlyStoppedTrialList")
            for trial_name in status(new).get(field, ())
        ]
        # Of namesakes, the controller may have meant either.
        results = defaultdict(list)
        for trial in self._trials[uid(new)].values():
            if result_of(trial) is not None and name(trial) in counted:
                results[name(trial)].append(trial)
        self._check_best(new, [max(each, key=_rank) for each in results.values()])

    def _check_best(self, experiment, rivals):
        claim = status(experiment).get("currentOptimalTrial")
        if claim is None:
            self._require(not rivals, BEST, experiment, "has results, and no best")
            return
        meant = [
            trial
            for trial in self._trials[uid(experiment)].values()
            if name(trial) == claim["bestTrialName"]
            and result_of(trial) == float(claim["objectiveValue"])
            and trial["spec"]["parameterAssignments"] == claim["parameterAssignments"]
        ]
        complaint = f"has the best {claim['bestTrialName']}"
        self._require(meant, BEST, experiment, complaint)
        if meant:
            is_fullest = all(_partiality(meant[0]) <= _partiality(rival) for rival in rivals)
            is_marked = ("partial" in claim) == any(_partiality(meant[0]))
            self._require(is_fullest and is_marked, FULL_FIRST, experiment, complaint)
            is_best = all(_rank(meant[0]) <= _rank(rival) for rival in rivals)
            self._require(is_best, BEST, experiment, complaint)

    def _has_truly_ended(self, experiment):
        spec, (state, reason) = experiment["spec"], ending(experiment)
        message = condition(experiment, state)["message"]
        trials = list(self._trials[uid(experiment)].values())
        finished = [trial for trial in trials if ending(trial)]
        results = [trial for trial in finished if result_of(trial) is not None]
        has_best = "currentOptimalTrial" in status(experiment)
        is_spent = len(finished) >= spec["maxTrialCount"]
        space = spec["parameters"][0]["feasibleSpace"]
        is_exhausted = len({assignments(trial)["x"] for trial in finished}) == int(space["max"])
        if reason == "ExperimentGoalReached":
            sign = 1 if spec["objective"]["type"] == "minimize" else -1
            goal = sign * spec["objective"]["goal"]
            return any(_loss(trial) <= goal and not any(_partiality(trial)) for trial in results)
        if reason in ("ExperimentStopped", "ExperimentDeadlineReached"):
            return is_told_to_stop(experiment) and has_best == (state == "Succeeded")
        if state == "Succeeded":
            return has_best and (is_spent if "MaxTrials" in reason else is_exhausted)
        if "FailedTrialCount" in message:
            return len(results) < len(finished)
        if "No values came" in message:
            return self._simulation.suggestions.outages.total >= 540
        if "No trial gave a result" in message:
            return not has_best and (is_spent or is_exhausted)
        return name(experiment) == "broken"

    def check_waits(self):
        """Call every minute."""
        if seconds() < self._simulation.injector.excused_until + _TIME_TO_SAY_WHY:
            return
        for experiment in self._server.all("Experiment"):
            trials = [t for t in self._server.children(uid(experiment), "Trial") if not ending(t)]
            for trial in trials:
                times = (start.ended or seconds() for start in self._starts[uid(trial)])
                self._check_wait(trial, max(times, default=self._created[uid(trial)]))
            if not (trials or ending(experiment)):
                written = self._versions[uid(experiment)][-1].time
                moved = self._last_trial_write.get(uid(experiment), 0)
                self._check_wait(experiment, max(written, moved))

    def _check_wait(self, obj, last_movement):
        if seconds() - last_movement >= _TIME_TO_SAY_WHY:
            why = condition(obj, "Waiting", "Suspended")
            self._require(why and why["message"], REASON, obj, "stands still with no reason")

    def is_all_over(self):
        objects = [*self._server.all("Experiment"), *self._server.all("Trial")]
        return all(map(ending, objects))

    def check_end(self):
        for obj in [*self._server.all("Trial"), *self._server.all("Experiment")]:
            self._require(ending(obj), ENDS, obj, f"is still at {status(obj).get('conditions')}")
        for run in self._simulation.kubelet.pods.values():
            self._require(False, ENDS, run.pod, "still holds its node")
        for experiment in self._server.all("Experiment"):
            trials = self._server.children(uid(experiment), "Trial")
            self._check_best(experiment, [t for t in trials if result_of(t) is not None])
            states = Counter(ending(trial)[0] for trial in trials if ending(trial))
            shown = Counter({s: status(experiment).get(field, 0) for s, field in _COUNTS.items()})
            self._require(+shown == states, TRUE_STATE, experiment, f"counts {shown} of {states}")
            for trial in trials:
                is_tidy = trial["spec"]["retainRun"] or all(
                    map(is_being_deleted, self._server.children(uid(trial)))
                )
                self._require(is_tidy, ENDS, trial, "has left its job behind")


def _partiality(trial):
    """Return whether it was stopped, and how many epochs it was given too few."""
    epochs = int(assignments(trial).get("epochs", FULL_EPOCHS))
    return ending(trial)[0] == "EarlyStopped", FULL_EPOCHS - epochs


def _rank(trial):
    return _partiality(trial), _loss(trial)


def _loss(trial):
    return result_of(trial) * (1 if trial["spec"]["objective"]["type"] == "minimize" else -1)
