"""Finds the project's checkpoints that a trainer both saves and loads, without running it.

Every trial would resume from such a file, and so get the result of the run that left it.
"""

import ast
import glob
import os
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path

from katib_controller.local.workspace.snapshot import MODELS, OUTPUT_FOLDER
from katib_controller.local.workspace.startup.sitecustomize import PREPARED_DATA, SOURCES
from pykatib._analysis.path_patterns import PathResolver, name_of, text_of
from pykatib._analysis.trainer_settings import ANY, TrainerSettings

_SAVING = re.compile(r"save|dump|write.|.write|^to_", re.IGNORECASE)
# Libraries are told only a folder. They name the checkpoints in it, and find the latest themselves.
_TAKES_A_FOLDER = re.compile(
    r"ModelCheckpoint|CheckpointManager|BackupAndRestore|\w*TrainingArguments"
)
_FOLDER_OPTION = re.compile(r"(output|save|work|backup|default_root)_dir|dirpath")
_NAMED_BY_A_LIBRARY = re.compile(
    r"(last_)?checkpoint([-_]\d+)?|ckpt-\d+\..+|last(-v\d+)?\.ckpt"
    r"|latest\.weights\.h5|training_metadata\.json"
)
_RESUMING = re.compile(r"resum|restore|la(te)?st_checkpoint|ckpt_path|load_state$", re.IGNORECASE)
_LOADING = re.compile(r"load|read|resume|restore|exists|is_?file|glob|fit", re.IGNORECASE)
_CHECKPOINT = re.compile(r"checkpoint|ckpt", re.IGNORECASE)
_CACHE = re.compile("|".join([*PREPARED_DATA, "vocab", r"^(train|val|test)\."]), re.I)
_WEIGHTS = (*MODELS, ".pkl", ".pickle", ".joblib")

_Use = tuple[ast.expr, PathResolver]


class PathUses:
    """Collects the paths that code saves and loads, as patterns with * for what is unknown."""

    def __init__(self) -> None:
        self.settings = TrainerSettings()
        self._saved: list[_Use] = []
        self._loaded: list[_Use] = []

    def add_path(self, path: str, *, is_saved: bool) -> None:
        use = ast.Constant(path), PathResolver([], self.settings)
        (self._saved if is_saved else self._loaded).append(use)

    def add_module(self, nodes: list[ast.AST]) -> None:
        resolver = PathResolver(nodes, self.settings)
        for node in nodes:
            if isinstance(node, ast.Call):
                self._add_call(node, resolver)
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values, strict=True):
                    self.settings.add((text_of(key),), text_of(value))

    def _add_call(self, call: ast.Call, resolver: PathResolver) -> None:
        name = name_of(call.func)
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        arguments = [*call.args, *options.values()]
        texts = list(filter(None, map(text_of, arguments)))
        if isinstance(call.func, ast.Attribute) and re.match("open|exists|is_|read_|write_", name):
            arguments.append(call.func.value)  # It may be a Path.
        folders = [value for key, value in options.items() if _FOLDER_OPTION.fullmatch(key or "")]
        folders += arguments if _TAKES_A_FOLDER.fullmatch(name) else []
        self._saved.extend((folder, resolver) for folder in folders)
        if name in ("add_argument", "option") and "default" in options:
            for flag in texts:
                self.settings.add_default(flag, options["default"])
        elif "save_last" in options:  # Lightning chooses this name itself.
            self.add_path(f"{ANY}/last.ckpt", is_saved=True)
        elif name == "open" or _SAVING.search(name) or _LOADING.search(name):
            has_mode = name == "open" and any(re.fullmatch("[wx][bt+]*", text) for text in texts)
            is_saved = has_mode or bool(_SAVING.search(name) and not _LOADING.search(name))
            (self._saved if is_saved else self._loaded).extend((a, resolver) for a in arguments)

    def saved(self) -> set[str]:
        return _patterns(self._saved)

    def loaded(self) -> set[str]:
        return _patterns(self._loaded)


def checkpoints_in(
    project: Path, saved: set[str], loaded: set[str], words: Collection[str]
) -> set[Path]:
    """Return the checkpoints that code with these path patterns and words would resume from."""
    found = set(_named_by_code(project, saved, loaded))
    if any(map(_RESUMING.search, words)):
        found.update(_named_by_libraries(project, saved, loaded, words))
    return {Path(os.path.normpath(project / path)) for path in found}


def _named_by_code(project: Path, saved: set[str], loaded: set[str]) -> Iterator[str]:
    for pattern in filter(_is_checkpoint, saved):
        for variant in {pattern, pattern.removeprefix(f"{ANY}/")}:
            for path in glob.glob(variant, root_dir=project):  # noqa: PTH207
                # A guess at the folder or the name must not hide pretrained weights.
                is_sure = ANY not in pattern or (
                    path not in loaded or Path(path).name.startswith(("last", "checkpoint"))
                )
                is_output = ANY not in variant or any(map(OUTPUT_FOLDER.search, path.split("/")))
                if is_sure and is_output and _matches(path, loaded) and (project / path).is_file():
                    yield path


def _named_by_libraries(
    project: Path, saved: set[str], loaded: set[str], words: Collection[str]
) -> Iterator[str]:
    """Yield the checkpoints that libraries left where the code saves, unless it names them."""
    # TensorFlow is given the start of a name, as in `out/ckpt`.
    folders = {path.removesuffix("/ckpt") for path in saved if ANY not in path}
    for folder in folders:
        for path in glob.glob(f"{glob.escape(folder)}/*", root_dir=project):  # noqa: PTH207
            if not _NAMED_BY_A_LIBRARY.fullmatch(name := Path(path).name):
                continue
            is_loaded = any(
                f"{p}/".startswith(f"{path}/") or path.startswith(f"{p}.") for p in loaded
            )
            if not (is_loaded or (name in words and name[-1].isdigit())):
                yield path


def _patterns(uses: list[_Use]) -> set[str]:
    resolved = {text for node, resolver in uses for text in resolver.resolve(node)}
    patterns = (os.path.normpath(re.sub(r"\*+(/\*+(?=/))*", ANY, s)) for s in resolved)
    return {p for p in patterns if not p.startswith("/") and p.isprintable() and p.strip("*/.")}


def _matches(path: str, patterns: set[str]) -> bool:
    return any(fnmatch(path, p) or fnmatch(f"./{path}", p) for p in patterns)


def _is_checkpoint(pattern: str) -> bool:
    name = pattern.rpartition("/")[2]
    if name.endswith(SOURCES) or not name.strip(ANY):
        return False
    is_weights = name.endswith(_WEIGHTS) and ("model" in name or not _CACHE.search(pattern))
    return is_weights or bool(_CHECKPOINT.search(pattern))
