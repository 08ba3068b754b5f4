"""The options of `katib run` that stand in for fields of the file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from katib_api.conversion import convert
from katib_api.files.documents import Document
from katib_api.models.job_fields import list_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.validation import PluginNames, check_object
from pykatib._errors import BadInput

_FLAGS = {"name": "--name", "warmStart": "--warm-start", "algorithm": "--algorithm"}


class Overrides(NamedTuple):
    name: str | None = None
    warm_start: Sequence[str] = ()
    algorithm: str | None = None

    def apply(self, documents: list[Document], plugins: PluginNames) -> list[Document]:
        """Return the file's valid documents with these fields. Raises BadInput."""
        if not documents or (self.name, self.algorithm, *self.warm_start) == (None, None):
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

    def _applied(self, obj: Object) -> Object:
        metadata, spec = dict(obj["metadata"]), dict(obj["spec"])
        if self.name is not None:
            metadata.pop("generateName", None)
            metadata["name"] = self.name
        if self.warm_start:
            names = dict.fromkeys([*list_at(spec, "warmStart", "experiments"), *self.warm_start])
            spec["warmStart"] = {**(spec.get("warmStart") or {}), "experiments": list(names)}
        if self.algorithm not in (None, spec["algorithm"]["algorithmName"]):
            spec["algorithm"] = {"algorithmName": self.algorithm}
        return {**obj, "metadata": metadata, "spec": spec}
