"""The sidecar against the real DB manager: as a process where signals matter, else as a thread."""

import io
import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from katib_api.metrics.scoring import score
from katib_collector import attempts, batch_reader, uploader
from katib_collector.options import parse_options
from katib_collector.sidecar import Sidecar
from tests.collector.event_bytes import append, scalar
from tests.waiting import wait_until


def latest(stored):
    return score(stored, ["loss"], "latest").objective_value


def terminate(process):
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0


def lines(values):
    return "".join(f"loss={value}\n" for value in values)


def test_points_stream_and_the_exit_marker_closes_the_attempt(pod, db_manager, start_process):
    process = start_process(python_options=["-X", "importtime"])
    pod.begin_attempt()
    pod.print("loss=0.9\nloss=0.")
    wait_until(lambda: db_manager.values() == ["0.9"])
    pod.print("7")
    pod.exit(0)

    [stored] = db_manager.wait_until_closed()
    assert (stored.ref.pod, stored.ref.number) == ("tune-1-chief-0", 1)
    assert (stored.HasField("exit_code"), stored.exit_code) == (True, 0)
    assert db_manager.values() == ["0.9", "0.7"]
    assert pod.summary() == [stored]
    assert db_manager.logs()[0].tail == pod.stdout.read_bytes() == b"loss=0.9\nloss=0.7"
    assert process.poll() is None
    terminate(process)

    imported = {line.rpartition("|")[2].strip() for line in pod.stderr.read_text().splitlines()}
    assert "grpc" in imported
    assert not imported & {"numpy", "pydantic", "tensorflow", "kubernetes", "sqlalchemy", "typer"}


def test_sigterm_leaves_a_running_attempt_open_and_its_cut_line_out(pod, db_manager, start_process):
    pod.begin_attempt()
    process = start_process()
    wait_until(db_manager.attempts)
    pod.print("loss=0.9\nloss=3.2")
    terminate(process)
    [stored] = db_manager.attempts()
    assert not stored.closed
    assert db_manager.values() == ["0.9"]
    assert pod.summary() == [stored]


def test_sigterm_during_start_up_still_gives_the_result(pod, db_manager, start_process):
    pod.train("loss=0.5\n")
    process = start_process(python_options=["-X", "importtime"])
    wait_until(lambda: "katib_api" in pod.stderr.read_text())
    terminate(process)
    assert latest(pod.summary()) == latest(db_manager.attempts()) == "0.5"


def test_a_killed_sidecar_stores_each_point_once(pod, db_manager, start_process):
    values = [str(n) for n in range(100_000)]
    pod.begin_attempt()
    pod.print(lines(values[:60_000]))
    process = start_process()
    wait_until(lambda: latest(db_manager.attempts()))
    process.kill()
    process.wait()

    pod.print(lines(values[60_000:]))
    pod.exit()
    start_process()
    db_manager.wait_until_closed()
    assert db_manager.values() == values


def test_the_termination_message_outlives_an_outage(pod, db_manager, start_process):
    db_manager.stop()
    pod.train("loss=0.5\n")
    process = start_process("--grace-seconds=0.1")
    assert latest(wait_until(pod.summary)) == "0.5"
    terminate(process)
    assert latest(pod.summary()) == "0.5"
    assert "Gave up on the DB manager" in pod.stderr.read_text()


def test_a_db_manager_that_returns_after_sigterm_gets_the_result(pod, db_manager, start_process):
    db_manager.stop()
    pod.train("loss=0.5\n")
    process = start_process()
    wait_until(lambda: db_manager.address in pod.stderr.read_text())
    process.send_signal(signal.SIGTERM)
    db_manager.start()
    assert process.wait(60) == 0
    assert db_manager.values() == ["0.5"]


