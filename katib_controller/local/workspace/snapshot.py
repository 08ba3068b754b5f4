"""Copies a project's small files once for a run, and lists the rest, which trials get as links."""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from katib_controller.local.disk_space import is_disk_full
from katib_controller.local.integrity import OBJECTS
from katib_controller.local.workspace.startup.sitecustomize import CONFIGS, SOURCES

SHELL_WORD = re.compile(r"""[^\s"'`=,;:|&()<>]+""")
# Its name in an Experiment's code folder.
SNAPSHOT = "snapshot"

# A folder with more files than this that are not code is data, and is linked whole.
_MAX_DATA_FILES = 200
_MAX_ENTRIES = 3000
# In all the folders that trials may write in, where each entry gets a link.
_MAX_OUTPUT_ENTRIES = 2000
_MAX_SOURCES = 1000
_MAX_OTHER_FILES = 100
_MAX_NAME_LENGTH = 64
_SMALL_BYTES = 1 << 20
_SNAPSHOT_BYTES = 16 << 20
_OUTPUT_BYTES = 1 << 30
# In a folder around the project with more entries, only those that the code names are linked.
_MAX_SIBLINGS = 100
OUTPUT_FOLDER = re.compile(r"checkpoint|ckpt|^out|result|^runs?$|logs?$|^save", re.IGNORECASE)
_PARENT_WORDS = {"..", "parent", "parents", "dirname", "pardir"}
_OUTPUT_FILE = re.compile(r"best|last|latest|final|checkpoint", re.IGNORECASE)
MODELS = (".pt", ".pth", ".ckpt", ".h5", ".keras", ".safetensors", ".onnx", ".model", ".cbm")


@dataclass(frozen=True)
class TrainerCode:
    """What is known of a trainer before it runs. Paths are real ones."""

    # Its scripts, modules and config files.
    files: frozenset[Path] = frozenset()
    # Every word in them and in its command, and those that seem to name a file that it writes.
    words: frozenset[str] = frozenset()
    outputs: frozenset[str] = frozenset()
    # Paths, as they stand in its code, that it seems to write and to read back.
    reloaded: frozenset[str] = frozenset()
    # The names of folders in which it writes or deletes.
    output_folders: frozenset[str] = frozenset()
    # Files and folders that it would resume from, which trials must not see.
    checkpoints: frozenset[Path] = frozenset()


@dataclass
class ProjectSnapshot:
    """The files of a project, sorted by how a trial gets them.

    Each path is the real one. `mirror_path` gives its place in `folder`, or in a trial's root.
    """

    folder: Path
    project: Path
    # The project's repository, or else the project.
    repo: Path
    code: TrainerCode
    # Parents first.
    folders: list[Path] = field(default_factory=list)
    copies: list[Path] = field(default_factory=list)
    # Files and folders that trials only link to.
    large: list[Path] = field(default_factory=list)
    # The project's own links, and what no overlay can show, each with its target.
    links: dict[Path, str] = field(default_factory=dict)
    # Virtual environments and the state folder, which trials may write to through their links.
    shared: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    # Of the large files: those that a trial without an overlay copies, as it will write them,
    outputs: set[Path] = field(default_factory=set)
    # and those that it might write.
    watched: list[Path] = field(default_factory=list)
    # Folders that the code names, and that are one link each.
    linked_folders: list[Path] = field(default_factory=list)


def mirror_path(root: Path, path: Path) -> Path:
    """Return the absolute `path` under `root`: /a/b becomes root/a/b."""
    return Path(f"{root}{path}")


def repository_of(project: Path) -> Path:
    """Return the top of the git repository that holds `project`, or else `project`."""
    candidates = (project, *project.parents[:-1])
    return next((folder for folder in candidates if os.path.lexists(folder / ".git")), project)


def take_snapshot(project: Path, code: TrainerCode, state: Path, folder: Path) -> ProjectSnapshot:
    """Copy the project's small files into `folder`, which must not exist, and list the rest."""
    snapshot = ProjectSnapshot(folder, project, repository_of(project), code)
    scanner = _Scanner(snapshot, state)
    scanner.visit(Path("/"))
    for path in snapshot.folders:
        mirror_path(folder, path).mkdir(parents=True)
    _copy_small_files(snapshot, scanner.files)
    for path in snapshot.large:
        if not scanner.outside_overlay.isdisjoint((path, *path.parents)):
            snapshot.links[path] = str(path)
    for path, target in snapshot.links.items():
        mirror_path(folder, path).symlink_to(target)
    # An overlay would show such a file as soon as someone made it in the project.
    named = sorted(word for word in code.words if word.endswith((*CONFIGS, *MODELS)))
    absent = (project / name for name in named if len(name) < _MAX_NAME_LENGTH)
    snapshot.hidden += [path for path in absent if not os.path.lexists(path)][:_MAX_OTHER_FILES]
    return snapshot


