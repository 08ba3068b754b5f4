"""`katib convert`: a file's objects in today's API versions, or a W&B sweep as an Experiment."""

from pathlib import Path

from katib_api.conversion import Converted, convert
from katib_api.conversion.wandb import is_sweep
from katib_api.conversion.wandb.sweep import convert_sweep
from katib_api.files.documents import Document, UnreadableFile, load_documents
from katib_api.files.yaml_writer import dump_documents
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem
from katib_api.validation import check_experiment
from katib_api.validation.metadata import without_server_fields
from pykatib._client.documents import report
from pykatib._display.terminal import print_data, stderr, text

_SWEEP_HEADING = """\
# Converted from a W&B sweep. Keep it in the folder in which you ran `wandb agent`.
#
#   On this machine:  katib run THIS_FILE
#   On Kubernetes:    set an image that holds your code, then kubectl apply -f THIS_FILE
#
# The script runs unchanged. SWEEP_AGENT, below, gives it wandb.config, and reports the metric that
# it gives to wandb.log. Nothing is sent to W&B unless you set WANDB_MODE to online.
"""


def convert_file(path: Path) -> bool:
    """Print the whole file, or nothing if a part of it cannot be converted."""
    try:
        documents = load_documents(path)
    except UnreadableFile as error:
        stderr.print(text(str(error), "red"))
        return False
    if any(is_sweep(document.content) for document in documents):
        return _convert_sweep(documents)
    results = [convert(document.content) for document in documents]
    for document, result in zip(documents, results, strict=True):
        report(document, result.problems)
    objects = [obj for result in results if (obj := _to_print(result)) is not None]
    if len(objects) < len(documents):
        return False
    if not any(result.age for result in results):
        stderr.print(text(f"{path}: nothing in it is old"))
    print_data(dump_documents(objects))
    return True


def _convert_sweep(documents: list[Document]) -> bool:
    document, *others = documents
    if others:
        problem = Problem((), "a sweep must be alone in its file", "Split the file.")
        return report(others[0], [problem])
    result = convert_sweep(document.python_content, document.path.stem)
    report(document, result.problems)
    if result.content is None:
        return False
    if errors := check_experiment(result.content).errors:
        for error in errors:
            stderr.print(text(f"{document.path}: error: as an Experiment, {error}", "red"))
        return False
    print_data(_SWEEP_HEADING + dump_documents([result.content]))
    return True


def _to_print(result: Converted) -> Object | None:
    """Return the converted object, without what a cluster had added to the old one."""
    if result.content is None or result.age is None:
        return result.content
    obj = {key: value for key, value in result.content.items() if key != "status"}
    if isinstance(obj.get("metadata"), dict):
        obj["metadata"] = without_server_fields(obj["metadata"])
        obj["metadata"].pop("uid", None)
    return obj
