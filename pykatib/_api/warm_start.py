"""What `warm_start=` takes: names, Runs, Optuna studies, DataFrames and the paths of CSV files."""

import hashlib
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from katib_api.kube.interface import Key
from katib_api.kube.objects import uid_of
from katib_api.models.experiment import ExperimentSpec
from katib_api.models.job_fields import list_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.names import child_name
from katib_api.prior_trials.columns import UnusableTable
from katib_api.prior_trials.experiments import from_experiment, list_trials
from katib_api.prior_trials.optuna_study import from_study
from katib_api.prior_trials.selection import PriorTrials
from katib_api.prior_trials.tables import MAX_ROWS, Table, from_table, too_many_rows
from pykatib._api.blocking import call
from pykatib._api.run import Run, path_of
from pykatib._client import imports
from pykatib._client.client import Client
from pykatib._client.imports import Reader, Tables
from pykatib._client.target import Target
from pykatib._errors import BadInput

# Also an optuna.Study or a pandas.DataFrame, neither of which need be installed.
Source = str | os.PathLike[str] | Run | Any


class WarmStart:
    """A search's sources. Those from elsewhere are read at each start, for the space as it is."""

    def __init__(self, given: Source | Sequence[Source] | None = None) -> None:
        self._runs: dict[str, Run] = {}
        self._readers: dict[str, Reader] = {}
        listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
        self._names = [str(each) for each in listed if _is_name(each)]
        for each in (each for each in listed if not _is_name(each)):
            name, reader = _import_of(each)
            name = imports.unused_name(name, [*self._names, *self._readers])
            self._readers[name] = reader
            if isinstance(each, Run):
                self._runs[name] = each

    @classmethod
    def of_readers(cls, readers: Mapping[str, Reader]) -> "WarmStart":
        """Make one for the imports that a manifest already lists."""
        warm_start = cls()
        warm_start._readers |= readers
        return warm_start

    def field(self, own_name: str | None = None) -> Object:
        """Return `spec.warmStart`, with a Run as a name until `resolve` knows better."""
        named = [name for name, run in self._runs.items() if name == run.name != own_name]
        lists = {
            "experiments": [*self._names, *named],
            "imports": [{"name": name} for name in self._readers if name not in named],
        }
        return {key: listed for key, listed in lists.items() if listed}

    def resolve(self, manifest: Object, target: Target | None) -> tuple[Object, Tables]:
        """Return the manifest for a target, and the tables to store once the Experiment is there.

        A Run that is kept elsewhere becomes an import, as does any if the target is unknown.
        """
        names = list_at(manifest, "spec", "warmStart", "experiments")
        if foreign := [
            n for n, run in self._runs.items() if n in names and not _is_in(run, target)
        ]:
            listed = list_at(manifest, "spec", "warmStart", "imports")
            field = {
                "experiments": [name for name in names if name not in foreign],
                "imports": [*listed, *({"name": name} for name in foreign)],
            }
            manifest = {**manifest, "spec": {**manifest["spec"], "warmStart": field}}
        tables, problems = imports.read_imports(manifest, self._readers)
        for problem in problems:
            warnings.warn(f"warm_start: {problem}", stacklevel=2)
        return imports.with_config_map_names(manifest, dict.fromkeys(tables)), tables

    def as_documents(self, manifest: Object) -> list[Object]:
        """Return a ConfigMap for each import and then the manifest, as a file holds them."""
        manifest, tables = self.resolve(manifest, None)
        metadata = manifest["metadata"]
        stem = (metadata.get("name") or metadata["generateName"]).rstrip("-")
        names = {
            name: child_name(stem, f"trials-{hashlib.sha256(table.encode()).hexdigest()[:8]}")
            for name, table in tables.items()
        }
        place = {"namespace": metadata["namespace"]} if metadata.get("namespace") else {}
        config_maps = [imports.config_map({"name": names[n], **place}, tables[n]) for n in tables]
        return [*config_maps, imports.with_config_map_names(manifest, names)]


def _is_name(given: Source) -> bool:
    return isinstance(given, str) and not imports.is_path(given)


def _import_of(given: Source) -> tuple[str, Reader]:
    if isinstance(given, Run):
        return given.name, partial(_read_run, given)
    if isinstance(given, str | os.PathLike):
        path = path_of(given, "warm_start")
        return path.name or "file", imports.file_reader(path)
    if _is_instance(given, "pandas", "DataFrame"):
        return "DataFrame", partial(_read_frame, given)
    if _is_instance(given, "optuna", "Study"):
        # Not its own name, which may be made up anew by each run of a script.
        return "Optuna study", lambda name, spec, most: from_study(name, given, spec, most)
    raise BadInput(
        "warm_start takes earlier Runs or their names, Optuna studies, pandas DataFrames and the "
        f"paths of CSV files, but has {given!r:.60}."
    )


def _is_instance(given: Source, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(given, getattr(sys.modules[module], name))


def _is_in(run: Run, target: Target | None) -> bool:
    """Whether an Experiment that is stored in `target` can name this Run."""
    if target is None or target.is_on_cluster != run._target.is_on_cluster:
        return False
    if not target.is_on_cluster:
        is_same_folder = Path(target.state).resolve() == Path(run._target.state).resolve()
        return is_same_folder and run.namespace == (target.namespace or "default")

    async def is_there(client: Client) -> bool:
        found = await client.cluster.get(EXPERIMENT, Key(client.namespace or "default", run.name))
        return found is not None and uid_of(found) == uid_of(run._root)

    return call(target, is_there)


def _read_run(run: Run, name: str, spec: ExperimentSpec, most: int) -> PriorTrials:
    async def read(client: Client) -> PriorTrials | None:
        source = await client.cluster.get(EXPERIMENT, Key.of(run._root))
        if source is None or uid_of(source) != uid_of(run._root):
            return None
        return from_experiment(source, await list_trials(client.cluster, source), spec, most)

    # If it has been deleted, the Run still holds its trials as they were last read.
    prior = call(run._target, read) or from_experiment(
        run._root, run._view.trials.in_order, spec, most
    )
    if not prior.trials:
        why = prior.warnings[-1]
        raise UnusableTable(f"cannot be used: {why.message}", why.fix)
    return replace(prior, source=name)


def _read_frame(frame: Any, name: str, spec: ExperimentSpec, most: int) -> PriorTrials:
    if len(frame) > MAX_ROWS:
        raise too_many_rows()
    labels = frame.index
    if levels := [n for n in labels.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(levels)
    # Optuna's multi_index=True gives headings such as ("params", "lr").
    parts = (column if isinstance(column, tuple) else [column] for column in frame.columns)
    headings = ["_".join(filter(None, map(str, column))) for column in parts]
    cells = frame.to_numpy(dtype=object, copy=True)
    cells[frame.isna().to_numpy(dtype=bool)] = ""
    rows = ((f"row {label}", [*map(str, row)]) for label, row in zip(labels, cells, strict=True))
    return from_table(name, Table(headings, rows), spec, most)
