"""Waits for an Experiment's end. On this machine that means running it."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Key, Selector
from katib_api.kube.objects import name_of, status_of, uid_of
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.results.resuming import has_unseen_change
from katib_api.results.states import has_ended
from katib_api.results.trial_index import TrialIndexes
from pykatib._api.nesting import runner_environment
from pykatib._client.client import Client
from pykatib._display.status import headline
from pykatib._display.terminal import stderr, text
from pykatib._errors import Error
from pykatib._local.following import Snapshot
from pykatib._local.state_folder import StateFolder

Show = Callable[[Snapshot], None]

_DEBOUNCE_SECONDS = 0.1
_PICK_UP_SECONDS = 15
# As in `katib`, the garbage collector runs rarely: imports and trials make few cycles.
_RUNNER = f"import gc; gc.set_threshold(20_000); import {__package__}.runner_process as r; r.main()"


def is_over(experiment: Object) -> bool:
    """Tell whether the Experiment and all its trials have ended, so that its best is final."""
    status = status_of(experiment)
    has_trials_left = status.get("trialsRunning") or status.get("trialsPending")
    return has_ended(experiment) and not (has_trials_left or has_unseen_change(experiment))


async def wait_for_end(client: Client, experiment: Object, show: Show) -> None:
    if client.state_folder is None:
        await _follow(client, experiment, show)
        return
    running_uids = StateFolder(client.state_folder).running_uids()
    following = asyncio.create_task(_follow(client, experiment, show))
    running = asyncio.create_task(_run_here(client.state_folder, experiment))
    try:
        await asyncio.wait([following, running], return_when=asyncio.FIRST_COMPLETED)
        if following.done():
            following.result()
        # If another process ran it, ours has only stood by in case that one stopped.
        if running.done() or uid_of(experiment) not in running_uids:
            await running
    finally:
        following.cancel()
        if not running.cancelling():
            running.cancel()
        await asyncio.gather(following, running, return_exceptions=True)


async def _follow(client: Client, experiment: Object, show: Show) -> None:
    key = Key.of(experiment)
    selector = Selector(key.namespace, fields={"metadata.name": key.name})
    experiments = Cache(client.cluster, EXPERIMENT, selector)
    trials = Cache(client.cluster, TRIAL, Selector(key.namespace, {labels.EXPERIMENT: key.name}))
    indexes = TrialIndexes(trials)
    changed = asyncio.Event()
    for cache in (experiments, trials):
        cache.on_change(lambda _: changed.set())
        await cache.load()
    watches = [asyncio.create_task(cache.run()) for cache in (experiments, trials)]
    timeout = None if client.state_folder else _PICK_UP_SECONDS
    try:
        while True:
            changed.clear()
            current = experiments.get(key)
            if current is None or uid_of(current) != uid_of(experiment):
                raise Error(f"Experiment {key.name} has been deleted.")
            show(Snapshot(current, list(indexes.of(uid_of(current), key.namespace).in_order)))
            if is_over(current):
                return
            try:
                await asyncio.wait_for(changed.wait(), None if status_of(current) else timeout)
            except TimeoutError:
                stderr.print(headline(current))
                timeout = None
            await asyncio.sleep(_DEBOUNCE_SECONDS)
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.wait(watches)


async def _run_here(state: Path, experiment: Object) -> None:
    """Run the Experiment in a child process. One cancel stops the trainers, a second kills them."""
    # -P: a random.py or a grpc.py in the user's folder must not take the place of the real one.
    command = [sys.executable, "-P", "-c", _RUNNER, str(state)]
    process = await asyncio.create_subprocess_exec(
        *command,
        *Key.of(experiment),
        env=runner_environment(experiment),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    relay = asyncio.create_task(_relay(process.stderr))
    try:
        reason = (await process.stdout.read()).decode(errors="replace").strip()
        await process.wait()
    finally:
        # A byte as well, since a process that the caller has forked holds the pipe open.
        process.stdin.write(b"\n" if process.returncode is None else b"")
        process.stdin.close()
        try:
            await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.kill()  # Its watchdog then ends the trainers.
            await process.wait()
            await relay
    if process.returncode:
        ending = f"the process that ran {name_of(experiment)} ended with code {process.returncode}"
        raise Error(reason or f"{ending}. What had finished is kept: run it again to go on.")


async def _relay(stream: asyncio.StreamReader) -> None:
    """Print the child's stderr from Python, since a notebook does not show a child's output."""
    while chunk := await stream.read(1 << 16):
        stderr.print(text(chunk.decode(errors="replace").rstrip(), "yellow"))
