"""Wait for a condition. The time limit only bounds a failing test."""

import asyncio
import inspect
import os
import time

# On the test cluster most conditions start kubectl, and would take the CPU that the pods need.
INTERVAL = 0.4 if os.environ.get("KATIB_TEST_INSIDE_SANDBOX") else 0.02


def wait_until(condition, seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(INTERVAL)
    return value


async def eventually(condition, seconds=60, interval=INTERVAL):
    """`wait_until` for async tests; `condition` may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        await asyncio.sleep(interval)
