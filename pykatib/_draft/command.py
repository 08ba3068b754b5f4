"""Finds the numbers and switches in a command, however typed, and puts placeholders there."""

import re
import shlex
from collections.abc import Collection
from pathlib import PurePath

from katib_api.jobs.escaping import escape_dollars
from katib_api.jobs.shell_commands import find_shell_syntax
from katib_api.models.problems import choose_from, quote
from katib_api.validation.credentials import is_secret
from pykatib._draft.config_files import add_config_files, arguments
from pykatib._draft.template import NUMBER, Template
from pykatib._errors import BadInput

_FLAG = re.compile(r"--?[^\W\d][\w.:/-]*")
# --lr=0.01, and without dashes as Hydra, Sacred and `env` take it.
_JOINED = re.compile(rf"((?:--?|\+\+?)?[^\W\d][\w.:/-]*=)({NUMBER})")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
# A word of a shell's line with its quotes, or the operators between two words.
_SHELL_WORD = re.compile(r"""((?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s\\'";&|<>()])+|[;&|<>()]+)""")
# What follows a flag that has no value: another flag, or the end of the command.
_AFTER_A_SWITCH = re.compile(r"--?[^\W\d].*|\d?[;&|<>()]+", re.DOTALL)
_NEEDS_A_SHELL = re.compile(r"[;&|<>()$`*?~#\n]")
_SHELLS = ("sh", "bash", "zsh", "dash")
_LAUNCHER = re.compile(
    r"python[\d.]*|(ba)?sh|torchrun|accelerate|deepspeed|(horovod|mpi|s)run|mpiexec|nice|timeout"
)
_SCRIPT = re.compile(r"[^\s=]+\.(py|sh|R|r|jl|js|lua|pl|rb)")


def template_of(command: list[str], switches: Collection[str] = ()) -> Template:
    """Return the template for a command. Raise BadInput if it has nothing to tune.

    `switches` are tuned besides those that are known to change the model.
    """
    for word in command:
        if word.encode(errors="replace").decode() != word:
            raise BadInput(f"{word!a} is not UTF-8 text, which an Experiment must be.")
    words = _split_line(command[0]) if len(command) == 1 else command
    asked = [name.lstrip("-") for name in switches]
    template = _parse(Template(asked), words, by_position=False)
    if not template.has_numbers:
        template = _parse(Template(asked), words, by_position=True)
    for name in asked:
        if name not in template.switches:
            fix = choose_from(name, template.switches) if template.switches else "Add it there."
            raise BadInput(f"--switch {name}: the command has no such switch to leave out. {fix}")
    if not template.tuned:
        said = [
            *template.fixed[:5],
            *(f"--switch {n} would tune that switch" for n in template.offered[:1]),
        ]
        reasons = f" ({'; '.join(said)})" if said else ""
        raise BadInput(
            f"the command has no number to tune{reasons}. Give the values that you use today, "
            "as in: katib init -- python train.py --lr 0.01 --layers 3"
        )
    return template


def _split_line(line: str) -> list[str]:
    """Return the words of a whole command that was typed as one argument."""
    try:
        words = shlex.split(line)
    except ValueError:
        raise BadInput(f"a quote in {quote(line)} is not closed.") from None
    return ["sh", "-c", line] if _NEEDS_A_SHELL.search(line) else words


def _parse(template: Template, words: list[str], *, by_position: bool) -> Template:
    typed: list[str] = []  # The trainer's variables and arguments, with nothing escaped.
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        (filled,) = _substitute(template, [escape_dollars(words[0])], by_position=False)
        template.variables[assignment[1]] = filled.partition("=")[2]
        typed, words = [*typed, words[0]], words[1:]
    if not words or not words[0] or words[0].startswith("-"):
        raise BadInput("the command names no program. Start it with one, such as python.")
    typed += words[_script_index(words) :]
    words = [escape_dollars(word) for word in words]
    # Under commandMode: exact, which such a command needs, no word can be left out.
    has_switches = not find_shell_syntax({"command": words})
    if len(words) > 2 and PurePath(words[0]).name in _SHELLS and re.fullmatch(r"-\w*c", words[1]):
        pieces = _SHELL_WORD.split(words[2])
        template.program = _program_in(pieces[1::2])
        script = pieces[1::2]
        typed += [word.strip("\"'") for word in script[_script_index(script) :]]
        pieces[1::2] = _substitute(template, script, by_position=False)
        if has_switches:
            pieces[1::2] = _with_switches(template, pieces[1::2])
        words[2] = "".join(pieces)
    else:
        template.program = _program_in(words)
    # What stands before the script is for its launcher, as in `nice -n 5` or `torchrun --nnodes 2`.
    start = _script_index(words)
    launcher = [
        _substitute(template, [word], by_position=False)[0] if _ASSIGNMENT.fullmatch(word) else word
        for word in words[:start]
    ]
    template.words = launcher + _substitute(template, words[start:], by_position=by_position)
    if has_switches:
        template.words = _with_switches(template, template.words)
    add_config_files(template, typed)
    template.secrets = [
        flag
        for flag, value in arguments(typed)
        if flag and not _FLAG.match(value) and is_secret(flag.lstrip("-"), value)
    ]
    return template


def _with_switches(template: Template, words: list[str]) -> list[str]:
    filled = list(words)
    for index in range(_script_index(words) + 1, len(words)):
        flag, after = words[index], words[index + 1 : index + 2]
        is_alone = not after or _AFTER_A_SWITCH.fullmatch(after[0])
        if _FLAG.fullmatch(flag) and (is_alone or flag.lstrip("-") in template.asked):
            filled[index] = _placeholder(template.add_switch(flag, [flag, ""], flag)) or flag
    return filled


def _placeholder(name: str | None) -> str | None:
    return name and f"${{trialParameters.{name}}}"


def _substitute(template: Template, words: list[str], *, by_position: bool) -> list[str]:
    filled = list(words)
    is_number = [bool(re.fullmatch(NUMBER, word)) for word in (*words, "")]
    in_flags = False

    def fill(flag: str, number: str, written: str) -> str:
        return _placeholder(template.add_number(flag, number, written)) or number

    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        in_flags = in_flags or bool(_FLAG.fullmatch(word))
        if joined := _JOINED.fullmatch(word):
            filled[index] = joined[1] + fill(joined[1], joined[2], word)
        elif is_number[index] and _FLAG.fullmatch(before):
            if is_number[index + 1]:
                template.fixed.append(f"{before} takes several numbers")
            else:
                filled[index] = fill(before, word, f"{before} {word}")
        elif is_number[index] and by_position and index and not in_flags:
            filled[index] = fill(f"argument{index}", word, word)
    return filled


def _script_index(words: list[str]) -> int:
    """Return the index of the script or module, or 0 if the program is the trainer itself."""
    if not any(_LAUNCHER.fullmatch(PurePath(word).name) for word in words):
        return 0
    for index, word in enumerate(words):
        # torch.distributed.run is one more launcher.
        is_module = index and words[index - 1] == "-m" and not word.startswith("torch.distributed")
        if is_module or _SCRIPT.fullmatch(word):
            return index
    return 0


def _program_in(words: list[str]) -> str:
    named = next(filter(_SCRIPT.fullmatch, words), None)
    return PurePath(named).stem if named else PurePath([*words, ""][_script_index(words)]).name
