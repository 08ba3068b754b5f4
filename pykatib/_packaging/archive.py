"""Packs a function with all that it needs into a zip archive that Python can import from."""

import base64
import hashlib
import importlib.util
import io
import json
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import cloudpickle.cloudpickle

from katib_api.models import literals
from katib_api.models.job_fields import value_at
from katib_controller.local.forking.protocol import PRELOAD_FILE, Preload
from pykatib import _in_trial
from pykatib._errors import BadInput
from pykatib._in_trial.main import METADATA_FILE, PICKLE_FILE
from pykatib._packaging.captured_variables import captured_variables
from pykatib._packaging.embedding import ARCHIVE_VARIABLE, SOURCE
from pykatib._packaging.environment import set_by_this_program, set_in_the_script, variables_read
from pykatib._packaging.first_imports import first_imports, sets_environment
from pykatib._packaging.module_state import Change, changes_in
from pykatib._packaging.own_modules import own_modules
from pykatib._packaging.path_variables import path_assignments, paths_beside_script
from pykatib._packaging.pickling import pickle_function

# For `python -c`. It unpacks beside the metrics file, where even a read-only container can write.
# It is part of stored trial templates, so a search could not resume with another text.
BOOTSTRAP = f"""\
import base64, os, sys, tempfile, zlib
archive = os.environ.pop("{ARCHIVE_VARIABLE}")
if not archive.startswith("/"):
    folder = os.path.dirname(os.environ.get("KATIB_METRICS_FILE", "")) or None
    with tempfile.NamedTemporaryFile(suffix=".zip", dir=folder, delete=False) as file:
        file.write(zlib.decompress(base64.b64decode(archive)))
    archive = file.name
sys.path.insert(0, archive)
from _katib_trial.main import main
main(archive)
"""

# What `BOOTSTRAP` and the loading of any function import.
_OUR_IMPORTS = (
    "import base64, tempfile, encodings.cp437, _katib_trial.main, _katib_trial.cloudpickle",
    "from pykatib import callbacks, report, trial_dir",
)

# Linux starts no program with a variable of 128 KiB, and every Trial holds a copy.
_MAX_CHARACTERS = 120 * 1024
_NOT_WORTH_COMPRESSING = 64 << 20


