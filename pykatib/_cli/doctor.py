"""`katib doctor`."""

import asyncio
from functools import partial

from rich.text import Text

from katib_api.kube.client import KubernetesCluster
from katib_api.kube.core_namespace import core_namespace
from pykatib._admin.doctor import Verdict, run_checks
from pykatib._admin.doctor.installation import Installation
from pykatib._client.db_manager import forward_db_manager
from pykatib._display.terminal import stdout, text

_STYLES = {"ok": "green", "problem": "red", "skipped": "yellow"}


def print_examination(context: str | None, namespace: str | None, *, with_trial: bool) -> bool:
    async def run() -> bool:
        async with KubernetesCluster.connect(context) as cluster:
            home = core_namespace()
            found = Installation(cluster, home, partial(forward_db_manager, cluster))
            where = namespace or cluster.default_namespace
            return await run_checks(found, where, with_trial=with_trial, say=_say)

    return asyncio.run(run())


def _say(verdict: Verdict, subject: str, detail: str) -> None:
    line = f"{subject}: {detail}" if detail else subject
    stdout.print(Text.assemble(text(f"{verdict:<8}", _STYLES[verdict]), text(line)))
