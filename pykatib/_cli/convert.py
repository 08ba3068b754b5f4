"""`katib convert`: a file's objects in today's API versions."""

from pathlib import Path

from katib_api.conversion import Converted, convert
from katib_api.files.documents import UnreadableFile, load_documents
from katib_api.files.yaml_writer import dump_documents
from katib_api.models.kinds import Object
from katib_api.validation.metadata import without_server_fields
from pykatib._client.documents import report
from pykatib._display.terminal import print_data, stderr, text


def convert_file(path: Path) -> bool:
    """Print the whole file, or nothing if a part of it cannot be converted."""
    try:
        documents = load_documents(path)
    except UnreadableFile as error:
        stderr.print(text(str(error), "red"))
        return False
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


def _to_print(result: Converted) -> Object | None:
    """Return the converted object, without what a cluster had added to the old one."""
    if result.content is None or result.age is None:
        return result.content
    obj = {key: value for key, value in result.content.items() if key != "status"}
    if isinstance(obj.get("metadata"), dict):
        obj["metadata"] = without_server_fields(obj["metadata"])
        obj["metadata"].pop("uid", None)
    return obj
