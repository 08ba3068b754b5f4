"""Validates trialTemplate.configFiles. Paths start at that list."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from katib_api.jobs.config_files import VOLUME, containers_of, names_file
from katib_api.jobs.registry import job_kind, pod_templates
from katib_api.jobs.template import metadata_references, written_values
from katib_api.models.config_files import MAX_BYTES, ConfigFile
from katib_api.models.declared import parameters_of, python_lists_of
from katib_api.models.experiment import Parameter
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_each_lenient
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.trainer_config.entries import BadConfig, entries_of
from katib_api.trainer_config.rendering import render_file
from katib_api.validation.credentials import find_secret

CONFIG_FILES = ("spec", "trialTemplate", "configFiles")
MAX_FILES = 10


def config_files_of(experiment: Object) -> dict[int, ConfigFile]:
    """Return the files that can be read of an Experiment that may be invalid, by index."""
    return parse_each_lenient(ConfigFile, value_at(experiment, *CONFIG_FILES))


def references_in(files: Any) -> list[Any]:
    """Return the references in a list of config files that may be invalid."""
    entries = (entry for file in list_at(files) for entry in list_at(file, "values"))
    return [value_at(entry, "reference") for entry in entries]


def check_config_files(experiment: Object) -> Iterator[Problem]:
    files, job = config_files_of(experiment), value_at(experiment, *CONFIG_FILES[:2], "trialSpec")
    if not files or not isinstance(job, dict):
        return
    if problem := _check_together(list(files.values()), job):
        yield problem
        return
    paths = [posixpath.normpath(file.path) for file in files.values()]
    containers = [c for found in pod_templates(job) for c in containers_of(found.template)]
    for position, (index, file) in enumerate(files.items()):
        if paths[position] in paths[:position]:
            yield Problem((index, "path"), "is listed twice", "Join the two entries.")
        elif not any(names_file(container, file.path) for container in containers):
            yield Problem(
                (index, "path"),
                f"no command or env names {quote(file.path)}, so the trainer would not be pointed "
                "at the trial's copy",
                f"Pass it to the trainer, as in --config {file.path}.",
            )
        yield from (problem.under(index) for problem in _check_file(file, experiment, job))


def _check_together(files: list[ConfigFile], job: Object) -> Problem | None:
    if not ((kind := job_kind(job)) and kind.has_pod_templates):
        message = f"the pods of {quote(job.get('kind'))} cannot be given files"
        return Problem((), message, "Run a Job, a Pod or one of Kubeflow's training jobs.")
    size = sum(len((file.content or "").encode(errors="replace")) for file in files)
    if len(files) > MAX_FILES or size > MAX_BYTES:
        message = f"has over {MAX_FILES} files or {MAX_BYTES >> 10} KiB of content"
        return Problem((), message, "Put what is not tuned in files of the image or a volume.")
    volumes = (
        v for found in pod_templates(job) for v in list_at(found.template, "spec", "volumes")
    )
    if any(value_at(volume, "name") == VOLUME for volume in volumes):
        return Problem((), f"needs the volume name {VOLUME}", "Rename the job's own volume.")
    return None


def _check_file(file: ConfigFile, experiment: Object, job: Object) -> Iterator[Problem]:
    if file.content is None:
        fix = "Put the file's text here. Only `katib run` and Experiment.load read it for you."
        yield Problem(("content",), "is missing", fix)
        return
    try:
        entries = entries_of(file.path, file.content)
    except BadConfig as error:
        yield Problem(("content",), error.cause, error.fix, text_line=error.line)
        return
    if secret := find_secret(entries, file.content):
        yield Problem(
            ("content",),
            f"{secret} looks like a secret, which all who may read the Experiment see",
            "Have the trainer take it from its environment.",
            "warning",
        )
    parameters = parameters_of(experiment)
    samples = {name: [text] for name, text in metadata_references(job, "trial", None).items()}
    samples |= {parameter.name: _samples(parameter) for parameter in parameters}
    problems = list(_check_values(file, experiment, samples))
    yield from problems
    try:
        if not problems:  # Together, the values may still overlap, or remove an anchor.
            firsts = {name: texts[0] for name, texts in samples.items() if texts}
            entries_of(
                file.path, render_file(file, firsts, parameters, python_lists_of(experiment))
            )
    except BadConfig as error:
        yield Problem(("values",), f"with these set, {error.cause}", error.fix)


def _check_values(
    file: ConfigFile, experiment: Object, samples: Mapping[str, Iterable[str]]
) -> Iterator[Problem]:
    by_name = {parameter.name: [parameter] for parameter in parameters_of(experiment)}
    # A parameter that cannot be read has a problem of its own.
    written = [value_at(each, "name") for each in list_at(experiment, "spec", "parameters")]
    keys = set()
    for index, each in enumerate(file.values):
        if each.key in keys:
            yield Problem(("values", index, "key"), "is listed twice", "Remove one of the two.")
        keys.add(each.key)
        if each.reference not in samples and each.reference not in written:
            message = f"{quote(each.reference)} is neither a parameter nor a field of trialSpec"
            fix = choose_from(each.reference, samples)
            yield Problem(("values", index, "reference"), message, fix)
        alone, own = file.model_copy(update={"values": [each]}), by_name.get(each.reference, [])
        try:
            entries_of(file.path, file.content or "").find(each.key)
            for text in samples.get(each.reference, ()):
                render_file(alone, {each.reference: text}, own, python_lists_of(experiment))
        except BadConfig as error:
            yield Problem(("values", index, "key"), error.cause, error.fix)


def _samples(parameter: Parameter) -> list[str]:
    """Return a range's lowest value or all that are listed, and a default that is written."""
    space = parameter.feasible_space
    written = [text for text in written_values(parameter) if text or text in (space.values or ())]
    return [space.min, *written] if space.min else written
