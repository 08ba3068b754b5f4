"""Names of the objects that pykatib creates."""

import hashlib
import re

_DNS_1035_LABEL = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
_DIGEST_LENGTH = 8


def child_name(parent: str, suffix: str, limit: int = 63) -> str:
    """Return `parent-suffix`, as a name that suits a Service, a host and a label value.

    When it has to be changed to fit, a digest of the original keeps different parents apart.
    """
    name = f"{parent}-{suffix}"
    if len(name) <= limit and _DNS_1035_LABEL.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:_DIGEST_LENGTH]
    stem = _safe(parent)
    if not stem[:1].isalpha():
        stem = f"x{stem}"
    ending = f"-{digest}-{_safe(suffix)}".rstrip("-")
    if len(ending) >= limit:
        ending = f"-{digest}"
    if len(ending) >= limit:
        raise ValueError(f"no distinct name fits in {limit} characters")
    return stem[: limit - len(ending)].rstrip("-") + ending


def _safe(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
