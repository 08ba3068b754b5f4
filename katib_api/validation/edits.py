"""Finds the edits that an object cannot take once it exists.

An Experiment takes every edit after which its earlier trials can be ranked with its later ones.
`manifests/crds/policy-edits.yaml` has those of these rules that the API server can check.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from katib_api.algorithms import ALGORITHMS
from katib_api.jobs.registry import FRAMEWORKS
from katib_api.jobs.shell_commands import find_shell_syntax, words_of
from katib_api.jobs.template import containers, written_values
from katib_api.models import labels
from katib_api.models.experiment import Experiment, ExperimentSpec, Parameter
from katib_api.models.job_fields import normalise, value_at, walk
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import FieldPath, Problem, quote
from katib_api.models.tuned_function import ARCHIVE_VARIABLE, is_same_function
from katib_api.models.tuning import Algorithm, Objective
from katib_api.models.values import as_number
from katib_api.validation import check_object
from katib_api.validation.added_placeholders import AddedPlaceholders, Difference
from katib_api.validation.config_edits import changed_config_files

INCOMPARABLE = "Results from before and after could not be compared, so undo the change."

_FIXED = ("metricsCollectorSpec", "nasConfig", "artifacts")
_FIXED_IN_OBJECTIVE = ("type", "objectiveMetricName", "additionalObjectives", "constraints")
_FREE_IN_TEMPLATE = ("retain", "activeDeadlineSeconds", "startDeadlineSeconds", "retryLimit")
# They decide how long, or from where, a trial trains.
_SCHEDULE_SETTINGS = ("resource_name", "r_l", "eta", "suggestion_trial_dir")
_LIMITS = (
    *("parallelTrialCount", "maxTrialCount", "activeDeadlineSeconds"),
    *("maxFailedTrialCount", "maxConsecutiveFailedTrialCount", "resumePolicy", "suspend", "stop"),
)


def forbidden_edits(old: Object, new: Object, *, may_change_code: bool = False) -> list[Problem]:
    """Return the changes between two versions of an Experiment or a job that cannot be made.

    A different spelling of the same thing, or a default that is written out, is no change. An
    invalid Experiment has no results to compare, and is left to validation.
    """
    if new.get("kind") != old.get("kind"):
        return [Problem(("kind",), _change(old.get("kind"), new.get("kind")), "Use a new name.")]
    if old["kind"] != EXPERIMENT.name:
        return list(_forbidden_in_job(old, new))
    before, after = check_object(old).value, check_object(new).value
    if before is None or after is None:
        return []
    problems = [problem.under("spec") for problem in _forbidden_in_spec(before, after)]
    if not (may_change_code or is_same_function(old, new)):
        message = "calls another function, or one with other data or modules"
        problems.append(Problem(("spec", "trialTemplate"), message, INCOMPARABLE))
    elif not problems and _outgrows_archive(before, after):
        message = "has a parameter, or a type, that the packed function does not know"
        fix = "Make this edit in the call of pykatib.tune, which packs the function again."
        problems.append(Problem(("spec", "parameters"), message, fix))
    return problems


def is_same_search(old: Object, new: Object) -> bool:
    """Return whether two versions differ at most in their limits, or a job's in its size."""
    if old["kind"] != EXPERIMENT.name:
        return not forbidden_edits(old, new)
    return all(path and path[0] in _LIMITS for path, _, _ in _differences(*_specs(old, new), ()))


def _outgrows_archive(old: Experiment, new: Experiment) -> bool:
    """Return whether a function would read values by the types that they had before the edit."""
    before, after = (each.metadata.annotations.get(labels.FUNCTION_DIGEST) for each in (old, new))
    types = {(parameter.name, parameter.parameter_type) for parameter in old.spec.parameters}
    is_retyped = any((p.name, p.parameter_type) not in types for p in new.spec.parameters)
    return before is not None and before == after and is_retyped


