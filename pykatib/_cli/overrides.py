"""The options of `katib run` that stand in for fields of the file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from katib_api.conversion import convert
from katib_api.files.documents import Document
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.validation import PluginNames, check_object
from pykatib._client.imports import imports_of, is_path, unused_name
from pykatib._errors import BadInput

_FLAGS = {
    "name": "--name",
    "warmStart": "--warm-start",
    "algorithm": "--algorithm",
    "earlyStopping": "--early-stopping",
    "objective": "--noisy",
}


class Overrides(NamedTuple):
    name: str | None = None
    warm_start: Sequence[str] = ()
    algorithm: str | None = None
    early_stopping: str | None = None
    noisy: bool = False

    def apply(self, documents: list[Document], plugins: PluginNames) -> list[Document]:
        """Return the file's valid documents with these fields. Raises BadInput."""
        if not documents or self == Overrides():
            return documents
        document, *others = documents
        if others or document.content["kind"] != EXPERIMENT.name:
            flags = ", ".join(_FLAGS.values())
            raise BadInput(f"{flags} need a file with one Experiment. Edit the file instead.")
        content = self._applied(convert(document.content).content or document.content)
        if errors := check_object(content, plugins).errors:
            lines = (
                f"{flag}: {error}" if (flag := _FLAGS.get(str(error.path[1]))) else str(error)
                for error in errors
            )
            raise BadInput("\n".join(lines))
        return [replace(document, content=content)]

    @property
    def files(self) -> dict[str, Path]:
        """The CSV files among the warm start's sources, by the names of their imports."""
        files: dict[str, Path] = {}
        for path in map(Path, dict.fromkeys(filter(is_path, self.warm_start))):
            files[unused_name(path.name or "file", files)] = path.expanduser()
        return files

    def _warm_start(self, obj: Object) -> Object:
        given = (word for word in self.warm_start if not is_path(word))
        names = dict.fromkeys([*list_at(obj, "spec", "warmStart", "experiments"), *given])
        entries = {name: {"name": name} for name in self.files}
        entries |= {entry.name: entry.to_json() for entry in imports_of(obj)}
        lists = {"experiments": list(names), "imports": list(entries.values())}
        return {key: listed for key, listed in lists.items() if listed}

    def _applied(self, obj: Object) -> Object:
        metadata, spec = dict(obj["metadata"]), dict(obj["spec"])
        if self.name is not None:
            metadata.pop("generateName", None)
            metadata["name"] = self.name
        if self.warm_start:
            spec["warmStart"] = self._warm_start(obj)
        if self.algorithm not in (None, spec["algorithm"]["algorithmName"]):
            spec["algorithm"] = {"algorithmName": self.algorithm}
        if self.early_stopping not in (None, value_at(spec, "earlyStopping", "algorithmName")):
            spec["earlyStopping"] = {"algorithmName": self.early_stopping}
        if self.noisy:
            spec["objective"] = {**spec["objective"], "noisy": True}
        return {**obj, "metadata": metadata, "spec": spec}
