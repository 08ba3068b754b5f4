"""Shortens values for a plot or a notebook's table."""

from katib_api.models.values import as_number


def clipped(text: str, most: int) -> str:
    """Leave out the middle of a long text, since paths and names often differ only at the end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def short_value(text: str, digits: int = 6) -> str:
    """Round a long fraction. A whole number keeps every digit, as it may be a seed or a count."""
    number = as_number(text)
    is_long = len(text) > digits + 2 and not text.lstrip("+-").isdecimal()
    return f"{number:.{digits}g}" if number is not None and is_long else text
