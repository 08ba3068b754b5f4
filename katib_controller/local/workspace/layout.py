"""Fills a trial's folder from a snapshot, and afterwards deletes what the trial did not write."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from katib_controller.local.workspace.snapshot import OUTPUT_FOLDER, ProjectSnapshot, mirror_path
from katib_controller.local.workspace.spare_roots import SpareRoots

FileStamp = tuple[int, int]

# Marks a root that is being filled.
UNFINISHED = ".unfinished"
# Marks a root that is filled and not yet pruned.
_BUILT = ".built"
# Tells an overlay to show nothing from below in a folder.
_OPAQUE = "user.overlay.opaque" if os.geteuid() else "trusted.overlay.opaque"
_MAX_OPAQUE_FILES = 20


def stamp_of(path: Path | str) -> FileStamp | None:
    """Return a file's size and time of change, which a copy keeps."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns


class Layout:
    """The folders, copies and links of each trial's root, but for what an overlay shows."""

    def __init__(self, snapshot: ProjectSnapshot, *, has_overlay: bool, spares: SpareRoots) -> None:
        def is_needed(path: Path) -> bool:
            return not (has_overlay and snapshot.repo in path.parents)

        self._snapshot = snapshot
        self._has_overlay = has_overlay
        self._spares = spares
        self._kind = ascii((str(snapshot.project), has_overlay))
        self._folders = [*filter(is_needed, snapshot.folders)]
        self._folders += [*reversed(snapshot.project.parents), snapshot.project] * has_overlay
        self._copies = [*filter(is_needed, snapshot.copies)]
        self._links = {
            **{path: str(path) for path in filter(is_needed, snapshot.large)},
            **{path: target for path, target in snapshot.links.items() if is_needed(path)},
        }
        self._watched = [p for p in snapshot.watched if is_needed(p) or p in snapshot.links]
        self._outputs = {p for p in snapshot.outputs if is_needed(p) or p in snapshot.links}
        self.linked_folders = [
            p for p in snapshot.linked_folders if is_needed(p) or p in snapshot.links
        ]
        self._opaque = _small_output_folders(snapshot) if has_overlay else []
        self._folders += [f for f in snapshot.folders if _is_in_any(f, self._opaque)]
        self._copies += [f for f in snapshot.copies if _is_in_any(f, self._opaque)]

    def build(self, root: Path) -> dict[Path, FileStamp | None]:
        """Fill `root` around what is there. Return the stamps of linked files that it may write."""
        built = root.with_suffix(_BUILT)
        is_new = not root.exists()
        if not is_new and built.exists() and built.read_text() == self._kind:
            self._refresh(root, built.stat().st_mtime_ns)
        else:
            # A mount marks the folder it writes to, and outputs are copied as they are now.
            is_standard = is_new and not (self._has_overlay or self._outputs)
            if is_standard and self._spares.move_to(root):
                root.with_suffix(UNFINISHED).unlink(missing_ok=True)
            else:
                self._fill(root)
                if is_standard:
                    self._spares.note_built(root)
            built.write_text(self._kind)
        return {path: stamp_of(path) for path in self._watched if path not in self._outputs}

    def _refresh(self, root: Path, built_ns: int) -> None:
        """Update the copies that an interrupted trial has neither written nor deleted."""
        for path in self._copies:
            source, copy = mirror_path(self._snapshot.folder, path), mirror_path(root, path)
            stamp = stamp_of(copy)
            if stamp and stamp[1] < built_ns and stamp != stamp_of(source):
                copy.unlink()
                _copy_unless_there(source, copy)

    def _fill(self, root: Path) -> None:
        unfinished = root.with_suffix(UNFINISHED)
        if unfinished.exists():  # A file that was half copied would pass for the trial's own.
            shutil.rmtree(root, ignore_errors=True)
        elif root.exists():
            self.prune(root)
        unfinished.touch()
        for path in self._folders:
            with suppress(FileExistsError, NotADirectoryError):
                mirror_path(root, path).mkdir()
        for path in self._opaque:
            with suppress(OSError):
                os.setxattr(mirror_path(root, path), _OPAQUE, b"y")
        for path in self._copies:
            _copy_unless_there(mirror_path(self._snapshot.folder, path), mirror_path(root, path))
        for path in self._outputs.copy():
            _copy_unless_there(path, mirror_path(root, path))
        for path, target in self._links.items():
            with suppress(FileExistsError, NotADirectoryError):
                os.symlink(target, f"{root}{path}")
        unfinished.unlink()

    def copy_from_now_on(self, path: Path) -> None:
        """Give later trials a copy of this file in place of a link."""
        self._outputs.add(path)

    def prune(self, root: Path) -> list[Path]:
        """Delete all that the trial did not write. Return the project's files that it replaced."""
        root.with_suffix(_BUILT).unlink(missing_ok=True)
        replaced: list[Path] = []
        if not self._spares.keep_if_untouched(root):
            self._prune(str(root), "", replaced)
        return replaced

    def _prune(self, root: str, folder: str, replaced: list[Path]) -> None:
        with suppress(OSError), os.scandir(root + folder) as listing:
            for entry in list(listing):
                real = f"{folder}/{entry.name}"
                with suppress(OSError):
                    if not entry.is_dir(follow_symlinks=False):
                        if self._is_unchanged(entry, real):
                            os.unlink(entry)
                        elif os.path.lexists(real):
                            replaced.append(Path(real))
                    elif entry.name == "__pycache__":
                        shutil.rmtree(entry)
                    else:
                        self._prune(root, real, replaced)
            os.rmdir(root + folder)

    def _is_unchanged(self, entry: os.DirEntry[str], real: str) -> bool:
        if entry.is_symlink():
            target = os.readlink(entry)
            return target in (real, self._links.get(Path(real))) or (
                os.path.realpath(target) == os.path.realpath(real)
            )
        found = entry.stat()
        if stat.S_ISCHR(found.st_mode):  # How an overlay marks a file as deleted.
            return True
        originals = map(stamp_of, (f"{self._snapshot.folder}{real}", real))
        return (found.st_size, found.st_mtime_ns) in originals


def _small_output_folders(snapshot: ProjectSnapshot) -> list[Path]:
    """Return the output folders to copy whole, as an overlay cannot rename a lower folder."""
    others = (*snapshot.large, *snapshot.links, *snapshot.hidden)
    mixed = {folder for path in others for folder in path.parents}
    return [
        folder
        for folder in snapshot.folders
        if folder.parent == snapshot.project
        and folder.name in snapshot.code.words
        and (OUTPUT_FOLDER.search(folder.name) or folder.name in snapshot.code.output_folders)
        and folder not in mixed
        and sum(folder in path.parents for path in (*snapshot.copies, *snapshot.folders))
        <= _MAX_OPAQUE_FILES
    ]


def _is_in_any(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _copy_unless_there(source: Path, target: Path) -> None:
    if not os.path.lexists(target):
        with suppress(FileNotFoundError, FileExistsError, NotADirectoryError):
            if not target.parent.exists():  # Under an overlay, only the layers below have it.
                target.parent.mkdir(parents=True)
            shutil.copy2(source, target)