class _Scanner:
    """Decides which folders a trial gets as links. It lists only the start of a data folder."""

    def __init__(self, snapshot: ProjectSnapshot, state: Path) -> None:
        self.files: list[Path] = []
        # Expanded links and other users' folders, where an overlay could not keep a write.
        self.outside_overlay: set[Path] = set()
        self._expanded: set[Path] = set()
        self._output_entries_left = _MAX_OUTPUT_ENTRIES
        self._snapshot = snapshot
        code = snapshot.code.files
        self._source_folders = {snapshot.project, *(f.parent for f in code if f.suffix in SOURCES)}
        above = snapshot.repo.parent
        self._nearby = {above, above.parent, *(f.parent for f in code)}
        ends = {*self._source_folders, *(file.parent for file in code)}
        ends |= {f.parent for f in snapshot.code.checkpoints if f.parent == f.parent.resolve()}
        # The folders that lead to code or to a checkpoint.
        self._ancestors = {folder for end in ends for folder in (end, *end.parents)}
        self._state = {state / "trials", state / "code"} if state in self._ancestors else {state}
        self._state -= self._ancestors  # The project of a search that a trial starts lies there.
        self._entries_left = _MAX_ENTRIES

    def visit(self, folder: Path, *, is_deep: bool = False) -> None:
        is_deep = is_deep or folder in self._source_folders
        is_inside = is_deep or folder.is_relative_to(self._snapshot.repo)
        self._snapshot.folders.append(folder)
        entries = self._entries(folder)
        self._entries_left -= (
            min(len(entries), _MAX_DATA_FILES)
            if self._is_output(folder)
            else len(entries) * is_inside
        )
        for entry in entries:
            path = folder / entry.name
            if entry.name == "__pycache__":
                continue
            is_named = entry.name in self._snapshot.code.words
            if path in self._state:
                self._add_state(path)
            elif path in self._snapshot.code.checkpoints:
                self._hide(path)
            elif path in self._ancestors:
                is_beside = is_named and not self._snapshot.project.is_relative_to(path)
                if not (is_beside and folder in self._nearby and self._expand(path)):
                    self.visit(path, is_deep=is_deep)
            elif path in self._snapshot.code.files:
                self.files.append(path)
            elif is_inside:
                self._classify(entry, path, is_deep=is_deep or is_named)
            elif folder in self._nearby and is_named:
                uses_parents = bool(folder.name and _PARENT_WORDS & self._snapshot.code.words)
                self._classify(entry, path, is_deep=uses_parents or self._is_output(path))
            else:
                self._snapshot.large.append(path)

    def _add_state(self, path: Path) -> None:
        """Hide the state folder, as a link makes a cycle, or link it if globs skip its name."""
        self._snapshot.shared.append(path)
        if path.name.startswith("."):
            self._snapshot.links[path] = str(path)
        else:
            self._hide(path)

    def _hide(self, path: Path) -> None:
        is_beneath = not any(folder.is_symlink() for folder in path.parents)
        if is_beneath and path.is_relative_to(self._snapshot.repo):
            self._snapshot.hidden.append(path)

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        """Return the folder's entries that a trial will see, the likeliest to matter first."""
        words = self._snapshot.code.words
        entries = _listing(folder)
        is_whole = (
            folder.is_relative_to(self._snapshot.repo)
            or folder in self._expanded
            or (folder in self._nearby and len(entries) <= _MAX_SIBLINGS and folder.name)
            or (self._source_folders & {folder, *folder.parents} and len(entries) <= _MAX_SOURCES)
        )
        if not is_whole:
            needed = {path.name for path in (*self._ancestors, *self._snapshot.code.files)}
            entries = [entry for entry in entries if entry.name in words or entry.name in needed]
        if not entries:  # A folder may be open to pass through, and not to list.
            for below in self._ancestors:
                if below.parent == folder != below:
                    self.visit(below)
        ahead = {path.name for path in self._ancestors if path.parent == folder}
        return sorted(entries, key=lambda e: (e.name not in ahead, e.name not in words, e.name))

    def _classify(self, entry: os.DirEntry[str], path: Path, *, is_deep: bool) -> None:
        """Record an entry as a file to copy, a link, or a folder to expand."""
        snapshot = self._snapshot
        if entry.is_symlink():
            target = Path(os.path.realpath(path))
            is_within = target.is_relative_to(snapshot.repo) and path.is_relative_to(snapshot.repo)
            if not is_within and entry.name.endswith((*SOURCES, *CONFIGS)) and os.path.isfile(path):
                self.outside_overlay.add(path)
                self.files.append(path)
                return
            if not is_within and self._expand_outside_overlay(path):
                return
            snapshot.links[path] = (
                os.path.relpath(target, path.parent) if is_within else str(target)
            )
            if is_venv(path):
                snapshot.shared.append(target)
        elif entry.is_file():
            self.files.append(path)
        elif is_venv(path):
            snapshot.shared.append(path)
            snapshot.links[path] = str(path)
        elif not entry.is_dir():
            snapshot.links[path] = str(path)
        elif _is_another_users(entry):
            if not self._expand_outside_overlay(path):
                snapshot.links[path] = str(path)
        elif not (is_deep and self._expand(path)):
            snapshot.large.append(path)
            if self._is_wanted(path):
                snapshot.linked_folders.append(path)

    def _is_output(self, folder: Path) -> bool:
        name = folder.name
        return name in self._snapshot.code.output_folders or bool(OUTPUT_FOLDER.search(name))

    def _is_wanted(self, folder: Path) -> bool:
        is_named = folder.name in self._snapshot.code.words or self._is_output(folder)
        return is_named and not folder.name.startswith(".") and bool(folder.parent.name)

    def _expand(self, folder: Path) -> bool:
        """Make it a real folder of copies and links. Return False if it is too large."""
        is_worth_it = os.access(folder, os.R_OK | os.X_OK) and self._is_worth_expanding(folder)
        if is_worth_it:
            self._expanded.add(folder)
            self.visit(folder, is_deep=True)
        return is_worth_it

    def _expand_outside_overlay(self, folder: Path) -> bool:
        if not (os.path.isdir(folder) and self._is_wanted(folder)) or is_venv(folder):
            return False
        target = folder.resolve()
        ends = (self._snapshot.repo, folder.parent.resolve(), *self._state)
        if any(end.is_relative_to(target) for end in ends):  # It would hold itself.
            return False
        if is_expanded := self._expand(folder):
            self.outside_overlay.add(folder)
        else:
            self._snapshot.linked_folders.append(folder)
        return is_expanded

    def _is_worth_expanding(self, folder: Path) -> bool:
        if folder.name.startswith(".") or os.path.lexists(folder / OBJECTS):
            return False
        if self._is_output(folder):
            count = len(_listing(folder, max(self._output_entries_left, _MAX_DATA_FILES) + 1))
            if count <= _MAX_DATA_FILES and self._entries_left > 0:
                return True
            fits = count <= self._output_entries_left and folder.name in self._snapshot.code.words
            self._output_entries_left -= count * fits
            return fits
        if self._entries_left <= 0:
            return False
        pending, seen, data_files = [folder], 0, 0
        while pending and seen <= self._entries_left and data_files <= _MAX_DATA_FILES:
            for entry in _listing(pending.pop(), self._entries_left + 1):
                seen += 1
                if not entry.is_dir(follow_symlinks=False):
                    data_files += not entry.name.endswith((*SOURCES, ".yaml", ".yml"))
                elif entry.name != "__pycache__":
                    pending.append(Path(entry))
        return seen <= self._entries_left and data_files <= _MAX_DATA_FILES


