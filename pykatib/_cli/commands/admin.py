"""Commands that look after an installation."""

from typing import Annotated

import typer

from katib_api.kube.core_namespace import core_namespace
from pykatib._cli.commands.options import Context

commands = typer.Typer()


@commands.command()
def migrate(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check, and say what would be done.")
    ] = False,
    context: Context = None,
    katib_database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="KATIB_MIGRATE_DATABASE_URL",
            help="Katib's MySQL or PostgreSQL. Default: as Katib's DB manager is set up.",
        ),
    ] = None,
    skip_metrics: Annotated[
        bool, typer.Option("--skip-metrics", help="Go on without Katib's database.")
    ] = False,
) -> None:
    """Take over from Katib on a cluster. Run it before installing pykatib, and again after."""
    import asyncio

    from pykatib._admin.migration import command
    from pykatib._display.terminal import stdout, text

    asyncio.run(
        command.migrate(
            context=context,
            namespace=core_namespace(),
            database_url=katib_database,
            skip_metrics=skip_metrics,
            dry_run=dry_run,
            say=lambda line: stdout.print(text(line)),
        )
    )


@commands.command()
def doctor(
    context: Context = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Where to run the trial.")
    ] = None,
    trial: Annotated[bool, typer.Option(help="Also run one small trial, and delete it.")] = True,
) -> None:
    """Check an installation on a cluster, and name each fix. Exits 1 if there is a problem."""
    from pykatib._cli.doctor import print_examination

    raise typer.Exit(0 if print_examination(context, namespace, with_trial=trial) else 1)
