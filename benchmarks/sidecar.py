"""Speed, peak memory and start of the real `katib collect` process. Needs Linux.

Each input appears all at once, with its exit marker, in front of a sidecar that is already running.
The time is that until the termination message holds the result; "stored" is until the DB manager
has it too, and the points there are counted. The start lasts until the DB manager has the
sidecar's first report. CPU time is the sidecar's alone.
"""

import json
import random
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import grpc
from google_crc32c import value as crc32c

from benchmarks.figures import KATIB, Table, Time, byte_code_kept, cpu_seconds, median_run
from katib_api.jobs import pod_layout
from katib_api.metrics.accumulator import LATEST_RULE
from katib_api.metrics.summary import decode_summary
from katib_api.metrics.unlisted import MOST_NAMES
from katib_api.rpc.results_pb2 import Attempt, GetPointsRequest, ListAttemptsRequest
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_api.rpc.serving import RunningServer
from katib_api.rpc.tfevents_pb2 import Event, Summary, Tensor, Value
from katib_db_manager.server import serve

LIMIT_MIB = 64
START_SECONDS = 0.3
STARTS = 7
POINTS = 200_000
TRAINING_STEPS = POINTS // 5
WIDE_LINES = 10_000
TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Case:
    name: str
    content: Callable[[], Iterator[bytes]]
    points: int = POINTS
    is_events: bool = False
    is_json: bool = False
    metrics: Sequence[str] = ("loss",)
    outage: bool = False
    unit: str = "points/s"
    target: int | None = None


def event(value: Value, step: int) -> bytes:
    return record(Event(wall_time=time.time(), step=step, summary=Summary(values=[value])))


def record(message: Event) -> bytes:
    data = message.SerializeToString()
    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)


def checksum(data: bytes) -> bytes:
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def plain_events() -> Iterator[bytes]:
    for step in range(POINTS):
        yield event(Value(tag=b"loss", simple_value=1 / (step + 1)), step)


def tensor_events() -> Iterator[bytes]:
    for step in range(POINTS):
        tensor = Tensor(type=Tensor.FLOAT32, tensor_content=struct.pack("<f", 1 / (step + 1)))
        yield event(Value(tag=b"loss", tensor=tensor), step)


def training_events() -> Iterator[bytes]:
    """Five scalars a step, and now and then records with none, which the rate leaves out."""
    tags = (b"loss", b"accuracy", b"learning_rate", b"gradients/norm", b"steps_per_second")
    histogram = Tensor(type=Tensor.FLOAT64, tensor_content=bytes(30 * 3 * 8))
    histogram.shape.dimensions.extend(Tensor.Dimension(size=size) for size in (30, 3))
    numbers = random.Random(0)
    for step in range(TRAINING_STEPS):
        for tag in tags:
            yield event(Value(tag=tag, simple_value=numbers.random()), step)
        if step % 100 == 0:
            yield record(Event(wall_time=time.time(), step=step))
            for layer in range(10):
                yield event(Value(tag=b"dense_%d/kernel" % layer, tensor=histogram), step)


def events_among_large_tensors() -> Iterator[bytes]:
    large = Tensor(type=Tensor.FLOAT32, tensor_content=bytes(4_000_000))
    for step, small in enumerate(plain_events()):
        if step % 10_000 == 0:
            yield event(Value(tag=b"weights", tensor=large), step)
        yield small


def metric_lines(count: int = POINTS) -> Iterator[bytes]:
    for step in range(count):
        yield f"step={step} loss={1 / (step + 1):.6g} lr=0.001\n".encode()


def wide_json_lines() -> Iterator[bytes]:
    """As many unlisted metrics beside the loss as a trial keeps."""
    for step in range(WIDE_LINES):
        unlisted = {f"class_{n}": step % (n + 1) for n in range(MOST_NAMES)}
        yield json.dumps({"step": step, "loss": 1 / (step + 1), **unlisted}).encode() + b"\n"


def lines_with_no_metric() -> Iterator[bytes]:
    line = b"2025-01-01 12:00:00 INFO loader: shard=12 of 128 is ready, 4096 samples queued\n"
    for _ in range(200):
        yield line * (1_000_000 // len(line))
    yield b"loss=0.5\n"


def one_long_line() -> Iterator[bytes]:
    yield b"x" * 10_000_000 + b" loss=0.5\n"


CASES = [
    Case("200,000 events, plain", plain_events, is_events=True, target=175_000),
    Case("200,000 events, as tensors", tensor_events, is_events=True, target=72_500),
    Case(
        "200,000 events of 5 tags, and histograms",
        training_events,
        2 * TRAINING_STEPS,
        is_events=True,
        metrics=("loss", "accuracy"),
        unit="events/s",
        target=175_000,
    ),
    Case("200,000 events, 4 MB tensors too", events_among_large_tensors, is_events=True),
    Case("200,000 lines with a metric", metric_lines),
    Case("200 MB of lines with no metric", lines_with_no_metric, 1, unit="MB/s", target=50),
    Case("one 10 MB line", one_long_line, 1, unit="MB/s"),
    Case("600,000 lines in an outage", lambda: metric_lines(600_000), 600_000, outage=True),
    Case(
        "10,000 JSON lines of 51 in an outage",
        wide_json_lines,
        WIDE_LINES * (1 + MOST_NAMES),
        is_json=True,
        outage=True,
    ),
]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"The sidecar did not get there in {TIMEOUT_SECONDS} s.")
        time.sleep(0.01)


