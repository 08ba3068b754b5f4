"""Keeps one pod's copy of a trial's folder in step with the store."""

import json
import os
import re
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from katib_api.files.listing import File, list_files, path_inside
from katib_api.jobs import pod_layout
from katib_artifacts.bucket import Gone, StoreError
from katib_artifacts.snapshots import FILES, Record, Snapshots, run_of, writer_name
from katib_artifacts.writes import as_user, open_file

_NEVER = Record((0, ""), None)


class ChangedMeanwhile(Exception):
    """The trainer has changed a file while it was being saved, so nothing was saved."""


class Mirror:
    def __init__(self, snapshots: Snapshots, volume: Path, run: int, pod_uid: str) -> None:
        self.folder = volume / pod_layout.SYNCED_FILES
        # The files that the last save had no right to read.
        self.unreadable: list[str] = []
        self._snapshots = snapshots
        self._run = run
        self._writer = writer_name(run, pod_uid)
        self._staging = volume / "staging"
        self._state = volume / "synced.json"
        # For each name, its version in the store and the file here, when the two last agreed.
        self._synced: dict[str, Record] = {}
        if self._state.exists():
            for name, (version, file) in json.loads(self._state.read_text()).items():
                self._synced[name] = Record(tuple(version), file and File(*file))
        # The uploads of a save that did not get to its end, with their keys.
        self._uploaded: dict[File, str] = {}

    def restore(self, parent: Snapshots | None) -> None:
        """Fill the folder from the store, where a trial with no files yet gets its parent's."""
        records = self._latest()
        if parent and not records:
            records = self._copy_from(parent)
        # This shows that we may write before any training is done, and shuts out earlier runs.
        self._snapshots.write(self._writer, records)
        self.folder.mkdir(exist_ok=True)
        self.pull()

    def pull(self) -> None:
        """Bring in what other pods have saved, all at once. What this pod has written stays."""
        newer = {
            name: record for name, record in self._latest().items() if self._is_news(name, record)
        }
        newer = self._untouched(newer)
        if not newer:
            return
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir()
        staged = {
            name: self._download(record, self._staging / str(number))
            for number, (name, record) in enumerate(newer.items())
            if record.file
        }
        # In the order of writing, and then the deletions, as a trainer does.
        for name, record in sorted(self._untouched(newer).items(), key=_write_order):
            # Another replica may have a folder of this file's name, or the reverse.
            with suppress(FileExistsError, IsADirectoryError, NotADirectoryError):
                file = self._put(name, staged.get(name), record.owner)
                self._synced[name] = Record(record.version, file)
        self._save_state()

    def files(self) -> dict[str, File]:
        return {file.name: file for file in list_files(self.folder, on_denied=lambda _: None)}

    def changes(self, files: dict[str, File]) -> set[str]:
        """Return the names under which the folder differs from the store."""
        names = files.keys() | self._synced.keys()
        return {name for name in names if files.get(name) != self._synced.get(name, _NEVER).file}

    def push(
        self,
        files: dict[str, File],
        names: Collection[str],
        *,
        if_unchanged: Collection[str] = (),
        partial: Collection[str] = (),
    ) -> None:
        """Save these names as they are in `files`, all or none.

        Those in `if_unchanged` are left out if they change meanwhile. Those in `partial` are saved
        only where they replace no whole file.
        """
        stored = self._latest()
        whole = {name for name, record in stored.items() if record.file and not record.is_partial}
        cut = set(partial) & files.keys() - whole
        uploads = self._upload([files[n] for n in {*names, *cut} if n in files], if_unchanged)
        deletions = {name: Record(_NEVER.version, None) for name in names if name not in files}
        before = self._latest()
        saved = {
            name: record._replace(
                version=(before.get(name, _NEVER).version[0] + 1, self._writer),
                is_partial=name in cut,
            )
            for name, record in (uploads | deletions).items()
        }
        if saved:
            self._snapshots.write(self._writer, before | saved)
            self._synced |= {name: record for name, record in saved.items() if name not in cut}
            self._save_state()
            self._uploaded.clear()
            # The save stands all the same, and most of what is left goes with the next one.
            with suppress(StoreError):
                self._delete_unused(before.values(), (before | saved).values())

    def _latest(self) -> dict[str, Record]:
        run, records = self._snapshots.latest()
        if run > self._run:
            raise StoreError("The trial runs again in another pod, so this one saves no more.")
        return records

    def _is_news(self, name: str, record: Record) -> bool:
        synced = self._synced.get(name, _NEVER)
        if not (record.file or synced.file):
            return False  # There is nothing to delete, and a link may lead to another file.
        would_replace_own = record.file and synced.file and synced.version[1] == self._writer
        return record.version > synced.version and not (record.is_partial or would_replace_own)

    def _untouched(self, records: dict[str, Record]) -> dict[str, Record]:
        """Return the records of the names that the trainer has not changed since they agreed."""
        changed = self.changes(self.files()) if records else ()
        return {name: record for name, record in records.items() if name not in changed}

    def _copy_from(self, parent: Snapshots) -> dict[str, Record]:
        run, records = parent.latest()
        if run < 0:
            raise StoreError(
                "The trial that this one continues has no files in the store. Put them back."
            )
        copies = {}
        for name, record in records.items():
            if record.file and not record.is_partial:
                # Replicas that do this at the same time agree on keys and versions.
                key = record.key and f"{FILES}{self._run}-parent/{record.key.rpartition('/')[2]}"
                if record.key and key:
                    self._snapshots.bucket.copy(parent.bucket, record.key, key)
                copies[name] = record._replace(version=(1, ""), key=key)
        return copies

    def _download(self, record: Record, path: Path) -> Path:
        file = record.file
        assert file
        if file.link is not None:
            with as_user(record.owner):
                path.symlink_to(file.link)
            return path
        with as_user(record.owner):
            path.touch(0o777 if file.is_executable else 0o666)
        with path.open("wb") as target:
            target.writelines(self._snapshots.bucket.read(record.key or ""))
        if path.stat().st_size != file.size:
            raise Gone(f"{file.name!r} has another size in the store than it was saved with.")
        # Trainers often take the newest checkpoint.
        with as_user(record.owner):
            os.utime(path, ns=(file.modified_ns, file.modified_ns))
        return path

    def _put(self, name: str, staged: Path | None, owner: int) -> File | None:
        """Move a download into place, or else delete that name with the folders that it empties."""
        path = path_inside(self.folder, name)
        if staged is None:
            path.unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()
            return None
        with as_user(owner):
            path.parent.mkdir(parents=True, exist_ok=True)
        link = os.readlink(staged) if staged.is_symlink() else None  # noqa: PTH115
        file = File.of(name, staged.lstat(), link)
        staged.replace(path)
        return file

    def _upload(self, files: list[File], if_unchanged: Collection[str]) -> dict[str, Record]:
        records, opened, self.unreadable = {}, {}, []
        with ExitStack() as stack:
            # All are opened first, so that they can still be read when the trainer replaces them.
            for file in files:
                try:
                    if file.link is None:
                        opened[file] = stack.enter_context(open_file(self.folder / file.name))
                    else:
                        records[file.name] = Record(_NEVER.version, file)
                except PermissionError:
                    self.unreadable.append(file.name)
                except FileNotFoundError as error:
                    raise ChangedMeanwhile from error
            for file, descriptor in opened.items():
                if key := self._upload_one(file, descriptor):
                    owner = os.fstat(descriptor).st_uid
                    records[file.name] = Record(_NEVER.version, file, key, owner)
                elif file.name not in if_unchanged:
                    raise ChangedMeanwhile
        return records

    def _upload_one(self, file: File, descriptor: int) -> str | None:
        """Upload a file and return its key, or None if it is no longer as it was listed."""

        def is_unchanged() -> bool:
            return File.of(file.name, os.fstat(descriptor)) == file

        if file not in self._uploaded and is_unchanged():
            label = re.sub(r"[^\w.-]", "_", file.name, flags=re.ASCII)[-100:]
            key = f"{FILES}{self._writer}/{time.time_ns()}-{label}"
            try:
                with open(descriptor, "rb", closefd=False) as content:
                    self._snapshots.bucket.write(key, content, file.size)
            except StoreError:
                if is_unchanged():
                    raise
            if is_unchanged():
                self._uploaded[file] = key
        return self._uploaded.get(file)

    def _delete_unused(self, before: Iterable[Record], after: Iterable[Record]) -> None:
        """Delete what no record names, except what another replica may be about to."""
        replaced, used = {record.key for record in before}, {record.key for record in after}
        for key in self._snapshots.bucket.keys(FILES).keys() - used:
            is_own = key.startswith(f"{FILES}{self._writer}/")
            if is_own or key in replaced or run_of(key) < self._run:
                self._snapshots.bucket.delete(key)

    def _save_state(self) -> None:
        draft = self._state.with_suffix(".draft")
        draft.write_text(json.dumps({name: record[:2] for name, record in self._synced.items()}))
        draft.replace(self._state)


def _write_order(item: tuple[str, Record]) -> float:
    return item[1].file.modified_ns if item[1].file else float("inf")
