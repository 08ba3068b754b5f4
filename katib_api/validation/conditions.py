"""Checks conditional parameters: their `when` and `default`."""

from collections.abc import Container, Iterator, Mapping

from katib_api.models.conditional import lineage
from katib_api.models.experiment import Parameter, When
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.validation.parameters import canonical_value, is_continuous, outside_space


def check_when(parameters: list[Parameter], faulty: Container[str | int]) -> Iterator[Problem]:
    """Check each parameter's `when` and `default`. Paths start at the Experiment's spec.

    `faulty` are the indexes of the parameters whose feasibleSpace has an error.
    """
    by_name = {parameter.name: parameter for parameter in parameters}
    valid = {p.name for index, p in enumerate(parameters) if index not in faulty}
    in_cycles: set[str] = set()
    for index, parameter in enumerate(parameters):
        problems = list(_check_default(parameter))
        if when := parameter.when:
            if problem := _check_parent(parameter, when, by_name, in_cycles):
                problems.append(problem)
            elif when.parameter in valid and parameter.name not in in_cycles:
                problems += _check_values(when, by_name[when.parameter])
        yield from (problem.under("parameters", index) for problem in problems)


def _check_default(parameter: Parameter) -> Iterator[Problem]:
    if parameter.when and parameter.default is None:
        yield Problem(
            ("default",),
            f"is missing, so the job has no value for {quote(parameter.name)} while it is inactive",
            'Add one that the trainer accepts and ignores, such as "0" or "".',
        )


def _check_parent(
    parameter: Parameter, when: When, by_name: Mapping[str, Parameter], in_cycles: set[str]
) -> Problem | None:
    """Check when.parameter. A cycle is reported once, and its members go into `in_cycles`."""
    path = ("when", "parameter")
    if when.parameter == parameter.name:
        return Problem(path, "is this parameter itself", "Name the one that it depends on.")
    if when.parameter not in by_name:
        others = [name for name in by_name if name != parameter.name]
        fix = choose_from(when.parameter, others) if others else "Add that parameter."
        return Problem(path, f"there is no parameter {quote(when.parameter)}", fix)
    line = lineage(parameter, by_name, until=in_cycles)
    if len(line) > 1 and (last := line[-1].when) and last.parameter == parameter.name:
        in_cycles.update(member.name for member in line)
        cycle = " -> ".join(member.name for member in [*line, parameter])
        fix = "Remove when from one of them."
        return Problem(path, f"these depend on each other in a cycle: {cycle}", fix)
    return None


def _check_values(when: When, parent: Parameter) -> Iterator[Problem]:
    if is_continuous(parent):
        yield Problem(
            ("when", "parameter"),
            f"{quote(parent.name)} is continuous, so it would hardly ever have a listed value",
            "Give it a step, or make it a discrete parameter.",
        )
    elif not when.values:
        fix = f"List the values of {quote(parent.name)} under which this parameter is active."
        yield Problem(("when", "values"), "is empty", fix)
    else:
        for index, value in enumerate(when.values):
            if canonical_value(parent, value) is None:
                yield outside_space(parent, value).under("when", "values", index)
