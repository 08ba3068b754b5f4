"""A token bucket, for the writes that a busy controller can do without."""

import asyncio
import math


class RateLimiter:
    def __init__(self, per_second: float, burst: int) -> None:
        self._step = 1 / per_second
        self._lead = burst / per_second
        self._due = -math.inf

    def admit(self) -> bool:
        """Whether one more is within the pace. If so, it is counted."""
        now = asyncio.get_running_loop().time()
        due = max(self._due, now) + self._step
        if due > now + self._lead:
            return False
        self._due = due
        return True
