"""Refuses an import if a trial that is forked after it could differ from a fresh process.

An import may leave nothing but memory behind, and may not depend on which trial it is in. CUDA
falls under the first rule: to initialise it or to count its devices opens /dev/nvidiactl.
"""

import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from katib_controller.local.forking.generators import Generators
from katib_controller.local.forking.protocol import is_per_trial

_OUR_PACKAGES = tuple(f"{Path(__file__).parents[3]}/{name}" for name in ("pykatib/", "katib_"))
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"
# pyarrow's allocator starts it, and does without it after a fork.
_HARMLESS_THREAD = b"jemalloc_bg_thd"
_EXITING = 0x4
# Modules that keep a path in the working folder in one variable, which each trial sets anew.
FOLDER_VARIABLES = {
    "multiprocessing.process": "ORIGINAL_DIR",
    "rich": "_IMPORT_CWD",
    "torch._dynamo.config": "debug_dir_root",
}
# The others ask for it, but keep nothing that matters.
_MAY_ASK_FOR_FOLDER = (*FOLDER_VARIABLES, "inspect", "tempfile", "torch._inductor.config")
_PATH_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir", "sqlite3.connect")


def is_installed(file: str) -> bool:
    """Return whether a module's file is a library's, as against the user's own."""
    in_folder = "/site-packages/" in file or "/dist-packages/" in file
    return in_folder or file.startswith((_STANDARD_LIBRARY, *_OUR_PACKAGES))


class ImportGuard:
    """Runs import statements, and calls `refuse` with the reason if one is not safe."""

    def __init__(
        self, archive: str, generators: Generators, refuse: Callable[[str], NoReturn]
    ) -> None:
        self._archive = archive
        self._generators = generators
        self._refuse = refuse
        self._is_watching = False
        self._temporary: list[str] = []
        self._resources = set(_shared_resources())
        sys.addaudithook(self._on_event)

    def run(self, statement: str, *, is_lazy: bool) -> None:
        known = len(sys.modules)
        try:
            with self._generators.watching(self._refuse, is_lazy=is_lazy), self._watching():
                exec(statement, {})
        except BaseException as error:
            self._refuse(f"it raises {type(error).__name__}")
        if len(sys.modules) != known:
            self._check_what_is_left()

    def _check_what_is_left(self) -> None:
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            self._refuse("it starts a process")
        if left := sorted(set(_shared_resources()) - self._resources):
            self._refuse(f"it keeps {left[0]} open")
        if kept := [*filter(os.path.lexists, self._temporary)]:
            self._refuse(f"it keeps {kept[0]}")
        if _has_other_threads():
            # A pool with fork handlers, such as OpenBLAS's, stops now and starts again when needed.
            if not (child := os.fork()):
                os._exit(0)
            os.waitpid(child, 0)
            if _has_other_threads():
                self._refuse("it starts a thread")

    @contextmanager
    def _watching(self) -> Iterator[None]:
        environ: Any = type(os.environ)
        plain_getcwd, plain_getitem = os.getcwd, environ.__getitem__

        def getcwd() -> str:
            if self._is_watching and not _is_called_by(sys._getframe(1), _MAY_ASK_FOR_FOLDER):
                self._refuse("it reads the working folder")
            return plain_getcwd()

        def getitem(variables: Any, name: Any) -> Any:
            if self._is_watching and isinstance(name, str) and is_per_trial(name):
                self._refuse(f"it reads {name}")
            return plain_getitem(variables, name)

        os.getcwd, environ.__getitem__, self._is_watching = getcwd, getitem, True
        try:
            yield
        finally:
            os.getcwd, environ.__getitem__, self._is_watching = plain_getcwd, plain_getitem, False

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_watching:
            return
        if event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
            self._temporary.append(arguments[0])
        elif event == "os.chdir":
            self._refuse("it changes the working folder")
        elif event == "import" and arguments[1]:  # A compiled module.
            self._check_module(arguments[1])
        elif event in _PATH_EVENTS and isinstance(arguments[0], str | bytes | os.PathLike):
            path = os.fsdecode(arguments[0])
            if not path.startswith(("/", "<", ":memory:")):
                self._refuse(f"it uses {path} in the working folder")
            if event == "open" and path.endswith((".py", ".pyc")):
                self._check_module(path.removeprefix((sys.pycache_prefix or "").rstrip("/")))

    def _check_module(self, file: str) -> None:
        if not is_installed(file) and not file.startswith(self._archive):
            self._refuse(f"it imports {file}, which is not installed")


def _is_called_by(frame: FrameType | None, modules: tuple[str, ...]) -> bool:
    """Return whether one of these modules made a call, directly or through `os.path`."""
    while frame and frame.f_globals.get("__name__") == os.path.__name__:
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in modules


def _shared_resources() -> Iterator[str]:
    """Yield the open files and the shared memory, all of which forked trials would share."""
    for descriptor in [*Path("/proc/self/fd").iterdir()]:
        with suppress(FileNotFoundError):  # The listing's own.
            yield f"{descriptor.readlink()} (descriptor {descriptor.name})"
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        _, rights, *_, name = line.split(maxsplit=5)
        if rights[1] == "w" and rights[3] == "s":
            yield f"{name} (shared memory)"


def _has_other_threads() -> bool:
    count = 0
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # It has just ended.
            name, _, fields = (thread / "stat").read_bytes().rpartition(b")")
            is_exiting = int(fields.split()[6]) & _EXITING
            count += not (is_exiting or name.endswith(_HARMLESS_THREAD))
    return count > 1
