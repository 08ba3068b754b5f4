"""Commands that read a state folder or a cluster."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pykatib._cli.commands.options import Name, Output
from pykatib._cli.commands.target import look_up, with_target
from pykatib._client.target import Target
from pykatib._errors import BadInput

if TYPE_CHECKING:
    from pykatib._client.client import Client

commands = typer.Typer()

_LOOK_UP = "Look up"
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace different files of the same names in DIR.")
]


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
def files(
    target: Target,
    trial: Annotated[str, typer.Argument(metavar="TRIAL", help="A trial, or a local job.")],
    to: Annotated[str | None, typer.Option(metavar="DIR", help="Copy them here.")] = None,
    overwrite: Overwrite = False,
    output: Output = "text",
) -> None:
    """List a trial's files, or fetch them. Exits 1 if it has none."""
    from pykatib._cli.trial_files import print_files

    if to is not None and output != "text":
        raise BadInput("-o is for the list, which --to does not print. Leave one of them out.")
    if fetch := _fetcher("--to", to, overwrite=overwrite):
        has_files = look_up(target, fetch, trial)
    else:
        has_files = look_up(target, print_files, trial, as_json=output == "json")
    if not has_files:
        raise typer.Exit(1)


def _fetcher(
    flag: str, folder: str | None, *, overwrite: bool
) -> Callable[["Client", str], Awaitable[bool]] | None:
    """Return what copies a trial's files to the folder that `flag` names, if it was given."""
    if folder is None:
        if overwrite:
            raise BadInput(f"--overwrite is for the folder of {flag}. Add that, or leave it out.")
        return None
    if not folder:
        raise BadInput(f"{flag} needs the name of a folder.")
    from pykatib._cli.trial_files import fetch_files

    return partial(fetch_files, folder=Path(folder), overwrite=overwrite)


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
        Literal["text", "json", "values", "flags", "env", "config", "manifest"],
        typer.Option(
            "--output",
            "-o",
            help="json: the trial's record. values, flags, env: its values, as JSON or for a "
            "shell. config: its config file. manifest: its job, to run again.",
        ),
    ] = "text",
    trial: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take this trial, such as one of the Pareto front."),
    ] = None,
    job_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="For -o manifest. Default: NAME-best.")
    ] = None,
    files: Annotated[
        str | None, typer.Option(metavar="DIR", help="Also copy the trial's files here.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Show an Experiment's best trial so far, or its Pareto front. Exits 1 if it has none."""
    from pykatib._cli.best import print_best

    if job_name is not None and output != "manifest":
        raise BadInput("--job-name names the job of -o manifest. Add that, or leave it out.")
    fetch = _fetcher("--files", files, overwrite=overwrite)
    if not look_up(target, print_best, name, trial, output, job_name, fetch):
        raise typer.Exit(1)
