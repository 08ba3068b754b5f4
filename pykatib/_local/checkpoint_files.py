"""Finds the project's checkpoints that a trainer both saves and loads, without running it.

Every trial would resume from such a file, and so get the result of the run that left it.
"""

import ast
import glob
import os
import re
from collections.abc import Collection
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from katib_controller.cluster.local.workspace.snapshot import MODELS, OUTPUT_FOLDER
from katib_controller.cluster.local.workspace.startup.sitecustomize import SOURCES
from pykatib._local.path_spelling import ANY, Names, Speller, name_of

_SAVING = re.compile(r"save|dump|write|^to_", re.IGNORECASE)
# Libraries are told only a folder. They name the checkpoints in it, and find the latest themselves.
_GIVEN_A_FOLDER = re.compile(r"(Model)?Checkpoint(Manager)?|BackupAndRestore|\w*TrainingArguments")
_FOLDER_OPTION = re.compile(r"(output|save|work|backup|default_root)_dir|dirpath")
_NAMED_BY_A_LIBRARY = re.compile(
    r"(last_)?checkpoint([-_]\d+)?|ckpt-\d+\..+|last(-v\d+)?\.ckpt"
    r"|latest\.weights\.h5|training_metadata\.json"
)
_RESUMING = re.compile(r"resum|restore|la(te)?st_checkpoint|ckpt_path|load_state$", re.IGNORECASE)
_LOADING = re.compile(r"load|read|resume|restore|exists|is_?file|glob|fit", re.IGNORECASE)
_CHECKPOINT = re.compile(r"checkpoint|ckpt", re.IGNORECASE)
_CACHE = re.compile(r"cache|data|token|feature|embed|vocab|process|^(train|val|test)\.", re.I)
_WEIGHTS = (*MODELS, ".pkl", ".pickle", ".joblib")


class PathUses:
    """Collects the paths that code saves and loads, as patterns with * for what is unknown."""

    def __init__(self) -> None:
        self.speller = Speller()
        # Each path's expression, with the variables of its module.
        self._saved: list[tuple[ast.expr, Names]] = []
        self._loaded: list[tuple[ast.expr, Names]] = []

    def add_path(self, path: str, *, is_saved: bool) -> None:
        (self._saved if is_saved else self._loaded).append((ast.Constant(path), {}))

    def add_module(self, nodes: list[ast.AST]) -> None:
        names = self.speller.add_module(nodes)
        for node in nodes:
            if isinstance(node, ast.Call):
                self._add_call(node, names)

    def _add_call(self, call: ast.Call, names: Names) -> None:
        name = name_of(call.func)
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        arguments = [*call.args, *options.values()]
        texts = [a.value for a in arguments if isinstance(a, ast.Constant) and type(a.value) is str]
        if isinstance(call.func, ast.Attribute) and re.match("open|exists|is_|read_|write_", name):
            arguments.append(call.func.value)  # It may be a Path.
        folders = [value for key, value in options.items() if _FOLDER_OPTION.fullmatch(key or "")]
        folders += arguments if _GIVEN_A_FOLDER.fullmatch(name) else []
        self._saved.extend((folder, names) for folder in folders)
        if "save_last" in options:  # Lightning chooses this name itself.
            self.add_path(f"{ANY}/last.ckpt", is_saved=True)
        elif name == "open" or _SAVING.search(name) or _LOADING.search(name):
            has_mode = name == "open" and any(re.fullmatch("[wx][bt+]*", text) for text in texts)
            is_saved = has_mode or bool(_SAVING.search(name) and not _LOADING.search(name))
            (self._saved if is_saved else self._loaded).extend((a, names) for a in arguments)

    @cached_property
    def saved(self) -> set[str]:
        """To be read only when all the code has been added."""
        return self._patterns(self._saved)

    def checkpoints(self, project: Path, words: Collection[str]) -> set[Path]:
        """Return what the code, which has these words, would resume from in `project`."""
        resumes = any(map(_RESUMING.search, words))
        return self._named_by_code(project) | (self._latest(project, words) if resumes else set())

    def _latest(self, project: Path, words: Collection[str]) -> set[Path]:
        """Return libraries' checkpoints where the code saves, but not one that it asks for."""
        folders = {folder for path in self.saved for folder in (path, path.rpartition("/")[0])}
        return {
            Path(os.path.normpath(path))
            for folder in folders
            if folder and ANY not in folder
            for path in (project / folder).glob(ANY)
            if _NAMED_BY_A_LIBRARY.fullmatch(path.name)
            and not (path.name in words and path.name[-1].isdigit())
        }

    def _named_by_code(self, project: Path) -> set[Path]:
        saved, loaded = self.saved, self._patterns(self._loaded)
        found = set()
        for pattern in filter(_is_checkpoint, saved):
            for spelling in {pattern, pattern.removeprefix(f"{ANY}/")}:
                for path in glob.glob(spelling, root_dir=project):  # noqa: PTH207
                    # A guess at the folder or the name must not hide pretrained weights.
                    is_sure = ANY not in pattern or (
                        path not in loaded or Path(path).name.startswith(("last", "checkpoint"))
                    )
                    is_output = ANY not in spelling or any(
                        map(OUTPUT_FOLDER.search, path.split("/"))
                    )
                    if is_sure and is_output and _matches(path, loaded):
                        found.add(Path(os.path.normpath(project / path)))
        return {path for path in found if path.is_file()}

    def _patterns(self, uses: list[tuple[ast.expr, Names]]) -> set[str]:
        spellings = {text for node, names in uses for text in self.speller.spell(node, names)}
        patterns = (os.path.normpath(re.sub(r"\*+(/\*+(?=/))*", ANY, s)) for s in spellings)
        return {p for p in patterns if not p.startswith("/") and p.isprintable() and p.strip("*/.")}


def _matches(path: str, patterns: set[str]) -> bool:
    return any(fnmatch(path, p) or fnmatch(f"./{path}", p) for p in patterns)


def _is_checkpoint(pattern: str) -> bool:
    name = pattern.rpartition("/")[2]
    if name.endswith(SOURCES) or not name.strip(ANY):
        return False
    is_weights = name.endswith(_WEIGHTS) and ("model" in name or not _CACHE.search(pattern))
    return is_weights or bool(_CHECKPOINT.search(pattern))
