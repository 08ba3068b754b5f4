"""What must hold at every write, every minute, and at the end. docs/reliability.md lists it."""

from collections import Counter, defaultdict

from tests.simulation.clock import seconds
from tests.simulation.connection import CONTROLLER
from tests.simulation.endings import Endings
from tests.simulation.ground_truth import GroundTruth, result_of, was_behind
from tests.simulation.objects import (
    TRIAL_NUMBER,
    TRIAL_RUN,
    TRIAL_UID,
    annotation,
    assignments,
    condition,
    ending,
    is_being_deleted,
    is_paused,
    name,
    owner,
    status,
    uid,
)
from tests.simulation.pausing import Pauses, has_pausing
from tests.simulation.ranking import front_of, is_feasible, partiality, rank
from tests.simulation.repeats import Repeats, is_repeat
from tests.simulation.space import is_in_space, point_of

ENDS = "everything ends"
BUDGET = "no budget is passed"
ONCE = "no trial runs twice at once"
FIRST = "initial trials come first, in order"
IN_SPACE = "a trial is a point of the space"
KEPT = "an edit deletes only waiting trials that it excludes"
FINAL = "a final state never changes"
REOPENS = "a change reopens an Experiment unless a limit is reached"
BORROWED = "prior trials are true, and never lost"
FRONT = "the front is the front"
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
        self.milestones = Counter()
        # By the Experiment's UID: its versions as Writes, and all the Trials that it ever had.
        self._versions = defaultdict(list)
        self._trials = defaultdict(dict)
        self._endings = {}
        self._pauses = Pauses(simulation, self._require)
        self._repeats = Repeats(simulation, self._require)
        self._created = {}
        self._last_trial_write = {}
        self._server.listeners[None].append(self._on_write)
        simulation.kubelet.on_start = self._on_start
        simulation.suggestions.on_request = self._on_request

    def _require(self, holds, invariant, obj, complaint):
        if not holds:
            self._simulation.fail(invariant, f"{obj['kind']} {name(obj)} {complaint}")

    def _on_write(self, write):
        old, new, kind = write.old, write.new, write.object["kind"]
        self._created.setdefault(uid(write.object), write.time)
        if kind == "Trial":
            self._last_trial_write[owner(write.object)] = write.time
        if new and kind == "Suggestion" and (versions := self._versions.get(owner(new))):
            missing = new["spec"].get("requests", 0) - status(new).get("suggestionCount", 0)
            is_ahead = missing > max(v.new["spec"].get("parallelTrialCount", 3) for v in versions)
            self.milestones["Suggestion", "is asked for values ahead"] += is_ahead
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
            self._check_withdrawal(write) if kind == "Trial" else self._check_deletion(write)

    def known_versions(self, experiment_uid, time):
        """Return the versions that the controller may go by: its own last write, and all since."""
        writes = self._versions[experiment_uid]
        own = [n for n, w in enumerate(writes) if w.actor == CONTROLLER and w.time <= time]
        return [write.new for write in writes[max(own, default=0) :]]

    def _check_budget(self, write):
        trial = write.new
        if self._server.by_uid(owner(trial)) is None:
            return
        trials = self._server.children(owner(trial), "Trial")
        active = sum(not (ending(each) or is_paused(each)) for each in trials)
        is_new = write.old is None
        self._require(
            any(
                active <= spec["parallelTrialCount"]
                and (len(trials) <= spec["maxTrialCount"] or not is_new)
                and not (spec.get("suspend") or spec.get("stop"))
                for spec in (obj["spec"] for obj in self.known_versions(owner(trial), write.sent))
            ),
            BUDGET,
            trial,
            f"makes {len(trials)} Trials, {active} of them active",
        )
        known = self.known_versions(owner(trial), write.sent)
        self._require(not all(map(ending, known)), BUDGET, trial, "comes after the end")
        if is_new:
            self._check_point(trial, trials, [obj["spec"] for obj in known])

    def _check_point(self, trial, trials, specs):
        is_allowed = any(is_in_space(trial, spec) for spec in specs)
        self._require(is_allowed, IN_SPACE, trial, f"has {assignments(trial)}")
        if is_repeat(trial):
            self._repeats.check_new(trial, self._trials[owner(trial)].values(), specs[-1])
            return
        points = [point_of(each, specs[-1]) for each in trials]
        self._require(points.count(point_of(trial, specs[-1])) == 1, ONCE, trial, "repeats a point")
        first = self._versions[owner(trial)][0].new["spec"]
        is_edited = any(first[key] != specs[-1][key] for key in ("parameters", "algorithm"))
        initial = [] if is_edited else first.get("initialTrials", [])
        for wanted in initial[int(annotation(trial, TRIAL_NUMBER)) - 1 :][:1]:
            is_given = trial["spec"]["parameterAssignments"] == wanted["parameterAssignments"]
            self._require(is_given, FIRST, trial, f"has {assignments(trial)}")

    def _check_withdrawal(self, write):
        trial = write.old
        if write.actor == CONTROLLER:
            known = self.known_versions(owner(trial), write.sent)
            is_excluded = not all(is_in_space(trial, obj["spec"]) for obj in known)
            self._require(is_excluded and not ending(trial), KEPT, trial, "is deleted")
            self.milestones["Trial", "is withdrawn after an edit"] += 1

    def _on_request(self, request):
        borrowing = self._simulation.borrowing
        if untrue := borrowing.untrue(request):
            self._simulation.fail(BORROWED, f"the algorithm is sent {untrue}")
        if not borrowing.is_sent(request):
            self._simulation.fail(BORROWED, f"the algorithm of {request.uid} is sent none")
        for source in request.borrowed:
            self.milestones["Experiment", "learns from", source.experiment] += bool(source.trials)

    def _on_start(self, start):
        if trial := self._server.by_uid(start.trial):
            self._repeats.check_start(trial, start)
        if trial and "y" in start.flags:
            is_given = start.flags["y"] == assignments(trial).get("y", "0")
            self._require(is_given, IN_SPACE, trial, f"is started with {start.flags}")
            self.milestones["Trial", "has an inactive parameter"] += "y" not in assignments(trial)
        for other in self._starts[start.trial][:-1]:
            if other.end_reason is None and (
                other.replica == start.replica or other.job != start.job
            ):
                pods = f"{other.pod} and {start.pod}"
                self._simulation.fail(ONCE, f"the Trial {start.trial} runs in the pods {pods}")

    def _check_trial(self, write):
        trial = write.new
        reruns, losses = status(trial).get("reruns", 0), self._simulation.kubelet.disturbances
        reruns -= len(status(trial).get("resumeTimes", ()))
        self._require(reruns <= losses[uid(trial)], TRUE_STATE, trial, "is rerun for no reason")
        self._pauses.check(write, self._endings_of(owner(trial)))
        if is_repeat(trial):
            self._repeats.check_change(trial)
        if is_paused(write.old) and not (is_paused(trial) or ending(trial)):
            self._check_budget(write)
        if ending(trial) and not ending(write.old):
            self.endings["Trial", *ending(trial)] += 1
            truth = GroundTruth(self._simulation, trial)
            complaint = f"is {ending(trial)} with {result_of(trial)}"
            self._require(truth.has_its_trainers_value(), VALUE, trial, complaint)
            self._require(truth.has_a_true_reason(write.sent), TRUE_STATE, trial, complaint)
            if ending(trial)[0] == "EarlyStopped" and not has_pausing(trial):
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
        is_safe = is_paused(trial) or is_given_up or is_lost or is_orphan or not holds_result
        self._require(is_safe, STORED, obj, "is deleted while its Trial has no result")

    def _endings_of(self, experiment_uid):
        new = Endings(self._simulation, self._trials[experiment_uid])
        return self._endings.setdefault(experiment_uid, new)

    def _check_experiment(self, write):
        old, new = write.old, write.new
        endings = self._endings_of(uid(new))
        is_changed = endings.sees_a_change(old, new)
        if ending(old) and ending(new) != ending(old):
            complaint = f"went from {ending(old)} to {ending(new)}"
            self._require(is_changed and not ending(new), FINAL, new, complaint)
            self._require(endings.may_reopen(new), REOPENS, new, complaint)
            endings.note_reopening()
            self.milestones["Reopened", *ending(old)] += 1
        elif ending(old) and is_changed and name(new) != "broken":
            self._require(endings.may_stay_ended(new), REOPENS, new, f"stays {ending(new)}")
            self.milestones["Experiment", "stays ended after a change"] += 1
        elif ending(new) and not ending(old):
            self.endings["Experiment", *ending(new)] += 1
            self._require(endings.is_true(new), TRUE_STATE, new, f"is {ending(new)}")
        self._require(self._simulation.borrowing.is_kept(new), BORROWED, new, "has lost them")
        counted = [
            trial_name
            for field in ("succeededTrialList", "earlyStoppedTrialList")
            for trial_name in status(new).get(field, ())
        ]
        # Of namesakes, the controller may have meant either.
        results = defaultdict(list)
        for trial in self._trials[uid(new)].values():
            if is_feasible(trial) and name(trial) in counted:
                results[name(trial)].append(trial)
        self._check_best(new, [max(each, key=rank) for each in results.values()])

    def _check_best(self, experiment, rivals):
        claim = status(experiment).get("currentOptimalTrial")
        if claim is None:
            self._require(not rivals, BEST, experiment, "has results, and no best")
            return
        if experiment["spec"]["objective"].get("noisy") and "partial" not in claim:
            everything = list(self._trials[uid(experiment)].values())
            self._repeats.check_best(experiment, rivals, everything)
            return
        meant = [
            trial
            for trial in self._trials[uid(experiment)].values()
            if name(trial) == claim["bestTrialName"]
            and result_of(trial) == float(claim["objectiveValue"])
            and assignments(trial).items() <= assignments({"spec": claim}).items()
            and is_feasible(trial)
        ]
        complaint = f"has the best {claim['bestTrialName']}"
        self._require(meant, BEST, experiment, complaint)
        if meant:
            is_fullest = all(partiality(meant[0]) <= partiality(rival) for rival in rivals)
            is_marked = ("partial" in claim) == any(partiality(meant[0]))
            self._require(is_fullest and is_marked, FULL_FIRST, experiment, complaint)
            is_best = all(rank(meant[0]) <= rank(rival) for rival in rivals)
            self._require(is_best, BEST, experiment, complaint)
        if "additionalObjectives" in experiment["spec"]["objective"]:
            self._check_front(experiment, rivals)

    def _check_front(self, experiment, rivals):
        shown = {each["bestTrialName"] for each in status(experiment)["paretoOptimalTrials"]}
        # An ended Experiment keeps its front when a Trial of that is deleted.
        if ending(experiment) and not shown <= set(map(name, rivals)):
            return
        front = set(map(name, front_of(rivals)))
        self._require(shown == front, FRONT, experiment, f"has the front {shown}, not {front}")
        self.milestones["Experiment", "has several trials on its front"] += len(front) > 1

    def check_waits(self):
        """Call every minute."""
        if seconds() < self._simulation.injector.excused_until + _TIME_TO_SAY_WHY:
            return
        for experiment in self._server.all("Experiment"):
            trials = [t for t in self._server.children(uid(experiment), "Trial") if not ending(t)]
            for trial in filter(is_paused, trials):
                self._pauses.check_wait(trial)
            trials = [trial for trial in trials if not is_paused(trial)]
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
            self._check_best(experiment, list(filter(is_feasible, trials)))
            states = Counter(ending(trial)[0] for trial in trials if ending(trial))
            shown = Counter({s: status(experiment).get(field, 0) for s, field in _COUNTS.items()})
            self._require(+shown == states, TRUE_STATE, experiment, f"counts {shown} of {states}")
            for trial in trials:
                is_tidy = trial["spec"]["retainRun"] or all(
                    map(is_being_deleted, self._server.children(uid(trial)))
                )
                self._require(is_tidy, ENDS, trial, "has left its job behind")
