"""Finds the environment variables that a function reads, and those that its script has set."""

import ast
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_READERS = {"environ", "environb", "getenv"}
# These describe the machine or the trial, so a trial's own are the right ones.
_PER_MACHINE = re.compile(
    r"_|(LD_LIBRARY_|PYTHON)?PATH|HOME|HOSTNAME|(OLD)?PWD|USER(NAME)?|LOGNAME|SHELL|TERM|DISPLAY|TZ"
    r"|KUBECONFIG"
    r"|TE?MP(DIR)?|LANG|VIRTUAL_ENV|(LC|XDG|CONDA|KATIB|KUBERNETES|JPY|SLURM)_.*"
    r"|.*_(VISIBLE_DEVICES|NUM_THREADS)|(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|TF_CONFIG"
)


def variables_read(words: Iterable[str], own: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the variables that are set here, and that code containing these words may read.

    `own` are the names and values that this code sets by itself.
    """
    words = set(words)
    return _variables_in(words if words & _READERS else set(), own)


def set_in_the_script() -> dict[str, str]:
    """Return the variables that the running script or notebook has set, as for a library."""
    main = vars(sys.modules["__main__"])
    cells = main.get("In") if "get_ipython" in main else None
    source = "\n".join(map(str, cells or linecache.getlines(main.get("__file__") or "")))
    return set_by_this_program(_variables_in(set(re.findall(r"\w+", source)), ()))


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
    """Return those of `variables` that this process did not inherit. Only Linux can tell."""
    try:
        inherited = set(os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0"))
    except OSError:
        inherited = set()
    return {name: text for name, text in variables.items() if f"{name}={text}" not in inherited}


def _variables_in(words: set[str], own: Iterable[tuple[str, str]]) -> dict[str, str]:
    found = sorted(set(os.environ.items()).difference(own))
    return {
        name: text for name, text in found if name in words and not _PER_MACHINE.fullmatch(name)
    }
