"""Finds what blocks a migration, and what only deserves a warning."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from katib_api.algorithms import ALGORITHMS
from katib_api.config.reader import CONFIG_KEY, parse_config
from katib_api.files.documents import UnreadableFile
from katib_api.kube.interface import Cluster, Key, NotFound
from katib_api.kube.objects import is_being_deleted, name_of, true_condition
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Kind, Object
from katib_api.models.problems import Problem
from katib_api.results.trial_state import TrialState
from katib_api.validation import assumed_plugins, check_experiment
from pykatib._admin.migration.inventory import (
    ADMISSION,
    CONTROLLER,
    Inventory,
    has_finalizer,
    webhook_namespaces,
)

POLICY = Kind(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
# Katib keeps their state in its service's memory, or in a form of its own.
_STATEFUL_ALGORITHMS = ALGORITHMS.names(lambda spec: spec.is_scheduler)


async def blockers(cluster: Cluster, inventory: Inventory) -> list[str]:
    """Return a sentence, with its fix, for each thing to put right before anything is changed."""
    found = list(_other_installations(inventory))
    try:
        await cluster.list(POLICY)
    except NotFound:
        found.append("pykatib needs Kubernetes 1.30 or later. Upgrade the cluster first.")
    # Once Katib's controller has gone, the way to let an Experiment finish has gone with it.
    if inventory.katib_deployment(CONTROLLER):
        found += [*_config_errors(inventory), *_refused_experiments(inventory)]
    return [*found, *_running_duplicates(inventory), *_two_operators(inventory)]


def warnings(inventory: Inventory) -> Iterator[str]:
    for experiment in filter(_will_continue, inventory.experiments):
        algorithm = value_at(experiment, "spec", "algorithm", "algorithmName")
        if algorithm in _STATEFUL_ALGORITHMS:
            yield (
                f"{Key.of(experiment)} keeps its trials and results, but {algorithm} cannot take "
                "up Katib's brackets or checkpoints. To keep those, let it finish under Katib."
            )
        if not inventory.katib_deployment(CONTROLLER) and (errors := _errors(experiment)):
            yield f"{Key.of(experiment)} will start no more trials: {errors[0]}"


def duplicate_names(trials: list[Object]) -> set[str]:
    """Return the names that Trials in several namespaces have."""
    return {name for name, count in Counter(map(name_of, trials)).items() if count > 1}


def _will_continue(experiment: Object) -> bool:
    has_ended = true_condition(experiment, "Succeeded") or true_condition(experiment, "Failed")
    return has_finalizer(experiment) and not has_ended and not is_being_deleted(experiment)


def _errors(experiment: Object) -> list[Problem]:
    """Return the validation errors that the controller would find in a running Experiment."""
    return check_experiment(experiment, assumed_plugins(experiment)).errors


def _other_installations(inventory: Inventory) -> Iterator[str]:
    called = {name for _, each in inventory.webhooks for name in webhook_namespaces(each)}
    for other in sorted(called - {inventory.name, ""}):
        yield (
            f"Katib's webhooks lead to the namespace {other}, not {inventory.name}. Set "
            f"KATIB_CORE_NAMESPACE={other}, and install pykatib there: running trials report to it."
        )


def _config_errors(inventory: Inventory) -> Iterator[str]:
    if text := value_at(inventory.config or {}, "data", CONFIG_KEY):
        try:
            parse_config(text, Path(CONFIG_KEY))
        except UnreadableFile as error:
            yield f"The ConfigMap katib-config cannot be used: {error}"


def _refused_experiments(inventory: Inventory) -> Iterator[str]:
    for experiment in filter(_will_continue, inventory.experiments):
        if errors := _errors(experiment):
            yield (
                f"The Experiment {Key.of(experiment)} could not go on under pykatib: {errors[0]} "
                "Let it finish under Katib, or delete it."
            )


def _running_duplicates(inventory: Inventory) -> Iterator[str]:
    trials = [trial for trial in inventory.trials if not is_being_deleted(trial)]
    shared = duplicate_names(trials)
    for trial in filter(has_finalizer, trials):
        if name_of(trial) in shared and not TrialState.of(trial).is_finished:
            yield (
                f"The Trial {Key.of(trial)} has not ended, and another namespace has one of its "
                "name. Katib's rows do not say whose they are. Delete one of the two."
            )


def _two_operators(inventory: Inventory) -> Iterator[str]:
    ours, operators = inventory.our_deployment(CONTROLLER), inventory.training_operators
    arguments = ours["spec"]["template"]["spec"]["containers"][0].get("args") or () if ours else ()
    if ours and operators and "--no-training-operator" not in arguments:
        yield (
            f"Both {Key.of(operators[0])} and pykatib run training jobs. "
            "Apply manifests/external-training-operator, or scale that Deployment to 0."
        )
