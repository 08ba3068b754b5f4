"""Validates an Experiment, its job template included."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from katib_api.algorithms import ALGORITHMS, check_features
from katib_api.algorithms.early_stopping import STOPPERS, check_stopping_suits_search
from katib_api.algorithms.parents import with_trial_dir
from katib_api.jobs.registry import job_kind
from katib_api.jobs.template import PLACEHOLDER, metadata_references, preview_job, written_values
from katib_api.models.conditional import with_defaults
from katib_api.models.experiment import (
    Experiment,
    ExperimentSpec,
    Parameter,
    TrialParameter,
    TrialTemplate,
)
from katib_api.models.job_fields import list_at, value_at, walk
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.lenient import parse_each_lenient, parse_lenient, parse_or_default
from katib_api.models.problems import FieldPath, Problem, quote
from katib_api.models.study import is_study
from katib_api.models.tuning import Algorithm, EarlyStopping, MetricsCollector, Objective
from katib_api.models.values import as_text
from katib_api.validation.artifacts import check_job_can_keep_files, check_store
from katib_api.validation.checked import Checked, check_resource
from katib_api.validation.commands import check_commands, check_values
from katib_api.validation.conditions import check_when
from katib_api.validation.config_files import check_config_files, references_in
from katib_api.validation.metrics import check_collector, check_parallel_trials
from katib_api.validation.noisy import check_noisy
from katib_api.validation.objective import check_objective, check_stopping_suits
from katib_api.validation.parameters import canonical_value, check_parameters
from katib_api.validation.placeholders import (
    check_kind_is_fixed,
    check_placeholders,
    check_values_arrive,
)
from katib_api.validation.shape import outside_fields, unquoted
from katib_api.validation.starting_points import (
    as_suggested,
    check_initial_trials,
    check_takes_initial_trials,
    check_warm_start,
)
from katib_api.validation.trial_job import check_conditions, check_trial_job, fill_defaults

MAX_PARAMETERS = 1000

# The template is tried with this many of each parameter's values.
_SAMPLES = 8
_ANY_VALUE = "1"


@dataclass(frozen=True)
class PluginNames:
    """The algorithms that katib-config gives to plugins."""

    suggestions: Collection[str] = ()
    early_stoppings: Collection[str] = ()


NO_PLUGINS = PluginNames()


def check_experiment(raw: Any, plugins: PluginNames = NO_PLUGINS) -> Checked[Experiment]:
    """Check an Experiment, and return its problems and its parsed value.

    The value has its template's defaults, and canonical names of algorithms and values. A template
    in a ConfigMap is not read: see `stored_templates`.
    """
    checked = check_resource(raw, EXPERIMENT, Experiment, partial(_check_spec, plugins=plugins))
    if experiment := checked.value:
        spec = experiment.spec
        template, algorithm, stopping = spec.trial_template, spec.algorithm, spec.early_stopping
        jobs = _sample_jobs(template.trial_spec, template.trial_parameters, spec.parameters)
        fill_defaults(template, next(jobs))
        _normalize_values(spec)
        if (name := algorithm.algorithm_name) not in plugins.suggestions:
            algorithm.algorithm_name = ALGORITHMS.canonical_name(name) or name
        if stopping and (name := stopping.algorithm_name) not in plugins.early_stoppings:
            stopping.algorithm_name = STOPPERS.canonical_name(name) or name
    return checked


def assumed_plugins(raw: Object, known: PluginNames = NO_PLUGINS) -> PluginNames:
    """Return the plugins of an Experiment that was accepted once: each name not built in."""
    search, stopping = (
        str(value_at(raw, "spec", key, "algorithmName")) for key in ("algorithm", "earlyStopping")
    )
    return PluginNames(
        known.suggestions if ALGORITHMS.find(search) else (search,),
        known.early_stoppings if STOPPERS.find(stopping) else (stopping,),
    )


def _normalize_values(spec: ExperimentSpec) -> None:
    by_name = {parameter.name: parameter for parameter in spec.parameters}
    for when in filter(None, (parameter.when for parameter in spec.parameters)):
        when.values = [
            canonical_value(by_name[when.parameter], text) or text for text in when.values
        ]
    for trial in spec.initial_trials:
        trial.parameter_assignments = as_suggested(trial, spec.parameters)


def _check_spec(experiment: Object, plugins: PluginNames) -> Iterator[Problem]:
    spec = experiment.get("spec")
    if not isinstance(spec, dict):
        return
    yield from (p.under("objective") for p in check_objective(spec.get("objective")))

    if len(listed := list_at(spec, "parameters")) > MAX_PARAMETERS:
        message = f"has {len(listed):,} entries, and the limit is {MAX_PARAMETERS:,}"
        yield Problem(("parameters",), message, "Fix those that matter least in the template.")
        return
    parameters = parse_each_lenient(Parameter, listed)
    problems = _restore_indices(check_parameters(list(parameters.values())), parameters)
    yield from problems
    yield from _check_categories_are_quoted(listed, parameters)
    invalid = {problem.path[1] for problem in problems if problem.severity == "error"}
    valid = {index: parameter for index, parameter in parameters.items() if index not in invalid}
    yield from _check_dependents(spec, parameters, invalid)
    yield from check_warm_start(experiment)

    algorithm = _algorithm_of(spec)
    objective = parse_lenient(Objective, spec.get("objective"), type="minimize")
    if algorithm:
        searched, names = list(parameters.values()), plugins.suggestions
        is_warm = any(value_at(spec, "warmStart", key) for key in ("experiments", "imports"))
        problems = [
            *ALGORITHMS.check(algorithm, searched, names),
            *check_features(algorithm, searched, objective, is_warm, names),
            *(check_takes_initial_trials(algorithm, names) if spec.get("initialTrials") else ()),
        ]
        invalid_paths: set[FieldPath] = {("parameters", index) for index in invalid}
        yield from outside_fields(_restore_indices(problems, parameters), invalid_paths)
    if stopping := parse_lenient(EarlyStopping, spec.get("earlyStopping")):
        yield from STOPPERS.check(stopping, plugins=plugins.early_stoppings)
        if objective:
            yield from check_stopping_suits(objective)
        is_plugin = stopping.algorithm_name in plugins.early_stoppings
        if algorithm and not (is_plugin or algorithm.algorithm_name in plugins.suggestions):
            yield from check_stopping_suits_search(stopping, algorithm)
    if objective:
        yield from check_noisy(spec, objective, algorithm, plugins.suggestions)
    yield from _check_what_is_searched(spec, algorithm, plugins)
    if not is_study(experiment):  # Its loop ends it.
        yield from _check_budget(spec, algorithm)
    yield from (p.under("artifacts") for p in check_store(spec.get("artifacts")))

    collector = parse_or_default(MetricsCollector, spec.get("metricsCollectorSpec"))
    yield from (p.under("metricsCollectorSpec") for p in check_collector(collector))
    yield from _check_template(spec, list(valid.values()), collector)
    yield from (p.under("trialTemplate", "configFiles") for p in check_config_files(experiment))


def _algorithm_of(spec: dict[str, Any]) -> Algorithm | None:
    algorithm = parse_lenient(Algorithm, spec.get("algorithm"))
    resumable = parse_or_default(TrialTemplate, spec.get("trialTemplate")).resumable
    return with_trial_dir(algorithm, resumable=resumable) if algorithm else None


def _restore_indices(found: Iterable[Problem], by_index: Mapping[int, Parameter]) -> list[Problem]:
    """Point problems that were found in some of the parameters at their place among all."""
    indexes = list(by_index)

    def move(problem: Problem) -> Problem:
        match problem.path:
            case ("parameters", int(position), *rest):
                return replace(problem, path=("parameters", indexes[position], *rest))
        return problem

    return [move(problem) for problem in found]


def _check_dependents(
    spec: dict[str, Any], parameters: Mapping[int, Parameter], invalid: Collection[str | int]
) -> Iterator[Problem]:
    """Check conditions and initial trials, once the parameters that they name can be read."""
    written = list_at(spec, "parameters")
    if not parameters or len(written) != len(parameters):
        return
    if any(value_at(written, i, "when") is not None and not p.when for i, p in parameters.items()):
        return
    problems = list(check_when(list(parameters.values()), invalid))
    yield from problems
    if not (invalid or any(problem.path[2] == "when" for problem in problems)):
        yield from check_initial_trials(spec, list(parameters.values()))


def _check_categories_are_quoted(
    raw: Any, parameters: Mapping[int, Parameter]
) -> Iterator[Problem]:
    for index, parameter in parameters.items():
        if parameter.parameter_type == "categorical":
            for position, value in enumerate(list_at(raw, index, "feasibleSpace", "list")):
                if isinstance(value, int | float):
                    yield unquoted(("parameters", index, "feasibleSpace", "list", position), value)


def _check_what_is_searched(
    spec: dict[str, Any], algorithm: Algorithm | None, plugins: PluginNames
) -> Iterator[Problem]:
    name = algorithm.algorithm_name if algorithm else ""
    if not spec.get("nasConfig"):
        if not spec.get("parameters"):
            state = "is empty" if spec.get("parameters") == [] else "is missing"
            yield Problem(("parameters",), state, "List the parameters to search.")
    elif spec.get("parameters"):
        yield Problem(("nasConfig",), "cannot stand beside parameters", "Remove one of the two.")
    elif name not in plugins.suggestions and ALGORITHMS.find(name):
        fix = "Name a plugin from katib-config as the algorithm, or search parameters."
        yield Problem(("nasConfig",), f"{name} does not search architectures", fix)
    for path, value in walk(spec.get("nasConfig")):
        if path[-3::2] == ("parameters", "when") and value:
            message = "cannot reach a plugin, as Katib's protocol has no conditions"
            yield Problem(("nasConfig", *path), message, "Remove it.")


def _check_budget(spec: dict[str, Any], algorithm: Algorithm | None) -> Iterator[Problem]:
    built_in = ALGORITHMS.find(algorithm.algorithm_name) if algorithm else None
    ends_by_itself = built_in and built_in.ends_by_itself
    has_budget = spec.get("maxTrialCount") or spec.get("activeDeadlineSeconds")
    if not (has_budget or ends_by_itself or value_at(spec, "objective", "noisy")):
        yield Problem(
            ("maxTrialCount",),
            "is not set, so the search may run until it is deleted",
            "Set it to the number of trials you can afford.",
            "warning",
        )
    population = algorithm.settings.get("n_population", "") if algorithm else ""
    budget = spec.get("maxTrialCount")
    if population.isdecimal() and type(budget) is int and budget <= float(population):
        yield Problem(
            ("maxTrialCount",),
            f"is not above n_population, {population}, so no trial will inherit a checkpoint",
            "Set it to n_population times the number of generations.",
            "warning",
        )


def _check_template(
    spec: dict[str, Any], parameters: list[Parameter], collector: MetricsCollector
) -> Iterator[Problem]:
    raw = spec.get("trialTemplate")
    rules = parse_or_default(TrialTemplate, raw)
    yield from (problem.under("trialTemplate") for problem in check_conditions(rules))
    job, source = value_at(raw, "trialSpec"), value_at(raw, "configMap")
    if job is not None and source is not None:
        message = "is a second template"
        yield Problem(("trialTemplate", "configMap"), message, "Remove it or trialSpec.")
    elif job is None and source is None and isinstance(raw, dict) and "trial_spec" not in raw:
        fix = "Write the job that each trial runs."
        yield Problem(("trialTemplate", "trialSpec"), "is missing", fix)
    if not isinstance(job, dict):
        return

    declared = parse_each_lenient(
        TrialParameter, value_at(raw, "trialParameters"), reference="${trialSpec.Name}"
    )
    if list_at(spec, "parameters"):
        written = enumerate(as_text(value_at(item, "name")) for item in spec["parameters"])
        names = {index: name for index, name in written if isinstance(name, str) and name}
        yield from check_placeholders(
            names, declared, job, references_in(value_at(raw, "configFiles"))
        )
    elif spec.get("nasConfig"):
        yield from check_placeholders(None, declared, job)

    if unfixed := list(check_kind_is_fixed(job)):
        yield from unfixed
        return
    yield from _check_checkpoints_can_be_mounted(spec, job)
    mode, primary = rules.command_mode, rules.primary_container_name
    unkept = check_job_can_keep_files(spec.get("artifacts"), job, primary)
    yield from (problem.under("artifacts") for problem in unkept)
    listed = {parameter.name: written_values(parameter) for parameter in parameters}
    values = {entry.name: listed.get(entry.reference, []) for entry in declared.values()}
    commands = [*check_commands(job, mode, primary), *check_values(job, mode, primary, values)]
    yield from (problem.under("trialTemplate") for problem in commands)

    first_at_each_field: dict[Any, Problem] = {}
    for sample in _sample_jobs(job, declared.values(), parameters):
        problems = check_trial_job(rules, sample, "trialSpec", collector)
        first_at_each_field = {(p.path, p.fix): p for p in problems} | first_at_each_field
    yield from (problem.under("trialTemplate") for problem in first_at_each_field.values())
    ignored = [problem.path[1:] for problem in first_at_each_field.values() if problem.is_ignored]
    yield from check_values_arrive(declared.values(), job, ignored)
    if not any(problem.severity == "error" for problem in first_at_each_field.values()):
        yield from check_parallel_trials(spec, collector, rules, job)

    for key in ("name", "generateName", "namespace"):
        if value_at(job, "metadata", key):
            yield Problem(
                ("trialTemplate", "trialSpec", "metadata", key),
                "is replaced: a job has its Trial's name and namespace",
                "Remove it.",
                "warning",
            )


def _check_checkpoints_can_be_mounted(spec: dict[str, Any], job: Object) -> Iterator[Problem]:
    algorithm, kind = _algorithm_of(spec), job_kind(job)
    if algorithm and algorithm.checkpoint_folder and not (kind and kind.has_pod_templates):
        yield Problem(
            ("trialTemplate", "trialSpec", "kind"),
            f"the pods of {quote(job.get('kind'))} cannot be given a folder of checkpoints",
            "Run the trials as a Job, a Pod or one of Kubeflow's training jobs.",
        )


def _sample_jobs(
    job: Object, declared: Iterable[TrialParameter], parameters: list[Parameter]
) -> Iterator[Object]:
    """Yield the template filled with values that trials can get.

    A broken placeholder gets any value.
    """
    choices = {key: [value] for key, value in metadata_references(job, "trial", None).items()}
    choices |= {parameter.name: _sample_values(parameter) for parameter in parameters}
    for name, default in with_defaults(parameters, {}).items():
        choices[name] = [*choices[name], default]
    values = {name: [_ANY_VALUE] for name in PLACEHOLDER.findall(str(job))}
    values |= {entry.name: choices.get(entry.reference, [_ANY_VALUE]) for entry in declared}
    for index in range(max(map(len, values.values()), default=1)):
        yield preview_job(job, {name: some[index % len(some)] for name, some in values.items()})


def _sample_values(parameter: Parameter) -> list[str]:
    space = parameter.feasible_space
    if space.values:
        return space.values[:_SAMPLES]
    low, high = float(space.min or 0), float(space.max or 0)
    if parameter.parameter_type == "int":
        return [str(int(low)), str(int(high))]
    between = low + float(space.step or (high - low) / math.pi)
    return [str(low), str(min(between, high))]
