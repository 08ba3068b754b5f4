"""Isolates a Python trainer's files from other trials'. Python imports it at start-up.

- Before a write through a link, the link is replaced by the trial's own file or folder.
- Modules are imported from the run's snapshot, also by way of the project's real path.
- The code and config files that are read are recorded, so that a change to them is found later.
- A trial fails if it reads back a shared file that another trial has overwritten.
- It fails too if it saves over a checkpoint that it has loaded from the project.

It must be one file, run in any environment and under old versions of Python, and cost a one-line
trainer next to nothing.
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

# The environment variable with the settings: lines of NAME=VALUE, in which a name may repeat.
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
_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")
# A write is recorded at its start, so one that began this long before ours may end after it.
_MAX_WRITE_SECONDS = 30
# A larger one is taken for a data set, and is not copied.
_MAX_DATABASE_BYTES = 256 << 20


def writers_of(records: str, real: str) -> str:
    """Return the file that lists the trials which have written a shared file."""
    import hashlib

    return f"{records}/{WRITERS}/{hashlib.sha256(os.fsencode(real)).hexdigest()[:32]}"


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
    temporary = f"{link}.{os.getpid()}-{_thread.get_ident()}"
    if os.path.isdir(target):
        os.mkdir(temporary)
        for name in os.listdir(target):
            os.symlink(f"{target}/{name}", f"{temporary}/{name}")
    elif keeps_content:
        shutil.copy2(target, temporary)
    else:
        os.close(os.open(temporary, os.O_CREAT | os.O_WRONLY, os.stat(target).st_mode & 0o777))
    os.unlink(link)
    os.rename(temporary, link)


class _FileHooks:
    """Audit hooks and import hooks that follow the trainer's use of files."""

    def __init__(self, settings: dict[str, list[str]]) -> None:
        self._project = settings["project"][0]
        self._snapshot = settings["snapshot"][0]
        self._records = settings["records"][0]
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
        self._recorded: set[str] = set()
        self._busy: set[int] = set()
        self._has_patched_torch = False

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
            # A forked trial has hundreds of libraries' folders there, which are slow to resolve.
            standard = os.path.dirname(os.__file__)
            for folder in list(sys.path_importer_cache):
                is_library = "/site-packages" in folder or _is_under(folder, [standard])
                if not is_library and self._mirror_of(folder):
                    del sys.path_importer_cache[folder]
        if self._edited:
            builtins.open = io.open = self._open_unedited(io.open)
        sys.addaudithook(on_event)

    def _handle(self, handler: Callable[..., None], *arguments: Any) -> None:
        """Call a handler, unless the event comes from a handler's own use of files."""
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
        """Return an `open` that reads from the snapshot any file that was edited during the run."""

        def open_file(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
            is_read = isinstance(file, (str, os.PathLike)) and not set(mode) & set("wax+")
            if is_read and self._is_edited(real := os.path.realpath(file)):
                file = self._snapshot + real
            return plain_open(file, mode, *arguments, **options)

        return open_file

    def _is_edited(self, real: str) -> bool:
        return real in self._edited and not os.path.exists(writers_of(self._records, real))

    def _on_open(self, file: Any, _: object, flags: int) -> None:
        path = os.fsdecode(file)
        if not self._has_patched_torch:
            self._patch_torch()
        if flags & _WRITING:
            self._check_has_not_resumed(path)
            real = self._detach(
                path, with_last=not flags & os.O_EXCL, copies=not flags & os.O_TRUNC
            )
            if not flags & os.O_EXCL:  # Temporary files, which no two trials can have.
                self._on_write(real, replaces=bool(flags & os.O_TRUNC))
            return
        folder, name = os.path.split(path)
        if name in self._written_names:
            self._check_not_overwritten(os.path.realpath(path))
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
        """Fail the trial if it loads and saves a project's checkpoint that was not hidden."""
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
        copy = self._snapshot + real
        if os.path.exists(copy) and os.path.getmtime(copy) == os.path.getmtime(path):
            self._record_use(READ, real)

    def _on_database(self, database: Any) -> None:
        """Treat a connection as a write, since SQLite opens its file itself and does not say."""
        path, _, options = os.fsdecode(database).partition("?")
        path = path[len("file:") :] if path.startswith("file:") else path
        if not path or path == ":memory:" or "mode=ro" in options or "immutable=1" in options:
            return
        if not os.path.exists(path) or os.path.getsize(path) <= _MAX_DATABASE_BYTES:
            self._detach(path, with_last=True)

    def _on_rename(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._on_entry(source, source_folder)
        if target_folder < 0:
            self._check_has_not_resumed(os.fsdecode(target))
            self._on_write(self._detach(os.fsdecode(target), with_last=False), replaces=True)

    def _on_entry(self, path: Any, folder: int, is_new: bool = False) -> None:
        if folder < 0 and not (is_new and os.path.lexists(path)):
            self._detach(os.fsdecode(path), with_last=False)

    def _on_entering(self, path: Any, folder: int | None = None) -> None:
        if folder is None:
            self._detach(os.fsdecode(path), with_last=True)

    def _patch_torch(self) -> None:
        """Wrap torch.save's writer, which writes from C++ and so raises no audit event."""
        module: Any = sys.modules.get("torch.serialization")
        if plain_writer := getattr(module, "_open_zipfile_writer", None):
            self._has_patched_torch = True

            def writer(file: Any, *arguments: Any, **options: Any) -> Any:
                if isinstance(file, (str, os.PathLike)):
                    self._handle(self._on_open, file, None, os.O_WRONLY | os.O_TRUNC)
                return plain_writer(file, *arguments, **options)

            module._open_zipfile_writer = writer

    def _detach(self, path: str, *, with_last: bool, copies: bool = True) -> str:
        """Replace the links that lead `path` out of the trial's folder. Return its real path."""
        *folders, last = os.path.join(os.getcwd(), path).rstrip("/").split("/")
        current = "/"
        for name in (*folders, last) if with_last else folders:
            current = os.path.normpath(os.path.join(current, name))
            if os.path.islink(current) and _is_under(current, [self._root]):
                self._detach_link(current, copies)
            if os.path.islink(current):
                current = os.path.realpath(current)
        return current if with_last else os.path.join(current, last)

    def _detach_link(self, link: str, copies: bool) -> None:
        import fcntl

        step = os.path.join(os.path.dirname(link), os.readlink(link))
        target = os.path.realpath(link)
        if _is_under(target, [self._trial, *self._shared]):
            return
        if _is_under(os.path.normpath(step), [self._root]):
            self._detach(step, with_last=True, copies=copies)
        elif os.path.isdir(target) or os.path.isfile(target):
            with open(f"{self._root}.lock", "wb") as lock:  # Replicas may want the same link.
                fcntl.flock(lock, fcntl.LOCK_EX)
                if os.path.islink(link):
                    _replace_link(link, keeps_content=copies)

    def _on_write(self, real: str, *, replaces: bool) -> None:
        if _is_under(real, [self._trial]):
            return
        if os.path.exists(self._snapshot + real):
            self._record_use(SHARED_OUTPUT, real)
        inside = real[len(self._project) :] if _is_under(real, [self._project]) else real
        is_cache = real.endswith(".lock") or any(part in inside for part in _CACHES)
        if is_cache or real.startswith(_SYSTEM_FOLDERS):
            return
        if not replaces:
            open(writers_of(self._records, real), "ab").close()
            return
        self._written[real] = now = time.time()
        self._written_names.add(os.path.basename(real))
        name = os.path.basename(self._trial)
        _append(writers_of(self._records, real), f"{now} {name} {_fingerprint(real)}")

    def _check_not_overwritten(self, real: str) -> None:
        """Fail the trial if another trial has overwritten a shared file that this one wrote."""
        if real not in self._written:
            return
        since = max(self._since, self._written[real] - _MAX_WRITE_SECONDS)
        with open(writers_of(self._records, real), "rb") as file:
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

    def _record_use(self, use: str, real: str) -> None:
        if use + real not in self._recorded:
            self._recorded.add(use + real)
            _append(f"{self._records}/{USES}", use + real)

    def _fail(self, reason: str) -> None:
        """Exit at once, since an exception could be caught. The fault file fails the container."""
        _append(self._fault, reason)
        os._exit(1)


def install_hooks() -> None:
    """Follow this process's use of files, if its environment says that it is a trial's."""
    settings: dict[str, list[str]] = {}
    for line in os.environ.get(SETTINGS, "").split("\n"):
        name, _, value = line.partition("=")
        settings.setdefault(name, []).append(value)
    if "trial" in settings:
        _FileHooks(settings).install()


def _start() -> None:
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
        install_hooks()


if __name__ == "sitecustomize":
    _start()
