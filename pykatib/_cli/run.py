"""`katib run`."""

import asyncio
import atexit
import gc
import logging
import os
import shlex
import signal
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from katib_api.files.documents import Document
from katib_api.kube.conditions import DEADLINE_REACHED, FAILED
from katib_api.kube.interface import Cluster, Key, Selector
from katib_api.kube.objects import name_of, status_of, true_condition, uid_of
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import Problem, choose_from
from katib_api.results.resuming import has_stayed_ended, how_to_go_on
from katib_api.results.rows import RowIndex
from katib_api.results.states import state_of
from katib_api.results.successor import Successor
from katib_api.results.view import ExperimentView
from katib_api.validation.edits import forbidden_edits, is_same_search
from katib_controller.local.support import volume_names
from pykatib._cli.overrides import Overrides
from pykatib._client import imports
from pykatib._client.documents import read_config, report, valid_file
from pykatib._display import terminal
from pykatib._display.best import best_block
from pykatib._display.compute import compute_lines
from pykatib._display.progress import progress_view
from pykatib._display.status import headline
from pykatib._display.terminal import stderr, stdout, text
from pykatib._errors import BadInput
from pykatib._local import DEFAULT_STATE, submission
from pykatib._local.code_version import ChangedCode, ExperimentCode
from pykatib._local.following import Snapshot
from pykatib._local.plugins import LocalPlugins
from pykatib._local.run_manager import RunManager, plugins_at
from pykatib._local.state_folder import RunLocation, StateFolder, TakeName
from pykatib._local.suspending import suspend_between_writes
from pykatib._local.trial_files import describe_best_files

_SUCCEEDED, _FAILED, _BAD_INPUT = 0, 1, 2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STOPPED = "Stopped. What has finished is kept: run the same command to go on."


class Flags(NamedTuple):
    as_json: bool
    with_ui: bool
    allows_changed_code: bool
    overrides: Overrides = Overrides()


def run_file(
    path: Path, state: Path, mount_flags: list[str], config: Path | None, flags: Flags
) -> int:
    """Run each Experiment and job of the file in turn, and return the exit code."""
    plugins = LocalPlugins(read_config(config).runtime, (config or path).absolute().parent)
    documents, config_maps = valid_file(path, plugins.runtime.plugin_names)
    documents = flags.overrides.apply(documents, plugins.runtime.plugin_names)
    mounts = _parse_mounts(mount_flags, documents, plugins)
    fit = [report(document, _local_problems(document, mounts, plugins)) for document in documents]
    if not documents or not all(fit):
        return _BAD_INPUT
    read = [_with_imports(each, config_maps, flags.overrides.files) for each in documents]
    documents, tables = [document for document, _ in read], [found for _, found in read]
    location = RunLocation(path.absolute().parent, mounts, config and config.absolute())
    return _in_foreground(_run(documents, tables, state, location, plugins, flags))


def run_stored(root: Object, folder: Path, location: RunLocation) -> int:
    """Run a stored Experiment to its end, and return the exit code."""

    async def run() -> int:
        state, stop = StateFolder(folder), _StopOnSignal()
        try:
            async with aclosing(RunManager(state)) as run_manager:
                with progress_view(root) as view:
                    result = await run_manager.run(root, location, plugins_at(location), view)
        except asyncio.CancelledError:
            _say(_STOPPED)
            return 128 + stop.received
        was_over = has_stayed_ended(root, result.root)
        _print_outcome(result, state, _state_flag(folder), was_over=was_over, quiet=False)
        return _FAILED if true_condition(result.root, FAILED) else _SUCCEEDED

    return _in_foreground(run())


def _in_foreground(run: Coroutine[None, None, int]) -> int:
    logging.basicConfig(handlers=[_WarningLines()], format="warning: %(message)s")
    # On its way out, Python would search all modules and objects for cycles, several times.
    atexit.register(gc.freeze)
    return asyncio.run(run)


def _state_flag(folder: Path) -> str:
    return "" if folder == DEFAULT_STATE else f" --state {shlex.quote(str(folder))}"


def _local_problems(
    document: Document, mounts: dict[str, Path], plugins: LocalPlugins
) -> list[Problem]:
    if document.content["kind"] not in submission.RUNNABLE:
        return [Problem(("kind",), "cannot be run by itself", "Run its Experiment or its job.")]
    return submission.local_problems(document.content, mounts, plugins)


def _with_imports(
    document: Document, config_maps: list[Document], files: dict[str, Path]
) -> tuple[Document, imports.Tables]:
    """Read the tables of a warm start."""
    readers = imports.readers_in(document, config_maps)
    readers |= {name: imports.file_reader(path) for name, path in files.items()}
    tables, problems = imports.read_imports(document.content, readers)
    for problem in problems:
        _say(f"warning: {problem}", "yellow")
    content = imports.with_config_map_names(document.content, dict.fromkeys(tables))
    return replace(document, content=content), tables


