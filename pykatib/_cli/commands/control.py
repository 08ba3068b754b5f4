"""Commands that change an Experiment, and the web UI."""

from typing import Annotated, Any

import typer

from pykatib._cli.commands.options import ConfigFile, Host, Name
from pykatib._cli.commands.target import look_up, with_target
from pykatib._client.target import Target
from pykatib._errors import BadInput

commands = typer.Typer()

_CONTROL = "Control"


def _add_edit(verb: str, summary: str) -> None:
    @commands.command(verb, help=summary, rich_help_panel=_CONTROL)
    @with_target
    def edit(target: Target, name: Name) -> None:
        from katib_api.results import editing
        from pykatib._cli.control import change

        look_up(target, change, name, getattr(editing, verb))


_add_edit("suspend", "Start no new trial of an Experiment. Running ones are left to finish.")
_add_edit("stop", "End an Experiment: kill its running trials, and keep its results.")


def _limit(field: str, least: int | None = None, metavar: str = "N") -> Any:
    return typer.Option(min=least, metavar=metavar, help=f"A new {field}.")


@commands.command(rich_help_panel=_CONTROL)
@with_target
def resume(
    target: Target,
    name: Name,
    max_trials: Annotated[int | None, _limit("maxTrialCount", 1)] = None,
    max_failed_trials: Annotated[int | None, _limit("maxFailedTrialCount", 0)] = None,
    max_seconds: Annotated[int | None, _limit("activeDeadlineSeconds", 1)] = None,
    goal: Annotated[float | None, _limit("goal", metavar="VALUE")] = None,
    allow_changed_code: Annotated[
        bool,
        typer.Option("--allow-changed-code", help="Go on although the code has been edited."),
    ] = False,
) -> None:
    """Go on with an Experiment that is suspended or interrupted, or has ended or failed."""
    from pykatib._cli.resume import go_on, reopen
    from pykatib._client.resuming import NewLimits

    limits = NewLimits(max_trials, max_failed_trials, max_seconds, goal)
    view = look_up(target, reopen, name, limits, allow_changed_code)
    raise typer.Exit(go_on(target, name, view))


@commands.command(rich_help_panel=_CONTROL)
@with_target
def delete(target: Target, name: Name) -> None:
    """Delete an Experiment or a job, with its trials, metrics, logs and files."""
    import asyncio

    from pykatib._cli import control

    if not target.is_on_cluster:
        from pykatib._local.removal import make_room_to_remove
        from pykatib._local.state_folder import StateFolder

        asyncio.run(make_room_to_remove(StateFolder(target.state), name, target.namespace))
    look_up(target, control.delete, name)


@commands.command(rich_help_panel=_CONTROL)
@with_target
def ui(
    target: Target,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8080, or any if that is taken.")
    ] = None,
    allowed_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also answer to this host name.")
    ] = None,
    in_cluster: Annotated[
        bool,
        typer.Option(
            "--in-cluster", help="As the cluster's pod: serve everybody, with their own rights."
        ),
    ] = False,
    db_manager: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="With --in-cluster: the DB manager.")
    ] = "katib-db-manager.kubeflow:6789",
    tenancy: Annotated[
        bool,
        typer.Option("--tenancy", help="With --in-cluster: the DB manager has this flag too."),
    ] = False,
    trusted_proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="CIDR", help="With --in-cluster: believe kubeflow-userid from there."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Watch, create and control Experiments in a browser."""
    from pykatib._cli.web_ui import Address, serve_own, serve_shared
    from pykatib._client.documents import read_config

    address = Address(host, port, tuple(allowed_host or ()))
    if in_cluster and (target.is_on_cluster or target.namespace):
        raise BadInput("--in-cluster serves its own cluster. Drop --cluster, --context and -n.")
    if trusted_proxy and not in_cluster:
        raise BadInput("--trusted-proxy needs --in-cluster: this UI acts only as you.")
    read_config(config)
    if in_cluster:
        serve_shared(address, db_manager, trusted_proxy or [], config, signs_tokens=tenancy)
    else:
        serve_own(target, address, config)
