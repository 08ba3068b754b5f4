"""The order of the move."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

import grpc

from katib_api.config.reader import CONFIG_KEY
from katib_api.kube.client import KubernetesCluster
from katib_api.kube.interface import Key
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_db_manager.errors import DatabaseError
from katib_db_manager.katib_table import KatibTable
from pykatib._admin.migration import checks, handover
from pykatib._admin.migration.katibs_database import Reader, open_table
from pykatib._admin.migration.metrics import Plan, copy_rows
from pykatib._admin.migration.steps import Steps
from pykatib._admin.migration.survey import (
    A_DB_MANAGER,
    OURS,
    Survey,
    is_held,
    made_by_katib,
    ready_pod,
)
from pykatib._errors import BadInput

_DB_MANAGER_PORT = 6789
_WAYS_ROUND = (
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
        steps = Steps(cluster, dry_run, say)
        survey = await Survey.of(cluster, namespace)
        if not (survey.webhooks or survey.katibs_db_manager or survey.experiments or survey.trials):
            say(f"Nothing to do: there is no trace of Katib in the namespace {namespace}.")
            return
        if found := await checks.obstacles(cluster, survey):
            raise BadInput("\n".join(["nothing was changed, because:", *(f"- {o}" for o in found)]))
        for warning in checks.warnings(survey):
            say(f"warning: {warning}")
        source = None
        if not skip_metrics:
            source = await _open_source(cluster, steps, survey, database_url, stack)

        await handover.make_room(steps, survey)
        if dry_run:
            await _rehearse(steps, survey, source)
        elif survey.is_installed:
            await _take_over(cluster, steps, survey, source)
        else:
            say(_how_to_install(survey))


async def _open_source(
    cluster: KubernetesCluster, steps: Steps, survey: Survey, url: str | None, stack: AsyncExitStack
) -> Reader | None:
    """Before any change, so that a database that cannot be read stops the move at its start."""
    try:
        source = await stack.enter_async_context(open_table(cluster, survey, url))
        await source.read(partial(KatibTable.page, after_id=0, size=1))
    except DatabaseError as error:
        if url or any(map(is_held, survey.trials)):
            raise BadInput(f"{error} {_WAYS_ROUND}") from error
        steps.say(f"No Trial waits for its rows, so this does not matter: {error}")
        return None
    return source


async def _rehearse(steps: Steps, survey: Survey, source: Reader | None) -> None:
    if not survey.is_installed:
        steps.say("would stop here until pykatib is installed; a second run then")
    await handover.switch_db_manager(steps, survey)
    if source:
        Plan.of(survey.trials, await source.read(KatibTable.extents)).describe(steps)
        steps.begin("copy the rows that pykatib lacks")
    await handover.release(steps, survey.experiments, survey.trials)
    steps.say("This was a dry run: nothing was changed.")


async def _take_over(
    cluster: KubernetesCluster, steps: Steps, survey: Survey, source: Reader | None
) -> None:
    pod = await _our_db_manager(steps, survey)
    await handover.switch_db_manager(steps, survey)
    # Only now is it certain that Katib makes no more of them.
    trials = await made_by_katib(cluster, TRIAL)
    if source:
        plan = Plan.of(trials, await source.read(KatibTable.extents))
        plan.describe(steps)
        async with (
            cluster.forward(Key.of(pod), _DB_MANAGER_PORT) as address,
            grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
        ):
            await copy_rows(steps, plan, source, ResultsStub(channel))
    experiments = await made_by_katib(cluster, EXPERIMENT)
    await handover.release(steps, experiments, trials)
    steps.say("Done: pykatib has taken over. Katib's database is unchanged.")


async def _our_db_manager(steps: Steps, survey: Survey) -> Object:
    return await steps.wait(
        "pykatib's DB manager to be ready",
        f"See why with `kubectl -n {survey.name} describe pods`",
        partial(ready_pod, steps.cluster, survey.name, A_DB_MANAGER | OURS),
    )


def _how_to_install(survey: Survey) -> str:
    overlay = "external-training-operator" if survey.training_operators else "standalone"
    lines = ["Katib is stopped, and its running trials go on. Now install pykatib:"]
    if CONFIG_KEY in ((survey.config or {}).get("data") or {}):
        lines.append(
            f"  kubectl -n {survey.name} get configmap katib-config "
            "-o 'jsonpath={.data.katib-config\\.yaml}' > manifests/services/katib-config.yaml"
        )
    lines += [f"  kubectl apply -k manifests/{overlay}", "Then run `katib migrate` again."]
    return "\n".join(lines)
