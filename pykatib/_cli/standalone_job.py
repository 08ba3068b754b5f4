"""A trial's job as one that needs no Experiment: no sidecar, no owner, and a name of its own."""

from typing import Any

from katib_api.jobs import pod_layout
from katib_api.jobs.registry import main_container, pod_templates
from katib_api.jobs.template import name_job
from katib_api.kube.objects import is_kind
from katib_api.models.artifacts import TrialFolder
from katib_api.models.kinds import JOB, POD, Object
from katib_api.models.repeats import seed_of
from katib_api.models.trial import Trial
from katib_controller.pods.collector_injection import mount_shared_path
from katib_controller.pods.trial_dir import mount_trial_dir


def standalone_job(trial: Trial, name: str, namespace: str | None, *, on_cluster: bool) -> Object:
    # A template puts the trial's name into paths, where the new run must not overwrite its files.
    job = name_job(_renamed(trial.spec.run_spec, trial.metadata.name, name), name, namespace)
    job.pop("status", None)
    kept = ("name", "namespace", "labels", "annotations")
    metadata = {key: job["metadata"][key] for key in kept if job["metadata"].get(key)}
    for found in pod_templates(job):
        pod = found.template["spec"]
        if is_kind(job, JOB) or is_kind(job, POD):
            pod.setdefault("restartPolicy", "Never")
        if trainer := main_container(found.template, trial.spec.primary_container_name):
            _provide_for(trainer, pod, trial, name)
            if on_cluster:
                mount_trial_dir(pod, folder_on_claim(trial, name))
    heading = {"apiVersion": job["apiVersion"], "kind": job["kind"], "metadata": metadata}
    return heading | job | heading


def folder_on_claim(trial: Trial, name: str) -> TrialFolder | None:
    """Return the job's folder beside the trial's. Only a trial's sidecar would save one to S3."""
    folder = trial.spec.artifacts
    if folder is None or not folder.claim_name:
        return None
    return TrialFolder(
        claim_name=folder.claim_name, path=f"{folder.path.rpartition('/')[0]}/{name}"
    )


def _provide_for(trainer: Object, pod: Object, trial: Trial, name: str) -> None:
    """Add the variables and the volume that a trainer finds in every trial."""
    collector = trial.spec.metrics_collector
    variables = {
        pod_layout.TRIAL_NAME_VARIABLE: name,
        pod_layout.TRIAL_SEED_VARIABLE: str(seed_of(trial.metadata)),
    }
    if collector.metrics_file:
        variables[pod_layout.METRICS_FILE_VARIABLE] = collector.metrics_file.replace("$", "$$")
    if collector.shared_path:
        mount_shared_path(pod, trainer, collector.shared_path)
    own = trainer.get("env") or []
    taken = {entry.get("name") for entry in own}
    added = [{"name": key, "value": value} for key, value in variables.items() if key not in taken]
    trainer["env"] = [*added, *own]


def _renamed(node: Any, old: str, new: str) -> Any:
    if isinstance(node, dict):
        return {key: _renamed(value, old, new) for key, value in node.items()}
    if isinstance(node, list):
        return [_renamed(item, old, new) for item in node]
    return node.replace(old, new) if isinstance(node, str) else node
