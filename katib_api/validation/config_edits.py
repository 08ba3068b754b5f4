"""Finds the edits to an Experiment's config files that change what a trial computes."""

from collections.abc import Iterator, Mapping

from katib_api.models.config_files import ConfigFile
from katib_api.models.experiment import Experiment
from katib_api.models.labels import PYTHON_LISTS
from katib_api.trainer_config.comparison import differences
from katib_api.trainer_config.entries import entries_of
from katib_api.trainer_config.rendering import render_file
from katib_api.validation.added_placeholders import Difference

_FILES = ("trialTemplate", "configFiles")


def changed_config_files(
    old: Experiment, new: Experiment, added: Mapping[str, str]
) -> Iterator[Difference]:
    """Yield the differences between two valid Experiments. `added` has new parameters' defaults.

    An added parameter may take over a key that had its default, or one that is new to the file.
    """
    before, after = (each.spec.trial_template.config_files for each in (old, new))
    was, stays = _references(before, {}), _references(after, added)
    for path, key in was | stays:
        if was.get((path, key)) != stays.get((path, key)):
            yield (*_FILES, path, key), was.get((path, key)), stays.get((path, key))
    lists = new.metadata.annotations.get(PYTHON_LISTS, "").split(",")
    defaults = {name: text for name, text in added.items() if text}
    # While one of these is inactive, the trainer gets the file's own value.
    optional = {p.name for p in old.spec.parameters if p.when and not p.default}
    earlier = {file.path: file for file in before}
    for file in after:
        if original := earlier.pop(file.path, None):
            text = original.content or ""
            known = entries_of(file.path, text).by_name
            ignored = [v.key for v in original.values if v.reference not in optional]
            ignored += [v.key for v in file.values if v.reference in added and v.key not in known]
            rendered = render_file(file, defaults, new.spec.parameters, lists)
            for key, *values in differences(file.path, text, rendered, ignored):
                yield (*_FILES, file.path, key), values[0], values[1]
        elif not file.values:
            yield _FILES, None, file.path
    yield from ((_FILES, path, None) for path, file in earlier.items() if not file.values)


def _references(files: list[ConfigFile], added: Mapping[str, str]) -> dict[tuple[str, str], str]:
    pairs = ((file.path, each) for file in files for each in file.values)
    return {(path, each.key): each.reference for path, each in pairs if each.reference not in added}
