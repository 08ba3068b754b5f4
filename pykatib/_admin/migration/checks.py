"""What must be put right before anything is changed, and what is only worth knowing."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from katib_api.config.reader import CONFIG_KEY, parse_config
from katib_api.files.documents import UnreadableFile
from katib_api.kube.interface import Cluster, Key, NotFound
from katib_api.kube.objects import is_being_deleted, name_of, true_condition
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Kind, Object
from katib_api.models.problems import Problem
from katib_api.results.trial_state import TrialState
from katib_api.validation import assumed_plugins, check_experiment
from pykatib._admin.migration.survey import (
    ADMISSION,
    CONTROLLER,
    Survey,
    is_held,
    webhook_namespaces,
)

POLICY = Kind(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
# Katib keeps their state in its service's memory, or in a form of its own.
_STATEFUL_ALGORITHMS = ("hyperband", "pbt")


async def obstacles(cluster: Cluster, survey: Survey) -> list[str]:
    found = list(_other_installations(survey))
    try:
        await cluster.list(POLICY)
    except NotFound:
        found.append("pykatib needs Kubernetes 1.30 or later. Upgrade the cluster first.")
    # Once Katib's controller has gone, the way to let an Experiment finish has gone with it.
    if survey.katibs(CONTROLLER):
        found += [*_config_mistakes(survey), *_refused_experiments(survey)]
    return [*found, *_running_namesakes(survey), *_two_operators(survey)]


def warnings(survey: Survey) -> Iterator[str]:
    for experiment in filter(_is_to_go_on, survey.experiments):
        algorithm = value_at(experiment, "spec", "algorithm", "algorithmName")
        if algorithm in _STATEFUL_ALGORITHMS:
            yield (
                f"{Key.of(experiment)} keeps its trials and results, but {algorithm} cannot take "
                "up Katib's brackets or checkpoints. To keep those, let it finish under Katib."
            )
        if not survey.katibs(CONTROLLER) and (errors := _errors(experiment)):
            yield f"{Key.of(experiment)} will start no more trials: {errors[0]}"


def namesakes(trials: list[Object]) -> set[str]:
    return {name for name, count in Counter(map(name_of, trials)).items() if count > 1}


def _is_to_go_on(experiment: Object) -> bool:
    has_ended = true_condition(experiment, "Succeeded") or true_condition(experiment, "Failed")
    return is_held(experiment) and not has_ended and not is_being_deleted(experiment)


def _errors(experiment: Object) -> list[Problem]:
    """As the controller judges an Experiment that is under way."""
    return check_experiment(experiment, assumed_plugins(experiment)).errors


def _other_installations(survey: Survey) -> Iterator[str]:
    called = {name for _, each in survey.webhooks for name in webhook_namespaces(each)}
    for other in sorted(called - {survey.name, ""}):
        yield (
            f"Katib's webhooks lead to the namespace {other}, not {survey.name}. Set "
            f"KATIB_CORE_NAMESPACE={other}, and install pykatib there: running trials report to it."
        )


def _config_mistakes(survey: Survey) -> Iterator[str]:
    if text := value_at(survey.config or {}, "data", CONFIG_KEY):
        try:
            parse_config(text, Path(CONFIG_KEY))
        except UnreadableFile as error:
            yield f"The ConfigMap katib-config cannot be used: {error}"


def _refused_experiments(survey: Survey) -> Iterator[str]:
    for experiment in filter(_is_to_go_on, survey.experiments):
        if errors := _errors(experiment):
            yield (
                f"The Experiment {Key.of(experiment)} could not go on under pykatib: {errors[0]} "
                "Let it finish under Katib, or delete it."
            )


def _running_namesakes(survey: Survey) -> Iterator[str]:
    trials = [trial for trial in survey.trials if not is_being_deleted(trial)]
    shared = namesakes(trials)
    for trial in trials:
        if name_of(trial) in shared and is_held(trial) and not TrialState.of(trial).is_finished:
            yield (
                f"The Trial {Key.of(trial)} has not ended, and another namespace has one of its "
                "name. Katib's rows do not say whose they are. Delete one of the two."
            )


def _two_operators(survey: Survey) -> Iterator[str]:
    ours = survey.ours(CONTROLLER)
    arguments = ours["spec"]["template"]["spec"]["containers"][0].get("args") or () if ours else ()
    if ours and survey.training_operators and "--no-training-operator" not in arguments:
        yield (
            f"Both {Key.of(survey.training_operators[0])} and pykatib run TFJobs and PyTorchJobs. "
            "Apply manifests/external-training-operator, or scale that Deployment to 0."
        )
