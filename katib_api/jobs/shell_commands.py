"""Recognises, joins and quotes commands that are written for a shell.

Katib joins a trainer's command and args with spaces and gives the line to `sh -c`. That breaks
arguments that hold spaces or quotes, so it is done here only for templates that depend on it.
What the join does to a value that is several words, or none, is done here without a shell, so that
no value is run as code.
"""

import re
import shlex
from collections.abc import Collection
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

from katib_api.models.problems import FieldPath

_OPERATORS = ("&&", "||", "|", ";", ">", ">>", "2>&1")
_SCRIPT_NAMES = ("sh", "bash", "_", "--")
_QUOTED_VALUE = re.compile(r"""[\w.-]+=(["'])[^"']*\$\{[^"']*\1""")
_OPTION_AND_VALUE = re.compile(r"--?[\w.-]+ +\$\{trialParameters\.")
_SHELLS = ("sh", "bash", "zsh", "dash", "ash")
_PROGRAM = re.compile(r"\bpython|\.(py|sh|R|jl)\b|(?<!\S)\./")
_OPTION = re.compile(r"--?[^\W\d]")
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? *(\\|["']?)([A-Za-z_]\w*).*\n""")
_SYNTAX = re.compile(r"""\\.|\$\(|(?<!\S)#|(?<!<)<<(?!<)|["'`()]""", re.DOTALL)
_CLOSED_BY = {'"': '"', "`": "`", "$(": ")", "(": ")"}
_SHELL_CODE = re.compile(r"[;&|<>$`\n]")
_POSITIONAL_PARAMETER = re.compile(r"\$\{?[@*0-9]")


def find_shell_syntax(container: dict[str, Any]) -> tuple[FieldPath, str] | None:
    """Return the first item of command or args that makes sense only as part of a shell's line."""
    items = items_of(container)
    words = [word for _, word in items]
    if _starts_with_shell(words):
        # A script that never looks at its arguments would lose them. Whoever puts in a name
        # for $0 knows how `sh -c` treats them.
        has_arguments = len(words) > 3 and words[3] not in _SCRIPT_NAMES
        return items[3] if has_arguments and not _POSITIONAL_PARAMETER.search(words[2]) else None
    for path, word in items:
        is_whole_line = path == ("command", 0) and " " in word
        is_shell_syntax = word in _OPERATORS or _QUOTED_VALUE.fullmatch(word)
        if is_whole_line or is_shell_syntax or _OPTION_AND_VALUE.match(word):
            return path, word
    return None


def joined_command(container: dict[str, Any]) -> list[str]:
    """Return command and args as a shell, `-c` and one line."""
    words = [word for _, word in items_of(container)]
    shell, line = (words[:2], words[2:]) if _starts_with_shell(words) else (["sh", "-c"], words)
    return [*shell, " ".join(line)]


def script_of(container: dict[str, Any]) -> FieldPath | None:
    """Return the path of the item that a shell runs as its script, as after `bash -ec`."""
    items = items_of(container)
    shells = (at for at, (_, word) in enumerate(items) if PurePosixPath(word).name in _SHELLS)
    after = items[next(shells, len(items)) + 1 :]
    for (_, option), (path, _) in pairwise(after):
        if re.fullmatch(r"-[a-z]*c[a-z]*", option):
            return path
        if not (option.startswith("-") or option == "pipefail"):
            break
    return None


def lost_arguments(container: dict[str, Any]) -> list[tuple[FieldPath, str]]:
    """Return the items after a shell's script that runs a program and does not pass them on."""
    items, script = items_of(container), script_of(container)
    if script is None:
        return []
    (_, text), *later = items[[path for path, _ in items].index(script) :]
    is_lost = later and later[0][1] not in _SCRIPT_NAMES and not _POSITIONAL_PARAMETER.search(text)
    return later if is_lost and _PROGRAM.search(text) else []


def is_switch(values: Collection[str]) -> bool:
    """Return whether these values are flags or nothing, as are "--fast" and ""."""
    return "" in values and any(values) and all(_OPTION.match(value) for value in values if value)


def is_options(value: str) -> bool:
    """Return whether it is several arguments that begin with a flag, as is "--sizes 64 32"."""
    return bool(_OPTION.match(value)) and len(words_of(value)) > 1


def words_of(value: str, *, is_attached: bool = False) -> list[str]:
    """Return the arguments that Katib's shell makes of a value, with nothing expanded or run.

    A value that the shell could only break stays whole: JSON, "[64, 32]", "it's", "a; b", and,
    attached to other text as in --title=VALUE, any whose later words are not flags.
    """
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    if value.startswith(("[", "{", "(")) or not (is_quoted or value.split() != [value]):
        return [value]
    if not is_quoted and _SHELL_CODE.search(value):
        return [value]
    try:
        words = shlex.split(value)
    except ValueError:
        return [value]
    if len(words) > 1 and is_attached and not _OPTION.match(words[1]):
        return [value]
    is_balanced = all(w.count(a) == w.count(b) for w in words for a, b in ("[]", "{}", "()"))
    return words if is_balanced else [value]


def quote_after(line: str, value: str, words: list[str]) -> str:
    """Write a value so that a shell that has just read `line` takes it literally.

    Outside quotes it is written as its `words`.
    """
    match _context(line):
        case '"':
            return re.sub(r'(["$`\\])', r"\\\1", value)
        case "<<":
            return re.sub(r"([$`\\])", r"\\\1", value)
        case "<<'":
            return value
        case "#":
            return value.replace("\n", " ")
        case "'":
            return value.replace("'", r"'\''")
    return shlex.join(words)


def _context(line: str) -> str:
    """Return what is open at the end of `line`: a quote, a comment, a here-document, or nothing."""
    opened, position = [""], 0
    while found := _SYNTAX.search(line, position):
        token, inside, position = found[0], opened[-1], found.end()
        if inside == "'":
            position = line.find("'", found.start()) + 1
            if not position:
                break
            opened.pop()
        elif token == _CLOSED_BY.get(inside):
            opened.pop()
        elif token in ("$(", "`") or (inside != '"' and token in "\"'("):
            opened.append(token)
        elif inside != '"' and token == "#":
            if (position := line.find("\n", position)) < 0:
                return "#"
        elif inside != '"' and (start := _HERE_DOCUMENT.match(line, found.start())):
            end = re.compile(rf"^\t*{start[2]}\n", re.MULTILINE).search(line, start.end())
            if end is None:
                return "<<'" if start[1] else "<<"
            position = end.end()
    return opened[-1]


def _starts_with_shell(words: list[str]) -> bool:
    return len(words) > 2 and PurePosixPath(words[0]).name in ("sh", "bash") and words[1] == "-c"


def items_of(container: dict[str, Any]) -> list[tuple[FieldPath, str]]:
    """Return the items of a container's command and args, each with its path."""
    return [
        ((key, index), str(word))
        for key in ("command", "args")
        if isinstance(container.get(key), list)
        for index, word in enumerate(container[key])
    ]
