"""Checks a metrics collector and early-stopping rules."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from katib_api.jobs import pod_layout, shared_volumes
from katib_api.jobs.registry import job_kind
from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import FieldPath, Problem, choose_from, quote
from katib_api.models.tuning import (
    FileSystemPath,
    HttpGet,
    MetricsCollector,
    Objective,
    SharedPath,
    StoppingRule,
    TrialRules,
)
from katib_api.validation.pods import check_pod_template
from katib_api.validation.primary_pods import primary_trainers

_LOCATION = ("source", "fileSystemPath")
_CUSTOM = ("collector", "customCollector")
_ENDPOINT = ("source", "httpGet")
_FILTERS = ("source", "filter", "metricsFormat")


def check_collector(collector: MetricsCollector) -> Iterator[Problem]:
    kind, source, location = collector.collector.kind, collector.source, collector.location
    if kind == "Custom":
        yield from _check_custom_container(collector.custom)
    elif collector.collector.custom_collector:
        yield _ignored(_CUSTOM, kind)
    if collector.endpoint:
        yield from _check_endpoint(collector.endpoint)
    elif source and source.http_get:
        yield _ignored(_ENDPOINT, kind)

    if kind == "StdOut" or (kind == "File" and location.format != "JSON"):
        for index, pattern in enumerate(collector.filters):
            yield from _check_filter(pattern, (*_FILTERS, index))
    elif collector.filters and kind == "File":
        yield Problem(_FILTERS, "cannot go with the format JSON", "Remove it, or write TEXT.")
    elif collector.filters:
        yield _ignored(_FILTERS, kind)

    if collector.shared_path:
        yield from _check_location(location, collector.shared_path, kind)
    elif location.path:
        yield _ignored(_LOCATION, kind)


def _ignored(path: FieldPath, kind: str) -> Problem:
    message = f"has no effect on the {kind} collector"
    return Problem(path, message, "Remove it, or change collector.kind.", "warning")


def _check_endpoint(endpoint: HttpGet) -> Iterator[Problem]:
    if endpoint.host not in (None, "", "localhost", "127.0.0.1"):
        message = "must be the pod itself, as no other host holds this trial's metrics"
        yield Problem((*_ENDPOINT, "host"), message, "Remove it.")
    if (endpoint.scheme or "HTTP").upper() != "HTTP":
        yield Problem((*_ENDPOINT, "scheme"), "must be HTTP", "Serve plain HTTP on loopback.")
    if not (re.fullmatch(r"[0-9]{1,5}", endpoint.port) and 0 < int(endpoint.port) < 2**16):
        message = f"{quote(endpoint.port)} is not a port's number"
        yield Problem((*_ENDPOINT, "port"), message, "Write one from 1 to 65535.")
    if not re.fullmatch(r"/[!-~]*", endpoint.path):
        message = f"{quote(endpoint.path)} is not the path of a URL"
        yield Problem((*_ENDPOINT, "path"), message, "Write one such as /metrics.")


def _check_custom_container(container: dict[str, Any] | None) -> Iterator[Problem]:
    if not container:
        yield Problem(_CUSTOM, "is missing", "Write the container that reports the metrics.")
        return
    # Whether the trial's pods have these volumes is checked with the job.
    volumes = [{"name": name} for name in mounted_volumes(container)]
    pod = {"spec": {"containers": [container], "volumes": volumes}}
    for problem in check_pod_template(pod, None):
        if problem.path[:3] == ("spec", "containers", 0):
            yield replace(problem, path=(*_CUSTOM, *problem.path[3:]))


def mounted_volumes(container: dict[str, Any]) -> list[str]:
    """Return the names of the volumes that a container mounts, even if it is malformed."""
    names = [value_at(mount, "name") for mount in list_at(container, "volumeMounts")]
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _check_location(location: FileSystemPath, shared: SharedPath, kind: str) -> Iterator[Problem]:
    what, example = ("file", "/logs/metrics.log") if shared.is_file else ("folder", "/tmp/events")
    path = (*_LOCATION, "path")
    names_a_folder = shared.is_file and (location.path or "").endswith("/")
    if not shared.path.is_absolute() or ".." in shared.path.parts or names_a_folder:
        message = f"{quote(location.path)} is not the absolute path of a {what}"
        yield Problem(path, message, f"Name the {what} that the trainer writes, such as {example}.")
    elif not shared.folder.name:
        message = "the folder / cannot be shared with the collector"
        yield Problem(path, message, f"Use an absolute path such as {example}.")
    elif "${trialParameters." in str(shared.path) or "${trialSpec." in str(shared.path):
        message = "placeholders are filled in only inside trialSpec"
        yield Problem(path, message, "Use one path; each pod has its own folder.")
    wanted = "File" if shared.is_file else "Directory"
    if location.kind not in (None, wanted):
        message = f"the {kind} collector reads a {what}"
        yield Problem((*_LOCATION, "kind"), message, f"Write {wanted}, and name the {what}.")
    if location.format and kind == "TensorFlowEvent":
        yield _ignored((*_LOCATION, "format"), kind)


def check_parallel_trials(
    spec: Object, collector: MetricsCollector, rules: TrialRules, job: Object
) -> Iterator[Problem]:
    """Refuse a path that parallel trials would share, if they cannot each be given their own.

    `job` is the valid template of the Experiment's `spec`, with its placeholders.
    """
    shared, kind, custom = collector.shared_path, job_kind(job), collector.custom
    is_serial = "1" in (str(spec.get("parallelTrialCount")), str(spec.get("maxTrialCount")))
    if is_serial or shared is None or kind is None or collector.event_folder:
        return
    for pod, trainer in primary_trainers(rules, job, kind):
        location = shared_volumes.shared_location(pod.template["spec"], trainer, shared)
        if location is None or PLACEHOLDER.search(location.text):
            continue
        if custom and shared_volumes.names_the_trials_folder(custom):
            continue
        if not custom and shared_volumes.can_be_given_another_file(trainer, shared, location):
            continue
        fix = (
            f"Mount the volume with subPathExpr: $({pod_layout.TRIAL_NAME_VARIABLE})"
            if custom
            else "Pass this whole path to the trainer as an argument, and each trial gets its own"
        )
        yield Problem(
            ("metricsCollectorSpec", *_LOCATION, "path"),
            f"is in the volume {quote(location.mount['name'])}, which parallel trials share, so "
            "each would be scored on the others' values too",
            f"{fix}. Or use a path outside that volume, or set parallelTrialCount to 1.",
        )
        return


def _check_filter(pattern: str, path: FieldPath) -> Iterator[Problem]:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        groups = re2.compile(pattern, options).groups
    except (re2.error, UnicodeError) as error:
        cause = (
            error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        )
        fix = "Correct it; RE2 has no look-around and no back-references."
        yield Problem(path, f"is not a regular expression: {cause}", fix)
        return
    if groups < 2:
        fix = r"Put the name in group 1 and the value in group 2, as in (\w+): (\S+)."
        yield Problem(path, f"needs two groups, and has {groups}", fix)


def check_rule(rule: StoppingRule, objective: Objective) -> Iterator[Problem]:
    if rule.name not in objective.metric_names:
        message = f"{quote(rule.name)} is not among the metrics that are collected"
        yield Problem(("name",), message, choose_from(rule.name, objective.metric_names))
    try:
        float(rule.value)
    except ValueError:
        yield Problem(("value",), f"{quote(rule.value)} is not a number", "Write one.")
