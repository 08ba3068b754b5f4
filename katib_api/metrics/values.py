"""Parses a metric's value, which is kept as text. Unlike in `as_number`, nan and inf count."""

import math
import re

# Stricter than `float`, which also takes `1_000` and the digits of other scripts.
is_number = re.compile(
    r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|(?i:nan|inf(?:inity)?))", re.ASCII
).fullmatch


def normalize_value(text: str) -> tuple[str, float]:
    """Return a reported value as it is stored, and its number, which is nan for text."""
    if not is_number(text):
        return text, math.nan
    number = float(text)
    return text if math.isfinite(number) else repr(number), number


def number_or_none(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def number_or_nan(text: str) -> float:
    number = number_or_none(text)
    return math.nan if number is None else number


def valid_utf8(text: str) -> str:
    """Replace lone surrogates, which a protobuf string cannot hold."""
    return text.encode(errors="replace").decode()