def peak_mib(pid: int) -> float:
    # Not ru_maxrss, which a child inherits from the process that started it.
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


class Pod:
    """A sidecar with one attempt begun, and its DB manager."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        pod_layout.start_marker(self.folder, 1).write_text(str(time.time_ns() // 1000))
        (self.folder / "events").mkdir()
        (self.folder / "summary").touch()
        self.server = self.start_db_manager()
        channel = cleanup.enter_context(grpc.insecure_channel(self.server.address))
        self._results = ResultsStub(channel)
        self.attempts()

    def start_db_manager(self, port: int = 0) -> RunningServer:
        return self._cleanup.enter_context(serve(f"sqlite:///{self.folder}/katib.db", port=port))

    def start_sidecar(self, case: Case) -> int:
        """Start the sidecar, and return its process id once it has reported."""
        names = ("namespace", "trial", "trial-uid", "pod", "pod-uid")
        command = [*KATIB, "collect", f"--db-manager={self.server.address}"]
        command += [f"--scoring-rule={LATEST_RULE}"]
        command += [f"--metric={metric}" for metric in case.metrics]
        command += [f"--{flag}=bench" for flag in names]
        command += [f"--run-folder={self.folder}", f"--termination-message={self.folder}/summary"]
        command += [f"--events={self.folder}/events"] if case.is_events else []
        command += [f"--file={self.source(case)}", "--format=JSON"] if case.is_json else []
        sidecar = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._cleanup.enter_context(sidecar)
        self._cleanup.callback(sidecar.kill)
        wait_for(self.attempts)
        return sidecar.pid

    def source(self, case: Case) -> Path:
        if case.is_events:
            return self.folder / "events/a.tfevents"
        return self.folder / "a.jsonl" if case.is_json else pod_layout.attempt_log(self.folder, 1)

    def attempts(self) -> list[Attempt]:
        request = ListAttemptsRequest(trial_uid="bench")
        return list(self._results.ListAttempts(request, wait_for_ready=True).attempts)

    def point_count(self) -> int:
        replies = self._results.GetPoints(GetPointsRequest(trial_uid="bench"))
        return sum(len(reply.points) for reply in replies)


def time_start() -> Time:
    with ExitStack() as cleanup:
        pod = Pod(cleanup)
        began = time.monotonic()
        pid = pod.start_sidecar(CASES[0])
        return Time(time.monotonic() - began, cpu_seconds(pid))


def measure(case: Case, pod: Pod, table: Table) -> None:
    folder = pod.folder
    (folder / "exit").write_text("0")
    with (folder / "input").open("wb") as file:
        file.writelines(case.content())
        amount = {"MB/s": file.tell() / 1e6, "points/s": case.points, "events/s": POINTS}[case.unit]
    pid = pod.start_sidecar(case)
    if case.outage:
        pod.server.stop()

    began, cpu_before = time.monotonic(), cpu_seconds(pid)

    def so_far() -> Time:
        return Time(time.monotonic() - began, cpu_seconds(pid) - cpu_before)

    (folder / "input").rename(pod.source(case))
    (folder / "exit").rename(pod_layout.exit_marker(folder, 1))
    wait_for(lambda: decode_summary((folder / "summary").read_text()))
    read = so_far()
    if case.outage:
        pod.start_db_manager(pod.server.port)
    wait_for(lambda: pod.attempts()[0].closed)
    stored = so_far()

    if (count := pod.point_count()) != case.points:
        sys.exit(f"{case.name}: {count} points were stored, not {case.points}.")
    table.add(case.name, read, amount / read.wall, case.unit, at_least=case.target)
    table.add("  stored, and peak memory", stored, peak_mib(pid), "MiB", at_most=LIMIT_MIB)


def main() -> None:
    """Run the cases, or those whose names contain one of the arguments."""
    with byte_code_kept(), Table() as table:
        start = median_run([time_start() for _ in range(STARTS)])
        table.add(f"Start, median of {STARTS}", start, start.wall, "s", at_most=START_SECONDS)
        for case in CASES:
            if any(word in case.name for word in sys.argv[1:] or [""]):
                with ExitStack() as cleanup:
                    measure(case, Pod(cleanup), table)


if __name__ == "__main__":
    main()
