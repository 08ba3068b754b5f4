"""The faults that come at a moment, and what users do to their objects."""

from tests.simulation.api_server import USER
from tests.simulation.clock import after, seconds
from tests.simulation.faults import FAULTS_END
from tests.simulation.features import IMPORT, SPACE_EDITS, edited
from tests.simulation.objects import (
    RESUME,
    TRIAL_UID,
    annotation,
    condition,
    ending,
    is_paused,
    name,
    owner,
    status,
    uid,
)
from tests.simulation.pausing import AT_A_PAUSE, EVENTS_AT_A_PAUSE, STOPPING_IS_REMOVED

REOPENED = "its owner lifts what ended an Experiment"
SOURCE_IS_DELETED = "a warm start's source is deleted"


class Events:
    def __init__(self, simulation):
        self._simulation = simulation
        self._server = simulation.server
        self._injector = simulation.injector
        self._due = list(simulation.scenario.events)
        self._writes = 0
        self._server.listeners[None].append(self._on_write)

    def _on_write(self, write):
        self._writes += 1
        while self._due and self._due[0][0] <= self._writes:
            after(self._injector.span(0.001, 3), self._inject, self._due.pop(0)[1])
        has_just_paused = write.new and is_paused(write.new) and not is_paused(write.old)
        if has_just_paused and self._injector.happens(AT_A_PAUSE, name(write.new)):
            event = self._injector.choice(EVENTS_AT_A_PAUSE)
            after(self._injector.span(0.001, 1), self._inject, event)
        if write.old and write.new and write.new["kind"] == "Experiment":
            has_just_ended = ending(write.new) and not ending(write.old)
            has_just_borrowed = _has_borrowed(write.new) and not _has_borrowed(write.old)
            if has_just_borrowed and self._injector.happens(SOURCE_IS_DELETED, "before a crash"):
                after(self._injector.span(0.001, 3), self._delete_source)
                after(self._injector.span(0.001, 3), self._inject, "controller is killed")
            if has_just_ended and self._injector.happens(REOPENED, name(write.new)):
                after(self._injector.span(0.001, 100), self._reopen, uid(write.new))

    def _reopen(self, experiment_uid):
        """Lift what ended it. Other limits may be in the way too, as its owner may overlook."""
        experiment = self._server.by_uid(experiment_uid)
        if not (experiment and ending(experiment)):
            return
        spec, (state, reason) = experiment["spec"], ending(experiment)
        message = condition(experiment, state)["message"]
        change = {"maxTrialCount": spec["maxTrialCount"] + self._injector.choice((0, 1, 1, 2))}
        if self._injector.random() < 0.5:
            change["resumePolicy"] = "LongRunning"
        if reason == "ExperimentGoalReached":
            further = -0.2 if spec["objective"]["type"] == "minimize" else 0.2
            change["objective"] = spec["objective"] | {"goal": spec["objective"]["goal"] + further}
        elif reason == "ExperimentDeadlineReached":
            change["activeDeadlineSeconds"] = int(seconds()) + 300
        elif reason == "ExperimentSuggestionEndReached":
            change = edited(self._injector, spec, "space is widened") | change
        elif "maxFailedTrialCount" in message:
            change["maxFailedTrialCount"] = spec["maxFailedTrialCount"] + 2
        elif reason != "ExperimentMaxTrialsReached":
            self._resume(experiment_uid, change)
            return
        self._edit(experiment_uid, change)

    def _resume(self, experiment_uid, change):
        self._edit(experiment_uid, change | {"stop": False})
        self._server.annotate(USER, self._server.by_uid(experiment_uid), RESUME, str(seconds()))

    def _inject(self, event):
        if seconds() < FAULTS_END and (detail := self._try(event)):
            self._injector.fire(event, detail)

    def _try(self, event):
        """Carry out the event, and return its target, or None if there is none."""
        simulation = self._simulation
        if event == "controller is killed":
            return simulation.crash()
        if event.endswith(" is down"):
            return self._take_down(event.removesuffix(" is down"))
        if event.startswith(("pod ", "node ")):
            return self._disturb_pod(event)
        if event == SOURCE_IS_DELETED:
            return self._delete_source()
        if event.endswith(" is deleted"):
            return self._delete(event.removesuffix(" is deleted"))
        experiment = self._any(self._server.all("Experiment"))
        if experiment and event == "Experiment is deleted and made again":
            self._server.delete(USER, experiment)
            after(self._injector.span(0.001, 10), simulation.apply, name(experiment))
            return name(experiment)
        return experiment and self._change(experiment, event)

    def _any(self, candidates):
        return self._injector.choice(candidates) if candidates else None

    def _take_down(self, service):
        simulation = self._simulation
        # Ten minutes without a service may fail a trial or an Experiment, and rightly so.
        is_long = not simulation.scenario.is_comparable and self._injector.random() < 0.15
        duration = 700 if is_long else self._injector.span(1, 80)
        if service == "API server":
            self._server.outages.begin(duration)
            self._injector.excuse_delay(duration)
        elif service == "DB manager":
            simulation.db_manager.outages.begin(duration)
        else:
            simulation.suggestions.outages.begin(duration)
            simulation.suggestions.restart()
        return f"for {duration:.0f} s"

    def _disturb_pod(self, event):
        runs = self._simulation.kubelet.pods.values()
        if run := self._any([run for run in runs if run.is_placed and not run.is_ending]):
            {
                "pod is evicted": run.evict,
                "pod is drained": run.drain,
                "pod is deleted": run.delete,
                "node is lost": run.lose_node,
            }[event]()
        return run and name(run.pod)

    def _delete(self, kind):
        kinds = ("TFJob", "Job", "Pod") if kind == "job" else (kind,)
        found = [obj for each in kinds for obj in self._server.all(each)]
        if kind == "job":
            found = [obj for obj in found if owner(obj) == annotation(obj, TRIAL_UID)]
        if obj := self._any(found):
            self._simulation.kubelet.disturbances[owner(obj)] += 1
            self._server.delete(USER, obj)
        return obj and name(obj)

    def _delete_source(self):
        sources = [*self._server.all("ConfigMap"), *self._server.all("Experiment")]
        wanted = {"one"} if "two" in self._simulation.scenario.starts else {IMPORT}
        if source := next((obj for obj in sources if name(obj) in wanted), None):
            self._server.delete(USER, source)
        return source and name(source)

    def _change(self, experiment, event):
        if event == "resume":
            self._resume(uid(experiment), {})
            return name(experiment)
        if event == STOPPING_IS_REMOVED:
            spec = dict(experiment["spec"])
            if spec.pop("earlyStopping", {}).get("algorithmName") != "auto":
                return None
            self._server.update(USER, {**experiment, "spec": spec})
            return name(experiment)
        if event in SPACE_EDITS:
            is_sound = name(experiment) != "broken"
            if spec := is_sound and edited(self._injector, experiment["spec"], event):
                self._server.update(USER, {**experiment, "spec": spec})
            return spec and name(experiment)
        if event == "parallelTrialCount is edited":
            change = {"parallelTrialCount": self._injector.randint(1, 3)}
        elif event == "maxTrialCount is edited":
            change = {"maxTrialCount": self._injector.randint(1, 4)}
        else:
            change = {event: True}
            if event == "suspend":
                after(self._injector.span(1, 300), self._edit, uid(experiment), {event: False})
        self._edit(uid(experiment), change)
        return f"{name(experiment)} {change}"

    def _edit(self, experiment_uid, change):
        if experiment := self._server.by_uid(experiment_uid):
            self._server.update(USER, {**experiment, "spec": experiment["spec"] | change})


def _has_borrowed(experiment):
    return any(status(experiment).get("borrowedTrials", {}).values())
