"""Runs an Experiment's plugins as processes of this machine."""

import asyncio
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from katib_api.config.runtime import Plugin, Runtime
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem
from katib_controller.local.folders import read_tail
from katib_controller.local.invocation import Invocation
from katib_controller.local.ports import Ports
from katib_controller.local.process import Process
from katib_controller.local.sandbox import expand
from katib_controller.local.watchdog import Watchdog
from katib_controller.pods.diagnosis import explain_exit
from pykatib._errors import BadInput

_PORT_VARIABLE = "KATIB_PLUGIN_PORT"
_START_SECONDS = 120


@dataclass(frozen=True)
class LocalPlugins:
    runtime: Runtime
    # The folder of katib-config, in which the commands run.
    folder: Path

    def problems(self, obj: Object) -> Iterator[Problem]:
        """Yield a Problem for each of the Experiment's plugins that this machine cannot run."""
        for key, plugin in self._to_start(obj).items():
            path = ("spec", key, "algorithmName")
            if not plugin.container.get("command"):
                message = f"the plugin {plugin.name} is an image, which this machine cannot run"
                yield Problem(path, message, "Give it a command or an endpoint in katib-config.")
            variables = plugin.container.get("env", ())
            if "envFrom" in plugin.container or any("valueFrom" in entry for entry in variables):
                message = f"the plugin {plugin.name} takes variables from a cluster"
                yield Problem(path, message, "Remove them in katib-config, and export them.")

    def check_edit(self, started: Object, edited: Object) -> None:
        """Raise if an edit needs a plugin that was not started with the run."""
        running = self._to_start(started)
        for key, plugin in self._to_start(edited).items():
            if running.get(key) != plugin:
                raise BadInput(
                    f"it has been edited to use the plugin {plugin.name}, which starts only with "
                    "the run. What has finished is kept: run it again to go on."
                )

    @asynccontextmanager
    async def started(
        self, obj: Object, logs: Path, watchdog: Watchdog
    ) -> AsyncIterator[tuple[Runtime, list[asyncio.Task[None]]]]:
        """Start the plugins. Yield a Runtime with their addresses, and tasks that watch them."""
        served: dict[str, dict[str, Plugin]] = {"algorithm": {}, "earlyStopping": {}}
        monitors = []
        async with AsyncExitStack() as stack:
            for key, plugin in self._to_start(obj).items():
                logs.mkdir(parents=True, exist_ok=True)
                serving = _serving(plugin, self.folder, logs / f"{key}-plugin.log", watchdog)
                address, monitor = await stack.enter_async_context(serving)
                served[key][plugin.name] = replace(plugin, endpoint=address)
                monitors.append(monitor)
            runtime = replace(
                self.runtime,
                suggestions={**self.runtime.suggestions, **served["algorithm"]},
                early_stoppings={**self.runtime.early_stoppings, **served["earlyStopping"]},
                storage={},
            )
            yield runtime, monitors

    def _to_start(self, obj: Object) -> dict[str, Plugin]:
        known: Mapping[str, Mapping[str, Plugin]] = {
            "algorithm": self.runtime.suggestions,
            "earlyStopping": self.runtime.early_stoppings,
        }
        used = {
            key: plugins.get(str(value_at(obj, "spec", key, "algorithmName")))
            for key, plugins in known.items()
        }
        return {key: plugin for key, plugin in used.items() if plugin and not plugin.endpoint}


NO_LOCAL_PLUGINS = LocalPlugins(Runtime(), Path())


@asynccontextmanager
async def _serving(
    plugin: Plugin, folder: Path, log_path: Path, watchdog: Watchdog
) -> AsyncIterator[tuple[str, asyncio.Task[None]]]:
    ports = Ports()  # It keeps the port from other runs for as long as it lives.
    port = ports.free_port()
    container = plugin.container
    given = {_PORT_VARIABLE: str(port)}
    for entry in container.get("env", ()):
        if entry["name"] != _PORT_VARIABLE:
            given[entry["name"]] = expand(entry.get("value", ""), given)
    invocation = Invocation(
        argv=[expand(word, given) for word in (*container["command"], *container.get("args", ()))],
        environment={"PYTHONUNBUFFERED": "1", **os.environ, **given},
        folder=folder / container.get("workingDir", ""),
    )
    if not invocation.folder.is_dir():
        raise BadInput(
            f"the workingDir of the plugin {plugin.name}, {invocation.folder}, is not a folder on "
            "this machine. Correct it in katib-config, or remove it to use that file's folder."
        )
    with log_path.open("wb") as log:
        try:
            process = Process(invocation, log, watchdog)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadInput(
                f"cannot run {invocation.argv[0]} for the plugin {plugin.name}: {cause}. "
                "Correct its command in katib-config."
            ) from error
        monitor = asyncio.create_task(_raise_on_exit(plugin, process, log_path))
        try:
            await _until_listening(plugin, port, monitor)
            yield f"127.0.0.1:{port}", monitor
        finally:
            monitor.cancel()
            process.signal(signal.SIGKILL)
            await process.wait()


async def _raise_on_exit(plugin: Plugin, process: Process, log_path: Path) -> None:
    code = await process.wait()
    tail = read_tail(log_path, 2048)
    ended = {"exitCode": code, "message": tail.output.decode(errors="replace") if tail else ""}
    raise BadInput(
        f"{explain_exit(f'the plugin {plugin.name}', ended, output_is_known=True)}\n"
        f"Its output is in {log_path}. Mend it, and run the same command to go on."
    )


async def _until_listening(plugin: Plugin, port: int, monitor: asyncio.Task[None]) -> None:
    deadline = asyncio.get_running_loop().time() + _START_SECONDS
    while asyncio.get_running_loop().time() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        await asyncio.wait([monitor], timeout=0.05)
        if monitor.done():
            monitor.result()
    raise BadInput(
        f"the plugin {plugin.name} did not listen in {_START_SECONDS} s. Have it take its port "
        f"from {_PORT_VARIABLE}, or start it yourself and give its endpoint in katib-config."
    )
