"""A trial's folder in a real SeaweedFS. One file, so that few workers start a server."""

import io
import json
import os
import socket
import time

import pytest

from katib_api.files.listing import UnsafeName
from katib_api.jobs import pod_layout
from katib_artifacts.bucket import Bucket, StoreError
from tests.artifacts.conftest import GRACE
from tests.seaweedfs import BUCKET, RIVALS_KEYS
from tests.waiting import wait_until

GOOD = {"ckpt/model": "weights 1", "ckpt/optimizer": "state 1"}
NEWER = {"ckpt/model": "weights 22", "ckpt/optimizer": "state 22"}


@pytest.fixture
def pod(store):
    pod = store.pod()
    pod.write(GOOD)
    pod.settle()
    assert store.contents() == GOOD
    return pod


def uploads(seaweedfs, store, trial="trial"):
    return seaweedfs.keys(f"{store.prefix}/{trial}/files/")


def test_a_rerun_gets_the_folder_as_it_was(store):
    odd = ["a b/ü?#%+.txt", "new\nline", os.fsdecode(b"latin-\xe9"), "x" * 250, "empty"]
    first = store.pod()
    first.write({name: "" if name == "empty" else "text" for name in [*odd, "run.sh"]})
    (first.folder / "run.sh").chmod(0o755)
    (first.folder / "best").symlink_to("a b")
    os.mkfifo(first.folder / "pipe")
    first.settle()

    second = store.pod(run=1)

    assert second.contents() == first.contents() == store.contents()
    assert sorted(second.contents()) == sorted([*odd, "run.sh", "best"])
    regular = [f for f in first.mirror.files().values() if not f.link]
    assert [f for f in second.mirror.files().values() if not f.link] == regular


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_restored_files_are_the_trainers_own(store, monkeypatch):
    first = store.pod()
    first.write(GOOD)
    for path in (first.folder / "ckpt").iterdir():
        os.chown(path, 1234, -1)
    first.settle()
    # As in a pod, where the volume is open to all.
    monkeypatch.chdir(store.folder)
    store.folder.chmod(0o777)
    earlier = os.umask(0)
    try:
        store.folder = store.folder.relative_to(store.folder)
        second = store.pod(run=1)
    finally:
        os.umask(earlier)

    assert {path.stat().st_uid for path in second.folder.rglob("*")} == {1234}


def test_replaced_and_deleted_files_leave_the_store(seaweedfs, store, pod):
    (pod.folder / "ckpt/optimizer").unlink()
    pod.write({"ckpt/model": "weights 22"})
    pod.settle()

    assert store.contents() == store.pod(run=1).contents() == {"ckpt/model": "weights 22"}
    assert len(uploads(seaweedfs, store)) == 1


def test_a_checkpoint_is_saved_only_once_all_its_files_are_closed(store, pod):
    pod.write({"ckpt/model": NEWER["ckpt/model"]})
    with (pod.folder / "ckpt/optimizer").open("w") as file:
        for second in range(10):
            print("x" * 500_000, file=file, flush=True)
            pod.write({"progress": str(second)})
            for _ in range(4):
                pod.step()
            assert store.contents() == GOOD
        file.seek(0)
        file.truncate(file.write(NEWER["ckpt/optimizer"]))
    pod.settle()

    assert store.contents() == NEWER | {"progress": "9"}


def test_a_file_whose_writer_stalls_is_never_saved(store, pod):
    with (pod.folder / "ckpt/model").open("w") as file:
        file.write("wei")
        file.flush()
        for _ in range(10):
            pod.settle()

        assert store.contents() == GOOD


@pytest.mark.parametrize("is_held_open", [True, False])
def test_a_log_that_never_rests_holds_up_no_checkpoint(store, pod, is_held_open):
    with (pod.folder / ("log" if is_held_open else "../other")).open("a"):
        for second in range(10):
            with (pod.folder / "log").open("a") as log:
                print("a line", file=log)
            pod.write(NEWER if second == 5 else {})
            pod.step()

    assert store.contents().items() >= NEWER.items()


def test_a_log_that_begins_with_each_checkpoint_holds_up_none(store, pod):
    for epoch in "12":
        pod.write({"ckpt/model": f"after {epoch}"})
        with (pod.folder / f"log-{epoch}").open("w") as log:
            for _ in range(8):
                print("a line", file=log, flush=True)
                pod.step()

            assert store.contents()["ckpt/model"] == f"after {epoch}"


def test_a_folder_that_has_become_a_link_costs_the_rerun_no_file(store, pod):
    (pod.folder / "ckpt").rename(pod.folder / "step-1")
    (pod.folder / "ckpt").symlink_to("step-1")
    pod.settle()

    assert store.pod(run=1).contents() == pod.contents()


def test_checkpoints_that_come_faster_than_scans_are_saved_too(store, pod):
    for number in range(40):
        pod.write({f"step-{number}": "weights"})
        pod.step()

    assert "step-25" in store.contents()


