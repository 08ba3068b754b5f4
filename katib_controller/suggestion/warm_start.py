"""Gives each Experiment that has a warm start its prior trials.

A source is read once, and its trials are stored before they are used, so they outlive the source
and a restart. It is read again only if it has changed, or the search space has, and what it then
gives never replaces something by nothing.
"""

import asyncio
import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Cluster, Key, Refused
from katib_api.kube.objects import name_of, owner_key, owner_uid, status_of, uid_of
from katib_api.models.experiment import Experiment, ExperimentSpec, ExperimentStatus, TrialImport
from katib_api.models.kinds import CONFIG_MAP, EXPERIMENT, Object
from katib_api.models.problems import Problem, field_name, quote
from katib_api.prior_trials.columns import UnusableTable
from katib_api.prior_trials.csv_text import csv_in, read_csv
from katib_api.prior_trials.experiments import from_experiment, list_trials
from katib_api.prior_trials.selection import PriorTrials, max_trials_per_source
from katib_api.prior_trials.tables import from_table
from katib_api.results.trial_index import TrialIndexes
from katib_controller.runtime.events import Recorder
from katib_controller.suggestion import stored_priors
from katib_controller.suggestion.calls import SearchUnavailable
from katib_controller.suggestion.stored_priors import Snapshot

log = logging.getLogger(__name__)

_FIELD = ("spec", "warmStart")


@dataclass
class _Sources:
    """What is known of one Experiment's sources, each by its name."""

    # Two reconcilers ask at once.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # None until the stored ones are loaded.
    snapshots: dict[str, Snapshot] | None = None
    # The Experiment's generation when each source was last looked at, and its version then.
    seen: dict[str, tuple[int | None, str | None]] = field(default_factory=dict)
    # Those that may yet give more, and that no watch tells of.
    polled: set[str] = field(default_factory=set)
    # Why an import gives nothing.
    obstacles: dict[str, str] = field(default_factory=dict)


