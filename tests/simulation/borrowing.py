"""Whether a warm start gives the algorithm its source's true results, and never loses them."""

from tests.simulation.features import IMPORT, IMPORTED
from tests.simulation.objects import assignments, condition, ending, name, owner, status, uid
from tests.simulation.ranking import partiality
from tests.simulation.trainer import METRIC

# A partial result is made worse on purpose, so that it does not look best.
_ANY = object()


class Borrowing:
    def __init__(self, server):
        self._server = server
        # The UIDs of the Experiments that have been seen with prior trials.
        self._has_borrowed = set()

    def is_kept(self, experiment):
        """Whether a status shows prior trials, if an earlier one did."""
        if any(status(experiment).get("borrowedTrials", {}).values()):
            self._has_borrowed.add(uid(experiment))
            return True
        return uid(experiment) not in self._has_borrowed

    def is_sent(self, request):
        """Whether a request with a whole history has prior trials, if it should have by now."""
        experiment = self._server.by_uid(request.uid)
        if experiment is None or request.base_revision or "warmStart" not in experiment["spec"]:
            return True
        is_due = request.uid in self._has_borrowed or self._had_a_source(experiment)
        return any(source.trials for source in request.borrowed) or not is_due

    def untrue(self, request):
        """Return the prior trials of a request whose values no trial of their source had."""
        return [
            (x, score)
            for source in request.borrowed
            for x, score in map(_facts, source.trials)
            if self._results_of(source.experiment).isdisjoint({(x, score), (x, _ANY)})
        ]

    def lacks_its_import(self, experiment):
        return uid(experiment) not in self._has_borrowed and not self._server.all("ConfigMap")

    def _had_a_source(self, experiment):
        """Whether its source is an import, or was over with a result first and is still so."""
        (source,) = experiment["spec"]["warmStart"].get("experiments", [IMPORT])
        if source == IMPORT:
            return True
        writes = self._server.history["Experiment"]
        began = next(write.version for write in writes if uid(write.object) == uid(experiment))
        last = next((write for write in reversed(writes) if name(write.object) == source), None)
        if not (last and last.version < began and last.new and ending(last.new)):
            return False
        results = (t for t in self._server.children(uid(last.object), "Trial") if _score(t))
        return any(self._fits(trial, experiment) for trial in results)

    @staticmethod
    def _fits(trial, experiment):
        """Whether it is a full result, with every metric and within the range of x."""
        ours, theirs = experiment["spec"], trial["spec"]
        space = ours["parameters"][0]["feasibleSpace"]
        return (
            int(space["min"]) <= int(assignments(trial)["x"]) <= int(space["max"])
            and condition(trial, "Succeeded")
            and len(ours["objective"]["metricStrategies"])
            <= len(theirs["objective"]["metricStrategies"])
        )

    def _results_of(self, source):
        if source == IMPORT:
            return set(IMPORTED.items())
        versions = self._server.history["Experiment"]
        uids = {uid(write.object) for write in versions if name(write.object) == source}
        trials = (write.new for write in self._server.history["Trial"] if write.new)
        results = (trial for trial in trials if owner(trial) in uids and _score(trial))
        return {(assignments(t)["x"], _ANY if any(partiality(t)) else _score(t)) for t in results}


def _score(trial):
    value = status(trial).get("objectiveValue")
    return value and float(value)


def _facts(message):
    (x,) = (a.value for a in message.spec.parameter_assignments.assignments if a.name == "x")
    (score,) = (m.value for m in message.status.observation.metrics if m.name == METRIC)
    return x, float(score)
