"""Brings a warm start's imports to where the Experiment runs, each as a ConfigMap that it owns.

Only the selected trials travel, as a plain CSV, so a big or untidy table fits and is refused here.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from katib_api.files.documents import Document, UnreadableFile, read_text
from katib_api.kube.interface import Cluster, Key, Refused
from katib_api.kube.objects import name_of, owner_key, owner_reference, owner_uid, uid_of
from katib_api.models import labels
from katib_api.models.experiment import ExperimentSpec, TrialImport, WarmStart
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import CONFIG_MAP, EXPERIMENT, Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import Problem, quote
from katib_api.prior_trials.columns import UnusableTable
from katib_api.prior_trials.csv_text import csv_in, read_csv, write_csv
from katib_api.prior_trials.selection import PriorTrials, max_trials_per_source
from katib_api.prior_trials.tables import from_table
from katib_api.validation import assumed_plugins, check_experiment
from pykatib._errors import BadInput

# Takes the import's name, the new Experiment's spec, and how many trials to select at most.
Reader = Callable[[str, ExperimentSpec, int], PriorTrials]
# By an import's name, its selected trials as a CSV.
Tables = dict[str, str]

_MOST_MEBIBYTES = 32
_TABLE_SUFFIXES = (".csv", ".tsv")


def is_path(word: str) -> bool:
    """Whether a word means a file, and not an Experiment's name."""
    is_there = "." in word and len(word) < 256 and Path(word).is_file()
    return is_there or "/" in word or word.lower().endswith(_TABLE_SUFFIXES)


def unused_name(name: str, taken: Container[str]) -> str:
    numbered = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return next(each for each in numbered if each not in taken)


def file_reader(path: Path) -> Reader:
    def read(name: str, spec: ExperimentSpec, most: int) -> PriorTrials:
        try:
            text = read_text(path, "a CSV file", _MOST_MEBIBYTES, "Keep fewer rows or columns.")
        except UnreadableFile as error:
            raise BadInput(str(error).replace(": error:", ":", 1)) from None
        return from_table(name, read_csv(text, spec), spec, most)

    return read


def readers_in(document: Document, config_maps: Sequence[Document]) -> dict[str, Reader]:
    """Return a reader for each import that is a ConfigMap of the same file, or a file beside it."""
    by_name = {value_at(each.content, "metadata", "name"): each.content for each in config_maps}
    readers: dict[str, Reader] = {}
    for entry in imports_of(document.content):
        if entry.config_map_name and entry.config_map_name in by_name:
            readers[entry.name] = partial(_read_config_map, by_name[entry.config_map_name])
        elif is_path(entry.name) and (beside := document.path.parent / entry.name).is_file():
            readers[entry.name] = file_reader(beside)
    return readers


def imports_of(experiment: Object) -> list[TrialImport]:
    warm_start = parse_lenient(WarmStart, value_at(experiment, "spec", "warmStart"))
    return warm_start.imports if warm_start else []


def read_imports(manifest: Object, readers: Mapping[str, Reader]) -> tuple[Tables, list[Problem]]:
    """Return the tables of a valid Experiment's imports, and warnings. Raises BadInput."""
    names = [entry.name for entry in imports_of(manifest) if entry.name in readers]
    if not names:
        return {}, []
    checked = check_experiment(manifest, assumed_plugins(manifest))
    if checked.value is None:
        raise BadInput("\n".join(map(str, checked.errors)))
    spec = checked.value.spec
    tables, warnings = {}, []
    for name in names:
        try:
            prior = readers[name](name, spec, max_trials_per_source(spec))
        except UnusableTable as error:
            raise BadInput(f"the warm start's {quote(name)} {error}") from None
        tables[name] = write_csv(prior.trials, spec)
        warnings += prior.warnings
    return tables, warnings


def with_config_map_names(manifest: Object, names: Mapping[str, str | None]) -> Object:
    """Return the manifest with these imports in these ConfigMaps, or for None in their own."""
    if not names:
        return manifest
    entries = [
        TrialImport(name=entry.name, config_map_name=names.get(entry.name, entry.config_map_name))
        for entry in imports_of(manifest)
    ]
    warm_start = {**manifest["spec"]["warmStart"], "imports": [e.to_json() for e in entries]}
    return {**manifest, "spec": {**manifest["spec"], "warmStart": warm_start}}


def config_map(metadata: Object, table: str) -> Object:
    kind = {"apiVersion": CONFIG_MAP.api_version, "kind": CONFIG_MAP.name}
    return {**kind, "metadata": metadata, "data": {"trials.csv": table}}


async def check_all_are_here(cluster: Cluster, experiment: Object, tables: Tables) -> None:
    """On one machine, refuse an import that is neither at hand nor stored: nobody could add it."""
    metadata = experiment["metadata"]
    for entry in imports_of(experiment):
        name = entry.config_map_of(metadata.get("name", ""))
        key = Key(metadata.get("namespace") or "default", name)
        if entry.name not in tables and not await cluster.get(CONFIG_MAP, key):
            raise BadInput(
                f"the warm start's {quote(entry.name)} is not on this machine. Put a CSV file of "
                "that name beside the Experiment's file, or its ConfigMap into that file."
            )


async def store_imports(cluster: Cluster, experiment: Object, tables: Tables) -> None:
    """Create or update a stored Experiment's ConfigMaps. Its search waits for them."""
    for entry in imports_of(experiment):
        if entry.name in tables:
            try:
                await _store(cluster, experiment, entry, tables[entry.name])
            except Refused as error:
                raise BadInput(
                    f"{name_of(experiment)} waits for the trials of {quote(entry.name)}, which "
                    f"cannot be stored: {error}. Mend that, and start it again."
                ) from None


async def _store(cluster: Cluster, experiment: Object, entry: TrialImport, table: str) -> None:
    key = Key(Key.of(experiment).namespace, entry.config_map_of(name_of(experiment)))
    metadata = {
        **key._asdict(),
        "labels": {labels.EXPERIMENT: name_of(experiment)},
        # To block its owner's deletion can take a right that users lack.
        "ownerReferences": [owner_reference(experiment) | {"blockOwnerDeletion": False}],
    }
    wanted, stored = config_map(metadata, table), await cluster.get(CONFIG_MAP, key)
    if stored and owner_uid(stored) == uid_of(experiment):
        if stored.get("data") != wanted["data"]:
            await cluster.update(CONFIG_MAP, {**stored, "data": wanted["data"]})
        return
    if stored and owner_key(stored, EXPERIMENT.name) != Key.of(experiment):
        raise Refused(f"there is another ConfigMap {key}")
    if stored:  # Left by a deleted Experiment of the same name.
        await cluster.delete(CONFIG_MAP, stored)
    await cluster.create(CONFIG_MAP, wanted)


def _read_config_map(found: Object, name: str, spec: ExperimentSpec, most: int) -> PriorTrials:
    return from_table(name, read_csv(csv_in(found), spec), spec, most)
