"""Records which code a local Experiment runs, freezes it for a run, and finds what has changed."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from katib_api.kube.conditions import PAUSED
from katib_api.kube.interface import Cluster, Conflict, Key
from katib_api.kube.objects import (
    add_metadata,
    annotations_of,
    labels_of,
    name_of,
    status_of,
    true_condition,
    uid_of,
)
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.option_names import option
from katib_api.models.trial import TrialStatus
from katib_api.results.states import has_ended
from katib_controller.local.folders import code_folder, write_atomically
from katib_controller.local.resume import start_over
from katib_controller.local.workspace.snapshot import SNAPSHOT, mirror_path, take_snapshot
from katib_controller.local.workspace.startup import sitecustomize
from katib_controller.local.workspace.workspaces import Workspaces, uses_in
from katib_controller.trial import pausing
from pykatib._analysis.code_files import containers_of, find_code
from pykatib._errors import BadInput
from pykatib._local.removal import children_of, remove_trial_data
from pykatib._local.state_folder import AlreadyRunning, StateFolder

_RECORD = "record.json"
_CODE_SUFFIXES = (*sitecustomize.SOURCES, *sitecustomize.CONFIGS)
# Of a larger file, only the size and the two ends are compared.
_MAX_DIGESTED_BYTES = 32 << 20
_MAX_LISTED = 5

_log = logging.getLogger(__name__)


class ChangedCode(BadInput):
    pass


@dataclass
class _CodeRecord:
    """The content of record.json. Paths are relative to the project, so that it may move."""

    project: str = ""
    version: str = ""
    # Of every file that trials might turn out to use.
    digests: dict[str, str] = field(default_factory=dict)
    # The files that the commands lead to, and those that trials have read or written.
    found: list[str] = field(default_factory=list)
    uses: dict[str, list[str]] = field(default_factory=dict)
    # The user's modules that the function imports.
    modules: list[str] = field(default_factory=list)

    def inputs(self) -> set[str]:
        """Return the files that decide results. What trials write is no part of the code."""
        read, shared_outputs, own_outputs = (
            set(self.uses.get(use, ()))
            for use in (sitecustomize.READ, sitecustomize.SHARED_OUTPUT, sitecustomize.OWN_OUTPUT)
        )
        used = (set(self.found) - own_outputs) | read
        return (used - shared_outputs) & set(self.digests)


class ExperimentCode:
    """The recorded code of one Experiment.

    `folder` is that of its YAML file, or the one from which Python started it.
    """

    def __init__(self, state: Path, experiment: Object, folder: Path) -> None:
        self._state = state.resolve()
        self._experiment = experiment
        self._code_folder = code_folder(self._state, uid_of(experiment))
        self._job = value_at(experiment, "spec", "trialTemplate", "trialSpec") or {}
        self._project = project_of(experiment, folder)

    def changed_files(self) -> list[str]:
        """Return the files that differ from those that its trials ran."""
        record = self._read()
        work_dir = self._work_dir()
        return sorted(n for n in record.inputs() if _digest(work_dir / n) != record.digests[n])

    def check(self, how_to_allow: str = "") -> None:
        """Raise ChangedCode if new trials would run other code than the earlier ones."""
        if self._experiment["spec"].get("stop") or not (changed := self.changed_files()):
            return
        earlier = mirror_path(self._code_folder / SNAPSHOT, Path(self._read().project))
        where = f" (the earlier code is in {earlier})" if (earlier / changed[0]).exists() else ""
        flag = option("--allow-changed-code", in_python="allow_changed_code=True")
        raise ChangedCode(
            f"{_listed(changed)} changed since {name_of(self._experiment)} last ran, so new "
            f"results could not be ranked with those it has. Give the Experiment a new name to "
            f"start anew, undo the change{where}, or go on and rank them together with "
            f"{how_to_allow or flag}."
        )

    def accept_changes(self, *, has_new_function: bool = False) -> None:
        """Let the next run take the code as it is, as a new version if it differs."""
        if not (has_new_function or self.changed_files()):
            return
        try:
            with StateFolder(self._state).running(uid_of(self._experiment)):
                self._write(replace(self._read(), version="", digests={}))
        except AlreadyRunning:
            name = name_of(self._experiment)
            raise BadInput(
                f"{name} is running with its earlier code. Stop that run first."
            ) from None

    def record_modules(self, files: Iterable[Path]) -> None:
        """Record the user's own modules that its function imports."""
        work_dir = self._work_dir()
        modules = sorted(os.path.relpath(os.path.realpath(file), work_dir) for file in files)
        if (record := self._read()).modules != modules:
            self._write(replace(record, modules=modules))

    @contextmanager
    def frozen(self) -> Iterator[Workspaces]:
        """Take the snapshot that this run's trials start from. Raises ChangedCode."""
        self.check()
        record, work_dir = self._read(), self._work_dir()
        modules = [work_dir / name for name in record.modules]
        code, named = find_code(self._job, self._listed_values(), work_dir, modules)
        self._warn_about(sorted(os.path.relpath(path, work_dir) for path in code.checkpoints))
        folder = self._code_folder / SNAPSHOT
        shutil.rmtree(folder, ignore_errors=True)
        snapshot = take_snapshot(work_dir, code, self._state, folder)
        copies = {p for p in snapshot.copies if p in code.files or p.name.endswith(_CODE_SUFFIXES)}
        digests = {path: _digest(mirror_path(folder, path)) for path in copies}
        digests |= {path: _digest(path) for path in named}
        record.project = str(work_dir)
        record.digests = {os.path.relpath(path, work_dir): digests[path] for path in digests}
        record.found = sorted(os.path.relpath(path, work_dir) for path in (*code.files, *named))
        record.version = record.version or self._version_of(record)
        self._write(record)
        (self._code_folder / sitecustomize.USES).unlink(missing_ok=True)
        try:
            yield Workspaces(snapshot, self._code_folder, record.version)
        finally:
            with suppress(OSError):  # The state folder may be what ended the run.
                self._record_shared_outputs({path: digests[path] for path in named})

    def _warn_about(self, checkpoints: list[str]) -> None:
        if not checkpoints:
            return
        if self._has_working_dir():
            message = (
                "the code saves and loads %s, so trials in its workingDir may all resume from an "
                "earlier run. Remove the workingDir to give each trial its own."
            )
        else:
            message = (
                "trials do not see %s: the code saves and loads it, so they would all resume from "
                "an earlier run. To start from it, load a copy under another name, or give its "
                "absolute path for loading only."
            )
        _log.warning(message, _listed(checkpoints))

    def _record_shared_outputs(self, named: dict[Path, str]) -> None:
        """Record as outputs the files that trials share, and that changed while they ran."""
        is_shared = self._has_working_dir()
        job = json.dumps(self._job, ensure_ascii=False)
        shared = [path for path in named if is_shared or str(path) in job]
        if changed := [path for path in shared if _digest(path) != named[path]]:
            record = self._read()
            outputs = record.uses.setdefault(sitecustomize.SHARED_OUTPUT, [])
            outputs += [os.path.relpath(path, record.project) for path in changed]
            self._write(record)

    def _has_working_dir(self) -> bool:
        return any(container.get("workingDir") for container in containers_of(self._job))

    def _work_dir(self) -> Path:
        """Return the folder that trials start in: the project, or the workingDir of them all."""
        given = {container.get("workingDir") or "" for container in containers_of(self._job)}
        folder = self._project / (given.pop() if len(given) == 1 else "")
        return Path(os.path.realpath(folder if os.access(folder, os.F_OK) else self._project))

    def _listed_values(self) -> list[str]:
        parameters = self._experiment["spec"].get("parameters") or ()
        return [str(v) for p in parameters for v in value_at(p, "feasibleSpace", "list") or ()]

    def _version_of(self, record: _CodeRecord) -> str:
        function = annotations_of(self._experiment).get(labels.FUNCTION_DIGEST)
        files = sorted((name, record.digests[name]) for name in record.inputs())
        return hashlib.sha256(ascii((function, files)).encode()).hexdigest()[:8]

    def _read(self) -> _CodeRecord:
        """Return the record. It is empty before a first run, or after an earlier release's."""
        try:
            record = _CodeRecord(**json.loads((self._code_folder / _RECORD).read_text()))
        except (FileNotFoundError, TypeError, ValueError):
            return _CodeRecord()
        for use, path in uses_in(self._code_folder):
            record.uses.setdefault(use, []).append(os.path.relpath(path, record.project))
        record.uses = {use: sorted(set(names)) for use, names in record.uses.items()}
        return record

    def _write(self, record: _CodeRecord) -> None:
        self._code_folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._code_folder / _RECORD, json.dumps(asdict(record)).encode())


