"""Checks that a job can serve as a trial, and fills in the defaults of its kind."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from katib_api.jobs import pod_layout
from katib_api.jobs.end_conditions import ConditionError, compile_condition
from katib_api.jobs.registry import (
    FRAMEWORKS,
    JOB_KINDS,
    JobKind,
    PodTemplate,
    job_kind,
    main_container,
)
from katib_api.models.base import Model
from katib_api.models.job_fields import normalise
from katib_api.models.kinds import JOB, POD, Kind, Object
from katib_api.models.problems import Problem, quote
from katib_api.models.tuning import MetricsCollector, TrialRules
from katib_api.validation.batch import Job, Pod, check_job_spec, check_pod_spec
from katib_api.validation.metrics import mounted_volumes
from katib_api.validation.pods import check_job_metadata, check_pod_template
from katib_api.validation.primary_pods import (
    check_primary_pods,
    labels_in_effect,
    primary_trainers,
    select,
)
from katib_api.validation.shape import in_stages, read
from katib_api.validation.training import check_training_spec

# The kinds that pykatib can run itself. Any other is left to its own operator to check.
_JOB_RULES: dict[Kind, tuple[type[Model], Callable[[Object], Iterable[Problem]]]] = {
    **{f.kind: (f.model, partial(check_training_spec, f)) for f in FRAMEWORKS.values()},
    JOB: (Job, check_job_spec),
    POD: (Pod, check_pod_spec),
}
_KIND_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*")
_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?v[0-9][a-z0-9]*")
_EXAMPLE_CONDITION = 'status.conditions.#(type=="Succeeded")#|#(status=="True")#'


def check_conditions(rules: TrialRules) -> Iterator[Problem]:
    for key, expression in _conditions(rules).items():
        try:
            if expression:
                compile_condition(expression)
        except ConditionError as error:
            fix = f"Write a GJSON path such as {_EXAMPLE_CONDITION}."
            yield Problem((key,), f"cannot be evaluated: {error}", fix)


def check_trial_job(
    rules: TrialRules, job: Object, job_key: str, collector: MetricsCollector
) -> Iterator[Problem]:
    """Check a trial's job. Paths start at the object with the rules, and the job at `job_key`."""
    kind = job_kind(job)
    if kind is None and (mistake := _mistake_in_kind(job)):
        yield mistake.under(job_key)
        return
    yield from (problem.under(job_key) for problem in check_job_metadata(job))
    if kind and kind.has_pod_templates:
        problems = list(_check_job(job, kind))
        yield from (problem.under(job_key) for problem in problems)
        # A job with no main container needs no second word about that.
        if not any(problem.path[-1:] == ("containers",) for problem in problems):
            yield from check_primary_pods(rules, kind.pod_templates(normalise(job)), kind)
        if not any(problem.severity == "error" for problem in problems):
            for pod, trainer in primary_trainers(rules, job, kind):
                found = _check_collector_fits(pod, trainer, collector, kind)
                yield from (problem.under(job_key, *pod.path, "spec") for problem in found)
        return
    if kind is None:
        yield from _check_rules_are_given(rules, job["kind"])
    if collector.collector.kind == "Push":
        yield Problem(
            (job_key, "kind"),
            f"the pods of a {job['kind']} cannot be told which trial to report for",
            f"Set {pod_layout.TRIAL_NAME_VARIABLE} to ${{trialSpec.Name}} in the trainer.",
            "warning",
        )
    elif collector.collector.kind != "StdOut":
        yield Problem(
            (job_key, "kind"),
            f"the pods of a {job['kind']} cannot be given a {collector.collector.kind} collector",
            "Use the StdOut collector, and print name=value lines.",
        )


def fill_defaults(rules: TrialRules, job: Object) -> None:
    """Complete the rules of a job in which `check_trial_job` found no error."""
    kind = job_kind(job)
    if kind is None:
        return
    templates = kind.pod_templates(normalise(job))
    rules.primary_pod_labels = dict(labels_in_effect(rules, templates, kind))
    name = rules.primary_container_name or kind.main_container_name
    primary = select(templates, rules.primary_pod_labels)
    container = main_container(primary[0].template, name) if primary else None
    rules.primary_container_name = container["name"] if container else name
    rules.success_condition = rules.success_condition or kind.success_condition
    rules.failure_condition = rules.failure_condition or kind.failure_condition


