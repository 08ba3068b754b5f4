"""A trial's values as the flags or variables that its trainer got, quoted for a shell.

The Experiment must be in today's API version.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from katib_api.jobs.shell_commands import is_options, is_switch, words_of
from katib_api.jobs.template import PLACEHOLDER, as_passed, written_values
from katib_api.kube.objects import annotations_of
from katib_api.models import labels
from katib_api.models.conditional import with_defaults
from katib_api.models.declared import parameters_of, python_lists_of
from katib_api.models.experiment import TrialParameter
from katib_api.models.job_fields import list_at, value_at, walk
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_each_lenient
from katib_api.models.problems import quote
from katib_api.results.errors import Rejected
from katib_api.validation.config_files import CONFIG_FILES, references_in

_VALUE = rf"[\"']?{PLACEHOLDER.pattern}[\"']?(?!\S)"
# --lr=VALUE, --lr VALUE, or Hydra's optimizer.lr=VALUE.
_FLAG = re.compile(rf"(?<!\S)(--?[A-Za-z][\w.-]*(?:=| +)|\+{{0,2}}[a-z_][\w./@-]*=){_VALUE}")
_BARE = re.compile(rf"(?<!\S)(){PLACEHOLDER.pattern}(?!\S)")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_IN_SCRIPT = re.compile(rf"(?<!\S)([A-Z_][A-Z0-9_]*)={_VALUE}")
_END_OF_COMMAND = re.compile(r"[;&|]|(?<!\\)\n")
# A parameter named `env` or `path` must not take the place of one of these.
_OF_THE_SHELL = re.compile(
    r"\d.*|_?|(BASH|LC|LD|PROMPT)(_.*)?|PS\d|PYTHON.*|(CD)?PATH|(OLD)?PWD|E?UID|PPID|COLUMNS|ENV"
    r"|GROUPS|HOME|IFS|LANG|LANGUAGE|LINES|RANDOM|SECONDS|SHELL|TERM|TMPDIR|TZ|USER"
)


def as_flags(experiment: Object, values: Mapping[str, str]) -> str:
    """Return the values as flags, each written as the template's first command passes it."""
    forms: dict[str, list[str]] = {}
    for command in _commands(experiment):
        forms = _by_parameter(experiment, _FLAG.findall(command)) | forms
    mode = value_at(experiment, "spec", "trialTemplate", "commandMode")
    bare = _by_parameter(experiment, (f for c in _commands(experiment) for f in _BARE.findall(c)))
    written = {parameter.name: written_values(parameter) for parameter in parameters_of(experiment)}
    words = []
    for name, value in _given(experiment, values).items():
        listed = written.get(name, []) if name in bare and mode != "exact" else []
        if is_switch(listed) or (listed and all(map(is_options, listed))):
            words += words_of(value)
            continue
        own = (words_of(value) or [value]) if value in listed else [value]
        for flag in forms.get(name, [f"--{name.lstrip('-')}="]):
            words += [flag + value] if flag.endswith("=") else [flag.strip(), *own]
    return shlex.join(words)


def as_variables(experiment: Object, values: Mapping[str, str]) -> str:
    """Return NAME=VALUE lines, with the template's names or else the parameters' in capitals."""
    found = [pair for command in _commands(experiment) for pair in _SET_IN_SCRIPT.findall(command)]
    for path, entry in walk(_job(experiment)):
        if path[-2:-1] == ("env",) and _VARIABLE.fullmatch(str(value_at(entry, "name"))):
            whole = PLACEHOLDER.fullmatch(str(entry.get("value")))
            found += [(entry["name"], whole[1])] if whole else []
    forms = _by_parameter(experiment, found)
    lines: dict[str, str] = {}
    for name, value in _given(experiment, values).items():
        for variable in forms.get(name, [_variable_for(name)]):
            if variable in lines:
                clash = f"{quote(name)} and another parameter would both be {variable}."
                raise Rejected(f"{clash} Use -o values or -o flags.")
            lines[variable] = f"{variable}={shlex.quote(value)}\n"
    return "".join(lines.values())


def _given(experiment: Object, values: Mapping[str, str]) -> dict[str, str]:
    """Return the values as the job got them, with the defaults of inactive parameters.

    Those that it got only in a config file are left out.
    """
    parameters = parameters_of(experiment)
    if labels.FUNCTION_DIGEST not in annotations_of(experiment):  # It is called without them.
        values = dict(values) | with_defaults(parameters, values)
    in_files = references_in(value_at(experiment, *CONFIG_FILES))
    declared = list_at(experiment, "spec", "trialTemplate", "trialParameters")
    placed = [value_at(entry, "reference") for entry in declared]
    values = {name: text for name, text in values.items() if name in placed or name not in in_files}
    return as_passed(values, parameters, python_lists_of(experiment))


def _by_parameter(experiment: Object, found: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Group flags or variables by parameter. `found` pairs each with a placeholder's name."""
    declared = value_at(experiment, "spec", "trialTemplate", "trialParameters")
    references = {
        p.name: p.reference for p in parse_each_lenient(TrialParameter, declared).values()
    }
    forms: dict[str, list[str]] = {}
    for form, name in dict.fromkeys((s, references[p]) for s, p in found if p in references):
        forms.setdefault(name, []).append(form)
    return forms


def _job(experiment: Object) -> Object | None:
    job: Object | None = value_at(experiment, "spec", "trialTemplate", "trialSpec")
    return job


def _commands(experiment: Object) -> Iterator[str]:
    """Yield each container's command, or each command of its script."""
    for _, node in walk(_job(experiment)):
        lists = (value_at(node, key) for key in ("command", "args"))
        if words := [str(word) for words in lists if isinstance(words, list) for word in words]:
            yield from _END_OF_COMMAND.split(" ".join(words))


def _variable_for(parameter: str) -> str:
    variable = re.sub(r"[^A-Za-z0-9_]", "_", parameter.lstrip("-")).upper()
    return f"PARAMETER_{variable}" if _OF_THE_SHELL.fullmatch(variable) else variable
