"""Prunes the files of an Experiment's trials, apart from the search so that it never delays it.

A Trial is marked Pruned before the first of its files goes, and gets its pruneTime after the last.
So nobody is handed half a folder, and a restart finds what is left to do.
"""

import logging
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from katib_api.kube.backoff import backoff
from katib_api.kube.cache import Cache
from katib_api.kube.interface import Key
from katib_api.kube.objects import labels_of, name_of, owner_key, status_of, timestamp, uid_of
from katib_api.kube.pod_state import has_final_phase
from katib_api.models import labels
from katib_api.models.artifacts import FilesStatus
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.suggestion import SuggestionStatus
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_controller.config.experiment_specs import ExperimentSpecs
from katib_controller.pruning.choice import files_state, to_prune
from katib_controller.pruning.deletion import Deleter, Progress
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.reconciler import Clock, Reconciler
from katib_controller.trial.common_series import CommonSeries

log = logging.getLogger(__name__)

# Between two passes, each of which reads all Trials. No watch shows a deletion's progress.
_PAUSE = timedelta(seconds=1)


@dataclass
class _Pace:
    next_pass: datetime
    next_deletion: datetime
    # By the name of each trial that is still to be deleted.
    failures: Counter[str] = field(default_factory=Counter)


class PruningReconciler(Reconciler):
    def __init__(
        self,
        *,
        experiments: Cache,
        suggestions: Cache,
        trials: Cache,
        pods: Cache,
        indexes: TrialIndexes,
        common_series: CommonSeries,
        specs: ExperimentSpecs,
        deleter: Deleter,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        """`pods` are those of Trials, indexed by the Trial's UID."""
        super().__init__(experiments, recorder, clock)
        self._suggestions = suggestions
        self._trials = trials
        self._pods = pods
        self._indexes = indexes
        self._common_series = common_series
        self._specs = specs
        self._deleter = deleter
        self._paces: dict[str, _Pace] = {}
        experiments.on_removal(self._forget)
        self._wake_owner_on_change(trials)
        pods.on_change(self._on_pod)

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        pace = self._paces.setdefault(uid_of(obj), _Pace(now, now))
        if now < pace.next_pass:
            return pace.next_pass
        pace.next_pass = now + _PAUSE
        await self._mark([trial for trial in self._choose(obj) if self._has_ended(trial)], obj)
        if not (pending := self._pending(obj)):
            pace.failures.clear()
            return None
        if now < pace.next_deletion:
            return pace.next_deletion
        # Folders that cannot be deleted must not fill every batch.
        pending.sort(key=lambda trial: pace.failures[name_of(trial)])
        progress = await self._delete(obj, pending, now)
        if progress.trouble:
            message = f"Pruned trials' files are not deleted yet: {progress.trouble}"
            self._recorder.record(obj, "PruningFailed", message, warning=True)
        if progress.failed:
            earlier = max(pace.failures[name_of(trial)] for trial in progress.failed)
            pace.failures.update(map(name_of, progress.failed))
            pace.next_deletion = now + timedelta(seconds=backoff(earlier, first=5, longest=600))
            return pace.next_deletion
        return pace.next_pass

    async def finish(self, obj: Object) -> None:
        """Prune what is left, once the controller and all trainers of one machine have stopped."""
        if not _keep_best(obj):
            return
        for cache in (self._objects, self._suggestions, self._trials):
            await cache.load()
        await self._mark(self._choose(obj), obj)
        if trouble := (await self._delete(obj, self._pending(obj), self._now())).trouble:
            log.warning("cannot delete the files that keepBest does not keep: %s", trouble)

    def _choose(self, obj: Object) -> list[Object]:
        experiment = self._specs.read(obj).value
        # A result from a less trusted series, which is about to be dropped, may look the best.
        if experiment is None or self._common_series.mismatched(obj, experiment.spec.objective):
            return []
        suggestion = next(iter(self._suggestions.children(uid_of(obj))), {})
        records = SuggestionStatus.model_validate(status_of(suggestion)).suggestions
        status = ExperimentStatus.model_validate(status_of(obj))
        chosen = to_prune(experiment.spec, status, self._index(obj), records)
        return [trial.object for trial in chosen if self._deleter.has_files(trial.object)]

    def _has_ended(self, trial: Object) -> bool:
        """Return whether none of its pods can write. A stopped one saves in its grace period."""
        return all(map(has_final_phase, self._pods.children(uid_of(trial))))

    def _pending(self, obj: Object) -> list[Object]:
        pruned = (t.object for t in self._index(obj).in_order if files_state(t) == "Pruned")
        return [t for t in pruned if self._deleter.has_files(t) and "pruneTime" not in status_of(t)]

    async def _mark(self, trials: list[Object], obj: Object) -> None:
        message = f"It is not among the best trials, of which keepBest keeps {_keep_best(obj)}."
        pruned = FilesStatus(state="Pruned", message=message).to_json()
        for trial in trials:
            await self._edit_status(trial, files=pruned)

    async def _delete(self, obj: Object, trials: list[Object], now: datetime) -> Progress:
        progress = await self._deleter.advance(obj, trials, now)
        for trial in progress.deleted:
            await self._edit_status(trial, pruneTime=timestamp(self._now()))
        return progress

    async def _edit_status(self, trial: Object, **fields: object) -> None:
        await self._trials.update_status({**trial, "status": {**status_of(trial), **fields}})

    def _forget(self, obj: Object) -> None:
        self._paces.pop(uid_of(obj), None)

    def _index(self, obj: Object) -> TrialIndex:
        return self._indexes.of(uid_of(obj), obj["metadata"]["namespace"])

    def _wake(self, obj: Object) -> None:
        if _keep_best(obj):
            super()._wake(obj)

    def _wake_owner(self, child: Object) -> None:
        key = owner_key(child, EXPERIMENT.name)
        if key and (owner := self._objects.get(key)):
            self._wake(owner)

    def _on_pod(self, pod: Object) -> None:
        key = Key(pod["metadata"]["namespace"], labels_of(pod).get(labels.TRIAL, ""))
        if trial := self._trials.get(key):
            self._wake_owner(trial)


def _keep_best(obj: Object) -> object:
    return value_at(obj, "spec", "artifacts", "keepBest")
