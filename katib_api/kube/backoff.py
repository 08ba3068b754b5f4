def backoff(failures: int, first: float = 0.05, longest: float = 30) -> float:
    """Seconds to wait after this many earlier failures in a row."""
    return min(first * 2.0 ** min(failures, 30), longest)
