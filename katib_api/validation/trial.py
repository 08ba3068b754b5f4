"""Checks a Trial, whether an Experiment or a person made it."""

from collections.abc import Iterator
from typing import Any

from katib_api.jobs.template import name_job
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import TRIAL, Object
from katib_api.models.lenient import parse_each_lenient, parse_lenient, parse_or_default
from katib_api.models.problems import Problem, quote
from katib_api.models.trial import Trial
from katib_api.models.tuning import MetricsCollector, Objective, StoppingRule, TrialRules
from katib_api.validation.artifacts import check_job_can_keep_files, check_store
from katib_api.validation.checked import Checked, check_resource
from katib_api.validation.metrics import check_collector, check_rule
from katib_api.validation.objective import check_objective
from katib_api.validation.trial_job import check_conditions, check_trial_job, fill_defaults


def check_trial(raw: Any) -> Checked[Trial]:
    """Check a Trial. The value has its defaults, and its job has the Trial's name and namespace."""
    checked = check_resource(raw, TRIAL, Trial, _check_spec)
    if trial := checked.value:
        spec, metadata = trial.spec, trial.metadata
        fill_defaults(spec, spec.run_spec)
        spec.run_spec = name_job(spec.run_spec, metadata.name, metadata.namespace)
    return checked


def _check_spec(trial: Object) -> Iterator[Problem]:
    spec = trial.get("spec")
    collector = parse_or_default(MetricsCollector, value_at(spec, "metricsCollector"))
    rules = parse_or_default(TrialRules, spec)
    yield from (p.under("objective") for p in check_objective(value_at(spec, "objective")))
    yield from (p.under("metricsCollector") for p in check_collector(collector))
    yield from check_conditions(rules)
    yield from _check_stopping_rules(spec)
    job, store = value_at(spec, "runSpec"), value_at(spec, "artifacts")
    yield from (p.under("artifacts") for p in check_store(store, is_required=True))
    if isinstance(job, dict):
        unkept = check_job_can_keep_files(store, job, rules.primary_container_name)
        yield from (p.under("artifacts") for p in unkept)
        yield from check_trial_job(rules, job, "runSpec", collector)
        yield from _check_job_identity(trial, job)


def _check_stopping_rules(spec: Any) -> Iterator[Problem]:
    objective = parse_lenient(Objective, value_at(spec, "objective"))
    rules = parse_each_lenient(StoppingRule, value_at(spec, "earlyStoppingRules"))
    for index, rule in rules.items():
        for problem in check_rule(rule, objective) if objective else ():
            yield problem.under("earlyStoppingRules", index)


def _check_job_identity(trial: Object, job: Object) -> Iterator[Problem]:
    namespace = value_at(job, "metadata", "namespace")
    own = value_at(trial, "metadata", "namespace")
    if namespace and own and namespace != own:
        message = f"a Trial in {quote(own)} cannot run a job in {quote(namespace)}"
        yield Problem(("runSpec", "metadata", "namespace"), message, "Remove it.")
    name = value_at(job, "metadata", "name")
    if name and name != value_at(trial, "metadata", "name"):
        message = "is replaced by the Trial's name"
        yield Problem(("runSpec", "metadata", "name"), message, "Remove it.", "warning")
