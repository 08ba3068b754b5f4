"""The number in a metric's value, which is kept as text and may be any."""

import math


def number_or_none(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def number_or_nan(text: str) -> float:
    number = number_or_none(text)
    return math.nan if number is None else number
