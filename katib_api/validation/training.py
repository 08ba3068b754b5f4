"""Checks the training jobs that pykatib operates, on their own or as a trial's job."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from katib_api.jobs.registry import FRAMEWORKS
from katib_api.jobs.training.base import TrainingJob
from katib_api.models.base import Model
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_or_default
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.training import OWN_MANAGER, ReplicaSpec
from katib_api.models.values import fold
from katib_api.validation.checked import Checked, check_resource
from katib_api.validation.pods import check_pod_template
from katib_api.validation.variables import check_reserved_variables

_MANAGERS = (OWN_MANAGER, "kueue.x-k8s.io/multikueue")


def check_training_job(framework: type[TrainingJob], raw: Any) -> Checked[Model]:
    check_spec = partial(check_training_spec, framework)
    return check_resource(raw, framework.kind, framework.model, check_spec)


def parse_training_job(obj: Object) -> Checked[TrainingJob]:
    """Check a stored job, and return it as an instance of its framework."""
    framework = FRAMEWORKS[obj["kind"]]
    checked = check_training_job(framework, obj)
    return Checked(framework(obj, checked.value) if checked.value else None, checked.problems)


def check_training_spec(framework: type[TrainingJob], job: Object) -> Iterator[Problem]:
    spec, key = job.get("spec"), framework.specs_key
    yield from (problem.under(key) for problem in _check_replicas(framework, value_at(spec, key)))
    if (manager := value_at(spec, "runPolicy", "managedBy")) and manager not in _MANAGERS:
        message = f"no controller {quote(manager)} runs training jobs"
        yield Problem(("runPolicy", "managedBy"), message, choose_from(manager, _MANAGERS))
    yield from check_reserved_variables(framework, job)
    yield from framework.check_spec(spec)


def _check_replicas(framework: type[TrainingJob], replica_specs: Any) -> Iterator[Problem]:
    if not isinstance(replica_specs, dict):
        return
    types, model = framework.replica_types, framework.replica_model
    spellings = {fold(name): name for name in types}
    found: dict[str, tuple[str, ReplicaSpec]] = {}
    for key, raw in replica_specs.items():
        replica = parse_or_default(model, raw, template={})
        name = spellings.get(fold(key), str(key))
        if name in found:
            yield Problem((key,), f"is a second {name}", "Merge the two, or remove one.")
        found[name] = key, replica
        if name in ("Chief", "Master") and replica.replicas > 1:
            fix = "Set it to 1, and make the others Workers."
            yield Problem((key, "replicas"), f"a job has at most one {name}", fix)
        if name in ("Chief", "Master") and {"Chief", "Master"} <= found.keys() & set(types):
            yield Problem((key,), "a job cannot have both a Chief and a Master", "Keep the Chief.")
        yield from (p.under(key) for p in _check_replica(raw, replica, framework.container_name))
    if found.keys() <= set(types):
        yield from _check_can_succeed(found, framework.deciding_types)


def _check_can_succeed(
    found: dict[str, tuple[str, ReplicaSpec]], deciding_types: tuple[str, ...]
) -> Iterator[Problem]:
    deciding = [found[name] for name in deciding_types if name in found and found[name][1].replicas]
    if not deciding:
        *others, last = deciding_types
        names = f"{', '.join(others)} or {last}" if others else last
        message = f"has no {names}, so it could never succeed"
        yield Problem((), message, f"Add a {last} with at least one replica.")
        return
    key, replica = deciding[0]
    if replica.restart_policy == "Always":
        yield Problem(
            (key, "restartPolicy"),
            "Always restarts this replica even after it succeeds, so the job may never end",
            "Use OnFailure.",
            "warning",
        )


def _check_replica(raw: Any, replica: ReplicaSpec, container_name: str) -> Iterator[Problem]:
    template = value_at(raw, "template")
    if not isinstance(template, dict):
        return
    yield from (p.under("template") for p in check_pod_template(template, container_name))
    pod_policy = value_at(template, "spec", "restartPolicy")
    in_effect = "Never" if replica.restart_policy == "ExitCode" else replica.restart_policy
    if pod_policy in ("Always", "OnFailure", "Never") and pod_policy != in_effect:
        yield Problem(
            ("template", "spec", "restartPolicy"),
            f"is overridden by the replica's restartPolicy, {replica.restart_policy}",
            "Remove one of the two.",
            "warning",
        )