def _forbidden_in_spec(old: Experiment, new: Experiment) -> Iterator[Problem]:
    before, after = old.spec.to_json(), new.spec.to_json()
    changes = [
        *(found for key in _FIXED for found in _differences_at(before, after, key)),
        *(
            found
            for key in _FIXED_IN_OBJECTIVE
            for found in _differences_at(before, after, "objective", key)
        ),
        *_changed_template(old, new),
    ]
    yield from (Problem(path, _change(*values), INCOMPARABLE) for path, *values in changes)
    if old.spec.objective.noisy and not new.spec.objective.noisy:
        fix = "Its luckiest repeat would become the best, so keep the field, or --noisy."
        yield Problem(("objective", "noisy"), "cannot be turned off", fix)
    yield from _changed_strategies(old.spec.objective, new.spec.objective)
    yield from _changed_parameters(old.spec, new.spec)
    yield from _changed_schedule(old.spec.algorithm, new.spec.algorithm)


def _changed_strategies(old: Objective, new: Objective) -> Iterator[Problem]:
    before, after = ({s.name: s.value for s in each.metric_strategies} for each in (old, new))
    for name in old.metric_names:
        if name in new.metric_names and before.get(name) != after.get(name):
            message = f"that of {quote(name)} {_change(before.get(name), after.get(name))}"
            yield Problem(("objective", "metricStrategies"), message, INCOMPARABLE)


def _changed_parameters(old: ExperimentSpec, new: ExperimentSpec) -> Iterator[Problem]:
    earlier = {parameter.name: parameter for parameter in old.parameters}
    resource = old.algorithm.settings.get("resource_name")
    for index, parameter in enumerate(new.parameters):
        before = earlier.pop(parameter.name, None)
        found = _changed_parameter(before, parameter, is_resource=parameter.name == resource)
        yield from (problem.under("parameters", index) for problem in found)
    for name in earlier:
        fix = "Earlier trials differ in it. To stop searching it, narrow it to one value."
        yield Problem(("parameters",), f"{quote(name)} cannot be removed or renamed", fix)


def _changed_parameter(
    old: Parameter | None, new: Parameter, *, is_resource: bool
) -> Iterator[Problem]:
    if old is None:
        if new.default is None:
            message = f"is missing, and {quote(new.name)} is a new parameter"
            yield Problem(("default",), message, "Set it to the value that earlier trials had.")
        return
    if old.default is not None and not _is_same_number(old.default, new.default):
        fix = "It stands for the trials that ran without this parameter, so undo the change."
        yield Problem(("default",), _change(old.default, new.default), fix)
    if new.parameter_type == "int" and not _has_only_whole_numbers(old):
        fix = "Earlier trials' values are not whole numbers, so undo the change."
        yield Problem(("parameterType",), _change(old.parameter_type, "int"), fix)
    if is_resource:
        fix = "It sets how long trials train, so undo the change."
        for path, *values in _differences(old.to_json(), new.to_json(), ()):
            yield Problem(path, _change(*values), fix)


def _has_only_whole_numbers(parameter: Parameter) -> bool:
    numbers = map(as_number, parameter.feasible_space.values or ())
    is_whole = all(number is not None and number.is_integer() for number in numbers)
    return is_whole and parameter.parameter_type != "double"


def _changed_schedule(old: Algorithm, new: Algorithm) -> Iterator[Problem]:
    if not (_is_scheduler(old) or _is_scheduler(new)):
        return
    fix = "Trials with different amounts of training would be ranked together, so undo the change."
    if old.algorithm_name != new.algorithm_name:
        message = _change(old.algorithm_name, new.algorithm_name)
        yield Problem(("algorithm", "algorithmName"), message, fix)
        return
    for name in _SCHEDULE_SETTINGS:
        if not _is_same_number(before := old.settings.get(name), after := new.settings.get(name)):
            message = f"{name} {_change(before, after)}"
            yield Problem(("algorithm", "algorithmSettings"), message, fix)


def _is_scheduler(algorithm: Algorithm) -> bool:
    built_in = ALGORITHMS.find(algorithm.algorithm_name)
    return bool(
        (built_in and built_in.is_scheduler)
        or algorithm.checkpoint_folder
        or "resource_name" in algorithm.settings
    )


