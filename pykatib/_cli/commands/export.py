"""Commands that hand an Experiment's results to other tools."""

from typing import Annotated, Literal

import typer

from pykatib._cli.commands.options import Name
from pykatib._cli.commands.target import look_up, with_target
from pykatib._client.target import Target

commands = typer.Typer()

_OTHER_TOOLS = "Look up"


@commands.command(rich_help_panel=_OTHER_TOOLS)
@with_target
def export(
    target: Target,
    name: Name,
    output: Annotated[
        Literal["csv", "json"], typer.Option("--output", "-o", help="The format.")
    ] = "csv",
) -> None:
    """Print an Experiment's trials, with their values and results."""
    from pykatib._cli.control import print_export

    look_up(target, print_export, name, as_json=output == "json")
