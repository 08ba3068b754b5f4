"""Keeps a Python trainer's files its own. Python imports this at its start, in any environment.

- Before a write through a link, the link is replaced by the trial's own file or folder.
- Modules are imported from the run's snapshot, also by way of the project's real path.
- The code and config files that are read are noted, so that a change to them is found later.
- A trial fails if it reads back a shared file that another trial has overwritten.
- It fails too if it saves over a checkpoint that it has loaded from the project.

It must run under old versions of Python, and cost a one-line trainer next to nothing.
"""

from __future__ import annotations

import _thread
import builtins
import io
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Lines of NAME=VALUE, in which a name may repeat.
SETTINGS = "KATIB_WORKSPACE"
SOURCES = (".py", ".sh", ".bash", ".r", ".R", ".jl", ".lua", ".js", ".rb", ".pl")
CONFIGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet", ".env")
# In the Experiment's code folder: who has written each shared file, and how files were used.
WRITERS, USES = "writers", "uses"
READ, SHARED_OUTPUT, OWN_OUTPUT = "r", "w", "o"
# In the path of a file that is saved and loaded, and yet is no checkpoint.
PREPARED_DATA = ("cache", "data", "process", "token", "embed", "feature")
SHARING_FIX = "Use a relative path and no workingDir, or a path in $KATIB_TRIAL_DIR."

_WRITING = os.O_WRONLY | os.O_RDWR
# Files that processes share on purpose.
_CACHES = ("/.", "/__pycache__/", "/site-packages/", "/torchinductor_")
_CHECKPOINTS = (".pt", ".pth", ".pth.tar", ".ckpt", ".keras")
_NOT_KEPT = ("/dev/", "/proc/", "/sys/")
# A write is noted when it begins, so one that began this much before ours may have ended after it.
_LONGEST_WRITE_SECONDS = 30
# A larger one is taken for a data set, and is not copied.
_LARGEST_DATABASE_BYTES = 256 << 20


def writers_of(notes: str, real: str) -> str:
    """Return the file that lists the trials which have written a shared file."""
    import hashlib

    return f"{notes}/{WRITERS}/{hashlib.sha256(os.fsencode(real)).hexdigest()[:32]}"


