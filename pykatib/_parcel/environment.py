"""The environment variables that a function reads."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_READERS = {"environ", "environb", "getenv"}
# These describe the machine or the trial, so a trial's own are the right ones.
_OF_THE_MACHINE = re.compile(
    r"_|(LD_LIBRARY_|PYTHON)?PATH|HOME|HOSTNAME|(OLD)?PWD|USER(NAME)?|LOGNAME|SHELL|TERM|DISPLAY|TZ"
    r"|TE?MP(DIR)?|LANG|VIRTUAL_ENV|(LC|XDG|CONDA|KATIB|KUBERNETES|JPY|SLURM)_.*"
    r"|.*_(VISIBLE_DEVICES|NUM_THREADS)|(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|TF_CONFIG"
)


def variables_named(words: Iterable[str]) -> dict[str, str]:
    """Return the variables that are set here, and that code with these names and texts reads."""
    words = set(words)
    named = words.intersection(os.environ) if words & _READERS else ()
    return {name: os.environ[name] for name in sorted(named) if not _OF_THE_MACHINE.fullmatch(name)}


def set_by_this_program(variables: dict[str, str]) -> dict[str, str]:
    """Return those that this process did not inherit. Only Linux can tell."""
    try:
        inherited = set(os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0"))
    except OSError:
        inherited = set()
    return {name: text for name, text in variables.items() if f"{name}={text}" not in inherited}
