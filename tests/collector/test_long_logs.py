"""The real launcher, with small limits, and the real sidecar, on a log whose start is deleted."""

import random
import subprocess

import pytest

from katib_api.jobs import pod_layout
from katib_api.metrics.scoring import score
from katib_collector import uploader
from katib_collector.bookmarks import Bookmarks, LogCursor
from katib_collector.log_segments import Output
from katib_collector.options import parse_options
from katib_collector.printed_metrics import PrintedMetrics
from katib_collector.text import TextReader
from tests.collector.event_bytes import append, scalar
from tests.launcher.conftest import small_launcher  # noqa: F401
from tests.launcher.test_size_limit import LIMIT, disk_usage
from tests.waiting import wait_until

CHATTER = "nothing to see here, but a lot of it\n" * 30


class Trainer:
    """Prints what it is told to, under the launcher."""

    def __init__(self, launcher, pod):
        self._pod = pod
        self._bookmarks = Bookmarks(parse_options(pod.arguments()))
        command = [launcher, pod.run_folder, "--", "cat"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self.printed = b""
        self.values = []

    def print(self, count=500):
        """About a quarter of the limit. The lowest and the highest value are the first two."""
        new = [str((-1) ** n / (n + 1)) for n in range(len(self.values), len(self.values) + count)]
        text = "".join(f"{CHATTER}loss={value}\n" for value in new).encode()
        self.process.stdin.write(text)
        self.process.stdin.flush()
        self.values += new
        self.printed += text

    def print_at_the_sidecars_pace(self, times):
        for _ in range(times):
            self.print(1000)
            wait_until(lambda: self._offset_read() == len(self.printed))
            assert disk_usage(self._pod.run_folder) < LIMIT + 2**21  # With the batch in flight.

    def exit(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def _offset_read(self):
        last = self._bookmarks.last_read(1)
        return last and last.cursor.line_offset


@pytest.fixture
def trainer(small_launcher, pod):  # noqa: F811
    started = Trainer(small_launcher, pod)
    yield started
    with started.process:
        started.process.kill()


def warnings_of_a_right_result(attempts, trainer):
    scored = score(attempts, ["loss"], "min")
    [loss] = scored.metrics
    assert (loss.min, loss.max, loss.latest) == ("-0.5", "1.0", trainer.values[-1])
    assert attempts[0].series[0].count == len(trainer.values)
    return scored.warnings


def kill(process):
    process.kill()
    process.wait()


def test_killed_sidecars_store_each_point_and_byte_once(pod, db_manager, trainer, start_process):
    for _ in range(3):
        sidecar = start_process()
        trainer.print_at_the_sidecars_pace(1)
        wait_until(lambda: not pod_layout.attempt_log(pod.run_folder, 1).exists())
        wait_until(lambda: db_manager.values() == trainer.values)
        trainer.print(100)
        kill(sidecar)
    trainer.exit()
    start_process()

    assert warnings_of_a_right_result(db_manager.wait_until_closed(), trainer) == []
    assert db_manager.values() == trainer.values
    [log] = db_manager.logs()
    assert log.truncated and len(log.tail) > 10**6 and trainer.printed.endswith(log.tail)
    wait_until(lambda: disk_usage(pod.run_folder) < LIMIT / 4)


def test_a_batch_that_a_killed_sidecar_was_sending_is_not_lost(
    pod, db_manager, trainer, start_process
):
    sidecar = start_process()
    trainer.print(300)
    wait_until(lambda: db_manager.values() == trainer.values)
    db_manager.stop()
    trainer.print_at_the_sidecars_pace(1)
    kill(sidecar)
    db_manager.start()
    trainer.exit()
    start_process()

    assert warnings_of_a_right_result(db_manager.wait_until_closed(), trainer) == []
    assert db_manager.values() == trainer.values


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_long_outage_costs_points_and_says_so_but_not_the_result(
    pod, db_manager, trainer, start_thread, monkeypatch, is_restarted
):
    monkeypatch.setattr(uploader, "_QUEUE_BYTES", 1000)
    stop = start_thread(f"--grace-seconds={0 if is_restarted else 60}")
    trainer.print(10)
    wait_until(lambda: db_manager.values() == trainer.values)
    db_manager.stop()
    trainer.print_at_the_sidecars_pace(4)
    if is_restarted:
        stop()
        assert "may be incomplete" in pod.summary()[0].warnings[0]
        start_thread()
    db_manager.start()
    wait_until(lambda: db_manager.attempts()[0].series[0].count == len(trainer.values))
    trainer.print(10)
    trainer.exit()

    [warning] = warnings_of_a_right_result(db_manager.wait_until_closed(), trainer)
    stored = db_manager.values()
    assert f"lacks {len(trainer.values) - len(stored):,} points" in warning
    assert stored == trainer.values[: len(stored) - 10] + trainer.values[-10:]
    assert len(stored) >= 20
    assert trainer.printed.endswith(db_manager.logs()[0].tail)


def test_a_database_that_lost_its_rows_still_gets_the_result(db_manager, trainer, start_thread):
    start_thread()
    trainer.print_at_the_sidecars_pace(1)
    wait_until(lambda: db_manager.values() == trainer.values)
    db_manager.stop()
    db_manager.start("empty.db")
    trainer.print(10)
    trainer.exit()

    [warning] = warnings_of_a_right_result(db_manager.wait_until_closed(), trainer)
    assert "The stored curve lacks" in warning


def test_output_that_was_deleted_unread_withholds_the_result(
    small_launcher,  # noqa: F811
    pod,
    db_manager,
    start_thread,
):
    for script in ("echo loss=0.7; exit 1", "echo loss=0.1; seq 500000; echo loss=0.9"):
        command = [small_launcher, pod.run_folder, "--", "sh", "-c", script]
        subprocess.run(command, stdout=subprocess.DEVNULL)
        start_thread()()

    for attempts in (db_manager.attempts(), pod.summary()):
        scored = score(attempts, ["loss"], "min")
        assert (scored.objective_value, scored.reason) == (None, "MetricsUnavailable")
        assert "deleted unread" in scored.message
        assert "the min 0.9, the max 0.9" in scored.warnings[1]


def test_metrics_in_event_files_do_not_depend_on_the_log(pod, db_manager, trainer, start_thread):
    trainer.print(3000)
    append(pod.events, scalar("loss", 0.25))
    trainer.exit()
    start_thread(f"--events={pod.events}")()

    scored = score(db_manager.attempts(), ["loss"], "min")
    assert (scored.objective_value, scored.warnings) == ("0.25", [])
    assert db_manager.logs()[0].truncated
    assert disk_usage(pod.run_folder) < LIMIT / 4


def test_nothing_is_deleted_while_no_bookmark_can_be_written(
    pod, db_manager, trainer, start_thread
):
    for kind in ("read", "sent"):
        (pod.run_folder / f".attempt-1.{kind}").mkdir()
    trainer.print(1000)
    trainer.exit()
    for _ in range(2):
        start_thread()()
        assert warnings_of_a_right_result(db_manager.attempts(), trainer) == []
        assert db_manager.values() == trainer.values


@pytest.mark.parametrize("seed", range(5))
def test_resuming_from_any_cursor_is_the_same_as_reading_in_one_go(pod, seed):
    chance = random.Random(seed)
    names = ["loss=", "loss: ", "val/loss=", "acc=", "other="]
    values = ["nan", "1,234", *(str(chance.uniform(-9, 9)) for _ in range(200))]
    log = "".join(
        "".join(
            f"{chance.choice(names)}{chance.choice(values)} {'.' * 200} "
            for _ in range(1500 if number == 100 else 2)
        )
        + "\n"
        for number in range(200)
    ).encode()
    options = parse_options(pod.arguments("--metric=acc"))
    whole = TextReader(options.metrics)
    expected = whole.feed(log, 1)

    reader, points, offset, restarts = PrintedMetrics(options, LogCursor(), LogCursor), [], 0, 0
    while offset < len(log):
        size = chance.choice([50, 5000, 65536, 65536])
        points += reader.feed(Output(offset, log[offset : offset + size], 1))
        offset += size
        if restarts < 10 and chance.random() < 0.3:
            cursor, restarts = reader.cursor(), restarts + 1
            reader, offset = PrintedMetrics(options, cursor, LogCursor), cursor.line_offset

    assert restarts and points == expected
    found, wanted = reader.describe().series, whole.describe().series
    for series in (*found, *wanted):
        series.warnings[:] = series.warnings[:1]
        series.ClearField("same_step")  # This log has no steps.
    assert list(found) == list(wanted)


def test_resuming_from_each_line_keeps_what_the_lines_before_it_mean(pod):
    rows = [(0.9, 0.1), (0.4, 0.8), (0.6, 0.7)]
    epochs = "".join(
        f"Test: [1/3] loss: 0 (9)\nTest: [3/3] loss: 0 ({loss})\nValidation:\n  acc: {acc}\n"
        for loss, acc in rows
    )
    options = parse_options(pod.arguments("--metric=acc", "--metric=lr"))
    cursor, offset = LogCursor(), 0

    for line in f"epoch  lr\n1      0.5\n{epochs}".encode().splitlines(keepends=True):
        reader = PrintedMetrics(options, cursor, LogCursor)
        reader.feed(Output(offset, line, 1))
        cursor, offset = reader.cursor(), offset + len(line)
    reader.finish(last_line_is_whole=True)

    scored = score([reader.describe()], options.metrics, "min")
    assert [origin.name for origin in scored.origins] == ["Test loss", "Validation acc", "lr"]
    assert (scored.objective_value, scored.metrics[1].value) == ("0.4", "0.8")
