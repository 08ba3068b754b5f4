"""`katib logs`."""

import sys

from katib_api.kube.conditions import PAUSED
from katib_api.kube.objects import true_condition
from katib_api.models.kinds import TRIAL
from katib_api.results.pods import PodLog, with_attempts
from pykatib._client.client import Client
from pykatib._client.logs import read_logs
from pykatib._display.status import headline
from pykatib._display.terminal import stderr, text
from pykatib._local.state_folder import BARE_JOB_KINDS


async def print_logs(client: Client, name: str) -> None:
    obj = await client.find(name, [TRIAL, *BARE_JOB_KINDS])
    logs = await read_logs(client, obj)
    if not logs:
        stderr.print("There is no output.")
    _write(logs)
    if not logs or true_condition(obj, PAUSED):
        stderr.print(headline(obj, client.idle_state(obj)))


def _write(logs: list[PodLog]) -> None:
    out = sys.stdout.buffer
    for log, number in with_attempts(logs):
        output = log.tail.output
        if len(logs) > 1:
            attempt = f", attempt {number}" if number else ""
            out.write(f"==> {log.pod}{attempt} <==\n".encode())
        if log.tail.truncated:
            out.flush()
            stderr.print(text(f"Only the end of the output of {log.pod} is kept.", "dim"))
        out.write(output if output.endswith(b"\n") or not output else output + b"\n")
    out.flush()
