"""Builds the job that runs a Trial: its runSpec, with the collector and without its clean-up."""

from copy import deepcopy

from katib_api.jobs import pod_layout, shared_volumes
from katib_api.jobs.registry import PodTemplate, job_kind, main_container, pod_templates
from katib_api.kube.objects import (
    add_metadata,
    annotations_of,
    has_labels,
    is_kind,
    labels_of,
    name_of,
    owner_reference,
    uid_of,
)
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import JOB, POD, Object
from katib_api.models.repeats import seed_of
from katib_api.models.trial import Trial
from katib_controller.pods.collector_injection import (
    CollectorSettings,
    add_collector,
    add_custom_collector,
    mount_shared_path,
    reporting_variables,
)
from katib_controller.pods.spec_edits import ensure_grace
from katib_controller.pods.trial_dir import add_trial_dir
from katib_controller.trial.shared_paths import path_use_of

# A batch Job's default. With no limit, a trainer that always crashes would run for ever.
DEFAULT_BACKOFF_LIMIT = 6

# On a Trial that early stopping may pause.
PAUSABLE = "katib.kubeflow.org/pausable"
# A paused trial's last checkpoint is uploaded in its grace period. The pod ends once it is.
_UPLOAD_GRACE_SECONDS = 300

_RELEASED = "katib.kubeflow.org/released"
ADOPTED = "katib.kubeflow.org/adopted"
# With these Rich redraws its progress bars on a pipe, so Lightning shows each epoch, on one line.
_BAR_VARIABLES = {"TTY_COMPATIBLE": "1", "COLUMNS": "300", "NO_COLOR": "1"}
_TTL = "ttlSecondsAfterFinished"
_CLEANUP_FIELDS = ("cleanPodPolicy", _TTL)


def trial_job(obj: Object, trial: Trial, collector: CollectorSettings) -> Object:
    job = deepcopy(trial.spec.run_spec)
    job.pop("status", None)
    given = job.get("metadata") or {}
    job["metadata"] = {
        **{section: given[section] for section in ("labels", "annotations") if given.get(section)},
        "namespace": obj["metadata"]["namespace"],
        "name": name_of(obj),
        "ownerReferences": [owner_reference(obj)],
    }
    mark(job, obj, trial)
    templates = pod_templates(job)
    for found in templates:
        mark(found.template, obj, trial)
        if has_one_trainer(job):
            add_metadata(found.template, "annotations", {labels.REPLICA: name_of(obj)})
        _prepare_trainer(found, obj, trial, collector)

    disable_cleanup(job)
    if is_kind(job, JOB) and has_one_trainer(job):
        # By default a Job starts the next pod while an evicted one is still in its grace period.
        job["spec"].setdefault("podReplacementPolicy", "Failed")
    if has_run_policy(job):
        if backoff_limit(job) is None:
            # One crash usually takes every replica along, and each of their restarts counts.
            limit = max(DEFAULT_BACKOFF_LIMIT, 3 * count_replicas(job))
            job["spec"]["runPolicy"]["backoffLimit"] = limit
    elif is_kind(job, JOB) or is_kind(job, POD):
        templates[0].template["spec"].setdefault("restartPolicy", "Never")
    return job


def is_unmarked(job: Object) -> bool:
    """Whether another controller made the job, and it has not been adopted."""
    return labels.TRIAL_UID not in annotations_of(job)


def is_adopted(job: Object) -> bool:
    """Whether the job was marked only after its creation, so that its pods carry no marks."""
    return ADOPTED in annotations_of(job)


def has_one_trainer(job: Object) -> bool:
    """Whether it is a bare Pod, or a batch Job whose pods are successive tries at one task."""
    if is_kind(job, JOB):
        return all(job["spec"].get(field, 1) == 1 for field in ("parallelism", "completions"))
    return is_kind(job, POD)


def count_replicas(job: Object) -> int:
    return sum(found.replicas for found in pod_templates(job))


def backoff_limit(job: Object) -> object:
    """Return the job's backoffLimit, from its runPolicy or else from its spec."""
    limit = value_at(job, "spec", "runPolicy", "backoffLimit")
    return value_at(job, "spec", "backoffLimit") if limit is None else limit


def run_of(obj: Object, default: int = 0) -> int:
    """Return the number of the run that a job or a pod is marked with, or `default`."""
    run = annotations_of(obj).get(labels.TRIAL_RUN, "")
    return int(run) if run.isdecimal() else default


def is_released(job: Object) -> bool:
    """Whether the job is retained, and its Trial is done with it."""
    return _RELEASED in annotations_of(job)