def _is_under(path: str, folders: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def _append(path: str, line: str) -> None:
    with open(path, "ab", buffering=0) as file:
        file.write(os.fsencode(f"{line}\n"))


def _fingerprint(path: str) -> str:
    """Return a checksum of a file's two ends, or a dash if it is empty or absent."""
    import zlib

    if not os.path.isfile(path) or not (size := os.path.getsize(path)):
        return "-"
    with open(path, "rb") as file:
        start = file.read(1 << 20)
        file.seek(max(size - (1 << 20), len(start)))
        return f"{size}-{zlib.crc32(start + file.read())}"


def _replace_link(link: str, *, keeps_content: bool) -> None:
    """Replace a link by a copy of its file, or by a folder of links to its folder's entries."""
    import shutil

    target = os.path.realpath(link)
    draft = f"{link}.{os.getpid()}-{_thread.get_ident()}"
    if os.path.isdir(target):
        os.mkdir(draft)
        for name in os.listdir(target):
            os.symlink(f"{target}/{name}", f"{draft}/{name}")
    elif keeps_content:
        shutil.copy2(target, draft)
    else:
        os.close(os.open(draft, os.O_CREAT | os.O_WRONLY, os.stat(target).st_mode & 0o777))
    os.unlink(link)
    os.rename(draft, link)


class _Workspace:
    def __init__(self, settings: dict[str, list[str]]) -> None:
        self._project = settings["project"][0]
        self._snapshot = settings["snapshot"][0]
        self._notes = settings["notes"][0]
        self._trial = settings["trial"][0]
        self._root = settings["root"][0]
        self._fault = settings["fault"][0]
        self._since = float(settings["since"][0])
        self._mirrored = settings.get("mirrored", [])
        self._shared = settings.get("shared", [])
        self._edited = settings.get("edited", [])
        self._written: dict[str, float] = {}
        self._written_names: set[str] = set()
        # The project's checkpoints that it has read, by their paths in its root.
        self._loaded: set[str] = set()
        self._noted: set[str] = set()
        self._busy: set[int] = set()
        self._knows_torch = False

    def install(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "os.rename": self._on_rename,
            "os.mkdir": lambda path, _, folder: self._on_entry(path, folder, is_new=True),
            "os.remove": self._on_entry,
            "os.rmdir": self._on_entry,
            "os.link": lambda _, path, __, folder: self._on_entry(path, folder, is_new=True),
            "os.symlink": lambda _, path, folder: self._on_entry(path, folder, is_new=True),
            "os.truncate": lambda path, _: self._on_open(path, None, os.O_RDWR),
            "sqlite3.connect": self._on_database,
            "os.chdir": self._on_entering,
            "shutil.rmtree": self._on_entering,
        }

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and not isinstance(arguments[0], int):
                self._handle(handlers[event], *arguments)

        if self._mirrored:
            sys.path_hooks.insert(0, self._finder)
            for folder in [f for f in sys.path_importer_cache if self._mirror_of(f)]:
                del sys.path_importer_cache[folder]
        if self._edited:
            builtins.open = io.open = self._open_unedited(io.open)
        sys.addaudithook(on_event)

    def _handle(self, handler: Callable[..., None], *arguments: Any) -> None:
        thread = _thread.get_ident()
        if thread not in self._busy:
            self._busy.add(thread)
            try:
                handler(*arguments)
            except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError, TypeError):
                pass  # The call itself will say so.
            finally:
                self._busy.discard(thread)

    def _mirror_of(self, path: str) -> str | None:
        real = os.path.realpath(path)
        if "/site-packages" in real:
            return None
        is_the_users = _is_under(real, self._mirrored) and not _is_under(real, self._shared)
        return self._root + real if is_the_users and os.path.exists(self._root + real) else None

    def _finder(self, folder: str) -> Any:
        mirror = self._mirror_of(folder)
        for hook in sys.path_hooks if mirror else ():
            try:
                if mirror and hook != self._finder:
                    return hook(mirror)
            except ImportError:
                continue
        raise ImportError

    def _open_unedited(self, plain_open: Any) -> Any:
        def open_file(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
            is_read = isinstance(file, (str, os.PathLike)) and not set(mode) & set("wax+")
            if is_read and self._is_edited(real := os.path.realpath(file)):
                file = self._snapshot + real
            return plain_open(file, mode, *arguments, **options)

        return open_file

    def _is_edited(self, real: str) -> bool:
        return real in self._edited and not os.path.exists(writers_of(self._notes, real))

    def _on_open(self, file: Any, _: object, flags: int) -> None:
        path = os.fsdecode(file)
        if not self._knows_torch:
            self._watch_torch()
        if flags & _WRITING:
            self._check_has_not_resumed(path)
            real = self._own(path, is_whole=not flags & os.O_EXCL, keeps=not flags & os.O_TRUNC)
            if not flags & os.O_EXCL:  # Temporary files, which no two trials can have.
                self._on_write(real, replaces=bool(flags & os.O_TRUNC))
            return
        folder, name = os.path.split(path)
        if name in self._written_names:
            self._check_is_ours(os.path.realpath(path))
        if name.endswith(_CHECKPOINTS):
            self._on_loading(os.path.abspath(path))
        if name.endswith(".pyc") and folder.endswith("__pycache__"):
            path = os.path.join(os.path.dirname(folder), f"{name.partition('.')[0]}.py")
        if path.endswith((*SOURCES, *CONFIGS)) and "/site-packages/" not in path:
            self._on_reading_code(os.path.abspath(path))

    def _on_loading(self, path: str) -> None:
        if not _is_under(path, [self._root]):
            return
        real = path[len(self._root) :]
        inside = os.path.relpath(real, self._project).lower()
        is_data = any(word in inside for word in PREPARED_DATA)
        if not is_data and os.path.getmtime(path) == os.path.getmtime(real):
            self._loaded.add(path)

    def _check_has_not_resumed(self, path: str) -> None:
        """Those that reading the code can find are hidden, so that it does not come to this."""
        if self._loaded and (whole := os.path.abspath(path)) in self._loaded:
            self._fail(
                f"it has loaded the project's {whole[len(self._root) :]} and now saves over it, "
                "so it has resumed from an earlier run. Move that file away, or load a copy under "
                "another name."
            )

    def _on_reading_code(self, path: str) -> None:
        real = path[len(self._root) :] if _is_under(path, [self._root]) else path
        if self._is_edited(path):
            self._fail(f"{path} was edited during the run. Undo that, or use a relative path.")
        frozen = self._snapshot + real
        if os.path.exists(frozen) and os.path.getmtime(frozen) == os.path.getmtime(path):
            self._note(READ, real)

    def _on_database(self, database: Any) -> None:
        """SQLite opens its file itself, and does not say whether it will write."""
        path, _, options = os.fsdecode(database).partition("?")
        path = path[len("file:") :] if path.startswith("file:") else path
        if not path or path == ":memory:" or "mode=ro" in options or "immutable=1" in options:
            return
        if not os.path.exists(path) or os.path.getsize(path) <= _LARGEST_DATABASE_BYTES:
            self._own(path, is_whole=True)

    def _on_rename(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._on_entry(source, source_folder)
        if target_folder < 0:
            self._check_has_not_resumed(os.fsdecode(target))
            self._on_write(self._own(os.fsdecode(target), is_whole=False), replaces=True)

    def _on_entry(self, path: Any, folder: int, is_new: bool = False) -> None:
        if folder < 0 and not (is_new and os.path.lexists(path)):
            self._own(os.fsdecode(path), is_whole=False)

    def _on_entering(self, path: Any, folder: int | None = None) -> None:
        if folder is None:
            self._own(os.fsdecode(path), is_whole=True)

    def _watch_torch(self) -> None:
        """torch.save writes from C++, which raises no event."""
        module: Any = sys.modules.get("torch.serialization")
        if plain_writer := getattr(module, "_open_zipfile_writer", None):
            self._knows_torch = True

            def writer(file: Any, *arguments: Any, **options: Any) -> Any:
                if isinstance(file, (str, os.PathLike)):
                    self._handle(self._on_open, file, None, os.O_WRONLY | os.O_TRUNC)
                return plain_writer(file, *arguments, **options)

            module._open_zipfile_writer = writer

    def _own(self, path: str, *, is_whole: bool, keeps: bool = True) -> str:
        """Replace the links that lead `path` out of the trial's folder. Return its real path."""
        *folders, last = os.path.join(os.getcwd(), path).rstrip("/").split("/")
        place = "/"
        for name in (*folders, last) if is_whole else folders:
            place = os.path.normpath(os.path.join(place, name))
            if os.path.islink(place) and _is_under(place, [self._root]):
                self._own_link(place, keeps)
            if os.path.islink(place):
                place = os.path.realpath(place)
        return place if is_whole else os.path.join(place, last)

    def _own_link(self, link: str, keeps: bool) -> None:
        import fcntl

        step = os.path.join(os.path.dirname(link), os.readlink(link))
        target = os.path.realpath(link)
        if _is_under(target, [self._trial, *self._shared]):
            return
        if _is_under(os.path.normpath(step), [self._root]):
            self._own(step, is_whole=True, keeps=keeps)
        elif os.path.isdir(target) or os.path.isfile(target):
            with open(f"{self._root}.lock", "wb") as lock:  # Replicas may want the same link.
                fcntl.flock(lock, fcntl.LOCK_EX)
                if os.path.islink(link):
                    _replace_link(link, keeps_content=keeps)

    def _on_write(self, real: str, *, replaces: bool) -> None:
        if _is_under(real, [self._trial]):
            return
        if os.path.exists(self._snapshot + real):
            self._note(SHARED_OUTPUT, real)
        inside = real[len(self._project) :] if _is_under(real, [self._project]) else real
        is_cache = real.endswith(".lock") or any(part in inside for part in _CACHES)
        if is_cache or real.startswith(_NOT_KEPT):
            return
        if not replaces:
            open(writers_of(self._notes, real), "ab").close()
            return
        self._written[real] = now = time.time()
        self._written_names.add(os.path.basename(real))
        name = os.path.basename(self._trial)
        _append(writers_of(self._notes, real), f"{now} {name} {_fingerprint(real)}")

    def _check_is_ours(self, real: str) -> None:
        if real not in self._written:
            return
        since = max(self._since, self._written[real] - _LONGEST_WRITE_SECONDS)
        with open(writers_of(self._notes, real), "rb") as file:
            writes = [os.fsdecode(line).split() for line in file if line.endswith(b"\n")]
        recent = [write for write in writes if float(write[0]) >= since]
        others = [name for _, name, _ in recent if name != os.path.basename(self._trial)]
        replaced = {fingerprint for _, _, fingerprint in recent} - {"-"}
        # Trials that all write the same, such as a cache of their data, do each other no harm.
        if others and replaced != {_fingerprint(real)}:
            self._fail(
                f"trial {others[-1]} has also written {real}, so this one may be reading its "
                f"file. {SHARING_FIX}"
            )

    def _note(self, use: str, real: str) -> None:
        if use + real not in self._noted:
            self._noted.add(use + real)
            _append(f"{self._notes}/{USES}", use + real)

    def _fail(self, reason: str) -> None:
        """End at once, since an exception could be caught. The file fails the whole container."""
        _append(self._fault, reason)
        os._exit(1)


def _start() -> None:
    settings: dict[str, list[str]] = {}
    for line in os.environ.get(SETTINGS, "").split("\n"):
        name, _, value = line.partition("=")
        settings.setdefault(name, []).append(value)
    # The environment may have a sitecustomize of its own.
    ours = sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
        if "trial" in settings:
            _Workspace(settings).install()


if __name__ == "sitecustomize":
    _start()
