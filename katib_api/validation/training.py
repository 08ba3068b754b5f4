"""The rules of TFJobs and PyTorchJobs, on their own or as a trial's job."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from katib_api.models import pytorchjob, tfjob
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import PYTORCHJOB, TFJOB, Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.pytorchjob import ElasticPolicy, PyTorchJob, PyTorchReplicaSpec
from katib_api.models.tfjob import TFJob
from katib_api.models.training import OWN_MANAGER, ReplicaSpec
from katib_api.models.values import as_text, fold
from katib_api.validation.checked import Checked, check_resource
from katib_api.validation.pods import check_pod_template
from katib_api.validation.variables import check_pytorch_variables, check_tensorflow_variables

_MANAGERS = (OWN_MANAGER, "kueue.x-k8s.io/multikueue")
# The first of these that a job has decides its success.
_DECIDING_TYPES = ("Chief", "Master", "Worker")
_PROCESS_COUNT = re.compile(r"auto|cpu|gpu|[1-9][0-9]{0,5}")


def check_tfjob(raw: Any) -> Checked[TFJob]:
    return check_resource(raw, TFJOB, TFJob, check_tfjob_spec)


def check_pytorchjob(raw: Any) -> Checked[PyTorchJob]:
    return check_resource(raw, PYTORCHJOB, PyTorchJob, check_pytorchjob_spec)


def check_tfjob_spec(job: Object) -> Iterator[Problem]:
    spec, key = job.get("spec"), "tfReplicaSpecs"
    types = get_args(tfjob.ReplicaType)
    problems = _check_replicas(value_at(spec, key), types, ReplicaSpec, "tensorflow")
    yield from (problem.under(key) for problem in problems)
    yield from _check_run_policy(spec)
    yield from check_tensorflow_variables(job)


def check_pytorchjob_spec(job: Object) -> Iterator[Problem]:
    spec, key = job.get("spec"), "pytorchReplicaSpecs"
    types = get_args(pytorchjob.ReplicaType)
    problems = _check_replicas(value_at(spec, key), types, PyTorchReplicaSpec, "pytorch")
    yield from (problem.under(key) for problem in problems)
    yield from _check_run_policy(spec)
    yield from check_pytorch_variables(job)

    processes = as_text(value_at(spec, "nprocPerNode"))
    if processes and not _PROCESS_COUNT.fullmatch(str(processes)):
        fix = "Write a number above 0, auto, cpu or gpu."
        yield Problem(("nprocPerNode",), f"cannot be {quote(processes)}", fix)
    if elastic := parse_lenient(ElasticPolicy, value_at(spec, "elasticPolicy")):
        problems = _check_elastic_policy(elastic, value_at(spec, key), processes)
        yield from (problem.under("elasticPolicy") for problem in problems)


def _check_replicas(
    replica_specs: Any, types: tuple[str, ...], model: type[ReplicaSpec], container_name: str
) -> Iterator[Problem]:
    if not isinstance(replica_specs, dict):
        return
    spellings = {fold(name): name for name in types}
    found: dict[str, tuple[str, ReplicaSpec]] = {}
    for key, raw in replica_specs.items():
        replica = parse_lenient(model, raw, template={}) or model(template={})
        name = spellings.get(fold(key), str(key))
        if name in found:
            yield Problem((key,), f"is a second {name}", "Merge the two, or remove one.")
        found[name] = key, replica
        if name in ("Chief", "Master") and replica.replicas > 1:
            fix = "Set it to 1, and make the others Workers."
            yield Problem((key, "replicas"), f"a job has at most one {name}", fix)
        if name in ("Chief", "Master") and {"Chief", "Master"} <= found.keys() & set(types):
            yield Problem((key,), "a job cannot have both a Chief and a Master", "Keep the Chief.")
        yield from (p.under(key) for p in _check_replica(raw, replica, container_name))
    if found.keys() <= set(types):
        yield from _check_can_succeed(found, [name for name in _DECIDING_TYPES if name in types])


def _check_can_succeed(
    found: dict[str, tuple[str, ReplicaSpec]], deciding_types: list[str]
) -> Iterator[Problem]:
    deciding = [found[name] for name in deciding_types if name in found and found[name][1].replicas]
    if not deciding:
        message = f"has no {', '.join(deciding_types[:-1])} or Worker, so it could never succeed"
        yield Problem((), message, "Add a Worker with at least one replica.")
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


def _check_run_policy(spec: Any) -> Iterator[Problem]:
    manager = value_at(spec, "runPolicy", "managedBy")
    if manager and manager not in _MANAGERS:
        message = f"no controller {quote(manager)} runs training jobs"
        yield Problem(("runPolicy", "managedBy"), message, choose_from(manager, _MANAGERS))


def _check_elastic_policy(
    policy: ElasticPolicy, replica_specs: Any, processes: Any
) -> Iterator[Problem]:
    if isinstance(replica_specs, dict) and "worker" not in map(fold, replica_specs):
        yield Problem((), "needs workers, and the job has none", "Add a Worker, or remove this.")
    low, high = policy.min_replicas, policy.max_replicas
    if low and high and low > high:
        yield Problem(("minReplicas",), f"{low} is above maxReplicas, {high}", "Swap the two.")
    if policy.n_proc_per_node and processes and processes != str(policy.n_proc_per_node):
        yield Problem(("nProcPerNode",), "differs from spec.nprocPerNode", "Remove it.")
    if policy.metrics:
        yield Problem(
            ("metrics",),
            "has no effect, because no autoscaler is made from it",
            "Create a HorizontalPodAutoscaler that scales this job.",
            "warning",
        )