def test_an_upload_that_breaks_off_changes_nothing(seaweedfs, store, pod, monkeypatch):
    write, left = Bucket.write, [1]

    def write_once(*arguments):
        if not left:
            raise StoreError("cut")
        write(*arguments)
        left.clear()

    pod.write(NEWER)
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "write", write_once)
        pod.settle()
    assert len(uploads(seaweedfs, store)) == 3

    rerun = store.pod(run=1)
    assert rerun.contents() == GOOD
    rerun.write({"done": ""})
    rerun.settle()
    assert len(uploads(seaweedfs, store)) == len(store.contents()) == 3


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_file_that_changes_under_its_upload_is_not_saved_torn(
    store, pod, monkeypatch, is_renamed
):
    write = Bucket.write

    def write_late(*arguments):
        pod.write({"../next" if is_renamed else "ckpt/model": "half"})
        if is_renamed:
            (pod.volume / "next").replace(pod.folder / "ckpt/model")
        write(*arguments)

    pod.write(NEWER)
    monkeypatch.setattr(Bucket, "write", write_late)
    pod.settle()

    assert store.contents() == (NEWER if is_renamed else GOOD)


def test_what_a_trainer_writes_at_sigterm_is_saved(store, pod):
    pod.sigterm()
    pod.write(NEWER)
    pod.sidecar.save_at_end()

    assert store.pod(run=1).contents() == NEWER


def test_a_checkpoint_that_sigterm_cuts_off_is_not_given_to_the_rerun(store, pod):
    (pod.folder / "ckpt/optimizer").unlink()
    pod.write({"ckpt/model": "wei", "ckpt/config": "{}", "best.pt": "wei"})
    pod.sigterm("ckpt/model", "best.pt")
    pod.now = time.monotonic()
    pod.settle()
    pod.sidecar.save_at_end()

    assert store.pod(run=1).contents() == GOOD
    assert store.contents() == GOOD | {"ckpt/config": "{}"}


def test_a_checkpoint_that_sigkill_cuts_off_is_not_given_to_the_rerun(store, pod):
    pod.sigterm()
    os.utime(pod.volume / pod_layout.OPEN_FILES, (0, time.time() - GRACE))
    pod.write({"ckpt/model": "wei"})
    pod.sidecar.save_at_end()

    assert store.pod(run=1).contents() == GOOD


def test_a_trainer_that_is_restarted_in_its_pod_has_its_last_model_saved(store, pod):
    pod.sigterm()
    pod.write(NEWER)
    for path in (pod.volume / pod_layout.OPEN_FILES, *pod.folder.glob("ckpt/*")):
        os.utime(path, (0, 1000 + GRACE * (path.parent != pod.volume)))
    pod.request.write_text("true")
    pod.settle()
    pod.settle()

    assert (pod.receipt(), store.contents()) == (pod_layout.ALL_SAVED, NEWER)


def test_a_log_that_is_open_at_sigterm_can_be_fetched_and_spoils_no_checkpoint(store, pod):
    with (pod.folder / "log").open("w") as log:
        print("epoch 1", file=log, flush=True)
        pod.settle()
        pod.settle()
        pod.sigterm("log")
        pod.write(NEWER)
    pod.sidecar.save_at_end()

    assert store.contents() == NEWER | {"log": "epoch 1\n"}
    assert store.pod(run=1).contents() == NEWER


def test_the_receipt_comes_only_once_everything_is_saved(seaweedfs, store, pod, capsys):
    pod.write(NEWER)
    pod.request.write_text("true")
    with seaweedfs.full(store.prefix):
        pod.settle()
        assert (pod.receipt(), store.contents()) == (None, GOOD)
        last = capsys.readouterr().out.splitlines()[-1]
        assert last.startswith(pod_layout.WAITING_PREFIX), last
        assert "room" in last
    wait_until(lambda: pod.step() or pod.receipt())

    assert (pod.receipt(), store.contents()) == (pod_layout.ALL_SAVED, NEWER)
    assert not capsys.readouterr().out.splitlines()[-1].startswith(pod_layout.WAITING_PREFIX)


def test_a_replica_that_never_rests_gives_its_receipt(store, pod):
    pod.request.write_text("true")
    with (pod.folder / "log").open("w") as log:
        for _ in range(12):
            print("serving", file=log, flush=True)
            pod.step()

    assert pod.receipt() == pod_layout.ALL_SAVED
    assert store.contents().keys() == {*GOOD, "log"}


def test_a_restarted_sidecar_uploads_nothing_twice(seaweedfs, store, pod):
    before = uploads(seaweedfs, store)
    pod.start_sidecar()
    pod.settle()

    assert uploads(seaweedfs, store) == before


