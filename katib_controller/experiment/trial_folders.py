"""Says where a new trial's KATIB_TRIAL_DIR is kept, and whose files it starts with."""

from katib_api.algorithms import ALGORITHMS
from katib_api.algorithms.early_stopping import AUTO
from katib_api.algorithms.parents import parent_in
from katib_api.kube.conditions import SUCCEEDED
from katib_api.kube.objects import status_of
from katib_api.models import labels
from katib_api.models.artifacts import Store, TrialFolder, folder_path
from katib_api.models.experiment import Experiment
from katib_api.models.problems import Problem
from katib_api.models.suggestion import TrialAssignment
from katib_api.models.trial import ParentTrial, TrialStatus
from katib_api.results.trial_index import TrialIndex
from katib_controller.suggestion.plugin_objects import is_claim_the_store, object_name

_ADD_STORE = "Give spec.artifacts a claimName or a url, in a new Experiment."


def store_of(experiment: Experiment) -> Store | None:
    """Return where a cluster keeps the trials' folders. pbt has a claim to fall back on."""
    if is_claim_the_store(experiment):
        return Store(claim_name=object_name(experiment))
    given = experiment.spec.artifacts
    return given if given and (given.claim_name or given.url) else None


def check_has_store(experiment: Experiment) -> list[Problem]:
    """Return warnings for what has no effect on a cluster that keeps no trial's files."""
    spec, problems = experiment.spec, []
    if store_of(experiment):
        return []
    built_in = ALGORITHMS.find(spec.algorithm.algorithm_name)
    path = ("spec", "trialTemplate", "resumable")
    if spec.trial_template.resumable and built_in and built_in.has_resource:
        message = "saves no training, as no files are kept: each promotion trains from scratch"
        problems.append(Problem(path, message, _ADD_STORE, "warning"))
    stopping = spec.early_stopping
    if spec.trial_template.resumable and stopping and stopping.algorithm_name == AUTO:
        message = "lets no trial be paused, as no files are kept: poor ones are only stopped"
        problems.append(Problem(path, message, _ADD_STORE, "warning"))
    if spec.artifacts and spec.artifacts.keep_best:
        message = "keeps nothing, as each trial's files go with its pods"
        problems.append(Problem(("spec", "artifacts", "keepBest"), message, _ADD_STORE, "warning"))
    return problems


def parent_of(
    experiment: Experiment, record: TrialAssignment, trials: TrialIndex
) -> ParentTrial | None:
    """Return the trial that the algorithm wants continued, and why not if it cannot be."""
    of_algorithm = record.labels or {}
    name = parent_in(of_algorithm)
    if not (name and experiment.spec.trial_template.resumable):
        return None
    if (trial := trials.get(name)) is None:
        return ParentTrial(name=name, skipped="that Trial has been deleted.")
    status = TrialStatus.model_validate(status_of(trial.object))
    if status.files and status.files.state != "Saved":
        skipped = f"its files are {status.files.state}. {status.files.message}"
        return ParentTrial(name=name, skipped=skipped.rstrip())
    if trial.state != SUCCEEDED:
        # A stopped trainer may still be writing, and its last checkpoint is not the one scored.
        return ParentTrial(name=name, skipped=f"it ended as {trial.state}.")
    if labels.HYPERBAND_PARENT not in of_algorithm:
        return ParentTrial(name=name)  # Under pbt its result stands for a model of its own.
    return ParentTrial(
        name=name,
        objective_value=status.objective_value,
        observation=status.observation,
        series=status.series,
    )


def trial_folder(
    experiment: Experiment, store: Store, name: str, parent: ParentTrial | None
) -> TrialFolder:
    prefix = experiment.metadata.namespace or "", experiment.metadata.name
    source = folder_path(*prefix, parent.name) if parent and not parent.skipped else None
    paths = {"path": folder_path(*prefix, name), "parentPath": source}
    return TrialFolder.model_validate(store.to_json() | paths)
