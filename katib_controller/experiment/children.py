"""Builds the Suggestion and the Trials of an Experiment."""

from katib_api.algorithms.early_stopping import is_auto
from katib_api.jobs.template import render_job
from katib_api.kube.objects import add_metadata, annotations_of, labels_of, name_of, owner_reference
from katib_api.metrics.accumulator import LATEST_RULE
from katib_api.models import labels
from katib_api.models.artifacts import Store
from katib_api.models.base import Model
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import SUGGESTION, TRIAL, Kind, Object
from katib_api.models.suggestion import SuggestionSpec, TrialAssignment
from katib_api.models.trial import ParentTrial, TrialSpec
from katib_api.models.tuning import TrialRules
from katib_controller.experiment.checkpoints import add_checkpoints, add_generation
from katib_controller.experiment.trial_folders import trial_folder
from katib_controller.pods.collector_injection import JUDGED, CollectorSettings
from katib_controller.trial.job import PAUSABLE
from katib_controller.trial.shared_paths import PARALLEL

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def new_suggestion(owner: Object, experiment: Experiment, requests: int) -> Object:
    spec = SuggestionSpec(
        algorithm=experiment.spec.algorithm,
        early_stopping=experiment.spec.early_stopping,
        requests=requests,
        resume_policy=experiment.spec.resume_policy,
    )
    suggestion = _child(SUGGESTION, owner, name_of(owner), spec, {})
    notes = {key: value for key, value in annotations_of(owner).items() if key != _LAST_APPLIED}
    add_metadata(suggestion, "annotations", notes)
    return suggestion


def new_trial(
    owner: Object,
    experiment: Experiment,
    record: TrialAssignment,
    collector: CollectorSettings,
    *,
    copies_checkpoints: bool,
    scoring_rule: int | None = LATEST_RULE,
    store: Store | None = None,
    parent: ParentTrial | None = None,
) -> Object:
    template, of_algorithm = experiment.spec.trial_template, record.labels or {}
    job = render_job(
        experiment, record.name, record.parameter_assignments, began_earlier=not scoring_rule
    )
    source = of_algorithm.get(labels.PBT_PARENT) if copies_checkpoints else None
    add_checkpoints(job, experiment, source, collector)
    if generation := of_algorithm.get(labels.PBT_GENERATION):
        add_generation(job, experiment, generation)
    spec = TrialSpec(
        objective=experiment.spec.objective,
        parameter_assignments=record.parameter_assignments,
        early_stopping_rules=record.early_stopping_rules,
        run_spec=job,
        retain_run=template.retain,
        metrics_collector=experiment.spec.metrics_collector_spec,
        artifacts=trial_folder(experiment, store, record.name, parent) if store else None,
        parent=parent,
        scoring_rule=scoring_rule,
        **{rule: getattr(template, rule) for rule in TrialRules.model_fields},
    )
    trial = _trial(owner, record, spec)
    if experiment.spec.parallel_trial_count > 1 and spec.metrics_collector.shared_path:
        add_metadata(trial, "annotations", {PARALLEL: "true"})
    if experiment.spec.early_stopping:
        add_metadata(trial, "annotations", {JUDGED: "true"})
    if template.resumable and is_auto(experiment.spec.early_stopping):
        add_metadata(trial, "annotations", {PAUSABLE: "true"})
    return trial


def new_trial_without_job(
    owner: Object, experiment: Experiment, record: TrialAssignment, scoring_rule: int | None
) -> Object:
    """Return a Trial of a Study, which the user's own loop runs."""
    spec = TrialSpec(
        objective=experiment.spec.objective,
        parameter_assignments=record.parameter_assignments,
        run_spec={},
        scoring_rule=scoring_rule,
    )
    return _trial(owner, record, spec)


def _trial(owner: Object, record: TrialAssignment, spec: TrialSpec) -> Object:
    trial = _child(TRIAL, owner, record.name, spec, record.labels or {})
    add_metadata(trial, "annotations", {labels.TRIAL_NUMBER: str(record.number)})
    return trial


def _child(kind: Kind, owner: Object, name: str, spec: Model, own_labels: dict[str, str]) -> Object:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {
            "namespace": owner["metadata"]["namespace"],
            "name": name,
            "labels": {**labels_of(owner), **own_labels, labels.EXPERIMENT: name_of(owner)},
            "ownerReferences": [owner_reference(owner)],
        },
        "spec": spec.to_json(),
    }
