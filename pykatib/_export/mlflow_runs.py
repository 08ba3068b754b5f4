"""Writes an Experiment to MLflow: a parent run, and under it a run for each trial.

A run is created with its object's UID as a tag, which is how a later export finds it. That export
adds only what the run lacks, so it also completes one that was interrupted.
"""

import hashlib
import math
import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from katib_api.kube.conditions import FAILED, RUNNING, SUCCEEDED
from katib_api.kube.objects import name_of, status_of, uid_of
from katib_api.models.values import as_text
from katib_api.results.export import as_time
from katib_api.results.fields import describe_objectives
from katib_api.results.trial_state import EARLY_STOPPED, KILLED, METRICS_UNAVAILABLE
from katib_api.results.view import ExperimentView
from pykatib._errors import BadInput
from pykatib._export.records import RESULT_PREFIX, Curves, TrialRecord, metric_columns

_UID, _EXPERIMENT_UID = "katib.uid", "katib.experiment_uid"
_BEST, _PARENT = "katib.best", "mlflow.parentRunId"
# Of the points that a run was last given in full, so that they need not be read back.
_DIGEST = "katib.digest"
_STATUSES = {
    SUCCEEDED: "FINISHED",
    EARLY_STOPPED: "FINISHED",
    FAILED: "FAILED",
    METRICS_UNAVAILABLE: "FAILED",
    KILLED: "KILLED",
    RUNNING: "RUNNING",
}
_DATABASES = ("mssql", "mysql", "postgresql")
_LONGEST_KEY = 250
_LONGEST_TAG = 5000

# A point as MLflow gives it back: its step, its time and its value.
_Stored = tuple[int, int, float | None]


class MlflowRuns:
    def __init__(self, uri: str, view: ExperimentView) -> None:
        _check_database(uri)
        experiment = view.experiment
        self._client = MlflowClient(uri)
        self._view = view
        self.experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or name_of(experiment)
        self._experiment_id = self._find_experiment()
        self._tags = {
            "katib.experiment": name_of(experiment),
            "katib.namespace": experiment["metadata"]["namespace"],
            _EXPERIMENT_UID: uid_of(experiment),
        }
        # By the UID of the Experiment or the trial.
        self._runs = {run.data.tags.get(_UID): run for run in self._search()}
        self._parent_id = self._write_parent()
        self._unmark_former_best()

    def write(self, record: TrialRecord, curves: Curves) -> bool:
        """Bring a trial's run up to date, and return whether it has changed."""
        metrics = _metrics(record, curves)
        digest = hashlib.sha256(repr(sorted(metrics.items())).encode()).hexdigest()[:16]
        run = self._runs.get(record.uid)
        stored: dict[str, set[_Stored]] = {}
        is_current = run is not None and run.data.tags.get(_DIGEST) == digest
        if run and not is_current:
            stored = self._history(run, metrics)
            if any(stored[key] - {*map(_as_stored, metrics.get(key, ()))} for key in stored):
                self._retire(run, record, stored)
                run, stored = None, {}
        parent = {_PARENT: self._parent_id}
        run = run or self._create(record.uid, record.row.name, record.started, parent)
        if not is_current:
            self._add_missing(run, record, metrics, stored)
        marks = {f"katib.{name}": as_text(mark) for name, mark in record.marks.items()}
        tags = parent | marks | {"katib.message": record.row.remarks, _DIGEST: digest}
        return self._update(run, tags, record.row.state, record.ended)

    def _find_experiment(self) -> str:
        found = self._client.get_experiment_by_name(self.experiment_name)
        if found is None:
            return str(self._client.create_experiment(self.experiment_name))
        if found.lifecycle_stage != "active":
            raise BadInput(
                f"MLflow's experiment {self.experiment_name} is deleted, and still holds its name. "
                "Restore it, or name another in MLFLOW_EXPERIMENT_NAME."
            )
        return str(found.experiment_id)

    def _search(self) -> Iterator[Any]:
        own = f"tags.`{_EXPERIMENT_UID}` = '{self._tags[_EXPERIMENT_UID]}'"
        page = self._client.search_runs([self._experiment_id], own)
        yield from page
        while page.token:
            page = self._client.search_runs([self._experiment_id], own, page_token=page.token)
            yield from page

    def _write_parent(self) -> str:
        view, experiment = self._view, self._view.experiment
        created = datetime.fromisoformat(experiment["metadata"]["creationTimestamp"])
        uid = uid_of(experiment)
        run = self._runs.get(uid) or self._create(uid, name_of(experiment), created, {})
        tags = {
            "katib.state": view.state.name,
            "katib.objective": describe_objectives(view.objective),
            "katib.best_trial": ", ".join(trial.name for trial in view.best_trials),
        }
        self._update(
            run, tags, view.state.name, as_time(status_of(experiment).get("completionTime"))
        )
        return str(run.info.run_id)

    def _unmark_former_best(self) -> None:
        """Do so also for a trial that has been deleted, whose run is not written again."""
        best = {trial.name for trial in self._view.best_trials}
        for run in self._runs.values():
            if run.data.tags.get(_BEST) == "true" and run.data.tags["katib.name"] not in best:
                self._client.set_tag(run.info.run_id, _BEST, "false")

    def _create(self, uid: str, name: str, started: datetime, tags: Mapping[str, str]) -> Any:
        tags = {**self._tags, **tags, _UID: uid, "katib.name": name}
        return self._client.create_run(self._experiment_id, _millis(started), tags, name)

    def _update(self, run: Any, tags: dict[str, str], state: str, ended: datetime | None) -> bool:
        run_id, status = run.info.run_id, _STATUSES.get(state, "SCHEDULED")
        is_moved = status != run.info.status or (ended and _millis(ended) != run.info.end_time)
        if is_moved and ended:
            self._client.set_terminated(run_id, status, _millis(ended))
        elif is_moved:
            self._client.update_run(run_id, status)
        tags = {key: value[:_LONGEST_TAG] for key, value in tags.items()}
        changed = [RunTag(*tag) for tag in tags.items() if run.data.tags.get(tag[0], "") != tag[1]]
        if changed:
            self._client.log_batch(run_id, tags=changed, synchronous=True)
        return bool(is_moved or changed)

    def _history(self, run: Any, metrics: Iterable[str]) -> dict[str, set[_Stored]]:
        """Return the points that earlier exports gave a run. Other metrics are the user's own."""
        # A result that is gone was withdrawn. A curve that is gone was lost, so MLflow keeps it.
        results = (_key(RESULT_PREFIX + column.name) for column in metric_columns(self._view))
        own = {*metrics, *results}
        return {
            key: {
                _as_stored((point.step, point.timestamp, point.value))
                for point in self._client.get_metric_history(run.info.run_id, key)
            }
            for key in own & run.data.metrics.keys()
        }

    def _add_missing(
        self,
        run: Any,
        record: TrialRecord,
        metrics: Mapping[str, list[tuple[int, int, float]]],
        stored: Mapping[str, set[_Stored]],
    ) -> None:
        params = [Param(_key(name), value) for name, value in record.row.parameters.items()]
        points = [
            Metric(key, value, millis, step)
            for key, points in metrics.items()
            for step, millis, value in points
            if _as_stored((step, millis, value)) not in stored.get(key, ())
        ]
        # An export that is cut short must not leave the digest of fewer points than the run has.
        cleared = [RunTag(_DIGEST, "")]
        self._client.log_batch(run.info.run_id, points, params, cleared, synchronous=True)

    def _retire(self, run: Any, record: TrialRecord, own_metrics: Iterable[str]) -> None:
        """Set aside a run with points that no longer count. MLflow cannot take a point back."""
        run_id, data = run.info.run_id, run.data
        has_additions = (
            any(not key.startswith("katib.") for key in {*data.tags} - {_PARENT, "mlflow.runName"})
            or data.metrics.keys() - own_metrics
            or data.params.keys() - map(_key, record.row.parameters)
            or run.info.run_name != record.row.name
            or self._may_have_artifacts(run_id)
        )
        if not has_additions:
            self._client.delete_run(run_id)
            return
        tags = {"katib.state": "Replaced", _BEST: "false"}
        self._update(run, tags, KILLED, None)
        self._client.delete_tag(run_id, _UID)

    def _may_have_artifacts(self, run_id: str) -> bool:
        with suppress(Exception):  # Each kind of artifact store has its own library and errors.
            return bool(self._client.list_artifacts(run_id))
        return True