def test_replicas_see_each_others_files_and_keep_their_own(store):
    chief, worker = (store.pod(is_shared=True) for _ in range(2))
    chief.write({"old/model": "1", "log": "chief's"})
    worker.write({"shard": "w", "log": "worker's"})
    for pod in (chief, worker, chief):
        pod.settle()
    assert chief.contents() == {"old/model": "1", "shard": "w", "log": "chief's"}
    assert worker.contents() == {"old/model": "1", "shard": "w", "log": "worker's"}

    (chief.folder / "old/model").unlink()
    chief.write({"new/model": "2"})
    for pod in (chief, worker):
        pod.settle()

    assert sorted(path.name for path in worker.folder.iterdir()) == ["log", "new", "shard"]
    assert store.pod(run=1).contents() == {"new/model": "2", "shard": "w", "log": "worker's"}


def test_a_pod_on_a_lost_node_cannot_spoil_the_rerun(store, pod, capsys):
    rerun = store.pod(run=1)
    pod.write(NEWER)
    pod.settle()

    assert store.contents() == rerun.contents() == GOOD
    assert "runs again in another pod" in capsys.readouterr().out


def test_a_child_starts_from_its_parent_and_outlives_it(store, pod):
    replicas = [store.pod("child", parent="trial") for _ in range(2)]
    assert [replica.contents() for replica in replicas] == [GOOD, GOOD]
    replicas[0].write({"ckpt/model": "weights 22"})
    replicas[0].settle()
    assert store.contents() == GOOD

    store.snapshots().delete()

    assert store.snapshots().bucket.keys() == {}
    continued = GOOD | {"ckpt/model": "weights 22"}
    assert store.pod("child", run=1, parent="trial").contents() == continued


def test_a_child_does_not_start_without_its_parents_files(store):
    with pytest.raises(StoreError, match="continues has no files"):
        store.pod("child", parent="trial")


def rewrite_index(store, change):
    bucket = store.snapshots().bucket
    (key,) = bucket.keys("index/")
    content = change(b"".join(bucket.read(key)).decode()).encode()
    bucket.write(key, io.BytesIO(content), len(content))


@pytest.mark.parametrize("name", ["../outside", "/outside", "link/outside"])
def test_a_stored_name_stays_inside_the_folder(store, name):
    first = store.pod()
    (first.folder / "link").symlink_to(store.folder)
    first.settle()
    first.write({"NAME": "text"})
    os.utime(first.folder / "NAME", (0, time.time() + 5))
    first.settle()
    inside = str(store.folder / "outside") if name.startswith("/") else name
    rewrite_index(store, lambda text: text.replace('"NAME"', json.dumps(inside)))

    with pytest.raises(UnsafeName):
        store.pod(run=1)
    assert not list(store.folder.rglob("outside"))


@pytest.mark.parametrize(
    "damage", [lambda text: text[:30], lambda text: "[]", lambda text: text.replace("size", "s")]
)
def test_a_damaged_index_is_named(store, pod, damage):
    rewrite_index(store, damage)

    with pytest.raises(StoreError, match=r"index/0-\w+\.json in the store cannot be read"):
        store.pod(run=1)


def test_the_first_format_is_read(store):
    record = {"size": 2, "modifiedNanos": 5, "key": "files/0-a/1-m", "executable": False}
    record |= {"version": [1, "0-a"], "link": None, "owner": 0, "partial": False}
    index = {"format": 1, "files": {"m": record, "gone": {"version": [2, "0-a"]}}}
    for key, content in (("files/0-a/1-m", b"hi"), ("index/0-a.json", json.dumps(index).encode())):
        store.snapshots().bucket.write(key, io.BytesIO(content), len(content))

    assert store.pod(run=1).contents() == {"m": "hi"}


@pytest.mark.parametrize(
    ("secret", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch.*Check the keys"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "InvalidAccessKeyId.*Check the keys"),
        (RIVALS_KEYS, "AccessDenied.*their rights"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no credentials|Check the keys"),
        ({"AWS_ENDPOINT_URL": "store:8333"}, "Invalid endpoint.*AWS_ENDPOINT_URL"),
    ],
)
def test_a_wrong_secret_is_named_and_a_corrected_one_is_used(seaweedfs, store, secret, cause):
    snapshots = store.snapshots()
    store.set_secret(secret)
    with pytest.raises(StoreError, match=cause):
        snapshots.files()

    store.set_secret(seaweedfs.secret)
    assert snapshots.files() == []


def test_a_store_that_is_down_is_named(store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        store.set_secret({"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed.getsockname()[1]}"})

        with pytest.raises(StoreError, match=f"s3://{BUCKET}/.* cannot be reached: Could not conn"):
            store.pod()


def test_a_missing_bucket_is_named(store):
    with pytest.raises(StoreError, match=r"NoSuchBucket.*Create the bucket"):
        store.snapshots(bucket="misspelt").files()
