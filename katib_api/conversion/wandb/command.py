"""Converts a sweep's command and its macros to the trainer's container."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

from katib_api.conversion._record import Record
from katib_api.conversion.wandb import agent
from katib_api.conversion.wandb.parameters import Entry, spell
from katib_api.jobs.escaping import escape_dollars
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem, choose_from, quote

_DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
_FLAG_MACROS = (
    *("args", "args_no_hyphens", "args_no_equals", "args_no_boolean_flags"),
    *("args_append_hydra", "args_override_hydra"),
)
_MACROS = ("env", "interpreter", "program", "args_json", "args_json_file", *_FLAG_MACROS)
_MACRO = re.compile(r"\$\{(\w*)\}")
_VARIABLE = re.compile(r"\$\{envvar:(\w+)\}")
_AGENT = ("python", "-c", "import os; exec(os.environ['SWEEP_AGENT'])")
_IMAGE = "python:3.12-slim"


def container_for(
    sweep: Object, entries: Sequence[Entry], metrics: Sequence[str], record: Record
) -> Object:
    """Return a container in which the agent starts the sweep's command."""
    config = "".join(f"{'/'.join(entry.names)}={_text(entry)}\n" for entry in entries)
    variables = {
        "WANDB_MODE": "offline",
        # Its closing summary would print the metrics again, rounded.
        "WANDB_QUIET": "true",
        **{f"WANDB_{key.upper()}": sweep[key] for key in ("entity", "project") if sweep.get(key)},
        "SWEEP_METRICS": "\n".join(metrics),
        "SWEEP_CONFIG": config,
        "SWEEP_AGENT": inspect.getsource(agent),
    }
    return {
        "name": "trainer",
        "image": str(sweep.get("image_uri") or _IMAGE),
        "command": [*_AGENT, *map(escape_dollars, _words(sweep, entries, record))],
        "env": [{"name": n, "value": escape_dollars(str(text))} for n, text in variables.items()],
    }


def _words(sweep: Object, entries: Sequence[Entry], record: Record) -> list[str]:
    written = sweep.get("command") or list(_DEFAULT_COMMAND)
    if not isinstance(written, list):
        fix = 'Write a list such as [python, "${program}", "${args}"].'
        record.report(Problem(("command",), "is not a list", fix))
        return []
    words: list[str] = []
    for index, item in enumerate(written):
        path, word = ("command", index), str(item)
        macro = found[1] if (found := _MACRO.fullmatch(word)) else None
        if macro == "program":
            words.append(_program(sweep, record))
        elif macro in ("env", "interpreter"):
            words.append("env" if macro == "env" else "python")
        elif macro in _FLAG_MACROS and all(_can_be_written_out(e, macro) for e in entries):
            words += agent.arguments(macro, {e.name: _flag_value(e) for e in entries})
        elif macro is None or macro in _MACROS:
            words.append(word)
        else:
            message = f"{quote(word)} is not a macro of W&B, whose agent drops it too"
            record.report(Problem(path, message, choose_from(macro, _MACROS), "warning"))
        for name in _VARIABLE.findall(word):
            fix = "Set it where you run katib. On a cluster, add it to the container's env."
            record.report(Problem(path, f"reads the variable {name}", fix, "warning"))
    return words[1:] if words[:2] == ["env", "python"] else words


def _program(sweep: Object, record: Record) -> str:
    program = sweep.get("program")
    if not (program and isinstance(program, str)):
        fix = "Name the script. For a function that wandb.agent calls, use pykatib.tune instead."
        record.report(Problem(("program",), "is missing", fix))
    return str(program)


def _can_be_written_out(entry: Entry, macro: str) -> bool:
    """Whether a placeholder gives the flag that W&B would. If not, the agent makes the flags."""
    if len(entry.names) > 1:
        return False
    return entry.parameter is None or not any(
        (isinstance(value, str) and spell(value) != value)
        or (isinstance(value, bool) and macro == "args_no_boolean_flags")
        for value in entry.values
    )


def _flag_value(entry: Entry) -> Any:
    return _text(entry) if entry.parameter else entry.values[0]


def _text(entry: Entry) -> str:
    return f"${{trialParameters.{entry.name}}}" if entry.parameter else spell(entry.values[0])
