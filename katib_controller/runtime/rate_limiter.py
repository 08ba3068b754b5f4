"""A token bucket, for the writes that a busy controller can do without."""

import asyncio
import math


class RateLimiter:
    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._burst_seconds = burst / per_second
        self._due = -math.inf

    def admit(self) -> bool:
        """Take a token, and return whether there was one."""
        now = asyncio.get_running_loop().time()
        due = max(self._due, now) + self._interval
        if due > now + self._burst_seconds:
            return False
        self._due = due
        return True
