"""Reads the trainer's config files on this machine, and holds an Experiment's copies to them."""

from copy import deepcopy
from pathlib import Path

from katib_api.files.documents import UnreadableFile, read_text
from katib_api.jobs.template import containers
from katib_api.models.config_files import MAX_BYTES, ConfigFile
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.labels import PROJECT_FOLDER
from katib_api.models.problems import Problem, quote
from katib_api.trainer_config.comparison import differences
from katib_api.trainer_config.entries import BadConfig, entries_of
from katib_api.validation.config_files import CONFIG_FILES, config_files_of
from pykatib._errors import BadInput


def read_config_file(path: Path) -> str:
    """Return the text of a valid config file. Raise BadInput."""
    try:
        text = read_text(path, "a config file", if_larger=f"The limit is {MAX_BYTES >> 10} KiB.")
        entries_of(str(path), text)
    except UnreadableFile as error:
        raise BadInput(str(error).replace(": error:", ":", 1)) from None
    except BadConfig as error:
        raise BadInput(error.in_file(str(path))) from None
    return text


def with_config_files(experiment: Object, folder: Path) -> tuple[Object, list[Problem]]:
    """Return the Experiment with each missing `content` read from its file in `folder`.

    A copy whose file has been edited since is a Problem: trials would not get the edit.
    """
    problems = []
    for index, file in config_files_of(experiment).items():
        path, field = _project_of(experiment, folder) / file.path, (*CONFIG_FILES, index, "content")
        if file.content is not None and not path.is_file():
            continue
        try:
            text = read_config_file(path)
        except BadInput as error:
            if file.content is None:
                problems.append(Problem(field, "cannot be read from its file", str(error)))
            else:
                message = "cannot be compared with its file"
                problems.append(Problem(field, message, str(error), "warning"))
            continue
        if file.content is None:
            experiment = deepcopy(experiment)
            value_at(experiment, *field[:-1])["content"] = text
            message = f"is missing, so it is read from {file.path}"
            fix = "For kubectl, put the text here."
            problems.append(Problem(field, message, fix, "warning", fails_on_cluster=True))
        elif key := _first_difference(file, text):
            message = f"differs from {file.path} in {quote(key)}, and trials would get this copy"
            fix = "Make the two agree, or delete content to have `katib run` read the file."
            problems.append(Problem(field, message, fix))
    return experiment, problems


def _project_of(experiment: Object, folder: Path) -> Path:
    """Return the folder on this machine in which the trainer starts."""
    folder /= str(value_at(experiment, "metadata", "annotations", PROJECT_FOLDER) or "")
    job = value_at(experiment, *CONFIG_FILES[:2], "trialSpec") or {}
    named = (folder / str(c["workingDir"]) for c in containers(job) if c.get("workingDir"))
    return next(filter(Path.is_dir, named), folder)


def _first_difference(file: ConfigFile, text: str) -> str | None:
    """Return the first key that is not tuned, and has another value in the text."""
    tuned = [each.key for each in file.values]
    try:
        return next(
            (key for key, *_ in differences(file.path, file.content or "", text, tuned)), None
        )
    except BadConfig:
        return None  # Validation reports it.