@pytest.mark.parametrize("is_shared", [False, True], ids=["own channel", "shared channel"])
def test_a_database_that_hangs_delays_neither_the_message_nor_the_exit(
    pod, db_manager, tmp_path, start_thread, is_shared
):
    channel = db_manager.channel if is_shared else None
    with closing(sqlite3.connect(tmp_path / "katib.db", isolation_level=None)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        stop = start_thread("--grace-seconds=0.1", shared_channel=channel)
        pod.train("loss=0.5\n")
        assert latest(wait_until(pod.summary)) == "0.5"
        stop()
        assert "before all was stored" in pod.summary()[0].warnings[0]


def test_a_sidecar_leaves_a_shared_channel_open(pod, db_manager, start_thread):
    pod.train("loss=0.5\n")
    start_thread(shared_channel=db_manager.channel)()
    assert db_manager.values() == ["0.5"]


def test_a_sidecar_on_a_shared_channel_overflows_with_no_saved_bookmark(
    pod, db_manager, tmp_path, start_thread, monkeypatch
):
    monkeypatch.setattr(uploader, "_QUEUE_BYTES", 1000)
    values = [str(n) for n in range(20_000)]
    pod.begin_attempt()
    pod.print(lines(values[:10]))
    start_thread(shared_channel=db_manager.channel)
    wait_until(db_manager.values)
    with closing(sqlite3.connect(tmp_path / "katib.db", isolation_level=None)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        pod.print(lines(values[10:]))
        pod.exit()
        assert latest(wait_until(pod.summary)) == values[-1]
    db_manager.wait_until_closed()
    assert db_manager.values() == values
    assert not {".read", ".sent"} & {path.suffix for path in pod.run_folder.iterdir()}


@pytest.mark.parametrize("queue_bytes", [10**7, 1000], ids=["queued", "read again"])
def test_an_outage_loses_no_point(pod, db_manager, start_thread, monkeypatch, queue_bytes):
    monkeypatch.setattr(uploader, "_QUEUE_BYTES", queue_bytes)
    values = [str(n) for n in range(20_000)]
    echo = io.BytesIO()
    pod.begin_attempt()
    pod.print(lines(values[:10]))
    start_thread(echo=echo)
    wait_until(db_manager.values)

    db_manager.stop()
    pod.print(lines(values[10:-1]))
    wait_until(lambda: echo.getvalue() == pod.log.read_bytes())
    db_manager.start()
    wait_until(lambda: latest(db_manager.attempts()) == values[-2])
    pod.print(lines(values[-1:]))
    pod.exit()

    db_manager.wait_until_closed()
    assert db_manager.values() == values
    assert db_manager.logs()[0].tail == echo.getvalue() == lines(values).encode()


def test_a_database_that_lost_its_rows_gets_them_again(pod, db_manager, start_thread):
    pod.begin_attempt()
    pod.print("loss=0.9\n")
    start_thread()
    wait_until(db_manager.values)
    db_manager.stop()
    db_manager.start("empty.db")
    pod.print("loss=0.7\n")
    pod.exit()
    db_manager.wait_until_closed()
    assert db_manager.values() == ["0.9", "0.7"]


def test_attempts_follow_each_other(pod, db_manager, start_thread):
    stop = start_thread()
    pod.train("loss=0.1\nloss=0.2", code=137)
    db_manager.wait_until_closed(1)
    assert db_manager.values() == ["0.1"]

    pod.begin_attempt()
    wait_until(lambda: [each.closed for each in pod.summary()] == [True, False])
    pod.print("loss=0.3\nloss=0.4")
    pod.train("loss=0.5\n")
    stop()

    stored = db_manager.attempts()
    exit_codes = [each.exit_code if each.HasField("exit_code") else None for each in stored]
    assert exit_codes == [137, None, 0]
    assert [(a.closed, a.series[0].max) for a in stored] == [(True, 0.1), (True, 0.3), (True, 0.5)]
    assert db_manager.values() == ["0.5"]
    assert pod.summary() == stored


def test_only_the_tail_of_a_long_log_is_sent(pod, db_manager, start_thread):
    pod.train("loss=0.5\n" + "nothing to see here\n" * 200_000 + "the end\n")
    start_thread()()
    [log] = db_manager.logs()
    assert log.truncated
    assert log.tail.startswith(b"nothing")
    assert log.tail.endswith(b"here\nthe end\n")
    assert db_manager.values() == ["0.5"]


def test_events_are_divided_among_attempts_also_when_read_again(pod, db_manager, start_thread):
    stop = start_thread(f"--events={pod.events}")
    pod.begin_attempt()
    append(pod.events, scalar("loss", 0.1), name="a.tfevents")
    wait_until(lambda: db_manager.values() == ["0.1"])
    pod.exit(1)
    pod.begin_attempt()
    pod.print("loss=9\n")
    append(pod.events, scalar("loss", 0.5), name="b.tfevents")
    pod.exit(0)
    stop()
    first_reading = db_manager.attempts()
    assert [(a.series[0].min, a.series[0].max) for a in first_reading] == [(0.1, 0.1), (0.5, 0.5)]
    assert db_manager.logs()[-1].tail == b"loss=9\n"

    start_thread(f"--events={pod.events}")()
    assert db_manager.attempts() == first_reading
    assert db_manager.values() == ["0.5"]


def test_with_no_launcher_the_pod_is_one_attempt(
    pod, db_manager, start_thread, tmp_path, monkeypatch
):
    pod_start = time.time() - 30
    hostname = tmp_path / "hostname"
    hostname.touch()
    os.utime(hostname, (pod_start, pod_start))
    monkeypatch.setattr(attempts, "_WRITTEN_AT_POD_START", hostname)
    append(pod.events, scalar("loss", 0.1, at=pod_start - 1), scalar("loss", 0.9))

    stop = start_thread(f"--events={pod.events}", launcher=False)
    wait_until(db_manager.values)
    assert not db_manager.attempts()[0].closed
    append(pod.events, scalar("loss", 0.7))
    stop()
    [stored] = db_manager.attempts()
    assert stored.closed
    assert not stored.HasField("exit_code")
    assert db_manager.values() == ["0.9", "0.7"]
    assert pod.summary() == [stored]


def test_an_unreadable_log_is_a_warning_that_names_it(pod, db_manager, start_thread):
    pod.begin_attempt()
    pod.log.symlink_to(pod.log)
    pod.exit()
    start_thread()
    scored = score(db_manager.wait_until_closed(), ["loss"], "min")
    assert scored.reason == "MetricsUnavailable"
    assert f"Could not read {pod.log}" in scored.warnings[0]


def test_a_broken_echo_or_termination_message_does_not_stop_delivery(pod, db_manager, start_thread):
    echo = io.BytesIO()
    echo.close()
    pod.termination_message.mkdir()
    pod.train("loss=0.5\n")
    start_thread(echo=echo)()
    assert db_manager.values() == ["0.5"]


def test_a_pod_whose_trainer_never_started_reports_nothing(pod, db_manager, start_thread):
    start_thread()()
    assert db_manager.attempts() == pod.summary() == []


@pytest.mark.parametrize(
    ("extra", "launcher", "complaint"),
    [
        ([], False, "nothing to read"),
        (["--events=/logs", "--filter=(a)=(b)"], True, "cannot go with --events"),
        (["--run=first"], True, "--run"),
    ],
)
def test_wrong_arguments_are_refused(pod, extra, launcher, complaint):
    with pytest.raises(ValueError, match=complaint):
        Sidecar.from_arguments(pod.arguments(*extra, launcher=launcher))


def test_the_command_refuses_a_bad_filter_in_one_line(pod, start_process):
    assert start_process("--filter=(").wait(60) == 2
    [complaint] = pod.stderr.read_text().splitlines()
    assert "not valid RE2" in complaint


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], []), (["--early-stopping"], [*range(1, 17), 18, 20])],
    ids=["unjudged", "judged"],
)
def test_values_that_early_stopping_waits_for_are_not_held(pod, monkeypatch, flags, expected):
    monkeypatch.setattr(batch_reader, "_BATCH_SECONDS", 3600)
    pod.begin_attempt()
    options = parse_options(pod.arguments("--metric=lr", *flags))
    reader = batch_reader.BatchReader(options, 1, attempts.LaunchedAttempt(pod.run_folder, 1, 0), 1)
    counts = []

    for step in range(21):
        pod.print(f"loss={step} lr=1\n" if step else "")
        for batch in reader.read_batches(flush=False):
            counts += [series.count for series in batch.request.attempt.series[:1]]

    assert counts == expected
