"""Puts an Experiment or a job into the local cluster, or resumes the one that is there."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from itertools import chain, repeat
from pathlib import Path

from katib_api.conversion import convert
from katib_api.kube.interface import Cluster, Conflict, Key, Selector
from katib_api.kube.objects import add_metadata, labels_of, name_of
from katib_api.models.base import Model
from katib_api.models.experiment import Experiment, ExperimentSpec
from katib_api.models.job_fields import normalise, value_at
from katib_api.models.kinds import EXPERIMENT, Kind, Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import Problem
from katib_api.models.study import is_study, why_not_run
from katib_api.prior_trials.experiments import list_trials
from katib_api.results import editing
from katib_api.results.accepted import last_accepted
from katib_api.results.limits import EXHAUSTED
from katib_api.results.resuming import limits_reached, new_request
from katib_api.results.revising import annotation_changes, with_annotations
from katib_api.results.states import has_ended
from katib_api.results.trial_index import TrialIndex
from katib_api.validation import check_experiment, check_object
from katib_api.validation.edits import forbidden_edits
from katib_api.validation.stored_templates import SOURCE
from katib_controller.experiment.checkpoints import check_folder_is_passed
from katib_controller.local.support import check_collector_support, check_support
from pykatib._local.plugins import NO_LOCAL_PLUGINS, LocalPlugins
from pykatib._local.state_folder import BARE_JOB_KINDS, TakeName

RUNNABLE: dict[str, Kind] = {kind.name: kind for kind in (EXPERIMENT, *BARE_JOB_KINDS)}

_TEMPLATE = ("spec", "trialTemplate", "trialSpec")
_STUDY_FIX = "A Study has no job to run. Use pykatib.Study in Python."
_TTL = "ttlSecondsAfterFinished"
_TTL_HOLDERS = (("spec",), ("spec", "runPolicy"))


def job_in(obj: Object, plugins: LocalPlugins = NO_LOCAL_PLUGINS) -> Object:
    """Return the job that a valid Experiment's trials run, or the job itself."""
    checked = check_object(obj, plugins.runtime.plugin_names).value
    if isinstance(checked, Experiment):
        return checked.spec.trial_template.trial_spec
    return checked.to_json() if isinstance(checked, Model) else dict(checked or {})


def local_problems(
    obj: Object, mounts: Mapping[str, Path], plugins: LocalPlugins = NO_LOCAL_PLUGINS
) -> list[Problem]:
    if is_study(obj):
        return [Problem(("metadata", "annotations"), "mark it as a Study", _STUDY_FIX)]
    job = job_in(obj, plugins)
    if not job:
        message = "is not in this file, and this machine has no other ConfigMaps"
        return [Problem(SOURCE, message, "Add it to the file, after a line of ---.")]
    problems = check_support(job, mounts)
    if obj["kind"] == EXPERIMENT.name:
        experiment = check_experiment(obj, plugins.runtime.plugin_names).value
        assert experiment, "it has passed validation"
        of_collector = check_collector_support(experiment.spec.metrics_collector_spec)
        return [
            *(problem.under(*_TEMPLATE) for problem in problems),
            *(problem.under("spec", "metricsCollectorSpec") for problem in of_collector),
            *plugins.problems(obj),
            *check_folder_is_passed(experiment),
        ]
    for holder in _TTL_HOLDERS:
        if value_at(job, *holder, _TTL) is not None:
            fix = "The job is kept, with its output."
            problems.append(
                Problem((*holder, _TTL), "has no effect on this machine", fix, "warning")
            )
    return problems


def as_stored(written: Object) -> Object:
    """Return the object in today's version, with a namespace and without a server's fields."""
    obj = convert(written).content or written
    given = obj["metadata"]
    kept = ("name", "generateName", "labels", "annotations")
    metadata = {
        "namespace": given.get("namespace") or "default",
        **{key: given[key] for key in kept if given.get(key)},
    }
    if obj["kind"] != EXPERIMENT.name:
        obj = normalise(obj)
        for holder in _TTL_HOLDERS:
            (value_at(obj, *holder) or {}).pop(_TTL, None)
    return {**obj, "metadata": metadata}


