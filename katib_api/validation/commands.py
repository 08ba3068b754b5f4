"""Checks that a template's commands will run the way their author meant."""

import re
from collections.abc import Iterator, Mapping

from katib_api.jobs.registry import job_kind
from katib_api.jobs.shell_commands import (
    find_shell_syntax,
    is_options,
    is_switch,
    items_of,
    lost_arguments,
)
from katib_api.jobs.template import PLACEHOLDER, command_fields, fill_argument, trainers
from katib_api.models.experiment import CommandMode
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem, quote


def check_commands(job: Object, mode: CommandMode, primary_name: str | None) -> Iterator[Problem]:
    """Check the commands against commandMode. Paths start at the trialTemplate."""
    kind = job_kind(job)
    if mode == "shell" and not (kind and kind.has_pod_templates):
        message = "the containers of this kind of job are not known, so no command can be joined"
        yield Problem(("commandMode",), message, 'Remove it, and write ["sh", "-c", "the line"].')
    for path, container in trainers(job, primary_name):
        sign = find_shell_syntax(container) if mode == "auto" else None
        if mode == "shell" and not container.get("command") and container.get("args"):
            message = "is missing, so commandMode shell has no program to join the args to"
            fix = "Write the image's entrypoint as command."
            yield Problem(("trialSpec", *path, "command"), message, fix)
        elif sign:
            field, word = sign
            message, fix = _JOINED if container.get("command") else _NOT_JOINED
            yield Problem(("trialSpec", *path, *field), f"{quote(word)} {message}", fix, "warning")
        for field, word in lost_arguments(container) if mode != "shell" and not sign else ():
            if PLACEHOLDER.search(word):
                message = f"{quote(word)} goes to the shell, whose script does not pass it on"
                fix = "Write the placeholder into the script, after the program that takes it."
                yield Problem(("trialSpec", *path, *field), message, fix)


def check_values(
    job: Object, mode: CommandMode, primary_name: str | None, written: Mapping[str, list[str]]
) -> Iterator[Problem]:
    """Warn of values that may be meant otherwise. `written` are those of each placeholder."""
    fields = command_fields(job, mode, primary_name)
    for holder, container in trainers(job, primary_name):
        is_joined = mode == "auto" and find_shell_syntax(container)
        for field, item in items_of(container):
            path = (*holder, *field)
            for name in dict.fromkeys(PLACEHOLDER.findall(item)):
                values = written.get(name, [])
                if mode == "auto" and (is_joined or path in fields.lines):
                    messages = [f"{quote(v)} {_AS_TEXT}" for v in values if _SHELL_CODE.search(v)]
                    fix = "If it is meant as code, set commandMode: shell."
                elif path in fields.arguments:
                    messages = list(_splits(item, name, values))
                    fix = "To keep it as one, set commandMode: exact."
                elif mode == "exact" and PLACEHOLDER.fullmatch(item) and is_switch(values):
                    messages = ['"" is passed as an empty argument']
                    fix = "To leave it out, remove commandMode: exact."
                else:
                    continue
                if messages:
                    yield Problem(("trialSpec", *path), messages[0], fix, "warning")


def _splits(item: str, name: str, values: list[str]) -> Iterator[str]:
    others = dict.fromkeys(PLACEHOLDER.findall(item), "")
    for value in values:
        count = len(fill_argument(item, others | {name: value}, [name]))
        if count > 1 and not is_options(value):
            yield f"{quote(value)} is passed as {count} arguments, as in Katib"


_SHELL_CODE = re.compile(r"[$`;&|<>*~]")
_AS_TEXT = "is passed as text: the shell does not expand or run it"
_JOINED = (
    "is written for a shell, so the command is joined with spaces and run by one",
    'Give each word its own item, write ["sh", "-c", "the line"], or set commandMode.',
)
_NOT_JOINED = (
    "is written for a shell, but the image's entrypoint gets it as one word",
    "Write the entrypoint as command.",
)
