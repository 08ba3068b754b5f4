"""Commands that take a file."""

from pathlib import Path
from typing import Annotated

import typer

from pykatib._cli.commands.options import ConfigFile, Output, State
from pykatib._local import DEFAULT_STATE

commands = typer.Typer()


@commands.command(context_settings={"allow_interspersed_args": False})
def init(
    command: Annotated[
        list[str],
        typer.Argument(metavar="-- COMMAND...", help="How you start one training run today."),
    ],
    minimize: Annotated[
        str | None, typer.Option(metavar="METRIC", help="The metric to lower. Default: loss.")
    ] = None,
    maximize: Annotated[
        str | None, typer.Option(metavar="METRIC", help="The metric to raise instead.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Default: that of the script.")] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write it; - is stdout."),
    ] = Path("experiment.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
    switch: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also try this flag, or true-or-false key, both ways."),
    ] = None,
) -> None:
    """Write an Experiment that tunes the numbers in a command and in its config file.

    For example: katib init -- python train.py --lr 0.01 --layers 3
    """
    from pykatib._cli.init import write_draft

    write_draft(
        command,
        output,
        name=name,
        minimize=minimize,
        maximize=maximize,
        force=force,
        switches=switch or (),
    )


@commands.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An Experiment or a job.")],
    state: State = DEFAULT_STATE,
    mount: Annotated[
        list[str] | None, typer.Option(metavar="NAME=DIR", help="A folder for the volume NAME.")
    ] = None,
    config: ConfigFile = None,
    ui: Annotated[bool, typer.Option("--ui", help="Also show it in a browser.")] = False,
    output: Output = "text",
    allow_changed_code: Annotated[
        bool,
        typer.Option("--allow-changed-code", help="Resume although the trainer has been edited."),
    ] = False,
    name: Annotated[
        str | None, typer.Option(help="Run the Experiment under this name instead.")
    ] = None,
    warm_start: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|CSV", help="Also learn from this Experiment or table."),
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Search with this algorithm instead.")
    ] = None,
    early_stopping: Annotated[
        str | None, typer.Option(metavar="NAME", help="End poor trials early: auto is advised.")
    ] = None,
    noisy: Annotated[
        bool, typer.Option("--noisy", help="Results vary: confirm the winner with repeats.")
    ] = False,
) -> None:
    """Run a file on this machine. Run it again, edited or not, to go on.

    Exits 0 on Succeeded, 1 on Failed and 2 on bad input.
    """
    from pykatib._cli.overrides import Overrides
    from pykatib._cli.run import Flags, run_file

    overrides = Overrides(name, warm_start or (), algorithm, early_stopping, noisy)
    flags = Flags(output == "json", ui, allow_changed_code, overrides)
    raise typer.Exit(run_file(file, state, mount or [], config, flags))


@commands.command()
def validate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")], config: ConfigFile = None
) -> None:
    """Report every mistake in these files. Exits 2 if there is an error."""
    from pykatib._client.documents import read_config, validate_files

    plugins = read_config(config).runtime.plugin_names
    raise typer.Exit(0 if validate_files(files, plugins) else 2)


@commands.command()
def convert(file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Print an old file or a W&B sweep as today's YAML, and say what is not carried over."""
    from pykatib._cli.convert import convert_file

    raise typer.Exit(0 if convert_file(file) else 2)