@contextmanager
def explaining_errors(uri: str) -> Iterator[None]:
    """Turn MLflow's errors into one sentence, without the password that the URI may have."""
    try:
        yield
    except (MlflowException, sqlalchemy.exc.SQLAlchemyError, ImportError) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        reason = cause if isinstance(cause, OSError) else getattr(error, "orig", error)
        message = f"cannot export to {uri}: {' '.join(str(reason).split())[:800].rstrip('.')}."
        raise BadInput(
            f"{without_passwords(message)} Check --to, and repeat the command: it doubles nothing."
        ) from error


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):\S*@", r"\1:***@", text)


def _check_database(uri: str) -> None:
    """Connect once. MLflow would try a database that is down for over a minute."""
    if re.split("[+:]", uri)[0] in _DATABASES:
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()


def _metrics(record: TrialRecord, curves: Curves) -> dict[str, list[tuple[int, int, float]]]:
    return {
        _key(name): [(step, _millis(time or record.started), value) for step, value, time in points]
        for name, points in record.with_results(curves).items()
    }


def _as_stored(point: tuple[int, int, float]) -> _Stored:
    """Return a point in a form that can be compared. SQL holds infinity as the largest float."""
    step, millis, value = point
    largest = sys.float_info.max
    return step, millis, None if math.isnan(value) else max(-largest, min(value, largest))


def _key(name: str) -> str:
    """Return a name that MLflow accepts. One that had to change gets a digest, to stay unique."""
    key = re.sub(r"[^/\w.\- :]", "_", name)
    if key != posixpath.normpath(key) or key.startswith(("/", "..")) or key == ".":
        key = re.sub(r"[/.]", "_", key)
    if key == name and len(key) <= _LONGEST_KEY:
        return key
    return f"{key[: _LONGEST_KEY - 5]}-{hashlib.sha256(name.encode()).hexdigest()[:4]}"


def _millis(time: datetime) -> int:
    return round(time.timestamp() * 1000)
