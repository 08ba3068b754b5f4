"""Guesses which of a user's values are passwords or tokens, by their names and their looks."""

import re

from katib_api.models.problems import quote
from katib_api.trainer_config.entries import Entries, Entry

# Most other keys and tokens are a column's name, or a tokenizer's.
_NAME = re.compile(
    r"(password|passwd|passphrase|secret|credential|(api|access|private|secret)[-_]?key)s?($|\.)"
    r"|(^|\.|(api|access|auth|hf|hub|bot|github|session)[-_]?)token$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\$([{(]|[A-Z_][A-Z0-9_]*$)")
_LOOKS = re.compile(
    r"://[^/\s:@]*:[^/\s@$]+@|\b(hf_|sk-|gh[opsu]_)[\w-]{0,20}[A-Za-z0-9]{20}|PRIVATE KEY-----"
    r"""|(?i:(key|token|secret|password)["']? *[:=] *["']?|bearer )"""
    r"[\w.+/-]{0,40}([A-Za-z0-9]{20}|[0-9a-f-]{32})"
)


def is_secret(name: str, value: str) -> bool:
    """Return whether a value seems to be a password or a token, and not a reference to one."""
    if not value or _REFERENCE.match(value):
        return False
    return bool(_NAME.search(name) or _LOOKS.search(f"{name}={value}"))


def holds_secret(entry: Entry) -> bool:
    return entry.kind in ("text", "int") and is_secret(entry.name, entry.text)


def find_secret(entries: Entries, text: str) -> str | None:
    """Return the first key of a config file that seems to hold a secret, or a comment's line."""
    for name, listed in entries.by_name.items():
        if any(map(holds_secret, listed)):
            return quote(name)
    lines = enumerate(text.split("\n"), start=1)
    return next((f"line {number}" for number, line in lines if _LOOKS.search(line)), None)