def _parse_mounts(
    flags: list[str], documents: list[Document], plugins: LocalPlugins
) -> dict[str, Path]:
    jobs = (submission.job_in(document.content, plugins) for document in documents)
    volumes = {name for job in jobs for name in volume_names(job)}
    mounts = {}
    for flag in flags if documents else ():
        name, _, folder = flag.partition("=")
        if not folder:
            raise BadInput(f"--mount {flag}: write NAME=DIR, with the name of a volume.")
        if name not in volumes:
            fix = choose_from(name, sorted(volumes)) if volumes else "Leave the flag out."
            raise BadInput(f"--mount {flag}: the job has no volume of that name. {fix}")
        mounts[name] = Path(folder).expanduser().absolute()
        if not mounts[name].exists():
            raise BadInput(f"--mount {flag}: {mounts[name]} does not exist. Create it first.")
    return mounts


async def _run(
    documents: list[Document],
    tables: list[imports.Tables],
    folder: Path,
    location: RunLocation,
    plugins: LocalPlugins,
    flags: Flags,
) -> int:
    state = StateFolder(folder)
    state_flag = _state_flag(folder)
    stop = _StopOnSignal()
    results: list[Snapshot] = []
    async with AsyncExitStack() as stack:
        run_manager = await stack.enter_async_context(aclosing(RunManager(state)))
        try:
            state.create()
            with state.cluster(to_run=True) as cluster:
                code_of = partial(ExperimentCode, state.path, folder=location.folder)
                allowed = flags.allows_changed_code
                advice = partial(_how_to_start_warm, cluster, documents, folder, location, flags)
                take = stack.enter_context(state.names())
                objects = await _as_stored(cluster, documents, code_of, allowed, advice, take)
                if not objects:
                    return _BAD_INPUT
                if flags.with_ui:
                    from pykatib._cli.web_ui import Address, local_ui

                    ui = local_ui(state, run_manager, location.config, Address())
                    await stack.enter_async_context(ui)
                for document, obj, imported in zip(documents, objects, tables, strict=True):
                    with state.exclusive():
                        # Another process may have stored something under its name since.
                        if not report(document, await submission.resume_problems(cluster, obj)):
                            return _BAD_INPUT
                        await imports.check_all_are_here(cluster, obj, imported)
                        root = await submission.submit(cluster, obj)
                        await imports.store_imports(cluster, root, imported)
                    if uid_of(root) in state.running_uids():
                        _say(
                            f"Another process is running {name_of(root)}. This one follows it, "
                            "and takes over if it stops. Until then, Ctrl-C here leaves it running."
                        )
                    with progress_view(root) as view:
                        result = await run_manager.run(root, location, plugins, view)
                    was_over = has_stayed_ended(root, result.root)
                    _print_outcome(
                        result, state, state_flag, was_over=was_over, quiet=flags.as_json
                    )
                    results.append(result)
        except asyncio.CancelledError:
            _say(_STOPPED)
            return 128 + stop.received
        if flags.as_json:
            items = [obj for r in results for obj in (r.root, *(t.object for t in r.trials))]
            terminal.print_json(terminal.as_list(items))
        if flags.with_ui:
            stop.is_quiet = True
            with suppress(asyncio.CancelledError):
                await _keep_ui_up(run_manager)
    return _FAILED if any(true_condition(r.root, FAILED) for r in results) else _SUCCEEDED


async def _as_stored(
    cluster: Cluster,
    documents: list[Document],
    code_of: Callable[[Object], ExperimentCode],
    allows_changed_code: bool,
    advice: Callable[[Object], Awaitable[str]],
    take: TakeName,
) -> list[Object]:
    """Return the objects to run, or none if one cannot go on from what is stored under its name."""
    objects: list[Object] = []

    def is_same(obj: Object, stored: Object) -> bool:
        if name_of(stored) in map(name_of, objects) or not is_same_search(stored, obj):
            return False
        code = code_of(submission.as_edited(stored, obj))
        return allows_changed_code or not code.changed_files()

    for document in documents:
        obj = submission.as_stored(document.content)
        objects.append(await submission.named(cluster, obj, partial(is_same, obj), take))
    problems = [await submission.resume_problems(cluster, obj) for obj in objects]
    if not all(list(map(report, documents, problems))):
        for obj in objects:
            stored = obj["kind"] == EXPERIMENT.name and await cluster.get(EXPERIMENT, Key.of(obj))
            if stored and forbidden_edits(stored, obj):
                stderr.print(text(await advice(obj)), soft_wrap=True)
        return []
    for obj in objects:
        if obj["kind"] == EXPERIMENT.name and (
            stored := await cluster.get(EXPERIMENT, Key.of(obj))
        ):
            code = code_of(submission.as_edited(stored, obj))
            if allows_changed_code and code.changed_files():
                code.accept_changes()
                await submission.request_resume(cluster, stored)
            try:
                code.check()
            except ChangedCode as error:
                raise ChangedCode(f"{error}\n{await advice(obj)}") from None
            if status_of(stored).get("trials") and "scoringRule" not in status_of(stored):
                _say(
                    f"{name_of(obj)} keeps the scoring rule that it began with, which does not "
                    "tell training values from validation values. A new name gets the present one."
                )
    return objects


