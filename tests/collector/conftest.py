import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from katib_api.jobs import pod_layout
from katib_api.metrics.summary import decode_summary
from katib_api.rpc import results_pb2 as pb
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_collector.options import parse_options
from katib_collector.sidecar import Sidecar
from katib_db_manager.server import serve
from tests.waiting import wait_until

TRIAL_UID = "trial-uid"


class DbManager:
    """The real one, which a test can stop and start again at the same address."""

    def __init__(self, folder):
        self._folder = folder
        self._port = 0
        self.start()

    def start(self, file="katib.db"):
        self._server = serve(f"sqlite:///{self._folder / file}", port=self._port)
        self._port, self.address = self._server.port, self._server.address
        options = [("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(self.address, options)
        self._results = ResultsStub(self.channel)

    def stop(self):
        self.channel.close()
        self._server.stop(0)

    def attempts(self):
        return list(
            self._results.ListAttempts(pb.ListAttemptsRequest(trial_uid=TRIAL_UID)).attempts
        )

    def wait_until_closed(self, count=1):
        wait_until(lambda: [each.closed for each in self.attempts()] == [True] * count)
        return self.attempts()

    def values(self):
        replies = self._results.GetPoints(pb.GetPointsRequest(trial_uid=TRIAL_UID))
        return [point.value for reply in replies for point in reply.points]

    def logs(self):
        return list(self._results.GetLogs(pb.GetLogsRequest(trial_uid=TRIAL_UID)))


class Pod:
    """Emulates the launcher, and holds what the kubelet would keep of the sidecar."""

    def __init__(self, folder, db_manager):
        self.run_folder = folder / "run"
        self.run_folder.mkdir()
        self.events = folder / "events"
        self.termination_message = folder / "termination-log"
        self.stdout, self.stderr = folder / "stdout", folder / "stderr"
        self._db_manager = db_manager
        self._attempt = 0

    def arguments(self, *extra, launcher=True):
        return [
            f"--db-manager={self._db_manager.address}",
            *("--namespace=team", "--trial=tune-1", f"--trial-uid={TRIAL_UID}", "--run=0"),
            *("--pod=tune-1-chief-0", "--pod-uid=pod-uid", "--metric=loss", "--scoring-rule=2"),
            f"--termination-message={self.termination_message}",
            *([f"--run-folder={self.run_folder}"] if launcher else []),
            *extra,
        ]

    @property
    def log(self):
        return pod_layout.attempt_log(self.run_folder, self._attempt)

    def begin_attempt(self):
        self._attempt += 1
        self._mark(pod_layout.start_marker, time.time_ns() // 1000)

    def print(self, text):
        with self.log.open("a") as log:
            log.write(text)

    def exit(self, code=0):
        self._mark(pod_layout.exit_marker, code)

    def train(self, output, code=0):
        self.begin_attempt()
        self.print(output)
        self.exit(code)

    def summary(self):
        exists = self.termination_message.exists()
        return decode_summary(self.termination_message.read_text()) if exists else []

    def _mark(self, marker, number):
        draft = self.run_folder / "draft"
        draft.write_text(str(number))
        draft.rename(marker(self.run_folder, self._attempt))


@pytest.fixture
def db_manager(tmp_path):
    running = DbManager(tmp_path)
    yield running
    running.stop()


@pytest.fixture
def pod(tmp_path, db_manager):
    return Pod(tmp_path, db_manager)


@pytest.fixture
def start_process(pod):
    started = []

    def start(*extra, python_options=()):
        command = [sys.executable, *python_options, "-m", "pykatib", "collect"]
        with pod.stdout.open("wb") as stdout, pod.stderr.open("wb") as stderr:
            process = subprocess.Popen(
                command + pod.arguments(*extra), stdout=stdout, stderr=stderr
            )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def start_thread(pod):
    """Return a function that stops the sidecar and waits for it."""
    stops = []
    with ThreadPoolExecutor() as threads:

        def start(*extra, echo=None, shared_channel=None, **options):
            arguments = pod.arguments(*extra, **options)
            sidecar = Sidecar(parse_options(arguments), echo, shared_channel=shared_channel)
            running = threads.submit(sidecar.run)

            def stop():
                sidecar.stop()
                running.result(timeout=60)

            stops.append(stop)
            return stop

        yield start
        for stop in stops:
            stop()