def released(job: Object, trial: Trial) -> Object:
    """Return a job to retain, with its author's clean-up back. By default, running pods go."""
    job = deepcopy(job)
    add_metadata(job, "annotations", {_RELEASED: "true"})
    spec = trial.spec.run_spec.get("spec") or {}
    if has_run_policy(job):
        given = {**spec, **(spec.get("runPolicy") or {})}
        job["spec"]["runPolicy"] |= {"cleanPodPolicy": "Running"} | {
            field: given[field] for field in _CLEANUP_FIELDS if given.get(field) is not None
        }
    elif is_kind(job, JOB) and _TTL in spec:
        job["spec"][_TTL] = spec[_TTL]
    return job


def mark(holder: Object, obj: Object, trial: Trial) -> None:
    """Label and annotate a job or a pod template with its Trial and its run."""
    own = (holder.get("metadata") or {}).get("labels") or {}
    add_metadata(holder, "labels", labels_of(obj) | own | {labels.TRIAL: name_of(obj)})
    marks = {labels.TRIAL_UID: uid_of(obj), labels.TRIAL_RUN: str(trial.status.reruns)}
    add_metadata(holder, "annotations", marks)


def _prepare_trainer(
    found: PodTemplate, obj: Object, trial: Trial, collector: CollectorSettings
) -> None:
    trainer = main_container(found.template, trial.spec.primary_container_name)
    if trainer is None:
        return
    if PAUSABLE in annotations_of(obj):
        _prepare_for_pauses(found.template["spec"], trainer, trial)
    if collector.shared_volumes is None:  # One machine has a folder for it already.
        job, folder = trial.spec.run_spec, trial.spec.artifacts
        spec, is_shared = (
            found.template["spec"],
            not has_one_trainer(job) and count_replicas(job) > 1,
        )
        add_trial_dir(
            spec, trainer, folder, collector, run=trial.status.reruns, is_shared=is_shared
        )
    wanted = trial.spec.metrics_collector
    shared, own_path = wanted.shared_path, None
    use = path_use_of(obj, trial, found.template, collector.shared_volumes)
    if shared and use and use.is_separate and not wanted.custom:
        spec = found.template["spec"]
        own_path = str(shared_volumes.give_own_path(spec, shared, use.location, name_of(obj)))
    elif use and not use.is_separate:
        shared_with_others = {pod_layout.SHARED_METRICS_PATH: str(use.location.path)}
        add_metadata(found.template, "annotations", shared_with_others)
    variables: list[Object] = (
        reporting_variables(trial, collector)
        if wanted.is_reported
        else [{"name": pod_layout.TRIAL_NAME_VARIABLE, "value": trial.metadata.name}]
    )
    defaults = {pod_layout.TRIAL_SEED_VARIABLE: str(seed_of(trial.metadata))}
    if wanted.collector.kind == "StdOut" and trial.spec.scoring_rule:
        defaults |= _BAR_VARIABLES
    own = {entry["name"] for entry in trainer.get("env") or []}
    variables += [{"name": k, "value": v} for k, v in defaults.items() if k not in own]
    trainer["env"] = [*variables, *(trainer.get("env") or [])]
    trainer.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    is_primary = any(has_labels(pod, trial.spec.primary_pod_labels) for pod in found.pod_labels())
    # With no command there is nothing to launch, so the output is read through the API.
    has_source = shared or wanted.endpoint or trainer.get("command")
    if is_primary and wanted.custom:
        add_custom_collector(found.template, trainer, trial, collector)
    elif is_primary and has_source and not wanted.is_reported:
        add_collector(found.template, trainer, trial, collector, own_path)
    elif shared:
        # Every replica is usually told the same folder, so each must be able to write there.
        mount_shared_path(found.template["spec"], trainer, shared)


def _prepare_for_pauses(spec: Object, trainer: Object, trial: Trial) -> None:
    if trial.spec.artifacts and trial.spec.artifacts.url:
        spec.setdefault("terminationGracePeriodSeconds", _UPLOAD_GRACE_SECONDS)
    seconds = str(ensure_grace(spec) // 2)
    variable = {"name": pod_layout.CHECKPOINT_GRACE_VARIABLE, "value": seconds}
    trainer["env"] = [variable, *(trainer.get("env") or [])]


def has_run_policy(job: Object) -> bool:
    kind = job_kind(job)
    return kind is not None and kind.has_run_policy


def disable_cleanup(job: Object) -> None:
    """Keep the job and its pods from being deleted before the result and the logs are stored."""
    if has_run_policy(job):
        spec = job["spec"]
        policy = spec["runPolicy"] = spec.get("runPolicy") or {}
        for field in _CLEANUP_FIELDS:
            spec.pop(field, None)
            policy.pop(field, None)
        policy["cleanPodPolicy"] = "None"
    elif is_kind(job, JOB) or is_kind(job, POD):
        job["spec"].pop(_TTL, None)
