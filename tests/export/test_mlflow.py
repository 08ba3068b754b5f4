"""`katib export -o mlflow`, read by MLflow's own client."""

import asyncio
import os
import shutil
import signal
import socket
import sys
import time

import pytest

from pykatib._cli.export import to_mlflow
from pykatib._client.client import opened
from pykatib._client.target import Target
from pykatib._errors import BadInput
from pykatib._export.libraries import prepare_mlflow
from tests.export.conftest import CURVES, gated, lose_points, spelt, tuning, until_points
from tests.waiting import wait_until


class Store:
    """A store in the command's folder. Exports run in this process, as MLflow starts slowly."""

    def __init__(self, folder):
        from mlflow import MlflowClient

        self.folder = folder
        self.uri = f"sqlite:///{folder}/mlflow.db"
        self.client = MlflowClient(self.uri)

    def export(self, uri=None):
        async def run():
            async with opened(Target(self.folder / ".katib", False, None, None)) as client:
                await to_mlflow(client, "search", uri or self.uri)

        asyncio.run(run())

    def runs(self):
        """Return the runs that are not deleted, the oldest first."""
        experiment = self.client.get_experiment_by_name("search")
        return self.client.search_runs([experiment.experiment_id], order_by=["start_time"])

    def trials(self):
        runs = [run for run in self.runs() if "mlflow.parentRunId" in run.data.tags]
        by_x = {run.data.params["x"]: run for run in runs}
        assert len(by_x) == len(runs)
        return by_x

    def history(self, run, key):
        points = self.client.get_metric_history(run.info.run_id, key)
        return sorted((point.step, point.value) for point in points)

    def content(self):
        return {
            run.info.run_name: (
                (run.info.status, run.info.end_time, run.data.params),
                {key: value for key, value in run.data.tags.items() if "parent" not in key},
                {key: repr(self.history(run, key)) for key in run.data.metrics},
            )
            for run in self.runs()
        }


