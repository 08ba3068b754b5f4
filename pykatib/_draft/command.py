"""Finds the numbers in a command, however its flags are typed, and puts placeholders there."""

import re
import shlex
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import PurePath

from katib_api.jobs.escaping import escape_dollars
from katib_api.models.problems import quote
from pykatib._draft.ranges import Range, guess_range
from pykatib._errors import BadInput

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_FLAG = re.compile(r"--?[^\W\d][\w.:/-]*")
# --lr=0.01, and without dashes as Hydra, Sacred and `env` take it.
_JOINED = re.compile(rf"((?:--?|\+\+?)?[^\W\d][\w.:/-]*=)({_NUMBER})")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
# A word of a shell's line with its quotes, or the operators between two words.
_SHELL_WORD = re.compile(r"""((?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s\\'";&|<>()])+|[;&|<>()]+)""")
_NEEDS_A_SHELL = re.compile(r"[;&|<>()$`*?~#\n]")
_SHELLS = ("sh", "bash", "zsh", "dash")
_LAUNCHER = re.compile(
    r"python[\d.]*|(ba)?sh|torchrun|accelerate|deepspeed|(horovod|mpi|s)run|mpiexec|nice|timeout"
)
_SCRIPT = re.compile(r"[^\s=]+\.(py|sh|R|r|jl|js|lua|pl|rb)")


@dataclass(frozen=True)
class TunedNumber:
    name: str
    # As it stood in the command.
    written: str
    guess: Range


@dataclass
class Template:
    """A command with placeholders for the numbers that are to be tuned."""

    words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    tuned: list[TunedNumber] = field(default_factory=list)
    # Numbers that stay as they are, each with the reason.
    fixed: list[str] = field(default_factory=list)
    program: str = ""

    def add_number(self, flag: str, number: str, written: str) -> str:
        """Record a number, and return its placeholder, or the number itself if it stays fixed."""
        guess = guess_range(flag, number)
        if isinstance(guess, str):
            self.fixed.append(f"{written} {guess}")
            return number
        stem = re.sub(r"[^\w.-]", "_", flag.strip("-+=:"))
        taken = {tuned.name for tuned in self.tuned}
        names = chain([stem], (f"{stem}-{repeat}" for repeat in count(2)))
        name = next(name for name in names if name not in taken)
        self.tuned.append(TunedNumber(name, written, guess))
        return f"${{trialParameters.{name}}}"


def template_of(command: list[str]) -> Template:
    """Return the template for a command. Raise BadInput if it has no number to tune."""
    for word in command:
        if word.encode(errors="replace").decode() != word:
            raise BadInput(f"{word!a} is not UTF-8 text, which an Experiment must be.")
    words = _split_line(command[0]) if len(command) == 1 else command
    template = _parse(words, by_position=False)
    if not template.tuned:
        template = _parse(words, by_position=True)
    if not template.tuned:
        reasons = f" ({'; '.join(template.fixed)})" if template.fixed else ""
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


def _parse(words: list[str], *, by_position: bool) -> Template:
    template = Template()
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        (filled,) = _substitute(template, [escape_dollars(words[0])], by_position=False)
        template.variables[assignment[1]] = filled.partition("=")[2]
        words = words[1:]
    if not words or not words[0] or words[0].startswith("-"):
        raise BadInput("the command names no program. Start it with one, such as python.")
    words = [escape_dollars(word) for word in words]
    if len(words) > 2 and PurePath(words[0]).name in _SHELLS and re.fullmatch(r"-\w*c", words[1]):
        pieces = _SHELL_WORD.split(words[2])
        template.program = _program_in(pieces[1::2])
        pieces[1::2] = _substitute(template, pieces[1::2], by_position=False)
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
    return template


def _substitute(template: Template, words: list[str], *, by_position: bool) -> list[str]:
    filled = list(words)
    is_number = [bool(re.fullmatch(_NUMBER, word)) for word in (*words, "")]
    in_flags = False
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        in_flags = in_flags or bool(_FLAG.fullmatch(word))
        if joined := _JOINED.fullmatch(word):
            filled[index] = joined[1] + template.add_number(joined[1], joined[2], word)
        elif is_number[index] and _FLAG.fullmatch(before):
            if is_number[index + 1]:
                template.fixed.append(f"{before} takes several numbers")
            else:
                filled[index] = template.add_number(before, word, f"{before} {word}")
        elif is_number[index] and by_position and index and not in_flags:
            filled[index] = template.add_number(f"argument{index}", word, word)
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
