"""What a trainer does, what became of each of its starts, and the sidecar that reports it."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from random import Random

from katib_api.metrics.named_values import NamedValues
from katib_api.metrics.summary import encode_summary
from katib_api.rpc import results_pb2 as pb
from tests.simulation.clock import EPOCH, seconds
from tests.simulation.objects import name, uid

METRIC = "score"
COST = "cost"
FULL_EPOCHS = 2
BEHAVIOURS = ("works", "crashes_once", "fails", "diverges", "says_nothing", "hangs")
_BEFORE_A_CRASH = ["-9", "9"]


@dataclass
class Script:
    values: list[str]
    pause: float
    # None for a process that never ends by itself.
    exit_code: int | None


def cost_of(values):
    """Return the second metric, which depends only on the point. There are few, so some tie."""
    return Random(f"{values['x']}/{values.get('y', '0')}").randint(1, 3)


def script_for(flags, is_lead, earlier):
    """Derive what a trainer does from its flags, so that runs with and without faults compare.

    Each start has values of its own, so a value from the wrong one is noticed. A trainer
    that resumes has one curve, and each start reports the steps that the `earlier` ones did not.
    """
    if flags["role"] == "server":
        return Script([], 0, None)
    rng = Random(f"{flags['salt']}/{flags['x']}")
    behaviour = rng.choice(flags["habits"].split(",")) if is_lead else "works"
    pace, quality = Random(flags["x"]), rng.random() / 2 + 0.125
    noise = f"/{flags['seed']}" if "noisy" in flags else ""
    if noise and is_lead:
        behaviour = Random(noise).choice(flags["habits"].split(","))
    steps, pause = pace.randint(2, 4), float(flags["pause"]) * pace.uniform(0.5, 1.5)
    resumes, is_pausable = "resumes" in flags, "pausable" in flags
    steps += is_pausable
    # What it finds after it was stopped: its last checkpoint, the one before, or half of one.
    was_stopped = is_pausable and any(s.end_reason == "stopped" and s.values for s in earlier)
    checkpoint = Random(quality).choice(("last", "old", "torn")) if was_stopped else "last"
    if checkpoint == "torn" and is_lead:
        return Script([], pause, 1)
    number = 0 if resumes else len(earlier)
    rng = Random(f"{flags['salt']}/{flags['x']}/{flags.get('epochs')}/{number}/{is_lead}{noise}")
    values = [f"{quality + rng.random() / 2:.6f}" for _ in range(steps)]
    has_crashed = any(start.end_reason == "crashed" for start in earlier)
    if behaviour == "fails" or (behaviour == "crashes_once" and not has_crashed):
        return Script(_BEFORE_A_CRASH, pause, 1 if behaviour == "fails" else 137)
    if behaviour == "diverges":
        values[rng.choice((0, steps - 1)) :] = ["nan", "nan"]
    if behaviour == "says_nothing":
        values = [""] * steps
    if is_pausable:
        done = sum(any(value in start.values for start in earlier) for value in values)
        del values[: max(done - (checkpoint == "old"), 0)]
    elif resumes:
        del values[: sum(v not in _BEFORE_A_CRASH for start in earlier for v in start.values)]
    return Script(values, pause, None if behaviour == "hangs" else 0)


@dataclass
class Start:
    """One start of a trainer: the truth that the invariants hold the controller to."""

    trial: str
    job: str
    pod: str
    replica: str
    is_lead: bool
    flags: dict[str, str]
    began: float
    values: list[str] = field(default_factory=list)
    ended: float | None = None
    # finished, crashed, lost a peer, stopped or lost its node
    end_reason: str | None = None
    # Its closing record is in the DB manager.
    is_delivered: bool = False
    # So many of its values are.
    stored_values: int = 0

    def end(self, end_reason):
        if self.end_reason is None:
            self.end_reason, self.ended = end_reason, seconds()


def flags_of(container):
    words = [*container["command"], *container.get("args", ())]
    flags = dict(word[2:].split("=", 1) for word in words if word[:2] == "--" and "=" in word)
    seeds = (e["value"] for e in container.get("env", ()) if e["name"] == "KATIB_TRIAL_SEED")
    return flags | {"seed": next(seeds, None)}


def _micros():
    return int((EPOCH.timestamp() + seconds()) * 1e6)


class Sidecar:
    """Numbered batches, each sent until it is confirmed, and a summary at the end."""

    def __init__(self, container, pod, db_manager, injector):
        self._flags = flags_of(container)
        self._pod = pod
        self._db_manager = db_manager
        self._injector = injector
        self._attempts = []
        self._backlog = deque()
        self._uploader = None
        self._is_killed = False

    def begin(self, start):
        self._start = start
        metrics = [METRIC, COST] if "costs" in start.flags else [METRIC]
        self._values = NamedValues(metrics, int(self._flags["scoring-rule"]))
        self._batch = 0
        self._ref = pb.AttemptRef(
            run=int(self._flags["run"]),
            pod=name(self._pod),
            pod_uid=uid(self._pod),
            number=len(self._attempts) + 1,
            start_micros=_micros(),
            replica=self._flags.get("replica", ""),
        )
        self._attempts.append(None)
        self._submit()

    def read(self, value):
        self._values.next_step()
        self._values.add(METRIC, value, _micros())
        if "costs" in self._start.flags:
            self._values.add(COST, str(cost_of(self._start.flags)), _micros())
        self._submit([pb.Point(value=value)])

    def close(self, exit_code):
        if self._injector.happens("sidecar is killed", name(self._pod)):
            self.kill()
        self._submit(exit_code=exit_code)

    def kill(self):
        self._is_killed = True
        if self._uploader:
            self._uploader.cancel()

    async def stop(self):
        """Return its exit code and its termination message."""
        if self._is_killed:
            return 137, ""
        if self._uploader:
            await asyncio.wait([self._uploader], timeout=int(self._flags["grace-seconds"]))
        self.kill()
        return 0, encode_summary(self._attempts)

    def _submit(self, points=(), exit_code=None):
        if self._is_killed:
            return
        attempt = self._attempts[-1] = self._values.describe()
        attempt.ref.CopyFrom(self._ref)
        if exit_code is not None:
            attempt.closed, attempt.exit_code = True, exit_code
        trial = pb.TrialRef(name=self._flags["trial"], uid=self._flags["trial-uid"])
        batch = pb.ReportRequest(trial=trial, attempt=attempt, batch=self._batch, points=points)
        self._batch += 1
        self._backlog.append((batch, self._start))
        if self._uploader is None or self._uploader.done():
            self._uploader = asyncio.create_task(self._deliver())

    async def _deliver(self):
        outages = self._db_manager.outages
        while self._backlog:
            batch, start = self._backlog[0]
            what = f"{'closing' if batch.attempt.closed else 'reporting'} {name(self._pod)}"
            is_slow = self._injector.happens("slow sidecar", what)
            await asyncio.sleep(self._injector.delay(1, 60) if is_slow else 0.1)
            while outages.is_down:
                await asyncio.sleep(outages.until - seconds() + self._injector.random())
            self._db_manager.Report(batch)
            start.is_delivered |= batch.attempt.closed
            start.stored_values = max((s.count for s in batch.attempt.series), default=0)
            if not self._injector.happens("reply is lost", "Report"):
                self._backlog.popleft()