def _listing(folder: Path, limit: int | None = None) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(islice(entries, limit))
    except OSError:
        return []


def is_venv(folder: Path) -> bool:
    """Return whether it is a venv or a conda environment, which trials share as it is."""
    return any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))


def _is_another_users(entry: os.DirEntry[str]) -> bool:
    """Return whether another user owns it. An overlay in a user namespace cannot add to it."""
    owner = entry.stat()
    return os.geteuid() != 0 and (owner.st_uid, owner.st_gid) != (os.geteuid(), os.getegid())


def _copy_small_files(snapshot: ProjectSnapshot, files: Collection[Path]) -> None:
    code = snapshot.code
    files_left = {True: _MAX_SOURCES, False: _MAX_OTHER_FILES}
    bytes_left = _SNAPSHOT_BYTES

    def priority(path: Path) -> tuple[bool, bool, int]:
        return path.name not in code.words, snapshot.project not in path.parents, len(path.parts)

    for path in sorted(files, key=priority):
        is_source = path.name.endswith((*SOURCES, ".yaml", ".yml"))
        if path in code.files or files_left[is_source] > 0:
            size = _size_of(path)
            fits = size <= min(_SMALL_BYTES, bytes_left)
            if (path in code.files or fits) and _copy(path, mirror_path(snapshot.folder, path)):
                snapshot.copies.append(path)
                files_left[is_source] -= 1
                bytes_left -= size if fits else 0
                continue
        snapshot.large.append(path)
        is_named = path.name in code.words or path.parent.name in code.output_folders
        if is_named or path.suffix in MODELS:
            snapshot.watched.append(path)
    bytes_left = _OUTPUT_BYTES
    for path in snapshot.watched:
        if _seems_an_output(path, code) and (size := _size_of(path)) <= bytes_left:
            snapshot.outputs.add(path)
            bytes_left -= size
    del snapshot.watched[_MAX_SOURCES:]


def _seems_an_output(path: Path, code: TrainerCode) -> bool:
    is_so_named = _OUTPUT_FILE.match(path.name) or OUTPUT_FOLDER.search(path.parent.name)
    is_mentioned = path.name in code.words and path.suffix not in CONFIGS
    return path.name in code.outputs or bool(is_so_named and is_mentioned)


def _size_of(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _copy(source: Path, target: Path) -> bool:
    """Copy a file. Return False if it has gone or may not be read."""
    try:
        shutil.copy2(source, target)
    except OSError as error:
        if is_disk_full(error):
            raise
        target.unlink(missing_ok=True)
        return False
    return True