class PackedFunction:
    """A function, pickled as it is at construction, with the user's modules and their state.

    `digest` identifies it. It covers the user's code and data but none of pykatib's, so a search
    resumes after an upgrade. `code_digest` leaves out all that comes from the space.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        kinds: Mapping[str, str],
        metrics: Sequence[str],
        layout: literals.Layout = (),
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self._function = partial(function, **defaults) if defaults else function
        self._changes: list[Change] = []
        self._pickle([])
        compared: list[str] = []
        # A changed value may bring further modules along.
        while not set(imported := self._imported_modules()) <= set(compared):
            compared = imported
            self._changes = list(filter(self._should_send, changes_in(compared)))
            if self._changes:
                self._pickle(compared)
        own = (pair for module in self._modules.values() for pair in module.assignments)
        read = variables_read(self._words, own)
        self._set_variables = set_by_this_program(read)
        self._variables = read | set_in_the_script()
        self._path = [str(Path(folder).absolute()) for folder in sys.path]
        self._preload = self._find_preload()
        self._beside_script = paths_beside_script()
        self._metadata = {
            "kinds": dict(kinds),
            "layout": list(layout),
            "metrics": list(metrics),
            "lines": self._pickled.lines,
            "paths": self._beside_script,
            "magic": importlib.util.MAGIC_NUMBER.hex(),
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        }
        sources = sorted((path, module.source) for path, module in self._modules.items())
        described = self._pickled.digest, sources, dict(kinds), list(metrics)
        constants = [entry for entry in layout if entry[1] is not None]
        whole = ascii((*described, *self._set_variables.items(), *sorted(constants, key=ascii)))
        self.digest = hashlib.sha256(whole.encode()).hexdigest()[:32]
        bare = pickle_function(function, compared, self._changes) if defaults else self._pickled
        code = ascii((bare.digest, sources, *self._set_variables.items()))
        self.code_digest = hashlib.sha256(code.encode()).hexdigest()[:32]

    @property
    def files(self) -> list[Path]:
        """The files of the user's own modules that the function imports."""
        return sorted(module.file for module in self._modules.values())

    def for_this_machine(self) -> bytes:
        """Return an archive that imports the user's modules where they are, beside their data."""
        texts = path_assignments(self._function, self._beside_script)
        source = "\n".join([*texts, *self._pickled.sources])
        own = {SOURCE: source.encode(), PRELOAD_FILE: json.dumps(self._preload._asdict()).encode()}
        return self._archive(own, self._path, self._set_variables)

    def check_variables(self, container: Mapping[str, Any]) -> None:
        """Raise BadInput if a cluster's container lacks a variable that the function has here."""
        given = {value_at(entry, "name") for entry in container.get("env") or ()}
        # They are not sent unasked, as whoever may read the Experiment would see a token.
        lacking = [name for name in self._variables if name not in given]
        if lacking and not container.get("envFrom"):
            raise BadInput(
                f"the function may depend on the environment's {', '.join(lacking)}, which a trial "
                f'on a cluster would not get. Pass env={{"{lacking[0]}": ...}}, or for a secret '
                "add a secretKeyRef to the container in Experiment.build(...).manifest. If trials "
                "are to do without, remove it from os.environ."
            )

    def for_an_image(self) -> str:
        """Return the archive as base64 text, with the user's modules in it if they fit."""
        if len(self._pickled.content) > _NOT_WORTH_COMPRESSING:
            raise BadInput(self._why_too_large(len(self._pickled.content)))
        compiled = {_top(path) for path in self._modules if not path.endswith(".py")}
        portable = {p: m.source for p, m in self._modules.items() if _top(p) not in compiled}
        for modules in (portable, {}):
            text = base64.b64encode(zlib.compress(self._archive(modules, [], {}))).decode()
            if len(text) <= _MAX_CHARACTERS:
                if left := sorted({_top(path) for path in self._modules if path not in modules}):
                    message = "The image must have these, which are compiled or too large to send"
                    warnings.warn(f"{message}: {', '.join(left)}.", stacklevel=2)
                return text
        raise BadInput(self._why_too_large(len(text)))

    def _pickle(self, imported: list[str]) -> None:
        try:
            self._pickled = pickle_function(self._function, imported, self._changes)
        except Exception as error:  # An object's own __reduce__ may raise anything.
            raise BadInput(_why_not_pickled(self._function, error)) from error
        self._modules = own_modules(self._pickled.imports)
        self._words = self._pickled.words.union(*(m.words for m in self._modules.values()))

    def _find_preload(self) -> Preload:
        modules = self._modules.values()
        imports = first_imports(self._function, self._pickled.named, modules)
        sources = [*map(str.encode, self._pickled.sources), *(each.source for each in modules)]
        is_setting = any(map(sets_environment, sources))
        return Preload(self._path, self._set_variables, [*_OUR_IMPORTS, *imports], is_setting)

    def _imported_modules(self) -> list[str]:
        """Return the names of the user's loaded modules, in the order that a trial imports them."""
        return [module.name for module in self._modules.values() if sys.modules.get(module.name)]

    def _should_send(self, change: Change) -> bool:
        """Return whether a change can be pickled. Raise BadInput if it cannot, but is used."""
        if _size_of(change.value) is not None:
            return True
        if change.is_repeatable and change.path[1][1] in self._words:
            raise BadInput(
                f"{change.name} has been set since its module was imported, to something that "
                "cannot be sent to another process. Set it inside the function."
            )
        return False

    def _archive(
        self, own: Mapping[str, bytes], path: list[str], variables: Mapping[str, str]
    ) -> bytes:
        package = Path(_in_trial.__file__).parent
        found = package.glob("**/*.py" if self._may_use_callbacks() else "*.py")
        runtime = {file.relative_to(package).as_posix(): file for file in found}
        for module in (sys.modules["cloudpickle.cloudpickle"], literals):
            file = Path(module.__file__ or "")
            runtime[file.name] = file
        metadata = {**self._metadata, "path": path, "variables": variables}
        files = {
            **own,
            **{f"_katib_trial/{name}": file.read_bytes() for name, file in runtime.items()},
            METADATA_FILE: json.dumps(metadata).encode(),
            PICKLE_FILE: self._pickled.content,
        }
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            # A package with no __init__.py is found only if its folder has an entry.
            folders = {str(parent) for name in files for parent in PurePosixPath(name).parents}
            for folder in sorted(folders - {"."}):
                archive.mkdir(folder)
            for name, data in files.items():
                archive.writestr(name, data)
        return content.getvalue()

    def _may_use_callbacks(self) -> bool:
        """Return whether to send `pykatib.callbacks`, which takes room from the function."""
        sources = (module.source for module in self._modules.values())
        return b"callbacks" in b"".join([self._pickled.content, *sources])

    def _why_too_large(self, size: int) -> str:
        captured = captured_variables(self._function) | {c.name: c.value for c in self._changes}
        sizes = {name: _size_of(value) or 0 for name, value in captured.items()}
        largest = sorted((n for n in sizes if sizes[n] > 4096), key=sizes.__getitem__)[:-4:-1]
        named = ", ".join(f"{name} ({sizes[name] >> 10:,} KiB)" for name in largest)
        return (
            f"the function takes {size >> 10:,} KiB with all that it uses, and an Experiment on a "
            f"cluster can carry {_MAX_CHARACTERS >> 10}. {f'Largest: {named}. ' if named else ''}"
            "Load data inside the function, from the image, a volume or a bucket."
        )


def _top(path: str) -> str:
    return path.partition("/")[0].partition(".")[0]


def _size_of(value: Any) -> int | None:
    try:
        return len(cloudpickle.dumps(value))
    except Exception:
        return None


def _why_not_pickled(function: Callable[..., Any], error: Exception) -> str:
    captured = captured_variables(function)
    culprits = [name for name, value in captured.items() if _size_of(value) is None]
    return (
        f"the function uses {', '.join(culprits) or 'something'}, which cannot be sent to another "
        f"process ({error}). Create it inside the function."
    )
