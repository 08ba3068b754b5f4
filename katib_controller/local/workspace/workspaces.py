"""Manages the working folders of one run's trials."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from katib_controller.local.folders import ROOT, WORK
from katib_controller.local.invocation import Invocation
from katib_controller.local.workspace import overlay
from katib_controller.local.workspace.layout import FileStamp, Layout, stamp_of
from katib_controller.local.workspace.snapshot import SHELL_WORD, ProjectSnapshot, mirror_path
from katib_controller.local.workspace.spare_roots import SpareRoots
from katib_controller.local.workspace.startup import sitecustomize

NO_OVERLAY = "KATIB_NO_OVERLAY"

_ROOT_VARIABLE = "KATIB_TRIAL_ROOT"
# Up to this many files, to copy them all is quicker than a mount.
_FEW_FILES = 50


class Workspaces:
    """The workspaces of one run.

    Trainers record in `records` how they use files. `version` identifies the code.
    """

    def __init__(self, snapshot: ProjectSnapshot, records: Path, version: str) -> None:
        self.snapshot = snapshot
        self.records = records
        self.version = version
        # Once set, trials that end will go on later, so their folders are not pruned.
        self.is_interrupted = False
        self.code_names = {path.name for path in snapshot.code.files}
        module_folders = {path.parent for path in snapshot.code.files if path.suffix == ".py"}
        outside = {folder for folder in module_folders if not folder.is_relative_to(snapshot.repo)}
        self.import_folders = [snapshot.repo, *outside]
        shutil.rmtree(records / sitecustomize.WRITERS, ignore_errors=True)
        (records / sitecustomize.WRITERS).mkdir()
        has_large = any(path.is_relative_to(snapshot.repo) for path in snapshot.large)
        is_worth_it = has_large or len(snapshot.copies) > _FEW_FILES
        self.has_overlay = is_worth_it and self._can_mount()
        spares = SpareRoots(records / "spare")
        self.layout = Layout(snapshot, has_overlay=self.has_overlay, spares=spares)
        self._open: dict[Path, Workspace] = {}

    @asynccontextmanager
    async def of_trial(self, folder: Path, *, is_shared: bool) -> AsyncIterator["Workspace"]:
        """Yield a trial's workspace, which all its pods use, and prune it after the last of them.

        `is_shared` says that all the pod's containers have a workingDir.
        """
        workspace = self._open.setdefault(folder, Workspace(self, folder))
        workspace.pods += 1
        for each in self._open.values():
            each.ran_beside_another |= len(self._open) > 1
        try:
            async with workspace.lock:
                await asyncio.to_thread(workspace.prepare, is_shared=is_shared)
            yield workspace
        finally:
            workspace.pods -= 1
            async with workspace.lock:
                if not workspace.pods:
                    await asyncio.to_thread(workspace.prune)
            if not workspace.pods:
                self._open.pop(folder, None)

    def edited_code(self, *, is_shared: bool) -> list[Path]:
        """Return the code that has changed since the snapshot, and that a trial might reach."""
        snapshot = self.snapshot
        files = set(snapshot.code.files)
        if is_shared:
            read = {Path(path) for use, path in uses_in(self.records) if use == sitecustomize.READ}
            files |= {path for path in snapshot.copies if path.suffix == ".py" or path in read}
        return [
            path
            for path in files
            if path.name not in snapshot.code.outputs
            and stamp_of(mirror_path(snapshot.folder, path)) not in (None, stamp_of(path))
        ]

    def overlay_command(self, trial: Path, folder: Path) -> list[str]:
        """Return the words before a command that is to start in `folder`, under an overlay."""
        snapshot = self.snapshot
        paths = trial, trial / ROOT, snapshot.folder, snapshot.repo, folder, *snapshot.hidden
        return [sys.executable, "-I", "-S", overlay.__file__, *map(str, paths), "--"]

    def _can_mount(self) -> bool:
        if sys.platform != "linux" or os.environ.get(NO_OVERLAY) or _has_mounts(self.snapshot.repo):
            return False
        with tempfile.TemporaryDirectory(dir=self.records, ignore_cleanup_errors=True) as trial:
            repo = mirror_path(Path(trial, ROOT), self.snapshot.repo)
            repo.mkdir(parents=True)
            tried = subprocess.run(self.overlay_command(Path(trial), repo), capture_output=True)
            return tried.returncode == 0


class Workspace:
    """One trial's view of the project."""

    def __init__(self, run: Workspaces, trial: Path) -> None:
        self.pods = 0
        self.lock = asyncio.Lock()
        self._is_built = False
        self.ran_beside_another = False
        self._run = run
        self._trial = trial.resolve()
        self._root = self._trial / ROOT
        self._folder = mirror_path(self._root, run.snapshot.project)
        # Unresolved, as that form is safe in a shell script.
        self._shell_root = trial / ROOT
        self._since = time.time()
        self._edited: list[Path] = []
        # Files that other trials can reach too, as they were at its start.
        self._linked: dict[Path, FileStamp | None] = {}
        self._reloaded: dict[Path, FileStamp | None] = {}

    def prepare(self, *, is_shared: bool) -> None:
        """Build the folder, unless the trial has a workingDir in which the code is unchanged."""
        if self._is_built:
            return
        self._edited = self._run.edited_code(is_shared=is_shared)
        if is_shared and not self._edited:
            return
        self._linked = self._run.layout.build(self._root)
        with suppress(FileExistsError):
            (self._trial / WORK).symlink_to(self._folder.relative_to(self._trial))
        self._is_built = True

    def prune(self) -> None:
        if not self._is_built:
            return
        self._is_built = False
        shutil.rmtree(self._trial / overlay.SCRATCH, ignore_errors=True)
        if self._run.is_interrupted:
            return
        replaced = self._run.layout.prune(self._root)
        with suppress(OSError):
            if not self._folder.exists():
                (self._trial / WORK).unlink()
            if replaced:
                with (self._run.records / sitecustomize.USES).open("ab") as uses:
                    lines = (f"{sitecustomize.OWN_OUTPUT}{path}\n" for path in replaced)
                    uses.write(os.fsencode("".join(lines)))

    def enter(self, given: Invocation, fault: Path, *, is_shared: bool) -> Invocation:
        """Return the invocation as it runs here. A trainer that must fail writes why to `fault`.

        `is_shared` keeps it in its own workingDir.
        """
        is_inside = self._is_built and (not is_shared or bool(self._edited))
        folder = given.folder if is_shared else self._folder
        environment = {**given.environment, "PWD": str(folder)}
        settings = self._settings(fault, is_inside=is_inside)
        environment[sitecustomize.SETTINGS] = "\n".join(f"{k}={v}" for k, v in settings)
        folders = [str(Path(sitecustomize.__file__).parent), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        environment.pop(_ROOT_VARIABLE, None)
        if not is_inside:
            return Invocation(given.argv, environment, folder)
        if not is_shared:
            environment[_ROOT_VARIABLE] = str(self._root)
            # git would refresh the project's index, and uv would reinstall it from this folder.
            environment.setdefault("GIT_OPTIONAL_LOCKS", "0")
            if self._run.snapshot.project / ".venv" in self._run.snapshot.links:
                environment.setdefault("UV_NO_SYNC", "1")
        argv = [self._redirect_code(word, folder if is_shared else None) for word in given.argv]
        prefix = self._run.overlay_command(self._trial, folder) if self._run.has_overlay else []
        return Invocation([*prefix, *argv], environment, folder)

    def own_path(self, path: Path) -> Path | None:
        """Return where the trial may write its own version of a project's file, if anywhere."""
        folder = path.parent.resolve()
        own = mirror_path(self._root, folder)
        # Through a link, it would replace the user's file.
        is_own = folder.is_relative_to(self._run.snapshot.repo) and own.resolve() == own
        if not (self._is_built and is_own):
            return None
        own.mkdir(parents=True, exist_ok=True)
        return mirror_path(self._shell_root, folder) / path.name

    def _redirect_code(self, word: str, shared: Path | None) -> str:
        """Point the paths of scripts and config files in a command's word at the trial's copies."""

        def redirected(text: str) -> str:
            folder, name = os.path.split(text)
            if name not in self._run.code_names or not (shared or text.startswith("/")):
                return text
            real = Path(os.path.realpath((shared or Path()) / folder), name)
            return f"{self._shell_root}{real}" if real in self._run.snapshot.code.files else text

        whole = redirected(word)
        return whole if whole != word else SHELL_WORD.sub(lambda found: redirected(found[0]), word)

    def _settings(self, fault: Path, *, is_inside: bool) -> Iterator[tuple[str, object]]:
        """Yield the settings that `sitecustomize` reads in the trainer."""
        snapshot = self._run.snapshot
        yield from (("trial", self._trial), ("root", self._root), ("since", self._since))
        yield from (("records", self._run.records), ("snapshot", snapshot.folder), ("fault", fault))
        yield from (("edited", path) for path in self._edited)
        yield from (("shared", path) for path in snapshot.shared)
        yield "project", snapshot.repo
        if is_inside:
            yield from (("mirrored", folder) for folder in self._run.import_folders)

    def watch_reloaded(self, folder: Path, rewrite: Callable[[str], str]) -> None:
        """Record the present state of the files that a container will write and read back."""
        for path in (folder / rewrite(text) for text in self._run.snapshot.code.reloaded):
            self._reloaded.setdefault(path, stamp_of(path))
        # A path with a variable in it may lead into any folder that is one link.
        names = {text.rpartition("/")[2] for text in self._run.snapshot.code.reloaded}
        for path in (f / name for f in self._run.layout.linked_folders for name in names):
            self._reloaded.setdefault(path, stamp_of(path))

    def shared_write_fault(self) -> str | None:
        """Return why the result may be another trial's, after a write from outside Python."""
        for path, stamp in self._linked.items():
            own = mirror_path(self._root, path)
            is_linked = own.is_symlink() or (self._run.has_overlay and not own.exists())
            if stamp_of(path) != stamp and is_linked:
                self._run.layout.copy_from_now_on(path)
                return (
                    f"{path} changed while this trial ran, and all trials share it, so the result "
                    "may be another's. Later trials get a copy of it."
                )
        for path, stamp in self._reloaded.items() if self.ran_beside_another else ():
            if os.path.isfile(path) and stamp_of(path) != stamp:
                real = os.path.realpath(path)
                was_seen = os.path.exists(sitecustomize.writers_of(str(self._run.records), real))
                if not was_seen and not Path(real).is_relative_to(self._trial):
                    return (
                        f"trials that ran together all write and read {real}, so the result may "
                        f"be another's. {sitecustomize.SHARING_FIX}"
                    )
        return None


def uses_in(records: Path) -> set[tuple[str, str]]:
    """Return how trainers have used files: pairs of a letter from `sitecustomize` and a path."""
    with suppress(FileNotFoundError):
        lines = map(os.fsdecode, (records / sitecustomize.USES).read_bytes().splitlines())
        return {(line[:1], line[1:] or "/") for line in lines}
    return set()


def _has_mounts(repo: Path) -> bool:
    """Return whether anything is mounted below it. An overlay would show an empty folder."""
    try:
        table = Path("/proc/self/mountinfo").read_bytes()
    except OSError:
        return True
    escaped = os.fsencode(repo).replace(b"\\", rb"\134").replace(b" ", rb"\040").rstrip(b"/")
    return any(line.split()[4].startswith(escaped + b"/") for line in table.splitlines())
