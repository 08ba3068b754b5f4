"""Checks names and labels as the API server does, since the local cluster has none."""

import re
from collections.abc import Iterator
from typing import Any

from katib_api.models.base import ObjectMeta
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import FieldPath, Problem, quote

# Names go into label values.
MAX_NAME_LENGTH = 63

_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_PART}(\.{_PART})*"
_LABEL_TEXT = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_SERVER_FIELDS = {
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
}


def without_server_fields(metadata: Any) -> Any:
    if not isinstance(metadata, dict):
        return metadata
    return {key: value for key, value in metadata.items() if key not in _SERVER_FIELDS}


def is_dns_label(name: str) -> bool:
    return len(name) <= MAX_NAME_LENGTH and re.fullmatch(_PART, name) is not None


def is_object_name(name: str) -> bool:
    return len(name) <= MAX_NAME_LENGTH and re.fullmatch(_SUBDOMAIN, name) is not None


def check_metadata(raw: Any) -> Iterator[Problem]:
    metadata = parse_lenient(ObjectMeta, raw)
    if metadata is None:
        return
    if metadata.name:
        yield from _check_name("name", metadata.name, metadata.name)
    elif metadata.generate_name:
        yield from _check_name(
            "generateName", metadata.generate_name, f"{metadata.generate_name[:58]}x"
        )
    else:
        yield Problem(("metadata", "name"), "is missing", "Add a name, or a generateName.")
    if metadata.namespace and not is_dns_label(metadata.namespace):
        yield Problem(
            ("metadata", "namespace"),
            f"{quote(metadata.namespace)} is not a valid namespace",
            "Use at most 63 lower-case letters, digits and dashes.",
        )
    yield from check_labels(metadata.labels, ("metadata", "labels"))


def check_labels(labels: dict[str, str], path: FieldPath) -> Iterator[Problem]:
    fix = "Use at most 63 letters, digits, - _ and . with a letter or digit at each end."
    for key, value in labels.items():
        if not re.fullmatch(rf"({_SUBDOMAIN}/)?{_LABEL_TEXT}", key):
            yield Problem((*path, key), "is not a valid label name", fix)
        elif value and not re.fullmatch(_LABEL_TEXT, value):
            yield Problem((*path, key), f"{quote(value)} is not a valid label value", fix)


def _check_name(key: str, written: str, name: str) -> Iterator[Problem]:
    if len(name) > MAX_NAME_LENGTH:
        fix = f"Shorten it to {MAX_NAME_LENGTH}."
        yield Problem(("metadata", key), f"has {len(name)} characters", fix)
    elif not re.fullmatch(_SUBDOMAIN, name):
        example = re.sub(r"[^a-z0-9]+", "-", written.lower()).strip("-") or "my-search"
        fix = f"Use lower-case letters, digits and dashes, as in {quote(example)}."
        yield Problem(("metadata", key), f"{quote(written)} is not a valid name", fix)
