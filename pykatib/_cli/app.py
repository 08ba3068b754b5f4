"""The `katib` command, with its subcommands in the order that its help lists them."""

from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperGroup

from pykatib._cli.commands import admin, control, export, files, look_up, services
from pykatib._cli.commands.errors import plain_errors


class _Sections(TyperGroup):
    """Lists commands under their headings, as Rich's help does, which takes twice as long."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            sections[heading].append((name, (command.help or "").partition("\n\n")[0]))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Sections,
    help="Tune hyperparameters on this machine or on Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (files, look_up, export, control, admin, services):
    for command in group.commands.registered_commands:
        command.callback = command.callback and plain_errors()(command.callback)
    app.add_typer(group.commands)