def _check_collector_fits(
    pod: PodTemplate, trainer: Object, collector: MetricsCollector, kind: JobKind
) -> Iterator[Problem]:
    """Check that the collector can be added to this pod. Paths start at the pod's spec."""
    spec = pod.template["spec"]
    path = ("containers", spec["containers"].index(trainer))
    if collector.custom:
        yield from _check_custom_collector_fits(spec, collector, kind)
    if collector.endpoint and spec.get("hostNetwork"):
        message = "lets the PrometheusMetric collector scrape another trial on the same node"
        yield Problem(("hostNetwork",), message, "Remove it, or use another collector.")
    if collector.metrics_file and collector.shared_path and not trainer.get("command"):
        mount = collector.shared_path.mount_around(trainer.get("volumeMounts") or [])
        fresh = [v["name"] for v in spec.get("volumes") or [] if v.keys() <= {"name", "emptyDir"}]
        if mount and mount["name"] not in fresh:
            yield Problem(
                (*path, "command"),
                f"is missing, so this trial's lines in {collector.metrics_file} cannot be told "
                f"from those that an earlier one left in the volume {quote(mount['name'])}",
                "Write the command that the image runs, or put the file outside that volume.",
            )


def _check_custom_collector_fits(
    spec: Object, collector: MetricsCollector, kind: JobKind
) -> Iterator[Problem]:
    custom = collector.custom or {}
    for section in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(section) or []):
            if container["name"] == custom.get("name"):
                message = "is also the name of the Custom collector"
                yield Problem((section, index, "name"), message, "Rename one of the two.")
    main = kind.main_container_name
    if main and [container["name"] == main for container in spec["containers"]] == [False]:
        message = f"must be {main}, as the Custom collector is a second container"
        yield Problem(("containers", 0, "name"), message, f"Write {main}.")
    volumes = [volume["name"] for volume in spec.get("volumes") or []]
    volumes += [pod_layout.METRICS_VOLUME] if collector.shared_path else []
    for name in mounted_volumes(custom):
        if name not in volumes:
            message = f"lacks {quote(name)}, which the Custom collector mounts"
            yield Problem(("volumes",), message, "Add that volume.")


def _conditions(rules: TrialRules) -> dict[str, str | None]:
    return {
        "successCondition": rules.success_condition,
        "failureCondition": rules.failure_condition,
    }


def _check_job(job: Object, kind: JobKind) -> Iterator[Problem]:
    if kind.kind in _JOB_RULES:
        model, check_spec = _JOB_RULES[kind.kind]
        _, problems = read(model, {**job, "metadata": {}, "status": None})
        yield from in_stages(problems, (p.under("spec") for p in check_spec(job)))
        return
    templates = kind.pod_templates(job)
    for pod in templates:
        yield from (problem.under(*pod.path) for problem in check_pod_template(pod.template, None))
    if not any(select(templates, labels) for labels in kind.primary_pod_labels):
        yield Problem(
            ("spec", str(kind.replica_specs_key)),
            f"lacks the replica that leads a {kind.kind.name}",
            "Add it, with a pod template.",
        )


def _check_rules_are_given(rules: TrialRules, kind_name: str) -> Iterator[Problem]:
    message = f"is missing, and a {kind_name} has no default"
    for key, expression in _conditions(rules).items():
        if not expression:
            yield Problem((key,), message, f"Write a GJSON path such as {_EXAMPLE_CONDITION}.")
    if not rules.primary_container_name:
        yield Problem(("primaryContainerName",), message, "Name the container that prints metrics.")


def _mistake_in_kind(job: Object) -> Problem | None:
    """Return a mistake in apiVersion or kind, or None if only the cluster may know the kind."""
    name, version = job.get("kind"), job.get("apiVersion")
    if not name:
        return Problem(("kind",), "is missing", "Write the job's kind, such as Job or TFJob.")
    if not isinstance(name, str) or not _KIND_NAME.fullmatch(name):
        return Problem(("kind",), f"cannot be {quote(name)}", "Write one such as Job or TFJob.")
    known = next((k.kind for k in JOB_KINDS if k.kind.name.lower() == name.lower()), None)
    is_well_formed = isinstance(version, str) and _API_VERSION.fullmatch(version)
    if is_well_formed and (known is None or _may_be_another_kind(str(version), name, known)):
        return None
    if known and name != known.name:
        return Problem(("kind",), f"cannot be {quote(name)}", f"Write {known.name}.")
    fix = f"Write apiVersion: {known.api_version if known else 'GROUP/VERSION'}."
    if not version:
        return Problem(("apiVersion",), "is missing", fix)
    return Problem(("apiVersion",), f"a {name} does not belong to {quote(version)}", fix)


def _may_be_another_kind(api_version: str, name: str, known: Kind) -> bool:
    """Return whether this may be another group's or version's kind, as is Volcano's Job."""
    group = api_version.rpartition("/")[0]
    if group == known.api_version.rpartition("/")[0]:
        return name == known.name and known not in _JOB_RULES
    return "." in group and group != "kubeflow.org"