async def _how_to_start_warm(
    cluster: Cluster,
    documents: list[Document],
    folder: Path,
    location: RunLocation,
    flags: Flags,
    obj: Object,
) -> str:
    """Return the command that runs `obj` as a new Experiment, warm from the one of its name."""
    others = await cluster.list(EXPERIMENT, Selector(obj["metadata"]["namespace"]))
    successor = Successor.of(obj, set(map(name_of, others.items)))
    if len(documents) > 1:
        fields = f"name: {successor.name}, and warmStart: {{experiments: [{successor.source}]}}"
        return successor.advice(f"in {documents[0].path}, give it {fields}")
    words = [str(documents[0].path)]
    words += [] if folder == DEFAULT_STATE else ["--state", str(folder)]
    words += [f"--mount={name}={path}" for name, path in location.mounts.items()]
    words += ["--config", str(location.config)] if location.config else []
    if flags.overrides.algorithm and not successor.replaced:
        words += ["--algorithm", flags.overrides.algorithm]
    if flags.overrides.early_stopping:
        words += ["--early-stopping", flags.overrides.early_stopping]
    if flags.overrides.noisy:
        words.append("--noisy")
    return successor.by_katib_run(words)


async def _keep_ui_up(run_manager: RunManager) -> None:
    """Keep serving the UI: on a terminal until Ctrl-C, otherwise until its own runs have ended."""
    if stderr.is_terminal:
        _say("The UI stays up until you press Ctrl-C.")
        await asyncio.Event().wait()
    elif run_manager.is_busy:
        _say("Waiting for what was started in the UI.")
        await run_manager.wait_until_idle()


def _print_outcome(
    result: Snapshot, state: StateFolder, state_flag: str, *, was_over: bool, quiet: bool
) -> None:
    console = stderr if quiet else stdout
    root = result.root
    if was_over:
        stderr.print(
            text(f"{name_of(root)} had already ended. To start anew, change its name or --state.")
        )
    terminal.print_block(stderr, headline(root))
    is_cut_short = true_condition(root, FAILED) or state_of(root).cause.reason == DEADLINE_REACHED
    if root["kind"] == EXPERIMENT.name:
        view = ExperimentView(root, RowIndex(trial.object for trial in result.trials))
        advice = how_to_go_on(root, view.trials) if was_over or is_cut_short else []
        for line in (*advice, *compute_lines(view)):
            stderr.print(text(line))
    if root["kind"] != EXPERIMENT.name:
        stderr.print(text(f"Its output: katib logs {name_of(root)}{state_flag}"))
    elif block := best_block(console, root):
        terminal.print_block(console, block)
        if whereabouts := describe_best_files(state.path, root, state_flag):
            console.print(text(whereabouts), soft_wrap=True)
    elif status_of(root).get("trialsOutsideConstraints"):
        stderr.print(text(f"How far each is off: katib get {name_of(root)}{state_flag}"))
    elif result.trials:
        stderr.print(text(f"A trial's output: katib logs {result.trials[0].name}{state_flag}"))


def _say(message: str, style: str = "") -> None:
    """Print a message, and ignore a failure: the terminal may have been closed."""
    with suppress(OSError):
        stderr.print(text(message, style))


class _StopOnSignal:
    """Cancels the current task at the first signal, and exits at once at the second."""

    def __init__(self) -> None:
        self.received = 0
        self.is_quiet = False
        self._task = asyncio.current_task()
        suspend_between_writes()
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, self._stop, number)

    def _stop(self, number: int) -> None:
        if self.received:
            with suppress(OSError):
                stderr.show_cursor()
            os._exit(128 + number)  # The watchdog ends the trainers.
        self.received = number
        if self._task:
            self._task.cancel()
        if not self.is_quiet:
            _say("Stopping the trainers. Press Ctrl-C again to kill them.")


class _WarningLines(logging.Handler):
    """Prints log records through the console, so that they do not tear the live table."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(self.format(record), "yellow")
