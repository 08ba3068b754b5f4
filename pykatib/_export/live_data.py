"""What a TensorBoard in this process shows: runs that are held in memory, and event files.

Event files would not do for a live Experiment. TensorBoard keeps the first state that it reads of a
run, and it cannot take back a result, or the points of an attempt that has been replaced.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.backend.event_processing.data_ingester import DEFAULT_TENSOR_SIZE_GUIDANCE
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.compat.tensorflow_stub.errors import OpError
from tensorboard.data import provider
from tensorboard.plugins.hparams.metadata import PLUGIN_NAME as HPARAMS
from tensorboard.plugins.scalar.metadata import PLUGIN_NAME as SCALARS

from katib_api.results.curves import Point
from pykatib._export.tensorboard_runs import Run

_MOST_POINTS = DEFAULT_TENSOR_SIZE_GUIDANCE[SCALARS]


def thinned(points: list[Point]) -> list[Point]:
    """Keep as many points as TensorBoard would, with both ends, the lowest and the highest."""
    if len(points) <= _MOST_POINTS:
        return points
    kept = {*range(0, len(points), math.ceil(len(points) / _MOST_POINTS)), len(points) - 1}
    finite = [index for index, point in enumerate(points) if math.isfinite(point.value)]
    kept |= {pick(finite, key=lambda i: points[i].value, default=0) for pick in (min, max)}
    return [points[index] for index in sorted(kept)]


class LiveData(MultiplexerDataProvider):  # type: ignore[misc]
    """TensorBoard's threads read `runs`, so it is replaced and never changed."""

    def __init__(self, description: str) -> None:
        self.runs: dict[str, Run] = {}
        self.event_files = EventMultiplexer(tensor_size_guidance=DEFAULT_TENSOR_SIZE_GUIDANCE)
        super().__init__(self.event_files, description)

    def load_event_files(self, runs: Mapping[Path, str]) -> None:
        """Load what is new in each file, as the run of that name."""
        for path, name in runs.items():
            # Keras's workers delete their files, which would end the multiplexer's own `Reload`.
            with suppress(OSError, OpError, DecodeError):
                self.event_files.AddRun(str(path), name).GetAccumulator(name).Reload()

    def list_plugins(self, ctx: Any, **query: Any) -> set[str]:
        runs = self.runs.values()
        own = {SCALARS: any(run.curves for run in runs), HPARAMS: any(run.hparams for run in runs)}
        return {*super().list_plugins(ctx, **query), *(name for name in own if own[name])}

    def list_runs(self, ctx: Any, **query: Any) -> list[Any]:
        own = (
            provider.Run(run_id=name, run_name=name, start_time=run.started)
            for name, run in self.runs.items()
            if run.started
        )
        return [*super().list_runs(ctx, **query), *own]

    def list_scalars(self, ctx: Any, **query: Any) -> Any:
        found = super().list_scalars(ctx, **query)
        for name, run, tag in self._select(SCALARS, query):
            last = _datum(run, run.curves[tag][-1])
            series = provider.ScalarTimeSeries(**_series(last.step, last.wall_time, b""))
            found.setdefault(name, {})[tag] = series
        return found

    def read_scalars(self, ctx: Any, **query: Any) -> Any:
        found = super().read_scalars(ctx, **query)
        for name, run, tag in self._select(SCALARS, query):
            found.setdefault(name, {})[tag] = [_datum(run, point) for point in run.curves[tag]]
        return found

    def read_last_scalars(self, ctx: Any, **query: Any) -> Any:
        found = super().read_last_scalars(ctx, **query)
        for name, run, tag in self._select(SCALARS, query):
            found.setdefault(name, {})[tag] = _datum(run, run.curves[tag][-1])
        return found

    def list_tensors(self, ctx: Any, **query: Any) -> Any:
        found = super().list_tensors(ctx, **query)
        for name, run, tag in self._select(HPARAMS, query):
            series = provider.TensorTimeSeries(**_series(0, run.started, run.hparams[tag]))
            found.setdefault(name, {})[tag] = series
        return found

    def _select(self, plugin: str, query: dict[str, Any]) -> Iterator[tuple[str, Run, str]]:
        """Yield the name, the run and the tag of each of the plugin's series that is asked for."""
        wanted = query.get("run_tag_filter") or provider.RunTagFilter()
        for name, run in self.runs.items() if query["plugin_name"] == plugin else ():
            if wanted.runs is None or name in wanted.runs:
                tags = run.curves if plugin == SCALARS else run.hparams
                yield from ((name, run, t) for t in tags if wanted.tags is None or t in wanted.tags)


def _datum(run: Run, point: Point) -> Any:
    wall_time = point.time.timestamp() if point.time else run.started
    return provider.ScalarDatum(step=point.step, wall_time=wall_time, value=point.value)


def _series(step: int, wall_time: float, content: bytes) -> dict[str, Any]:
    known = {"max_step": step, "max_wall_time": wall_time, "plugin_content": content}
    return known | {"description": "", "display_name": ""}
