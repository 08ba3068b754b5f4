"""Exponential backoff for retries."""


def backoff(failures: int, first: float = 0.05, longest: float = 30) -> float:
    """Return the seconds to wait after this many earlier failures in a row."""
    return min(first * 2.0 ** min(failures, 30), longest)
