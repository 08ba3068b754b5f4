import asyncio

from katib_controller.runtime.fair_scheduler import FairScheduler
from tests.waiting import eventually

FOR_EVER = 3600


class Passes:
    def __init__(self, slots, seconds=FOR_EVER):
        self.scheduler = FairScheduler(lambda key: key, slots, seconds)
        self.begun = []

    def start(self, key, until=None):
        async def run():
            async with self.scheduler.slot_for(key):
                self.begun.append(key)
                await (until.wait() if until else asyncio.sleep(0))

        return asyncio.create_task(run())


async def test_keys_alternate_however_much_each_has_to_do():
    passes = Passes(slots=1)

    await asyncio.gather(*map(passes.start, "aaaaabbc"))

    assert "".join(passes.begun) == "aabcabaa"


async def test_a_new_key_goes_ahead_of_busy_ones_but_not_for_ever():
    passes = Passes(slots=1)
    busy = [passes.start(key) for key in "ab" * 1000]
    while len(passes.begun) < 1000:
        await asyncio.sleep(0)
    arrival = len(passes.begun)

    await asyncio.gather(*busy, *[passes.start("n") for _ in range(400)])

    since = "".join(passes.begun[arrival:]).lstrip("ab")
    assert passes.begun.index("n") <= arrival + 2
    assert since.startswith("n" * 190)
    assert since[:400].count("n") < 300


async def test_a_pass_that_hangs_gives_up_its_slot():
    passes, never = Passes(slots=1, seconds=0.01), asyncio.Event()
    hanging = passes.start("a", until=never)

    await passes.start("b")

    assert not hanging.done()
    hanging.cancel()


async def test_no_slot_is_lost_to_a_pass_that_is_cancelled():
    passes, go = Passes(slots=1), asyncio.Event()
    first = passes.start("a", until=go)
    waiting, granted, last = map(passes.start, "bcd")
    await eventually(lambda: passes.begun)

    waiting.cancel()
    go.set()
    await asyncio.sleep(0)
    granted.cancel()
    await asyncio.gather(first, last)

    assert passes.begun == ["a", "d"]