@pytest.fixture(scope="module", autouse=True)
def empty_store(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("mlflow"), dict(os.environ)
    prepare_mlflow()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Store(folder)
    yield folder / "mlflow.db"
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def store(katib, empty_store, monkeypatch):
    monkeypatch.chdir(katib.folder)
    shutil.copy(empty_store, katib.folder)
    return Store(katib.folder)


def test_each_trial_is_a_run_under_one_parent(finished, store):
    said = finished("export", "search", "-o", "mlflow", "--to", "sqlite:///mlflow.db")

    (parent,) = [run for run in store.runs() if run.info.run_name == "search"]
    trials = store.trials()
    assert (said.stdout, said.stderr.count("\n")) == ("", 1)
    assert len(store.runs()) == 4
    assert parent.info.status == "FINISHED"
    assert parent.data.tags["katib.best_trial"] == finished.trials["2"]
    for x, run in trials.items():
        assert run.info.run_name == finished.trials[x]
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.data.params == {"x": x, "rate": "0.001", "state": "<b>on"}
        assert run.data.tags["katib.best"] == ("true" if x == "2" else "false")
        assert store.history(run, "accuracy") == [*enumerate(CURVES[x], 1)]
        for point in store.client.get_metric_history(run.info.run_id, "accuracy"):
            assert run.info.start_time - 1000 <= point.timestamp <= run.info.end_time + 1000
    results = {x: (r.info.status, r.data.metrics.get("result/accuracy")) for x, r in trials.items()}
    assert results == {"1": ("FINISHED", 0.5), "2": ("FINISHED", 0.75), "3": ("FAILED", None)}
    assert "exited with code 1" in trials["3"].data.tags["katib.message"]
    (odd,) = [key for key in trials["1"].data.metrics if key.startswith("_top_1-")]
    values = spelt(value for _, value in store.history(trials["1"], odd))
    assert values == ["nan", -sys.float_info.max, 7]


def test_export_that_was_cut_short_at_any_write_is_completed(finished, store, monkeypatch, capsys):
    from mlflow import MlflowClient

    store.export()
    whole = store.content()
    store.export()
    assert "0 written, 3 unchanged" in capsys.readouterr().err
    for run in store.runs():
        store.client.delete_run(run.info.run_id)

    def cut_after(write):
        def guarded(*args, **kwargs):
            result = write(*args, **kwargs)
            # So each export gets one write further than the last.
            if (now := store.content()) not in seen:
                seen.append(now)
                raise ConnectionResetError
            return result

        return guarded

    seen = []
    for name in ("create_run", "log_batch", "set_terminated"):
        monkeypatch.setattr(MlflowClient, name, cut_after(getattr(MlflowClient, name)))
    while whole not in seen:
        with pytest.raises(ConnectionResetError):
            store.export()

    assert len(seen) > 12
    assert len(store.runs()) == 4
    assert len(store.client.search_runs(["1"], run_view_type=3)) == 8


def test_later_points_and_trials_are_added_and_the_best_moves(katib, store):
    search = gated("echo loss=9", "echo loss=$((5 - $1))", values=["1", "2"])
    search["spec"]["initialTrials"] = [{"parameterAssignments": [{"name": "x", "value": "1"}]}]
    running = katib.start("run", katib.write(search))
    until_points(katib, 1)
    # Its first point may arrive before its status does.
    wait_until(lambda: store.export() or store.trials()["1"].info.status == "RUNNING")
    first = store.trials()["1"]
    assert first.data.metrics == {"loss": 9}
    (katib.folder / "open-1").touch()
    until_points(katib, 3)
    store.export()
    assert store.trials()["1"].data.tags["katib.best"] == "true"

    (katib.folder / "open-2").touch()
    katib.finish(running, 0)
    store.export()

    trials = store.trials()
    assert trials["1"].info.run_id == first.info.run_id
    assert [trials[x].data.tags["katib.best"] for x in "12"] == ["false", "true"]
    assert store.history(trials["1"], "loss") == [(1, 9), (2, 4)]
    assert store.history(trials["2"], "loss") == [(1, 9), (2, 3)]
    assert {run.info.status for run in store.runs()} == {"FINISHED"}


def test_run_whose_points_were_replaced_is_kept_only_if_the_user_added_to_it(katib, store):
    search = gated("echo loss=9.12345678", "echo loss=1", values=["1", "2"])
    search["spec"]["parallelTrialCount"] = 2
    running = katib.start("run", katib.write(search))
    until_points(katib, 2)
    store.export()
    before = store.trials()
    store.client.set_tag(before["2"].info.run_id, "mlflow.note.content", "Looks good.")
    running.send_signal(signal.SIGINT)
    katib.finish(running, 130)
    for x in "12":
        (katib.folder / f"open-{x}").touch()
    katib("run", "file.yaml")

    store.export()
    store.export()

    kept = store.client.get_run(before["2"].info.run_id)
    assert kept.info.lifecycle_stage == "active"
    assert kept.data.tags["katib.state"] == "Replaced"
    assert store.client.get_run(before["1"].info.run_id).info.lifecycle_stage == "deleted"
    scored = [run for run in store.runs() if "result/loss" in run.data.metrics]
    assert [store.history(run, "loss") for run in scored] == [[(1, 9.12345678), (2, 1)]] * 2
    assert len(store.runs()) == 4


def test_experiment_made_anew_gets_a_parent_of_its_own(finished, store):
    store.export()
    store.client.create_run("1", run_name="mine")
    before = {run.info.run_id: run.data.tags for run in store.runs()}
    finished("delete", "search")
    finished("run", finished.write(tuning()))

    store.export()

    after = {run.info.run_id: run.data.tags for run in store.runs()}
    assert after.items() > before.items()
    parents = [tags.get("mlflow.parentRunId") for tags in after.values()]
    assert sorted(map(parents.count, set(parents))) == [3, 3, 3]


def test_curves_that_the_database_has_lost_stay_in_mlflow(finished, store):
    store.export()
    lose_points(finished)

    store.export()

    assert store.history(store.trials()["1"], "accuracy") == [*enumerate(CURVES["1"], 1)]


def test_deleted_mlflow_experiment_is_explained(finished, store):
    store.client.delete_experiment(store.client.create_experiment("search"))

    with pytest.raises(BadInput, match="MLFLOW_EXPERIMENT_NAME"):
        store.export()


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg"])
def test_server_that_is_down_fails_at_once_and_shows_no_password(finished, store, scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        began = time.monotonic()

        with pytest.raises(BadInput, match="Connection refused") as raised:
            store.export(f"{scheme}://ada:secret@127.0.0.1:{closed.getsockname()[1]}/mlflow")

    assert time.monotonic() - began < 30
    assert "ada:***@127.0.0.1" in str(raised.value)
    assert "secret" not in str(raised.value)
