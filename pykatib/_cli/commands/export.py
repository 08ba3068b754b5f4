"""Commands that hand an Experiment's results to other tools."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from pykatib._cli.commands.options import Host, Name
from pykatib._cli.commands.target import look_up, with_target
from pykatib._client.target import Target
from pykatib._errors import BadInput

commands = typer.Typer()

_LOOK_UP = "Look up"


@commands.command(rich_help_panel=_LOOK_UP)
@with_target
def export(
    target: Target,
    name: Name,
    output: Annotated[
        Literal["csv", "json", "tensorboard", "mlflow"],
        typer.Option(
            "--output", "-o", help="The format. tensorboard and mlflow get a run for each trial."
        ),
    ] = "csv",
    curves: Annotated[
        bool, typer.Option("--curves", help="Print a row for each point, not for each trial.")
    ] = False,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|URI",
            help="TensorBoard's folder, or MLflow's URI (default: $MLFLOW_TRACKING_URI).",
        ),
    ] = None,
) -> None:
    """Print an Experiment's trials or their curves, or write them to TensorBoard or MLflow."""
    if output in ("csv", "json") and to is not None:
        raise BadInput("--to is for -o tensorboard and -o mlflow. To write a file, add > FILE.")
    if output in ("csv", "json") and not curves:
        from pykatib._cli.control import print_export

        return look_up(target, print_export, name, as_json=output == "json")

    from pykatib._cli.export import print_curves, to_mlflow, to_tensorboard

    if output == "tensorboard":
        if not to or "://" in to:
            raise BadInput("-o tensorboard needs a folder on this machine, as in --to runs.")
        return look_up(target, to_tensorboard, name, Path(to).expanduser())
    if output == "mlflow":
        if not (uri := os.environ.get("MLFLOW_TRACKING_URI") if to is None else to):
            raise BadInput(
                "-o mlflow needs a URI, as in --to http://localhost:5000 or "
                "--to sqlite:///mlflow.db."
            )
        return look_up(target, to_mlflow, name, uri)
    return look_up(target, print_curves, name, as_json=output == "json")


@commands.command(rich_help_panel=_LOOK_UP)
@with_target
def tensorboard(
    target: Target,
    name: Name,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 6006, or any if that is taken.")
    ] = None,
    allowed_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that browsers use for this machine."),
    ] = None,
) -> None:
    """Watch an Experiment or a job in TensorBoard."""
    from pykatib._export.libraries import prepare_tensorboard

    prepare_tensorboard()
    from pykatib._cli.tensorboard import serve
    from pykatib._cli.web_ui import Address

    look_up(target, serve, name, Address(host, port, tuple(allowed_host or ())))
