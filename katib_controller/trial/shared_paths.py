"""Keeps a trial from being scored on what another writes to a volume that they share.

The parallel trials of an Experiment each get a path of their own. Other trials that would write to
one path at the same time, such as those of two Experiments, run one after the other.
"""

import re
from collections.abc import Callable, Collection
from copy import deepcopy
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from katib_api.jobs import pod_layout, shared_volumes
from katib_api.jobs.registry import main_container, pod_templates
from katib_api.jobs.shared_volumes import Location
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import PAUSED, Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import annotations_of, has_labels, status_of, true_condition, uid_of
from katib_api.kube.pod_state import has_ended, has_final_phase
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.models.tuning import SharedPath
from katib_api.validation import Checked
from katib_controller.runtime.parse_cache import ParseCache
from katib_controller.trial.pods import is_primary, trainer_of

# On a Trial whose Experiment runs several at a time.
PARALLEL = "katib.kubeflow.org/parallel"


class PathUse(NamedTuple):
    """Where in a shared volume a trial writes its metrics."""

    location: Location
    # Whether only what has the trial's name in its path is read there.
    is_separate: bool


def path_use_of(
    obj: Object, trial: Trial, template: Object, also_shared: Collection[str] | None
) -> PathUse | None:
    """Return how a template's pods share the collector's path with other trials, if they do.

    `also_shared` is `CollectorSettings.shared_volumes`. The template may gain a volume.
    """
    collector, own = trial.spec.metrics_collector, trial.metadata
    trainer = main_container(template, trial.spec.primary_container_name)
    if trainer is None or (shared := collector.shared_path) is None:
        return None
    if also_shared is not None:
        _mount_from_working_folder(template["spec"], trainer, shared)
    location = shared_volumes.shared_location(
        template["spec"], trainer, shared, own.namespace or "", also_shared or ()
    )
    own_name = rf"(?<![a-z\d]){re.escape(own.name)}(?![a-z\d])"
    if location is None or re.search(own_name, location.text):
        return None
    if collector.custom:
        return PathUse(location, shared_volumes.names_the_trials_folder(collector.custom))
    is_possible = not shared.is_file or shared_volumes.can_be_given_another_file(
        trainer, shared, location
    )
    return PathUse(location, is_possible and PARALLEL in annotations_of(obj))


def _mount_from_working_folder(spec: Object, trainer: Object, shared: SharedPath) -> None:
    """On one machine, read the collector's path in the workingDir that holds it.

    A trainer that is not given the path gets there by a relative one, which no volume can divert.
    """
    folder, mounts = Path(trainer.get("workingDir") or ""), trainer.get("volumeMounts") or []
    is_inside = folder.name and folder in Path(shared.folder).parents and folder.is_dir()
    if (
        is_inside
        and not shared.mount_around(mounts)
        and not shared_volumes.is_given(trainer, shared)
    ):
        name, path = pod_layout.METRICS_VOLUME, str(shared.folder)
        spec["volumes"] = [*(spec.get("volumes") or []), {"name": name, "hostPath": {"path": path}}]
        trainer["volumeMounts"] = [*mounts, {"name": name, "mountPath": path}]


class SharedPathQueue:
    """Admits trials to a shared path, the oldest first, when none could read another's values."""

    def __init__(
        self,
        trials: Cache,
        parsed: ParseCache[Checked[Trial]],
        also_shared: Collection[str] | None,
        wake: Callable[[Key], None],
    ) -> None:
        self._trials = trials
        self._parsed = parsed
        self._also_shared = also_shared
        self._wake = wake
        # The UIDs of admitted Trials, whose status may not show a job yet.
        self._admitted: set[str] = set()
        self._waiting_for: dict[Key, set[Key]] = {}
        trials.on_change(self._on_trial_change)
        trials.on_removal(lambda obj: self._admitted.discard(uid_of(obj)))

    def _on_trial_change(self, obj: Object) -> None:
        if true_condition(obj, PAUSED):
            self._admitted.discard(uid_of(obj))
        self.on_change(Key.of(obj))

    def on_change(self, key: Key) -> None:
        """Wake the Trials that wait for this one."""
        for waiting in self._waiting_for.pop(key, ()):
            self._wake(waiting)

    def admit(self, obj: Object, pods: Cache, now: datetime) -> Cause | None:
        """Return why the trial's job must wait, or else admit it."""
        own = [] if self._has_begun(obj) else self._path_uses(obj)
        for other in self._trials.all() if own else ():
            if not self._is_ahead(other, obj, pods, now):
                continue
            if any(_collide(ours, theirs) for theirs in self._path_uses(other) for ours in own):
                self._waiting_for.setdefault(Key.of(other), set()).add(Key.of(obj))
                return _in_use(Key.of(other), Key.of(obj))
        if own:
            self._admitted.add(uid_of(obj))
        return None

    def _has_begun(self, obj: Object) -> bool:
        status = status_of(obj)
        # A pause gives the path up.
        is_rerun = status.get("reruns") and "pause" not in status
        return uid_of(obj) in self._admitted or bool(status.get("jobUid") or is_rerun)

    def _is_ahead(self, other: Object, obj: Object, pods: Cache, now: datetime) -> bool:
        if "completionTime" not in status_of(other) and not true_condition(other, PAUSED):
            return self._has_begun(other) or _age_order(other) < _age_order(obj)
        # A trainer that was stopped or paused goes on writing through its grace period.
        left = pods.children(uid_of(other))
        trial = self._parsed.of(other).value if left else None
        return trial is not None and any(_may_write(trial, pod, now) for pod in left)

    def _path_uses(self, obj: Object) -> list[PathUse]:
        trial = self._parsed.of(obj).value
        if trial is None or trial.spec.metrics_collector.shared_path is None:
            return []
        found = (
            path_use_of(obj, trial, deepcopy(pod.template), self._also_shared)
            for pod in pod_templates(trial.spec.run_spec)
            if any(has_labels(own, trial.spec.primary_pod_labels) for own in pod.pod_labels())
        )
        return [use for use in found if use]


def _age_order(obj: Object) -> tuple[str, Key]:
    return obj["metadata"]["creationTimestamp"], Key.of(obj)


def _may_write(trial: Trial, pod: Object, now: datetime) -> bool:
    killed_at = pod["metadata"].get("deletionTimestamp")
    if killed_at and datetime.fromisoformat(killed_at) < now:
        return False  # Its node is lost, and the pod may stay for ever.
    has_stopped = has_final_phase(pod) or has_ended(pod, trainer_of(trial, pod)["name"])
    return is_primary(trial, pod) and not has_stopped


def _collide(one: PathUse, other: PathUse) -> bool:
    return one.location.overlaps(other.location) and not (one.is_separate and other.is_separate)


def _in_use(holder: Key, waiting: Key) -> Cause:
    is_neighbour = holder.namespace == waiting.namespace
    who = f"The trial {holder.name}" if is_neighbour else "A trial in another namespace"
    return Cause(
        "MetricsPathInUse",
        f"{who} writes its metrics to the same path in a shared volume, so this one waits for it "
        "to end. To run both at once, give each a path of its own.",
    )
