"""A function with all that it needs, as a zip archive that Python can import from."""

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
from pathlib import Path, PurePosixPath
from typing import Any

import cloudpickle.cloudpickle

from katib_api.models.job_fields import value_at
from pykatib import _in_trial
from pykatib._errors import BadInput
from pykatib._in_trial.main import FUNCTION, NOTES
from pykatib._packaging.embedding import SOURCE, VARIABLE
from pykatib._packaging.environment import set_by_this_program, set_in_the_script, variables_named
from pykatib._packaging.module_state import Change, changes_in
from pykatib._packaging.own_modules import is_compiled, own_modules
from pykatib._packaging.paths_used import as_assignments
from pykatib._packaging.pickling import luggage, pickled
from pykatib._packaging.script_paths import paths_beside_script

# For `python -c`. The folder of the metrics is one that even a read-only container can write to.
BOOT = f"""\
import base64, os, sys, tempfile, zlib
archive = os.environ.pop("{VARIABLE}")
if not archive.startswith("/"):
    folder = os.path.dirname(os.environ.get("KATIB_METRICS_FILE", "")) or None
    with tempfile.NamedTemporaryFile(suffix=".zip", dir=folder, delete=False) as file:
        file.write(zlib.decompress(base64.b64decode(archive)))
    archive = file.name
sys.path.insert(0, archive)
from _katib_trial.main import main
main(archive)
"""

# Linux starts no program with a variable of 128 KiB, and every Trial holds a copy.
_MOST_CHARACTERS = 120 * 1024
_NOT_WORTH_COMPRESSING = 64 << 20


class Parcel:
    """The function as it was when this was made."""

    def __init__(
        self, function: Callable[..., Any], kinds: Mapping[str, str], metrics: Sequence[str]
    ) -> None:
        self._function = function
        self._changes: list[Change] = []
        self._pickle([])
        compared: list[str] = []
        # A changed value may bring further modules along.
        while not set(imported := self._imported_modules()) <= set(compared):
            compared = imported
            self._changes = list(filter(self._must_travel, changes_in(compared)))
            if self._changes:
                self._pickle(compared)
        own = (pair for module in self._modules.values() for pair in module.assignments)
        read = variables_named(self._words, own)
        self._set_variables = set_by_this_program(read)
        self._variables = read | set_in_the_script()
        self._path = [str(Path(folder).absolute()) for folder in sys.path]
        self._beside_script = paths_beside_script()
        self._notes = {
            "kinds": dict(kinds),
            "metrics": list(metrics),
            "lines": self._pickled.lines,
            "paths": self._beside_script,
            "magic": importlib.util.MAGIC_NUMBER.hex(),
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        }
        sources = sorted((path, module.source) for path, module in self._modules.items())
        described = self._pickled.digest, sources, dict(kinds), list(metrics)
        whole = ascii((*described, *self._set_variables.items()))
        self.digest = hashlib.sha256(whole.encode()).hexdigest()[:32]

    @property
    def files(self) -> list[Path]:
        """The user's own modules that it imports."""
        return sorted(module.file for module in self._modules.values())

    def for_this_machine(self) -> bytes:
        """The user's modules stay where they are, beside their data."""
        texts = as_assignments(self._function, self._beside_script)
        source = "\n".join([*texts, *self._pickled.sources])
        return self._archive({SOURCE: source.encode()}, self._path, self._set_variables)

    def check_variables(self, container: Mapping[str, Any]) -> None:
        """Refuse a container for a cluster that lacks a variable which the function has here."""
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
        if len(self._pickled.content) > _NOT_WORTH_COMPRESSING:
            raise BadInput(self._why_too_large(len(self._pickled.content)))
        compiled = {_top(path) for path in self._modules if is_compiled(path)}
        portable = {p: m.source for p, m in self._modules.items() if _top(p) not in compiled}
        for modules in (portable, {}):
            text = base64.b64encode(zlib.compress(self._archive(modules, [], {}))).decode()
            if len(text) <= _MOST_CHARACTERS:
                if left := sorted({_top(path) for path in self._modules if path not in modules}):
                    message = "The image must have these, which are compiled or too large to send"
                    warnings.warn(f"{message}: {', '.join(left)}.", stacklevel=2)
                return text
        raise BadInput(self._why_too_large(len(text)))

    def _pickle(self, imported: list[str]) -> None:
        try:
            self._pickled = pickled(self._function, imported, self._changes)
        except Exception as error:  # An object's own __reduce__ may raise anything.
            raise BadInput(_why_not_pickled(self._function, error)) from error
        self._modules = own_modules(self._pickled.imports)
        self._words = self._pickled.words.union(*(m.words for m in self._modules.values()))

    def _imported_modules(self) -> list[str]:
        """Those that the function names come first, as they do in a trial."""
        return [module.name for module in self._modules.values() if sys.modules.get(module.name)]

    def _must_travel(self, change: Change) -> bool:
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
        runtime = [*Path(_in_trial.__file__).parent.glob("*.py")]
        runtime.append(Path(sys.modules["cloudpickle.cloudpickle"].__file__ or ""))
        files = {
            **own,
            **{f"_katib_trial/{file.name}": file.read_bytes() for file in runtime},
            NOTES: json.dumps({**self._notes, "path": path, "variables": variables}).encode(),
            FUNCTION: self._pickled.content,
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

    def _why_too_large(self, size: int) -> str:
        carried = luggage(self._function) | {c.name: c.value for c in self._changes}
        sizes = {name: _size_of(value) or 0 for name, value in carried.items()}
        largest = sorted((n for n in sizes if sizes[n] > 4096), key=sizes.__getitem__)[:-4:-1]
        named = ", ".join(f"{name} ({sizes[name] >> 10:,} KiB)" for name in largest)
        return (
            f"the function takes {size >> 10:,} KiB with all that it uses, and an Experiment on a "
            f"cluster can carry {_MOST_CHARACTERS >> 10}. {f'Largest: {named}. ' if named else ''}"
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
    culprits = [name for name, value in luggage(function).items() if _size_of(value) is None]
    return (
        f"the function uses {', '.join(culprits) or 'something'}, which cannot be sent to another "
        f"process ({error}). Create it inside the function."
    )
