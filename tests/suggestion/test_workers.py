"""The life of the processes that fit models, seen from outside a server."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest

from katib_api.algorithms.search import ALGORITHMS, TpeSettings
from katib_api.models.experiment import FeasibleSpace, Parameter
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._search import NotInTime, Search
from katib_suggestion._space import Space
from katib_suggestion._workers import Deadline, FitFailed, WorkerPool
from tests.suggestion.study import Study, double
from tests.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SPACE = [double("x", "0", "1", step="0.0001")]
SERVER = """
import sys
from katib_suggestion.server import serve

with serve() as server:
    print(server.address, flush=True)
    try:
        sys.stdin.read()
    except KeyboardInterrupt:
        pass
heavy = {"numpy", "scipy", "sklearn", "skopt", "hyperopt", "optuna", "cmaes"}
print(*sorted(heavy & sys.modules.keys()), end="")
"""


@contextmanager
def server_process(folder=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-P", "-c", SERVER]
    with subprocess.Popen(command, cwd=folder, text=True, process_group=0, **pipes) as process:
        try:
            with grpc.insecure_channel(process.stdout.readline().strip()) as channel:
                yield process, channel
        finally:
            process.kill()


def state(pid):
    """A process's state letter and its parent, or None once it is gone."""
    try:
        letter, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if letter == "Z" else (letter, int(parent))


def workers_of(process):
    pids = [int(entry.name) for entry in Path("/proc").glob("[0-9]*")]
    return [pid for pid in pids if (found := state(pid)) and found[1] == process.pid]


def ready_for_a_fit(channel):
    study = Study(channel, "tpe", SPACE)
    study.run(lambda point: point["x"], trials=10, parallel=10)
    return study


def start_a_fit(process, study, **options):
    call = study.stub.Suggest.future(study.request(9000), **options)
    [worker] = wait_until(lambda: workers_of(process))
    return call, worker


@contextmanager
def frozen(pid):
    """Stands in for a fit that never ends."""
    wait_until(lambda: b"_worker_main" in Path(f"/proc/{pid}/cmdline").read_bytes())
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        if state(pid):
            os.kill(pid, signal.SIGKILL)


def test_a_worker_starts_late_is_reused_and_ends_quietly_on_ctrl_c(tmp_path):
    (tmp_path / "hyperopt.py").write_text("raise SystemExit('not the library')")
    with server_process(tmp_path) as (process, channel):
        for algorithm in ("random", "grid", "multivariate-tpe", "bayesianoptimization"):
            Study(channel, algorithm, SPACE).run(lambda point: 1, trials=10, parallel=5)
        study = ready_for_a_fit(channel)
        assert workers_of(process) == []

        study.ask(1)
        [worker] = workers_of(process)
        study.ask(2)
        for algorithm in ("sobol", "multivariate-tpe", "cmaes"):
            Study(channel, algorithm, SPACE).run(lambda point: 1, trials=12, parallel=10)
        assert workers_of(process) == [worker]

        os.killpg(process.pid, signal.SIGINT)
        heavy_imports, errors = process.communicate()
        assert (heavy_imports, errors, state(worker)) == ("", "", None)


def test_a_stuck_fit_delays_nobody_and_ends_with_its_call():
    with server_process() as (process, channel):
        study = ready_for_a_fit(channel)
        call, worker = start_a_fit(process, study)
        with frozen(worker):
            assert len(study.ask(1)) == 1
            assert not call.done()

            call.cancel()
            wait_until(lambda: state(worker) is None)


def test_a_worker_dies_with_a_killed_server():
    with server_process() as (process, channel):
        call, worker = start_a_fit(process, ready_for_a_fit(channel))
        process.kill()

        wait_until(lambda: state(worker) is None)
        assert call.code() == grpc.StatusCode.UNAVAILABLE


def test_the_death_of_a_worker_is_reported():
    with server_process() as (process, channel):
        call, worker = start_a_fit(process, ready_for_a_fit(channel))
        os.kill(worker, signal.SIGKILL)

        assert call.code() == grpc.StatusCode.INTERNAL
        assert "ended with status -9" in call.details()


@pytest.fixture(scope="module")
def pool():
    pool = WorkerPool()
    yield pool
    pool.close()


def search_and_batch():
    parameter = Parameter(
        name="n", parameter_type="int", feasible_space=FeasibleSpace(min="0", max="99")
    )
    search = Search(ALGORITHMS["tpe"], TpeSettings(), Space([parameter]), "seed")
    history = History().updated({str(n): Trial((n,), Outcome.SCORED, n) for n in range(10)})
    return search, search.batch(history, count=5)


def deadline(working_seconds=60, seconds_left=60):
    return Deadline(working_seconds, time.monotonic() + seconds_left, lambda: True)


def test_a_slow_batch_is_cut_to_the_start_of_the_full_one(pool):
    (search, full), (_, short) = search_and_batch(), search_and_batch()
    search.fill(full, pool, deadline())
    search.fill(short, pool, deadline(working_seconds=0))

    assert len(full.points) == 5
    assert (short.points, short.exhausted) == (full.points[:1], False)


def test_an_error_in_a_worker_is_reported(pool):
    with pytest.raises(FitFailed, match="ModuleNotFoundError"):
        pool.fill(search_and_batch()[1], "absent", deadline())


def test_a_missed_deadline_is_an_error_and_not_a_random_point(pool):
    search, batch = search_and_batch()
    with pytest.raises(NotInTime, match="tpe had no point ready in time"):
        search.fill(batch, pool, deadline(seconds_left=0))

    assert batch.points == []
