"""Validates initialTrials and warmStart. Paths are relative to the Experiment's spec."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from katib_api.algorithms import ALGORITHMS
from katib_api.models.conditional import active_parameters
from katib_api.models.experiment import InitialTrial, Parameter, WarmStart
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.lenient import parse_each_lenient, parse_lenient
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.tuning import Algorithm, ParameterAssignment
from katib_api.models.values import as_number
from katib_api.validation.metadata import is_object_name
from katib_api.validation.parameters import canonical_value, outside_space

MAX_INITIAL_TRIALS = 1000
MAX_SOURCES = 10


def check_initial_trials(spec: dict[str, Any], parameters: list[Parameter]) -> Iterator[Problem]:
    """Yield the problems of initialTrials. The parameters and their conditions must be valid."""
    listed, budget = list_at(spec, "initialTrials"), spec.get("maxTrialCount")
    if (count := len(listed)) > MAX_INITIAL_TRIALS:
        message = f"has {count:,} entries, and the limit is {MAX_INITIAL_TRIALS:,}"
        yield Problem(("initialTrials",), message, "Keep the most promising.")
        return
    # No error, or lowering maxTrialCount would break an Experiment that is under way.
    if type(budget) is int and 0 < budget < count:
        yield Problem(
            ("initialTrials",),
            f"has {count} entries, and maxTrialCount is {budget}, so the last will not run",
            "Raise maxTrialCount, or remove some.",
            "warning",
        )
    first_with: dict[tuple[tuple[str, str], ...], int] = {}
    for index, trial in parse_each_lenient(InitialTrial, listed).items():
        if problems := _check_assignments(trial, parameters):
            yield from (p.under("initialTrials", index, "parameterAssignments") for p in problems)
            continue
        point = tuple((each.name, each.value) for each in as_suggested(trial, parameters))
        first = first_with.setdefault(point, index)
        if first != index and not spec.get("allowDuplicates"):
            message = f"has the same values as initialTrials[{first}]"
            yield Problem(("initialTrials", index), message, "Remove it, or set allowDuplicates.")


def check_takes_initial_trials(algorithm: Algorithm, plugins: Collection[str]) -> Iterator[Problem]:
    name = algorithm.algorithm_name
    if name in plugins:
        # Katib's own Optuna plugin fails on one.
        message = f"the plugin {quote(name)} cannot be shown trials that it did not suggest"
    elif (spec := ALGORITHMS.find(name)) and spec.is_scheduler:
        message = f"{spec.name} has no place in its schedule for trials that it did not suggest"
    else:
        return
    others = ", ".join(ALGORITHMS.names(lambda other: not other.is_scheduler))
    yield Problem(("initialTrials",), message, f"Remove them, or use one of: {others}.")


def as_suggested(trial: InitialTrial, parameters: list[Parameter]) -> list[ParameterAssignment]:
    """Return a valid trial's values in the order and format that an algorithm would give."""
    values = {each.name: each.value for each in trial.parameter_assignments}
    return [
        ParameterAssignment(name=p.name, value=canonical_value(p, values[p.name]) or values[p.name])
        for p in parameters
        if p.name in values
    ]


def _check_assignments(trial: InitialTrial, parameters: list[Parameter]) -> list[Problem]:
    by_name = {parameter.name: parameter for parameter in parameters}
    problems = []
    indices: dict[str, int] = {}
    for index, each in enumerate(trial.parameter_assignments):
        if each.name not in by_name:
            message = f"there is no parameter {quote(each.name)}"
            problems.append(Problem((index, "name"), message, choose_from(each.name, by_name)))
        elif indices.setdefault(each.name, index) != index:
            message = f"{quote(each.name)} already has a value"
            problems.append(Problem((index, "name"), message, "Keep one of the two."))
    if problems:
        return problems

    given = {each.name: each.value for each in trial.parameter_assignments}
    # So that a parameter can be added without rewriting the trials that have run.
    values = {p.name: p.default for p in parameters if p.default is not None and not p.when} | given
    active = {parameter.name: parameter for parameter in active_parameters(parameters, values)}
    for name, parameter in active.items():
        if name not in values:
            problems.append(Problem((), f"has no value for {quote(name)}", "Add one."))
        elif trial.outside_space and _has_the_type(parameter, values[name]):
            continue
        elif name in given and canonical_value(parameter, values[name]) is None:
            outside = outside_space(parameter, values[name]).under(indices[name], "value")
            fix = f"{outside.fix} If this trial has run, remove it here: its result is kept."
            problems.append(replace(outside, fix=fix))
    # A parent's wrong value would make its children look inactive.
    return problems or [
        Problem(
            (index, "name"),
            f"{quote(name)} is inactive under this trial's other values",
            "Remove it: its placeholder gets its default.",
        )
        for name, index in indices.items()
        if name not in active
    ]


def _has_the_type(parameter: Parameter, text: str) -> bool:
    if parameter.feasible_space.values:
        return True
    number = as_number(text)
    return number is not None and (parameter.parameter_type == "double" or number.is_integer())


def check_warm_start(experiment: dict[str, Any]) -> Iterator[Problem]:
    written = value_at(experiment, "spec", "warmStart")
    warm_start, path = parse_lenient(WarmStart, written), ("warmStart", "experiments")
    if warm_start is None:
        return
    names = warm_start.sources
    if written and not names:
        yield Problem(path, "is empty", "List earlier Experiments, or remove it.", "warning")
    if len(names) > MAX_SOURCES:
        message = f"has {len(names)} entries, with any imports, and the limit is {MAX_SOURCES}"
        yield Problem(path, message, "Keep those most like this Experiment.")
        return
    for index, entry in enumerate(warm_start.imports):
        if entry.name in names[: len(warm_start.experiments) + index]:
            message = f"another source is called {quote(entry.name)}"
            yield Problem(("warmStart", "imports", index, "name"), message, "Rename this one.")
        if entry.config_map_name and not is_object_name(entry.config_map_name):
            yield Problem(
                ("warmStart", "imports", index, "configMapName"),
                f"{quote(entry.config_map_name)} is not a ConfigMap's name",
                "Write the bare name of one in this namespace.",
            )
    for index, name in enumerate(warm_start.experiments):
        if name == value_at(experiment, "metadata", "name"):
            fix = "Give this one a new name. To go on with a search, raise its maxTrialCount."
            yield Problem((*path, index), "is this Experiment itself", fix)
        elif name in names[:index]:
            yield Problem((*path, index), f"{quote(name)} is listed twice", "Remove one.")
        elif not is_object_name(name):
            fix = "Write the bare name of one in this namespace. A CSV goes under imports."
            yield Problem((*path, index), f"{quote(name)} is not an Experiment's name", fix)
