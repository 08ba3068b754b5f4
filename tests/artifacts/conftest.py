import os
import secrets
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from katib_api.jobs import pod_layout
from katib_artifacts.bucket import Bucket
from katib_artifacts.mirror import Mirror
from katib_artifacts.sidecar import Sidecar
from katib_artifacts.snapshots import Snapshots
from tests.seaweedfs import BUCKET, running_seaweedfs

GRACE = 30


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    with running_seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as store:
        yield store


@pytest.fixture(autouse=True)
def like_the_sidecars_process(monkeypatch):
    # Missing keys must not send boto3 looking for others.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, os.devnull)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    earlier = signal.signal(signal.SIGIO, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGIO, earlier)


@dataclass
class Store:
    """A prefix of the bucket that is this test's own."""

    folder: Path
    prefix: str

    def set_secret(self, contents):
        (self.folder / "secret").mkdir(exist_ok=True)
        for name, value in contents.items():
            (self.folder / "secret" / name).write_text(f"{value}\n")

    def snapshots(self, trial="trial", bucket=BUCKET):
        return Snapshots(Bucket(f"s3://{bucket}/{self.prefix}", trial, self.folder / "secret"))

    def contents(self, trial="trial"):
        saved = self.snapshots(trial)
        return {f.name: f.link or b"".join(saved.read(f.name)).decode() for f in saved.files()}

    def pod(self, trial="trial", run=0, parent=None, is_shared=False):
        pod = Pod(self, trial, run, is_shared)
        pod.mirror.restore(parent and self.snapshots(parent))
        return pod


class Pod:
    """A pod's folder and its sidecar, whose clock the test moves."""

    def __init__(self, store, trial, run, is_shared):
        self.uid = secrets.token_hex(4)
        self.volume = store.folder / self.uid
        self.volume.mkdir()
        self.request = self.volume / "request"
        self.request.touch()
        self.folder = self.volume / pod_layout.SYNCED_FILES
        self.now = 0.0
        self._open = lambda: Mirror(store.snapshots(trial), self.volume, run, self.uid)
        self._is_shared = is_shared
        self.start_sidecar()

    def start_sidecar(self):
        self.mirror = self._open()
        self.sidecar = Sidecar(
            self.mirror, self.volume, self.request, grace=GRACE, is_shared=self._is_shared
        )

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def step(self, seconds=1):
        self.now += seconds
        self.sidecar.step(self.now)

    def settle(self):
        for seconds in (10, 1, 1):
            self.step(seconds)

    def sigterm(self, *open_files):
        (self.volume / pod_layout.OPEN_FILES).write_text("".join(f"{n}\0" for n in open_files))

    def contents(self):
        files = self.mirror.files().values()
        return {f.name: f.link or (self.folder / f.name).read_text() for f in files}

    def receipt(self):
        path = self.volume / pod_layout.SAVE_RECEIPT
        return path.read_text() if path.exists() else None


@pytest.fixture
def store(seaweedfs, tmp_path):
    store = Store(tmp_path, secrets.token_hex(4))
    store.set_secret(seaweedfs.secret)
    return store