class WarmStarts:
    def __init__(
        self, cluster: Cluster, experiments: Cache, indexes: TrialIndexes, recorder: Recorder
    ) -> None:
        self._cluster = cluster
        self._experiments = experiments
        self._indexes = indexes
        self._recorder = recorder
        self._sources: dict[Key, _Sources] = {}
        self._listeners: list[Callable[[Key], None]] = []
        experiments.on_change(self._on_completion)
        experiments.on_removal(self._forget)

    def on_source_end(self, listener: Callable[[Key], None]) -> None:
        """Call `listener` with the key of each Experiment whose source ends."""
        self._listeners.append(listener)

    async def of(self, obj: Object, experiment: Experiment) -> list[PriorTrials]:
        """Return each source's prior trials: the same object until that source is read again."""
        return (await self._refresh(obj, experiment.spec, poll=False))[0]

    async def for_suggesting(self, obj: Object, experiment: Experiment) -> list[PriorTrials]:
        """Return the latest prior trials. Raises SearchUnavailable while an import gives none."""
        priors, obstacles = await self._refresh(obj, experiment.spec, poll=True)
        if obstacles:
            raise SearchUnavailable(obstacles[0])
        return priors

    async def _refresh(
        self, obj: Object, spec: ExperimentSpec, *, poll: bool
    ) -> tuple[list[PriorTrials], list[str]]:
        if not (spec.warm_start and spec.warm_start.sources):
            return [], []
        names, imports = spec.warm_start.sources, {e.name: e for e in spec.warm_start.imports}
        sources = self._sources.setdefault(Key.of(obj), _Sources())
        async with sources.lock:
            if sources.snapshots is None:
                sources.snapshots = await self._load(obj)
            generation = obj["metadata"].get("generation")
            for name in names:
                key = Key(obj["metadata"]["namespace"], name)
                watched = None if name in imports else self._experiments.get(key)
                seen = generation, _completion_of(watched) if watched else None
                if sources.seen.get(name) == seen and not (poll and name in sources.polled):
                    continue
                old = sources.snapshots.get(name)
                if name in imports:
                    new = await self._read_import(obj, imports[name], spec, old, sources)
                else:
                    new = await self._read_experiment(key, spec, old, sources)
                if new and (new.prior.trials or not (old and old.prior.trials)):
                    sources.snapshots[name] = await self._keep(obj, new)
                sources.seen[name] = seen
            snapshots = sources.snapshots
            priors = [snapshots[n].prior if n in snapshots else PriorTrials(n) for n in names]
            return priors, [sources.obstacles[n] for n in names if n in sources.obstacles]

    async def _read_experiment(
        self, key: Key, spec: ExperimentSpec, old: Snapshot | None, sources: _Sources
    ) -> Snapshot | None:
        """Return what an Experiment gives, or None if `old` stands."""
        watched = self._experiments.get(key)
        # On one machine, the caches hold only this controller's own run.
        source = watched or await self._cluster.get(EXPERIMENT, key)
        version = source and _completion_of(source)
        sources.polled.discard(key.name)
        if source is None:
            message = f"there is no Experiment {quote(key.name)}, so nothing is borrowed from it"
            fix = "It must be in the same namespace, and on one machine in the same state folder."
            return Snapshot(PriorTrials(key.name, warnings=[Problem((), message, fix)]))
        if not (watched or version):
            sources.polled.add(key.name)
        digest = _digest_of_search(spec)
        # One that has begun again may be another of that name, with far fewer results so far.
        if old and version is None and (old.version or old.selected_for == digest):
            return None
        if old and (old.version, old.selected_for) == (version, digest):
            return None
        try:
            if watched:
                trials = self._indexes.of(uid_of(source), key.namespace).in_order
            else:
                trials = await list_trials(self._cluster, source)
            prior = from_experiment(source, trials, spec, max_trials_per_source(spec))
        except (AttributeError, KeyError, TypeError) as error:
            # Nothing checks a status that was edited by hand, and it must not hold up this search.
            message = (
                f"a Trial of {quote(key.name)} cannot be read ({error!r}), so none is borrowed"
            )
            prior = PriorTrials(key.name, warnings=[Problem((), message, "Delete that Trial.")])
        return Snapshot(prior, version or None, digest)

    async def _read_import(
        self,
        obj: Object,
        entry: TrialImport,
        spec: ExperimentSpec,
        old: Snapshot | None,
        sources: _Sources,
    ) -> Snapshot | None:
        """Return what a ConfigMap gives, or None if `old` stands or it gives nothing."""
        key = Key(obj["metadata"]["namespace"], entry.config_map_of(name_of(obj)))
        new = None
        try:
            text = _csv_for(obj, await self._cluster.get(CONFIG_MAP, key), key)
            version, digest = _digest(text), _digest_of_search(spec)
            if not (old and (old.version, old.selected_for) == (version, digest)):
                table, most = read_csv(text, spec), max_trials_per_source(spec)
                new = Snapshot(from_table(entry.name, table, spec, most), version, digest)
        except UnusableTable as error:
            if old is None:
                sources.obstacles[entry.name] = f"The warm start's ConfigMap {key} {error}"
                sources.polled.add(entry.name)
                return None
        sources.obstacles.pop(entry.name, None)
        sources.polled.discard(entry.name)
        return new

    async def _load(self, obj: Object) -> dict[str, Snapshot]:
        try:
            return await stored_priors.load(self._cluster, obj)
        except Refused:
            return {}  # Saving is refused too, and says so.

    async def _keep(self, obj: Object, snapshot: Snapshot) -> Snapshot:
        """Store a snapshot that has trials, and announce it."""
        prior = snapshot.prior
        if prior.trials:
            try:
                await stored_priors.save(self._cluster, obj, snapshot)
            except Refused as error:
                message = f"the trials of {quote(prior.source)} cannot be stored ({error})"
                fix = "Keep that source until this Experiment has ended."
                prior = replace(prior, warnings=[*prior.warnings, Problem((), message, fix)])
            message = f"Borrowed {len(prior.trials)} of the trials of {prior.source}."
            self._recorder.record(obj, "WarmStarted", message)
        for problem in prior.warnings:
            log.warning("The warm start of %s: %s", name_of(obj), problem)
        return replace(snapshot, prior=prior)

    def _on_completion(self, obj: Object) -> None:
        if _completion_of(obj) is None:
            return
        self._forget(obj)
        namespace, name = Key.of(obj)
        for target, sources in self._sources.items():
            # One that is being read may have been seen just before its end.
            if target.namespace == namespace and (name in sources.seen or sources.lock.locked()):
                for listener in self._listeners:
                    listener(target)

    def _forget(self, obj: Object) -> None:
        self._sources.pop(Key.of(obj), None)


def show_prior_trials(status: ExperimentStatus, priors: Sequence[PriorTrials]) -> None:
    """Write `borrowedTrials`, and replace the status's warnings about the warm start."""
    status.borrowed_trials = {prior.source: len(prior.trials) for prior in priors} or None
    ours = (f"{field_name(_FIELD)}: ", f"{field_name(_FIELD)}.experiments[")
    warnings = [warning for warning in status.warnings or () if not warning.startswith(ours)]
    warnings += [str(problem.under(*_FIELD)) for prior in priors for problem in prior.warnings]
    status.warnings = warnings or None


def _completion_of(experiment: Object) -> str | None:
    """Return an ended Experiment's UID, completion time and number of trials.

    They change when it is resumed, or replaced by another of the same name, and ends again.
    """
    status = status_of(experiment)
    ended = status.get("completionTime")
    return f"{uid_of(experiment)} {ended} {status.get('trials')}" if ended else None


def _csv_for(obj: Object, config_map: Object | None, key: Key) -> str:
    is_left_over = config_map and (
        owner_key(config_map, EXPERIMENT.name) == Key.of(obj)
        and owner_uid(config_map) != uid_of(obj)
    )
    if config_map is None or is_left_over:
        create = f"kubectl -n {key.namespace} create configmap {key.name} --from-file=trials.csv"
        raise UnusableTable("does not exist yet", f"If it does not come, run `{create}`.")
    return csv_in(config_map)


def _digest_of_search(spec: ExperimentSpec) -> str:
    return _digest([spec.objective.to_json(), *(each.to_json() for each in spec.parameters)])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
