"""Finds true and false values that a command's script would not read as such.

`--augment=True` is an error to argparse's store_true, and with type=bool "False" is True. Other
parsers read these words well, so the script's own declarations decide.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from katib_api.jobs.shell_commands import items_of
from katib_api.jobs.template import PLACEHOLDER, containers, written_values
from katib_api.models.declared import parameters_of
from katib_api.models.experiment import Parameter, TrialParameter
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.labels import PROJECT_FOLDER
from katib_api.models.lenient import parse_each_lenient
from katib_api.models.problems import Problem, quote
from pykatib._errors import BadInput
from pykatib._packaging.own_modules import nodes_of

_TEMPLATE = ("spec", "trialTemplate")
_FALSE = {"false", "no", "n", "off", "0"}
_BOOLEAN = {"true", "yes", "y", "on", "1", *_FALSE}
_PASSED = re.compile(rf"""(?<!\S)(--?[^\W\d][\w.-]*)(?:=| +)["']?{PLACEHOLDER.pattern}""")
_WITHOUT_VALUE = re.compile(r"'(store_(true|false|const)|count)'|.*BooleanOptionalAction")
# These have an add_argument too, whose type=bool reads the word.
_OTHER_PARSERS = re.compile(rb"jsonargparse|LightningCLI|LightningArgumentParser")
_SWITCH, _ANY_TEXT = "takes no value", 'has type=bool, for which even "False" is True'


def check_switches(experiment: Object, folder: Path) -> Iterator[Problem]:
    """Yield a Problem for each boolean parameter that a script in `folder` would misread."""
    for index, message, given, flag in _misread_booleans(experiment, folder):
        yield Problem(
            ("spec", "parameters", index, "feasibleSpace"),
            message,
            f'Write a switch: make it categorical with the list [{quote(given)}, ""], and put its '
            f"placeholder in the command as an item of its own, in place of {flag}.",
        )


def refuse_booleans(experiment: Object, booleans: Collection[str], folder: Path) -> None:
    """Raise BadInput if a command would misread the `booleans`, which Python gave as bools."""
    for _, message, given, _ in _misread_booleans(experiment, folder):
        raise BadInput(
            f"{message}. Make it a pykatib.Switch({quote(given)}), which adds that to the command "
            "or leaves it out, and take the flag out of the command."
        )
    flags = [(p.name, flag) for _, p, flag in _booleans_passed(experiment) if p.name in booleans]
    words = (word for c in containers(_job(experiment)) for _, word in items_of(c))
    script = next((word for word in words if re.fullmatch(r"\S+\.py", word)), None)
    if flags and script and not _scripts(experiment, folder):
        name, flag = flags[0]
        raise BadInput(
            f"{name} would be passed as {flag}=False, which argparse refuses or takes for True, "
            f"and {script} is not here to look at. For a switch, give pykatib.Switch(). If the "
            'script reads these words, give them as text: ["True", "False"].'
        )


def _misread_booleans(experiment: Object, folder: Path) -> Iterator[tuple[int, str, str, str]]:
    """Yield each misread parameter's index, the cause, what a switch would pass, and its flag."""
    passed = list(_booleans_passed(experiment))
    declared = _declarations(_scripts(experiment, folder)) if passed else {}
    for index, parameter, flag in passed:
        faults = declared.get(flag)
        # Another script may have a flag of the same name.
        if not faults or not all(faults.values()):
            continue
        location, fault = next(iter(faults.items()))
        if fault == _SWITCH or _FALSE.intersection(map(str.lower, _boolean_values(parameter))):
            given = flag if fault == _SWITCH else f"{flag}=True"
            message = f"{parameter.name} cannot arrive: {flag} in {location} {fault}"
            yield index, message, given, flag


def _booleans_passed(experiment: Object) -> Iterator[tuple[int, Parameter, str]]:
    """Yield each parameter of true and false values that follows a flag, with its index."""
    declared = parse_each_lenient(
        TrialParameter, value_at(experiment, *_TEMPLATE, "trialParameters")
    )
    references = {entry.name: entry.reference for entry in declared.values()}
    lines = (" ".join(word for _, word in items_of(c)) for c in containers(_job(experiment)))
    pairs = {(f, references.get(name)): None for line in lines for f, name in _PASSED.findall(line)}
    for index, parameter in enumerate(parameters_of(experiment)):
        if _BOOLEAN.intersection(map(str.lower, _boolean_values(parameter))):
            yield from ((index, parameter, flag) for flag, name in pairs if name == parameter.name)


def _boolean_values(parameter: Parameter) -> list[str]:
    """Return a parameter's values if they are all words for true, false or nothing."""
    space = parameter.feasible_space
    is_bit = parameter.parameter_type == "int" and (space.min, space.max) == ("0", "1")
    values = ["0", "1"] if is_bit else written_values(parameter)
    return values if {value.lower() for value in values} <= {*_BOOLEAN, "", "none"} else []


def _job(experiment: Object) -> Object:
    return value_at(experiment, *_TEMPLATE, "trialSpec") or {}


def _scripts(experiment: Object, folder: Path) -> list[Path]:
    # Late, so that `katib validate` loads it only for an Experiment that passes booleans.
    from pykatib._analysis.code_files import find_code

    folder = folder.absolute() / (
        value_at(experiment, "metadata", "annotations", PROJECT_FOLDER) or ""
    )
    job = _job(experiment)
    folders = {folder / str(container.get("workingDir") or "") for container in containers(job)}
    files = (file for each in folders for file in find_code(job, (), each, ())[0].files)
    return sorted(file for file in files if file.suffix in (".py", ""))


def _declarations(scripts: Iterable[Path]) -> dict[str, dict[str, str | None]]:
    """Return, for each flag and each place that declares it, why it reads no boolean."""
    found = defaultdict[str, dict[str, str | None]](dict)
    for script in scripts:
        with suppress(OSError):
            source = script.read_bytes()
            for call in () if _OTHER_PARSERS.search(source) else nodes_of(source):
                if isinstance(call, ast.Call):
                    for flag, fault in _declared_by(call):
                        found[flag][f"{script.name}:{call.lineno}"] = fault
    return found


def _declared_by(call: ast.Call) -> Iterator[tuple[str, str | None]]:
    method = getattr(call.func, "attr", getattr(call.func, "id", None))
    if method not in ("add_argument", "add_option", "option"):
        return
    given = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
    names = [a.value for a in call.args if isinstance(a, ast.Constant) and isinstance(a.value, str)]
    is_click_flag = given.get("is_flag") == "True" or any("/" in name for name in names)
    fault = None
    if is_click_flag or _WITHOUT_VALUE.fullmatch(given.get("action", "")):
        fault = _SWITCH
    elif method == "add_argument" and given.get("type") == "bool":
        fault = _ANY_TEXT
    yield from ((flag.strip(), fault) for name in names for flag in name.split("/"))
