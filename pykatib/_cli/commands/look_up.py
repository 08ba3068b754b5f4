"""Commands that read a state folder or a cluster."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from pykatib._cli.commands.options import Name, Output
from pykatib._cli.commands.target import look_up, with_target
from pykatib._client.target import Target
from pykatib._errors import BadInput

commands = typer.Typer()

_LOOK_UP = "Look up"


@commands.command(rich_help_panel=_LOOK_UP)
@with_target
def get(
    target: Target,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    output: Output = "text",
) -> None:
    """List the Experiments, or the trials of one."""
    from pykatib._cli import listing

    look_up(target, listing.get, name, as_json=output == "json")


@commands.command(rich_help_panel=_LOOK_UP)
@with_target
def describe(target: Target, name: Name) -> None:
    """Show how an Experiment, a trial or a job is doing, and why."""
    from pykatib._cli import description

    look_up(target, description.describe, name)


@commands.command(rich_help_panel=_LOOK_UP)
@with_target
def logs(
    target: Target,
    trial: Annotated[str, typer.Argument(metavar="TRIAL", help="A trial, or a job.")],
) -> None:
    """Print a trial's output, also after its pods are gone."""
    from pykatib._cli.logs import print_logs

    look_up(target, print_logs, trial)


@commands.command(rich_help_panel=_LOOK_UP)
@with_target
def metrics(
    target: Target,
    log: Annotated[
        str,
        typer.Argument(
            metavar="FILE_OR_TRIAL",
            help="A trainer's output (- to pipe it in), JSON lines, event files, or a trial.",
        ),
    ],
    objective: Annotated[
        str | None, typer.Option(metavar="NAME", help="The metric. Default: the trial's, or all.")
    ] = None,
) -> None:
    """Show the series in a log, and which would count. Exits 1 if none would."""
    from pykatib._cli.metrics import print_file_metrics, print_trial_metrics

    if objective is not None and not (objective.strip() and objective.isprintable()):
        raise BadInput("--objective needs the name of a metric.")
    # A trial's name has neither a dot nor a slash.
    if log == "-" or set(log) & {".", "/"} or (os.path.lexists(log) and not target.is_on_cluster):
        counts = print_file_metrics(Path(log), objective)
    else:
        counts = look_up(target, print_trial_metrics, log, objective)
    if not counts:
        raise typer.Exit(1)


@commands.command(rich_help_panel=_LOOK_UP)
@with_target
def best(
    target: Target,
    name: Name,
    output: Annotated[
        Literal["text", "json", "values", "flags", "env", "manifest"],
        typer.Option(
            "--output",
            "-o",
            help="json: the trial's record. values, flags, env: its values, as JSON or for a "
            "shell. manifest: its job, to run again.",
        ),
    ] = "text",
    trial: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take this trial, such as one of the Pareto front."),
    ] = None,
    job_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="For -o manifest. Default: NAME-best.")
    ] = None,
) -> None:
    """Show an Experiment's best trial so far, or its Pareto front. Exits 1 if it has none."""
    from pykatib._cli.best import print_best

    if job_name is not None and output != "manifest":
        raise BadInput("--job-name names the job of -o manifest. Add that, or leave it out.")
    if not look_up(target, print_best, name, trial, output, job_name):
        raise typer.Exit(1)