async def named(
    cluster: Cluster, obj: Object, is_same: Callable[[Object], bool], take: TakeName | None = None
) -> Object:
    """Resolve generateName: to the latest unfinished run that `is_same`, or to a new name.

    With `take`, a run whose name another caller has taken is passed over.
    """
    metadata = obj["metadata"]
    if "name" in metadata:
        return obj
    others = await cluster.list(RUNNABLE[obj["kind"]], Selector(metadata["namespace"]))
    unfinished = [
        stored
        for stored in others.items
        if stored["metadata"].get("generateName") == metadata["generateName"]
        and not has_ended(stored)
        and is_same(stored)
    ]
    unfinished.sort(key=lambda stored: stored["metadata"]["creationTimestamp"], reverse=True)
    names = chain(map(name_of, unfinished), map(generated_name, repeat(metadata)))
    name = next(name for name in names if not take or take(Key(metadata["namespace"], name)))
    return {**obj, "metadata": {**metadata, "name": name}}


def generated_name(metadata: Object) -> str:
    return f"{metadata['generateName'][:58]}{secrets.token_hex(3)[:5]}"


async def resume_problems(
    cluster: Cluster, obj: Object, *, may_change_code: bool = False
) -> list[Problem]:
    """Return the reasons why `obj` cannot go on from the stored object of its name."""
    stored = await cluster.get(RUNNABLE[obj["kind"]], Key.of(obj))
    if stored is None:
        return []
    if is_study(stored) and not is_study(obj):
        return [Problem(("metadata", "name"), "is taken", why_not_run(name_of(stored)))]
    accepted = await last_accepted(cluster, stored)
    problems = forbidden_edits(accepted, obj, may_change_code=may_change_code)
    return problems or await _void_edits(cluster, stored, with_stop_of(obj, stored))


async def _void_edits(cluster: Cluster, stored: Object, obj: Object) -> list[Problem]:
    """Return a problem if only its resumePolicy keeps the edits from reopening an Experiment."""
    if obj["kind"] != EXPERIMENT.name or not has_ended(stored):
        return []
    spec = ExperimentSpec.model_validate(obj["spec"])
    if spec.resume_policy != "Never" or spec == parse_lenient(ExperimentSpec, stored["spec"]):
        return []
    trials = TrialIndex(trial.object for trial in await list_trials(cluster, stored))
    # Only the algorithm can tell whether an edited space is still exhausted.
    if set(limits_reached({**stored, "spec": obj["spec"]}, trials)) - {EXHAUSTED}:
        return []
    lifted = [limit.field for limit in limits_reached(stored, trials)]
    path = ("objective", "goal") if lifted[:1] == ["goal"] else lifted[:1]
    message = "is changed, but the Experiment has ended and its resumePolicy is Never"
    fix = "Add `resumePolicy: LongRunning` to go on from the trials it has."
    return [Problem(("spec", *path), message, fix)]


async def request_resume(cluster: Cluster, stored: Object) -> Object:
    """Ask an Experiment to resume, so that its earlier code's failures are not held against it."""
    return await editing.apply(cluster, stored, lambda _: {}, new_request())


async def submit(cluster: Cluster, obj: Object) -> Object:
    kind = RUNNABLE[obj["kind"]]
    while True:
        stored = await cluster.get(kind, Key.of(obj))
        with suppress(Conflict):  # A live runner writes the status all the time.
            if stored is None:
                return await cluster.create(kind, obj)
            return await cluster.update(kind, as_edited(stored, obj))


def as_edited(stored: Object, obj: Object) -> Object:
    """Return `stored` with the spec of `obj`, its labels, and its annotations that are ours."""
    edited = deepcopy(with_annotations(stored, annotation_changes(stored, obj)))
    if labels_of(obj):
        add_metadata(edited, "labels", labels_of(obj))
    return {**edited, "spec": with_stop_of(obj, stored)["spec"]}


def with_stop_of(obj: Object, stored: Object) -> Object:
    """Keep a stop that `obj` does not mention, as kubectl does: a rerun must not take it back."""
    return {**obj, "spec": {"stop": True, **obj["spec"]}} if stored["spec"].get("stop") else obj
