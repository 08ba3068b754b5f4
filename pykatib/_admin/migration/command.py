"""Runs the steps of `katib migrate` in order."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

import grpc

from katib_api.config.reader import CONFIG_KEY
from katib_api.kube.client import KubernetesCluster
from katib_api.kube.interface import Key
from katib_api.models.kinds import EXPERIMENT, TRIAL
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_db_manager.errors import DatabaseError
from katib_db_manager.katib_table import KatibTable
from pykatib._admin.migration import checks, handover
from pykatib._admin.migration.executor import Executor
from pykatib._admin.migration.inventory import (
    OUR_DB_MANAGER,
    Inventory,
    has_finalizer,
    made_by_katib,
    ready_pod,
)
from pykatib._admin.migration.katibs_database import TableReader, open_table
from pykatib._admin.migration.metrics import Plan, copy_rows
from pykatib._errors import BadInput

_DB_MANAGER_PORT = 6789
_DATABASE_FIX = (
    "Name the database with --katib-database, or pass --skip-metrics to go on without its rows."
)


async def migrate(
    *,
    context: str | None,
    namespace: str,
    database_url: str | None,
    skip_metrics: bool,
    dry_run: bool,
    say: Callable[[str], None],
) -> None:
    async with KubernetesCluster.connect(context) as cluster, AsyncExitStack() as stack:
        executor = Executor(cluster, dry_run, say)
        inventory = await Inventory.of(cluster, namespace)
        has_components = inventory.webhooks or inventory.katibs_db_manager
        if not (has_components or inventory.experiments or inventory.trials):
            say(f"Nothing to do: there is no trace of Katib in the namespace {namespace}.")
            return
        if found := await checks.blockers(cluster, inventory):
            raise BadInput("\n".join(["nothing was changed, because:", *(f"- {o}" for o in found)]))
        for warning in checks.warnings(inventory):
            say(f"warning: {warning}")
        source = None
        if not skip_metrics:
            source = await _open_source(cluster, executor, inventory, database_url, stack)

        await handover.remove_katib_components(executor, inventory)
        if dry_run:
            await _describe_takeover(executor, inventory, source)
        elif inventory.is_installed:
            await _take_over(cluster, executor, inventory, source)
        else:
            say(_how_to_install(inventory))


async def _open_source(
    cluster: KubernetesCluster,
    executor: Executor,
    inventory: Inventory,
    url: str | None,
    stack: AsyncExitStack,
) -> TableReader | None:
    """Open Katib's table before any change, so that a failure stops the migration at its start."""
    try:
        source = await stack.enter_async_context(open_table(cluster, inventory, url))
        await source.read(partial(KatibTable.page, after_id=0, size=1))
    except DatabaseError as error:
        if url or any(map(has_finalizer, inventory.trials)):
            raise BadInput(f"{error} {_DATABASE_FIX}") from error
        executor.say(f"No Trial waits for its rows, so this does not matter: {error}")
        return None
    return source


async def _describe_takeover(
    executor: Executor, inventory: Inventory, source: TableReader | None
) -> None:
    """Print what `_take_over` would do, for a dry run."""
    if not inventory.is_installed:
        executor.say("would stop here until pykatib is installed; a second run then")
    await handover.switch_db_manager(executor, inventory)
    if source:
        Plan.of(inventory.trials, await source.read(KatibTable.row_ranges)).describe(executor)
        executor.begin("copy the rows that pykatib lacks")
    await handover.drop_finalizers(executor, inventory.experiments, inventory.trials)
    executor.say("This was a dry run: nothing was changed.")


async def _take_over(
    cluster: KubernetesCluster, executor: Executor, inventory: Inventory, source: TableReader | None
) -> None:
    pod = await executor.wait(
        "pykatib's DB manager to be ready",
        f"See why with `kubectl -n {inventory.name} describe pods`",
        partial(ready_pod, cluster, inventory.name, OUR_DB_MANAGER),
    )
    await handover.switch_db_manager(executor, inventory)
    # Only now is it certain that Katib makes no more of them.
    trials = await made_by_katib(cluster, TRIAL)
    if source:
        plan = Plan.of(trials, await source.read(KatibTable.row_ranges))
        plan.describe(executor)
        async with (
            cluster.forward(Key.of(pod), _DB_MANAGER_PORT) as address,
            grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
        ):
            await copy_rows(executor, plan, source, ResultsStub(channel))
    experiments = await made_by_katib(cluster, EXPERIMENT)
    await handover.drop_finalizers(executor, experiments, trials)
    executor.say("Done: pykatib has taken over. Katib's database is unchanged.")


def _how_to_install(inventory: Inventory) -> str:
    overlay = "external-training-operator" if inventory.training_operators else "standalone"
    lines = ["Katib is stopped, and its running trials go on. Now install pykatib:"]
    if CONFIG_KEY in ((inventory.config or {}).get("data") or {}):
        lines.append(
            f"  kubectl -n {inventory.name} get configmap katib-config "
            "-o 'jsonpath={.data.katib-config\\.yaml}' > manifests/services/katib-config.yaml"
        )
    lines += [f"  kubectl apply -k manifests/{overlay}", "Then run `katib migrate` again."]
    return "\n".join(lines)
