"""Turns trials into TensorBoard runs, with what its HParams table needs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2

from katib_api.kube.conditions import FAILED, PAUSED, RUNNING, SUCCEEDED
from katib_api.results.columns import is_parameter
from katib_api.results.export import NUMBER_CELLS
from katib_api.results.schemas import Column
from katib_api.results.states import INTERRUPTED
from katib_api.results.trial_state import (
    EARLY_STOPPED,
    FINAL_STATES,
    KILLED,
    METRICS_UNAVAILABLE,
    PENDING,
)
from katib_api.results.values import typed_values, value_kinds
from katib_api.results.view import ExperimentView
from pykatib._export.records import RESULT_PREFIX, Curves, TrialRecord, marks_of, metric_columns

_STATUSES = {
    SUCCEEDED: api_pb2.STATUS_SUCCESS,
    EARLY_STOPPED: api_pb2.STATUS_SUCCESS,
    FAILED: api_pb2.STATUS_FAILURE,
    KILLED: api_pb2.STATUS_FAILURE,
    METRICS_UNAVAILABLE: api_pb2.STATUS_FAILURE,
    RUNNING: api_pb2.STATUS_RUNNING,
}
_STATES = [PENDING, RUNNING, PAUSED, INTERRUPTED, *FINAL_STATES]
_STRATEGIES = {"min": "Its lowest value", "max": "Its highest value", "latest": "Its last value"}
# A float holds every whole number up to this one.
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Run:
    # Seconds since the epoch. A point without a time gets this one.
    started: float
    curves: Curves = field(default_factory=dict)
    # What the HParams plugin reads: by its tag, an `HParamsPluginData`.
    hparams: dict[str, bytes] = field(default_factory=dict)


class HParamsTable:
    """The columns of an Experiment's table, and each trial's row in it."""

    def __init__(self, view: ExperimentView, records: Sequence[TrialRecord]) -> None:
        self.columns = api_pb2.Experiment(metric_infos=map(_metric_info, metric_columns(view)))
        # By trial UID.
        self._cells: dict[str, dict[str, Any]] = {record.uid: {} for record in records}
        kinds = value_kinds(view.experiment)
        parameters = [column for column in view.columns if is_parameter(column)]
        for column in parameters:
            self._add_parameter(column, records, kinds)
        taken = {column.name for column in parameters}
        # An open page reads the columns only once, so they are all there before any has a value.
        # The range of a number is not known by then, and the table would hide rows outside it.
        for mark in (name for name in marks_of(view) if name not in NUMBER_CELLS):
            values = {record.uid: record.marks[mark] for record in records if mark in record.marks}
            declared = _STATES if mark == "state" else [] if mark == "code" else [True, False]
            info = self._add(f"trial.{mark}" if mark in taken else mark, values, declared)
            info.differs = mark == "state"

    def run_of(self, record: TrialRecord, curves: Curves) -> Run:
        started = record.started.timestamp()
        start = plugin_data_pb2.SessionStartInfo(start_time_secs=started)
        for name, value in self._cells[record.uid].items():
            setattr(start.hparams[name], f"{_kind(value)}_value", value)
        end = plugin_data_pb2.SessionEndInfo(
            status=_STATUSES.get(record.row.state, api_pb2.STATUS_UNKNOWN),
            end_time_secs=record.ended.timestamp() if record.ended else 0,
        )
        hparams = {
            metadata.SESSION_START_INFO_TAG: _plugin_data(session_start_info=start),
            metadata.SESSION_END_INFO_TAG: _plugin_data(session_end_info=end),
        }
        return Run(started, record.with_results(curves), hparams)

    def _add_parameter(
        self, column: Column, records: Sequence[TrialRecord], kinds: dict[str, str]
    ) -> None:
        name = column.name
        texts = {r.uid: r.row.parameters[name] for r in records if name in r.row.parameters}
        typed = {
            text: typed_values({name: text}, kinds)[name]
            for text in (*column.values, *texts.values())
        }
        # A column has one type, so a list such as [None, 3] is shown as it is written.
        if {*map(_kind, typed.values())} not in ({"number"}, {"bool"}):
            typed = {
                text: value if isinstance(value, str) else text for text, value in typed.items()
            }
        values = {uid: typed[text] for uid, text in texts.items()}
        if column.values or column.low is None or str in map(type, values.values()):
            info = self._add(name, values, [typed[text] for text in column.values])
        else:
            info = self._add(name, values, [column.low, column.high], is_range=True)
        # The table begins with five columns, and takes these first.
        info.differs = True

    def _add(
        self, name: str, values: dict[str, Any], declared: Sequence[Any], *, is_range: bool = False
    ) -> Any:
        """Add a column. Its domain has every value, as the table hides a row outside it."""
        for uid, value in values.items():
            self._cells[uid][name] = value
        info = self.columns.hparam_infos.add(name=name)
        _set_domain(info, [*declared, *values.values()], is_range=is_range)
        return info


def columns_run(columns: Any) -> Run:
    """Return the run that tells TensorBoard the table's columns."""
    return Run(0, hparams={metadata.EXPERIMENT_TAG: _plugin_data(experiment=columns)})


def merged_columns(tables: Iterable[Any]) -> Any:
    """Return the columns of all these tables. TensorBoard has one table for a whole folder."""
    hparams: dict[str, Any] = {}
    metrics: dict[str, Any] = {}
    for table in tables:
        metrics |= {info.name.tag: info for info in table.metric_infos}
        for info in table.hparam_infos:
            merged = api_pb2.HParamInfo(name=info.name, differs=info.differs)
            both = [hparams.get(info.name, info), info]
            is_range = any(one.HasField("domain_interval") for one in both)
            # A column of several types has no domain, and a later table must not give it one.
            values = [*_domain(both[0]), *_domain(info)] if _domain(both[0]) else []
            _set_domain(merged, values, is_range=is_range)
            hparams[info.name] = merged
    return api_pb2.Experiment(hparam_infos=hparams.values(), metric_infos=metrics.values())


def _domain(info: Any) -> list[Any]:
    if info.HasField("domain_interval"):
        return [info.domain_interval.min_value, info.domain_interval.max_value]
    return list(info.domain_discrete)


def _set_domain(info: Any, values: list[Any], *, is_range: bool) -> None:
    kinds = {*map(_kind, values)}
    types = {"number": api_pb2.DATA_TYPE_FLOAT64, "bool": api_pb2.DATA_TYPE_BOOL}
    info.type = types.get(min(kinds) if len(kinds) == 1 else "", api_pb2.DATA_TYPE_STRING)
    if is_range and kinds == {"number"}:
        info.domain_interval.min_value, info.domain_interval.max_value = min(values), max(values)
    elif len(kinds) == 1:
        info.domain_discrete.extend(list(dict.fromkeys(values)))


def _kind(value: Any) -> str:
    """Return the type that a protobuf `Value` holds it as, without loss."""
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, int):
        return "number" if abs(value) <= _LARGEST_EXACT else "string"
    return "number" if isinstance(value, float) and math.isfinite(value) else "string"


def _metric_info(column: Column) -> Any:
    return api_pb2.MetricInfo(
        name=api_pb2.MetricName(tag=RESULT_PREFIX + column.name),
        description=_STRATEGIES.get(column.strategy or "", "Its value at the objective's step"),
    )


def _plugin_data(**content: Any) -> Any:
    data = plugin_data_pb2.HParamsPluginData(version=metadata.PLUGIN_DATA_VERSION, **content)
    # Or a map's order would differ from one process to the next, and so would the files.
    return data.SerializeToString(deterministic=True)
