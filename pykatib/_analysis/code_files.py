"""Finds the files that a job's commands run and read, without running them.

What only shows at run time, such as a config file whose name is computed, Python trainers record
themselves: see `katib_controller.local.workspace.startup`.
"""

# Path.is_file and Path.is_dir raise for a word that is too long.
# ruff: noqa: PTH112, PTH113

import ast
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from katib_api.jobs.registry import pod_templates
from katib_api.models.kinds import Object
from katib_controller.local.workspace.snapshot import (
    SHELL_WORD,
    TrainerCode,
    is_venv,
    repository_of,
)
from katib_controller.local.workspace.startup.sitecustomize import CONFIGS, SOURCES
from pykatib._analysis.checkpoint_files import PathUses, checkpoints_in
from pykatib._packaging.embedding import ARCHIVE_VARIABLE, source_in
from pykatib._packaging.own_modules import INSTALL_FOLDERS, nodes_of

_MAX_CODE_BYTES = 64 << 20
_MAX_READ_BYTES = 1 << 20
_WORD = re.compile(r"[\w.+@-]+")
# What stands before the name of a file that a command writes, and beside it in Python.
_BEFORE_OUTPUT = re.compile(
    r"""(>|\bof=|\btee( -a)? |\b(cp|mv) \S+ |(^|\s)-o |(out|save|log)[\w-]*[= ])\s*["']?$"""
)
_BEFORE_REMOVED = re.compile(r"\b(rm|mv|mkdir|find) [^;&|\n]*$")
_BEFORE_LOG = re.compile(r"""(>>|-a |log[\w-]*[= ])\s*["']?$""")
_NOT_READING = {"-e", "-f", "-s", "mv", "rm", "touch", "echo"}
_WRITES = re.compile(r"""save|dump|write|\.to_|["'][wax][bt+]?["']|\bout(put|_)""", re.IGNORECASE)
_FILE_LITERAL = re.compile(r"""["']([\w./-]+\.\w+)["']""")
_LOGS = (".log", ".csv", ".db", ".sqlite", *SOURCES)
# A small file of such a kind, if a script names it, may hold its settings.
_SETTINGS = (".txt", ".args", ".flags", ".params", ".properties", ".xml")
_MAX_SETTINGS_BYTES = 64 << 10
_VARIABLE = re.compile(r"\$(\{[^}]*\}|\w+)")
_READS = re.compile(r"config|open|load|read", re.IGNORECASE)
_MANIFEST = re.compile(r"""\bkind["']?: *["']?Experiment\b""")


def containers_of(job: Object) -> list[Object]:
    """Return the init containers and containers of all the job's pod templates."""
    specs = [found.template["spec"] for found in pod_templates(job)]
    return [
        c for spec in specs for key in ("initContainers", "containers") for c in spec.get(key) or ()
    ]


def find_code(
    job: Object, values: Iterable[str], project: Path, modules: Iterable[Path]
) -> tuple[TrainerCode, set[Path]]:
    """Return the job's code, and the other files that its commands name.

    `values` are those that parameters may take, and `modules` are those that a function imports.
    """
    containers = containers_of(job)
    search = _CodeSearch(project)
    variables = [entry for container in containers for entry in container.get("env") or ()]
    paths = [entry.get("value") for entry in variables if entry["name"] == "PYTHONPATH"]
    for folders in filter(None, [*paths, os.environ.get("PYTHONPATH")]):
        search.import_folders += [project / folder for folder in folders.split(os.pathsep)]
    for container in containers:
        words = [*(container.get("command") or ()), *(container.get("args") or ())]
        search.read_command([str(word) for word in words])
    search.read_command(list(values))
    for entry in variables:
        value = str(entry.get("value"))
        search.words.update(_WORD.findall(value[:_MAX_READ_BYTES]))
        if entry["name"] == ARCHIVE_VARIABLE:
            archive = Path(value.replace("$$", "$"))
            # It is not compressed, so the texts of its pickle are there to read too.
            search.words.update(_WORD.findall(_read_start(archive) or ""))
            search.read_python(source_in(archive), project)
    for module in modules:
        search.add(module)
    generated = {f for f in search.files if f.name in search.outputs and f.suffix in CONFIGS}
    saved = search.uses.saved()
    checkpoints = frozenset(checkpoints_in(project, saved, search.uses.loaded(), search.words))
    files = frozenset(search.files - generated - checkpoints)
    settings = {path for path in search.settings if path.name not in search.outputs}
    written = {name for path in saved | search.changed for name in path.split("/")[:-1]}
    reloaded = frozenset(search.replaced & search.read)
    code = TrainerCode(
        files,
        frozenset(search.words),
        frozenset(search.outputs),
        reloaded,
        frozenset(written - {".."}),
        checkpoints,
    )
    return code, (search.named | generated | settings) - files - checkpoints


