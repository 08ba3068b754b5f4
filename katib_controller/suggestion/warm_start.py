"""Reads and caches the prior trials of each Experiment that has a warm start.

They are read once and then kept in memory, so deleting a source takes nothing from a search that
is under way. They are not copied into any object: after a restart they are read again, and the
Experiment says what could be borrowed then.
"""

import logging
from collections.abc import Callable, Sequence

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Cluster, Key, Selector
from katib_api.kube.objects import name_of, owner_uid, uid_of
from katib_api.models import labels
from katib_api.models.experiment import Experiment, ExperimentSpec, ExperimentStatus
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.problems import Problem, field_name, quote
from katib_api.results.trial_index import TrialIndexes
from katib_api.results.trial_state import in_order
from katib_controller.runtime.events import Recorder
from katib_controller.suggestion.prior_trials import (
    PriorTrials,
    completion_of,
    max_trials_per_source,
    select_prior_trials,
)

log = logging.getLogger(__name__)

_SOURCES = ("spec", "warmStart", "experiments")


class WarmStarts:
    def __init__(
        self, cluster: Cluster, experiments: Cache, indexes: TrialIndexes, recorder: Recorder
    ) -> None:
        self._cluster = cluster
        self._experiments = experiments
        self._indexes = indexes
        self._recorder = recorder
        # By the warm-started Experiment, and then by the source's name.
        self._priors: dict[Key, dict[str, PriorTrials]] = {}
        self._listeners: list[Callable[[Key], None]] = []
        experiments.on_change(self._on_completion)
        experiments.on_removal(self._forget)

    def on_source_end(self, listener: Callable[[Key], None]) -> None:
        """Call `listener` with the key of each Experiment whose source ends."""
        self._listeners.append(listener)

    async def of(self, obj: Object, experiment: Experiment) -> list[PriorTrials]:
        """Return each source's prior trials: the same object until that source ends again."""
        names = experiment.spec.warm_start.experiments if experiment.spec.warm_start else []
        priors = self._priors.setdefault(Key.of(obj), {}) if names else {}
        for name in names:
            key = Key(obj["metadata"]["namespace"], name)
            old, watched = priors.get(name), self._experiments.get(key)
            if old is None or (watched and completion_of(watched) not in (None, old.completion)):
                new = await self._load(key, experiment.spec)
                if priors.get(name) is old:
                    priors[name] = new
                    self._report(obj, new)
        return [priors[name] for name in names]

    async def _load(self, key: Key, spec: ExperimentSpec) -> PriorTrials:
        try:
            return await self._read(key, spec)
        except (AttributeError, KeyError, TypeError) as error:
            # Nothing checks a status that was edited by hand, and it must not hold up this search.
            message = (
                f"a Trial of {quote(key.name)} cannot be read ({error!r}), so none is borrowed"
            )
            return PriorTrials(key.name, warnings=[Problem((), message, "Delete that Trial.")])

    async def _read(self, key: Key, spec: ExperimentSpec) -> PriorTrials:
        if source := self._experiments.get(key):
            trials = self._indexes.of(uid_of(source), key.namespace).in_order
        elif source := await self._cluster.get(EXPERIMENT, key):
            # On one machine, the caches hold only this controller's own run.
            of_source = Selector(key.namespace, {labels.EXPERIMENT: key.name}, run=uid_of(source))
            listed = (await self._cluster.list(TRIAL, of_source)).items
            trials = in_order([trial for trial in listed if owner_uid(trial) == uid_of(source)])
        else:
            message = f"there is no Experiment {quote(key.name)}, so nothing is borrowed from it"
            fix = "It must be in the same namespace, and on one machine in the same state folder."
            return PriorTrials(key.name, warnings=[Problem((), message, fix)])
        return select_prior_trials(source, trials, spec, max_trials_per_source(spec))

    def _report(self, obj: Object, prior: PriorTrials) -> None:
        for problem in prior.warnings:
            log.warning("The warm start of %s: %s", name_of(obj), problem)
        if prior.trials:
            message = f"Borrowed {len(prior.trials)} of the trials of {prior.source}."
            self._recorder.record(obj, "WarmStarted", message)

    def _on_completion(self, obj: Object) -> None:
        if completion_of(obj) is None:
            return
        self._forget(obj)
        namespace, name = Key.of(obj)
        for target, priors in self._priors.items():
            if target.namespace == namespace and name in priors:
                for listener in self._listeners:
                    listener(target)

    def _forget(self, obj: Object) -> None:
        self._priors.pop(Key.of(obj), None)


def show_prior_trials(status: ExperimentStatus, priors: Sequence[PriorTrials]) -> None:
    """Write `borrowedTrials`, and replace the status's warnings about the warm start."""
    status.borrowed_trials = {prior.source: len(prior.trials) for prior in priors}
    ours = f"{field_name(_SOURCES)}["
    warnings = [warning for warning in status.warnings or () if not warning.startswith(ours)]
    for index, prior in enumerate(priors):
        warnings += [str(problem.under(*_SOURCES, index)) for problem in prior.warnings]
    status.warnings = warnings or None