def project_of(root: Object, folder: Path) -> Path:
    """Return the project folder: `folder`, or the one that an annotation names from there."""
    return folder / annotations_of(root).get(labels.PROJECT_FOLDER, "")


async def unfinished_trials(cluster: Cluster, experiment: Object) -> list[Object]:
    return [t for t in await children_of(cluster, TRIAL, [experiment]) if not has_ended(t)]


async def switch_to_version(
    state: StateFolder, cluster: Cluster, experiment: Object, version: str
) -> None:
    """Restart the unfinished Trials of other code, without its metrics and checkpoints.

    A paused one is stopped instead, and keeps its result and its version.
    """
    for trial in await unfinished_trials(cluster, experiment):
        if true_condition(trial, PAUSED) and _is_outdated(trial, version):
            status = TrialStatus.model_validate(status_of(trial))
            now = datetime.now(UTC).replace(microsecond=0)
            pausing.stop(status, "The code has changed since it was paused.", now)
            await cluster.update_status(TRIAL, {**trial, "status": status.to_json()})
    trials = await unfinished_trials(cluster, experiment)
    if outdated := [t for t in trials if _is_outdated(t, version)]:
        for trial in outdated:
            await start_over(cluster, trial)
        await remove_trial_data(state, outdated)
    # New Trials take the Experiment's labels.
    for kind, listed in ((EXPERIMENT, experiment), *((TRIAL, trial) for trial in trials)):
        while (obj := await cluster.get(kind, Key.of(listed))) and (
            labels_of(obj).get(labels.CODE_VERSION) != version
        ):
            obj = {**obj, "metadata": {**obj["metadata"]}}
            add_metadata(obj, "labels", {labels.CODE_VERSION: version})
            with suppress(Conflict):
                await cluster.update(kind, obj)


def _is_outdated(trial: Object, version: str) -> bool:
    return labels_of(trial).get(labels.CODE_VERSION, version) != version


def _listed(names: list[str]) -> str:
    rest = f" and {len(names) - _MAX_LISTED} more" * (len(names) > _MAX_LISTED)
    return ", ".join(names[:_MAX_LISTED]) + rest


def _digest(path: Path) -> str:
    """Return a file's digest, or "" if it cannot be read."""
    try:
        with path.open("rb") as file:
            digest = hashlib.sha256(file.read(_MAX_DIGESTED_BYTES // 2))
            size = os.fstat(file.fileno()).st_size
            file.seek(max(file.tell(), size - _MAX_DIGESTED_BYTES // 2))
            digest.update(file.read() + b"%d" % size)
            return digest.hexdigest()
    except OSError:
        return ""
