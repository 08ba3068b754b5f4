"""Finds and checks the pods of a trial's job, and the container in them, that report metrics."""

import re
from collections.abc import Iterator, Mapping

from katib_api.jobs.registry import JobKind, PodTemplate, main_container
from katib_api.models import labels
from katib_api.models.job_fields import list_at, normalise, value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.tuning import TrialRules

# What the training operators called their labels before these had a prefix.
_OLD_LABEL = re.compile(r"(?:tf-|pytorch-)?(job-role|replica-type|replica-index)")


def labels_in_effect(
    rules: TrialRules, templates: list[PodTemplate], kind: JobKind
) -> Mapping[str, str]:
    """Return the user's primaryPodLabels if they match a pod, else the kind's default."""
    written = rules.primary_pod_labels
    choices = [*([written, _renamed(written)] if written else []), *kind.primary_pod_labels]
    return next((choice for choice in choices if select(templates, choice)), choices[0])


def select(templates: list[PodTemplate], wanted: Mapping[str, str]) -> list[PodTemplate]:
    """Return the templates that make a pod with all the wanted labels."""

    def matches(carried: dict[str, str]) -> bool:
        return all(carried.get(key) == value for key, value in wanted.items())

    return [t for t in templates if not wanted or any(map(matches, t.pod_labels()))]


def primary_trainers(
    rules: TrialRules, job: Object, kind: JobKind
) -> Iterator[tuple[PodTemplate, Object]]:
    """Yield each template that metrics are read from, with the container that reports them."""
    templates = kind.pod_templates(normalise(job))
    name = rules.primary_container_name or kind.main_container_name
    for pod in select(templates, labels_in_effect(rules, templates, kind)):
        if trainer := main_container(pod.template, name):
            yield pod, trainer


def check_primary_pods(
    rules: TrialRules, templates: list[PodTemplate], kind: JobKind
) -> Iterator[Problem]:
    """Check primaryPodLabels and primaryContainerName. Paths start at the rules' own object."""
    wanted = labels_in_effect(rules, templates, kind)
    if rules.primary_pod_labels and wanted != rules.primary_pod_labels:
        yield _other_labels_are_used(rules.primary_pod_labels, wanted, templates)
    for pod in select(templates, wanted):
        yield from _check_primary_container(pod, rules.primary_container_name, kind)


def _renamed(written: Mapping[str, str]) -> dict[str, str]:
    return {
        f"training.kubeflow.org/{old[1]}" if (old := _OLD_LABEL.fullmatch(key)) else key: value
        for key, value in written.items()
    }


def _other_labels_are_used(
    written: Mapping[str, str], used: Mapping[str, str], templates: list[PodTemplate]
) -> Problem:
    listed = ", ".join(f"{key}: {value}" for key, value in used.items())
    if used == _renamed(written):
        return Problem(("primaryPodLabels",), "are old names", f"Write {listed}.", "warning")
    pods = f"the pod with {listed}" if used else "every pod"
    typed = (t for t in templates if any(labels.REPLICA_TYPE in each for each in t.pod_labels()))
    types = [template.replica_type.lower() for template in typed]
    other = f"use {labels.REPLICA_TYPE}: {' or '.join(types)}" if types else "label a pod template"
    message = f"no pod of the job has these labels, so metrics are read from {pods}"
    return Problem(("primaryPodLabels",), message, f"Remove them, or {other}.", "warning")


def _check_primary_container(
    pod: PodTemplate, wanted: str | None, kind: JobKind
) -> Iterator[Problem]:
    listed = list_at(pod.template, "spec", "containers")
    names = [name for container in listed if isinstance(name := value_at(container, "name"), str)]
    if not names or wanted in names:
        return
    path, message = ("primaryContainerName",), f"the {pod.replica_type} has no container"
    if main_container(pod.template, wanted or kind.main_container_name):
        if wanted:
            message = f"{message} {quote(wanted)}, so its only one is used"
            yield Problem(path, message, f"Write {names[0]}.", "warning")
    elif wanted:
        yield Problem(path, f"{message} {quote(wanted)}", choose_from(wanted, names))
    else:
        message = f"is missing, and the {pod.replica_type} has several containers"
        yield Problem(path, message, f"Name the one that trains: {' or '.join(names[:20])}.")
