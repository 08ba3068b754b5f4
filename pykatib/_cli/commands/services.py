"""Commands that the cluster's pods run."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from katib_api.kube.core_namespace import core_namespace
from pykatib._cli.commands.options import Host, Port

commands = typer.Typer()

_SERVICES = "Services, as the cluster's pods run them"

OnlyNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Serve only this namespace.")
]
Tenancy = Annotated[
    bool,
    typer.Option(
        "--tenancy", help="Keep namespaces' metrics apart, by the Secret katib-token-key."
    ),
]


@commands.command(rich_help_panel=_SERVICES)
def controller(
    suggestion: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The suggestion service.")
    ] = "katib-suggestion.kubeflow:6789",
    db_manager: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The DB manager, as trials' pods reach it too.")
    ] = "katib-db-manager.kubeflow:6789",
    collector_image: Annotated[
        str | None, typer.Option(help="The sidecar's image. Default: that of this pod.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="katib-config.yaml.")] = None,
    config_map: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Follow this ConfigMap for edits to the file's plugins."),
    ] = None,
    lease: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take turns with other replicas by this Lease."),
    ] = None,
    namespace: OnlyNamespace = None,
    tenancy: Tenancy = False,
    training_operator: Annotated[
        bool,
        typer.Option(help="Run training jobs such as TFJobs, or leave them to another operator."),
    ] = True,
    gang_scheduler_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make a PodGroup for each training job.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For /healthz and /readyz. Default: 18080.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For /metrics. Default: 8080.")
    ] = None,
) -> None:
    """Reconcile Experiments, Trials and training jobs."""
    from katib_api.kube.interface import Key
    from katib_controller.manager.controller import Settings
    from katib_controller.manager.in_cluster import ProcessOptions
    from katib_controller.pods.collector_injection import CollectorSettings
    from pykatib._admin.services import serve_controller
    from pykatib._cli.controller_config import controller_config

    home = core_namespace(namespace)
    lease_key = Key(home, lease) if lease else None
    given, broken_config = controller_config(config, lease_key if config_map else None)
    resources = given.runtime.sidecar_resources
    settings = Settings(
        suggestion_service=suggestion,
        collector=CollectorSettings(collector_image or "", db_manager, resources=resources),
        trial_resources=given.trial_resources,
        operate_training_jobs=training_operator,
        gang_scheduler=gang_scheduler_name,
        runtime=given.runtime,
        config_map=Key(home, config_map) if config_map else None,
        core_namespace=home,
        namespace=namespace,
    )
    placement = ProcessOptions(
        host,
        health_port=given.health_port if port is None else port,
        metrics_port=given.metrics_port if metrics_port is None else metrics_port,
        lease=lease_key,
        signs_tokens=tenancy,
        broken_config=broken_config,
    )
    serve_controller(settings, placement)


@commands.command(rich_help_panel=_SERVICES)
def suggestion(host: Host = "127.0.0.1", port: Port = 6789) -> None:
    """Serve the built-in algorithms over gRPC."""
    from katib_suggestion.server import serve
    from pykatib._admin.services import serve_until_stopped

    serve_until_stopped(lambda: serve(host, port))


@commands.command("db-manager", rich_help_panel=_SERVICES)
def db_manager(
    host: Host = "127.0.0.1",
    port: Port = 6789,
    database_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Default: from the environment, else ./metrics.db."),
    ] = None,
    namespace: OnlyNamespace = None,
    tenancy: Tenancy = False,
) -> None:
    """Store metrics and logs, and serve them over gRPC."""
    from katib_api.rpc.serving import RunningServer
    from katib_db_manager import urls
    from katib_db_manager.server import serve
    from pykatib._admin.pod_addresses import cluster_gate
    from pykatib._admin.services import serve_until_stopped

    with ExitStack() as stack:
        url = urls.database_url(database_url, os.environ)

        def start() -> RunningServer:
            authorizer = (
                stack.enter_context(cluster_gate(core_namespace(namespace), namespace))
                if tenancy
                else None
            )
            return serve(url, host, port, authorizer=authorizer)

        serve_until_stopped(start)


@commands.command(
    rich_help_panel=_SERVICES,
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def collect(context: typer.Context) -> None:
    """Read a trainer's metrics and send them to the DB manager."""
    from katib_collector.command import main

    raise typer.Exit(main(context.args))
