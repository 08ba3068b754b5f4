"""The environment variables that a function reads."""

import ast
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_READERS = {"environ", "environb", "getenv"}
# These describe the machine or the trial, so a trial's own are the right ones.
_OF_THE_MACHINE = re.compile(
    r"_|(LD_LIBRARY_|PYTHON)?PATH|HOME|HOSTNAME|(OLD)?PWD|USER(NAME)?|LOGNAME|SHELL|TERM|DISPLAY|TZ"
    r"|KUBECONFIG"
    r"|TE?MP(DIR)?|LANG|VIRTUAL_ENV|(LC|XDG|CONDA|KATIB|KUBERNETES|JPY|SLURM)_.*"
    r"|.*_(VISIBLE_DEVICES|NUM_THREADS)|(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|TF_CONFIG"
)


def variables_named(words: Iterable[str], own: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the variables that are set here, and that code with these names and texts reads.

    `own` are the names and values that this code sets by itself.
    """
    words = set(words)
    return _among(words if words & _READERS else set(), own)


def set_in_the_script() -> dict[str, str]:
    """Return those that the running script or notebook has set, such as a library's settings."""
    main = vars(sys.modules["__main__"])
    cells = main.get("In") if "get_ipython" in main else None
    source = "\n".join(map(str, cells or linecache.getlines(main.get("__file__") or "")))
    return set_by_this_program(_among(set(re.findall(r"\w+", source)), ()))


def assignments_in(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yield each name and text of `x["NAME"] = "text"` and `x.setdefault("NAME", "text")`."""
    for node in nodes:
        match node:
            case ast.Assign([ast.Subscript(_, ast.Constant(str(name)))], ast.Constant(str(text))):
                yield name, text
            case ast.Call(
                ast.Attribute(_, "setdefault"), [ast.Constant(str(name)), ast.Constant(str(text))]
            ):
                yield name, text


def set_by_this_program(variables: dict[str, str]) -> dict[str, str]:
    """Return those that this process did not inherit. Only Linux can tell."""
    try:
        inherited = set(os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0"))
    except OSError:
        inherited = set()
    return {name: text for name, text in variables.items() if f"{name}={text}" not in inherited}


def _among(words: set[str], own: Iterable[tuple[str, str]]) -> dict[str, str]:
    found = sorted(set(os.environ.items()).difference(own))
    return {
        name: text for name, text in found if name in words and not _OF_THE_MACHINE.fullmatch(name)
    }