def files_run_by(command: list[str], project: Path) -> set[Path]:
    """Return the scripts, modules and config files that one command uses."""
    search = _CodeSearch(project)
    search.read_command(command)
    return search.files


class _CodeSearch:
    """Follows commands to scripts, and scripts to the modules and config files that they use."""

    def __init__(self, project: Path) -> None:
        self.files: set[Path] = set()
        self.named: set[Path] = set()
        self.words = {".git"}
        self.outputs: set[str] = set()
        self.replaced: set[str] = set()
        self.read: set[str] = set()
        # Paths that its shell commands write or delete.
        self.changed: set[str] = set()
        self.settings: set[Path] = set()
        self.uses = PathUses()
        self._repo = repository_of(project)
        # Where a relative path may start from.
        self._folders = [project]
        # Scripts often add these to sys.path, or the project is installed from them.
        above = [folder for folder in project.parents if folder.is_relative_to(self._repo)]
        self.import_folders = [f / sub for f in (project, *above) for sub in ("", "src")]

    def read_command(self, words: list[str]) -> None:
        self._read_shell(" ".join(words), self._folders[0])
        for before, word in zip(["", *words], words, strict=False):
            if before == "-c":
                self.read_python(word, self._folders[0])
            elif " " in word:
                self._add_named(word, self._folders[0])

    def add(self, path: Path) -> None:
        """Add a script, a module or a config file, with the files that it uses."""
        path = _resolved(path)
        if path in self.files or INSTALL_FOLDERS.intersection(path.parts):
            return
        text = _read_start(path)
        if text is None or path.stat().st_size > _MAX_CODE_BYTES:
            return
        if path.suffix in CONFIGS and _MANIFEST.search(text):
            return
        self.files.add(path)
        self.words.update(_WORD.findall(text))
        first_line = text.partition("\n")[0]
        if path.is_symlink():
            self.add(path.resolve())
        elif path.suffix == ".py" or (first_line.startswith("#!") and "python" in first_line):
            self.read_python(text, path.parent)
        elif path.suffix in CONFIGS:
            self.uses.settings.add_config(text, path.suffix)
        elif "\0" not in text:
            self._read_shell(re.sub(r"(?m)^\s*#.*", "", text), path.parent, is_script=True)

    def _read_shell(self, text: str, base: Path, *, is_script: bool = False) -> None:
        self.words.update(_WORD.findall(text))
        before = ""
        for found in SHELL_WORD.finditer(text):
            word = found[0]
            preceding = text[max(found.start() - 80, 0) : found.start()]
            # As in `--out x`, and in Hydra's `train.out=x`.
            if before.startswith("--") or preceding.endswith(f"{before}="):
                self.uses.settings.add_flag(before, word)
            if _BEFORE_REMOVED.search(preceding):
                self.changed.add(f"{word}/")
            if before == "cd" and os.path.isdir(self._folders[-1] / word):
                self._folders.append(self._folders[-1] / word)
            elif before == "-m":
                self._import(f"{word}.__main__", self._folders)
            elif _BEFORE_OUTPUT.search(preceding) and not word.endswith(SOURCES):
                self.outputs.add(word.rpartition("/")[2])
                self.changed.add(word)
                if not _BEFORE_LOG.search(preceding):
                    self.replaced.add(word)
                    self.uses.add_path(word, is_saved=True)
            else:
                if before not in _NOT_READING:
                    self.read.add(word)
                    self.uses.add_path(glob.escape(word), is_saved=False)
                    self._add_settings(word, base)
                if is_script and word.endswith(CONFIGS) and "$" in word.rpartition("/")[2]:
                    self._add_matching(_VARIABLE.sub("*", word))
                # As in "$(dirname "$0")/lib.sh" and $HERE/lib.sh.
                self._add_named(word, base, only_code=is_script)
                self._add_named(re.sub(r"^(\$[^/]*)?/", "", word), base, only_code=True)
            before = word

    def _add_matching(self, pattern: str) -> None:
        """Add each config file that a name with a shell variable in it may stand for."""
        folder, _, name = pattern.rpartition("/")
        if "*" not in folder and "**" not in name:
            for path in (self._folders[-1] / folder).glob(name):
                self.add(path)

    def _add_settings(self, word: str, base: Path) -> None:
        # argparse reads more arguments from @FILE.
        for path in (_resolved(folder / word.lstrip("@+")) for folder in (*self._folders, base)):
            is_text = word.endswith(_SETTINGS) and not word.startswith("/") and os.path.isfile(path)
            if is_text and path.stat().st_size <= _MAX_SETTINGS_BYTES:
                self.settings.add(path)

    def _add_named(self, word: str, base: Path, *, only_code: bool = False) -> None:
        for path in {_resolved(folder / word) for folder in (*self._folders, base)}:
            if not os.path.isfile(path) or _is_installed_program(path):
                continue
            is_inside = path.is_relative_to(self._repo)
            is_program = is_inside and not path.suffix and os.access(path, os.X_OK)
            if is_program or path.name.endswith((*SOURCES, *CONFIGS)):
                self.add(path)
            elif is_inside and not only_code:
                self.named.add(path)

    def read_python(self, text: str, base: Path) -> None:
        if not (nodes := nodes_of(text)):
            return
        self.uses.add_module(nodes)
        lines = text.split("\n")
        # The path is often in a variable, so any file name in such a module may be the one.
        if "save" in text and "load" in text:
            paths = {path for path in _FILE_LITERAL.findall(text) if not path.endswith(_LOGS)}
            self.replaced |= paths
            self.read |= paths
        is_package = os.path.isfile(base / "__init__.py")
        if not is_package and base not in self.import_folders:
            self.import_folders.append(base)
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._import(alias.name, [base, *self.import_folders, base.parent])
            elif isinstance(node, ast.ImportFrom):
                relative = [base, *base.parents][node.level - 1 : node.level]
                folders = relative or [base, *self.import_folders, base.parent]
                for alias in node.names:
                    self._import(f"{node.module or ''}.{alias.name}".lstrip("."), folders)
            elif isinstance(node, ast.Call):
                self._add_hydra_config(node, base)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._read_literal(node.value, "".join(lines[node.lineno - 1 : node.lineno]), base)

    def _add_hydra_config(self, call: ast.Call, base: Path) -> None:
        options = {k.arg: k.value.value for k in call.keywords if isinstance(k.value, ast.Constant)}
        if isinstance(name := options.get("config_name"), str):
            folder = str(options.get("config_path") or ".")
            self._add_named(f"{folder}/{name.removesuffix('.yaml')}.yaml", base, only_code=True)

    def _read_literal(self, text: str, line: str, base: Path) -> None:
        if "\n" in text or len(text) > 255:
            return
        if _WRITES.search(line):
            self.outputs.add(text.rpartition("/")[2])
        elif text.endswith(CONFIGS) and _READS.search(line):
            self._add_named(text, base, only_code=True)
        elif text.endswith(_SETTINGS):
            self._add_settings(text, base)

    def _import(self, name: str, folders: list[Path]) -> None:
        for folder in folders:
            if found := list(_modules(folder, name.split("."))):
                for path in found:
                    self.add(path)
                return


def _read_start(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_READ_BYTES).decode(errors="replace")
    except (OSError, ValueError):
        return None


def _modules(folder: Path, parts: list[str]) -> Iterator[Path]:
    """Yield the files that importing a dotted name from `folder` would run."""
    for part in parts:
        if os.path.isfile(package := folder / part / "__init__.py"):
            yield package
        elif os.path.isfile(module := folder / f"{part}.py"):
            yield module
            return
        folder /= part


def _is_installed_program(path: Path) -> bool:
    prefix = path.parent.parent
    is_system = prefix in map(Path, ("/", "/usr", "/usr/local"))
    return path.parent.name == "bin" and (is_system or is_venv(prefix))


def _resolved(path: Path) -> Path:
    """Resolve the folders of a path, but not its last part: a script may be a link."""
    with suppress(OSError, ValueError):
        return Path(os.path.realpath(path.parent), path.name)
    return path