def _changed_template(old: Experiment, new: Experiment) -> Iterator[Difference]:
    earlier = {parameter.name for parameter in old.spec.parameters}
    added = {p.name: p.default or "" for p in new.spec.parameters if p.name not in earlier}
    kept = {parameter.name for parameter in new.spec.parameters}
    if earlier - kept:
        return  # That is the cause, and the template only follows it.
    declared = new.spec.trial_template.trial_parameters
    defaults = {each.name: added[each.reference] for each in declared if each.reference in added}
    before, after = _fixed_template(old, {}), _fixed_template(new, defaults)
    if added and after["commandMode"] == "auto" and _runs_as_under_auto(old.spec):
        before["commandMode"] = "auto"  # Which a switch needs.
    yield from AddedPlaceholders(defaults).differences(before, after, ("trialTemplate",))
    yield from changed_config_files(old, new, added)


def _fixed_template(experiment: Experiment, added: dict[str, str]) -> Object:
    """Return the parts of the template that decide what a trial computes."""
    template = experiment.spec.trial_template
    fixed = {k: value for k, value in template.to_json().items() if k not in _FREE_IN_TEMPLATE}
    del fixed["configFiles"]  # They are compared by their values.
    fixed["trialSpec"] = normalise(fixed["trialSpec"])
    fixed["trialParameters"] = {
        each.name: each.reference for each in template.trial_parameters if each.name not in added
    }
    if labels.FUNCTION_DIGEST in experiment.metadata.annotations:
        # A function is compared by its digests, as its archive also describes the space.
        for _, node in list(walk(fixed)):
            if isinstance(node, dict) and node.get("name") == ARCHIVE_VARIABLE:
                node["value"] = ""
    return fixed


def _runs_as_under_auto(spec: ExperimentSpec) -> bool:
    template = spec.trial_template
    values = (value for parameter in spec.parameters for value in written_values(parameter))
    return (
        template.command_mode == "exact"
        and all(words_of(value) == [value] for value in values)
        and not any(map(find_shell_syntax, containers(template.trial_spec)))
    )


def _forbidden_in_job(old: Object, new: Object) -> Iterator[Problem]:
    editable = "replicas and runPolicy" if old["kind"] in FRAMEWORKS else "labels and annotations"
    fix = f"Undo the change, or use a new name. Only these can be edited: {editable}."
    for path, before, after in _differences(*_specs(old, new), ()):
        if not _may_change_in_job(old["kind"], path):
            yield Problem(("spec", *path), _change(before, after), fix)


def _may_change_in_job(kind: str, path: FieldPath) -> bool:
    match path:
        case ("runPolicy", *rest) if kind in FRAMEWORKS:
            return rest != ["managedBy"]
        case (key, _, "replicas") if kind in FRAMEWORKS:
            return key == FRAMEWORKS[kind].specs_key
    return False


def _specs(old: Object, new: Object) -> tuple[Any, Any]:
    """Return both specs in their canonical form, or as written if one is invalid."""
    before, after = check_object(old).value, check_object(new).value
    if before is None or after is None:
        return old.get("spec"), new.get("spec")
    if isinstance(before, dict):
        return before["spec"], after["spec"]
    return before.spec.to_json(), after.spec.to_json()


def _differences_at(old: Object, new: Object, *path: str) -> Iterator[Difference]:
    return _differences(value_at(old, *path), value_at(new, *path), path)


def _differences(old: Any, new: Any, path: FieldPath) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (before, after) in enumerate(zip_longest(old, new)):
            yield from _differences(before, after, (*path, index))
    elif old != new and not (path[-2:-1] == ("feasibleSpace",) and _is_same_number(old, new)):
        yield path, old, new


def _is_same_number(old: Any, new: Any) -> bool:
    """Return whether two values are equal, if only as numbers: kubectl turns 1e-4 into 0.0001."""
    try:
        return bool(old == new or float(old) == float(new))
    except (TypeError, ValueError, OverflowError):
        return False


def _change(old: Any, new: Any) -> str:
    before, after = ("unset" if value is None else quote(value) for value in (old, new))
    return f"cannot be changed from {before} to {after}"
