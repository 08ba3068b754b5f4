"""How the points of a trial's attempts and replicas become one curve."""

import math
import socket
from contextlib import aclosing, nullcontext
from datetime import UTC, datetime

import pytest

from katib_api.results import db_client
from katib_api.results.curves import curves_of, points_of
from katib_api.results.errors import Unavailable
from katib_api.rpc import results_pb2 as pb


def attempt(number, *points, replica="worker-0", metric="loss", series=1):
    """Each point is a value, or a step and a value."""
    ref = pb.AttemptRef(pod=replica, pod_uid=f"{replica}.{number}", number=1, replica=replica)
    pairs = [point if isinstance(point, tuple) else (None, point) for point in points]
    return pb.GetPointsReply(
        attempt=ref,
        metric=metric,
        points=[pb.Point(series_id=series, step=step, value=str(value)) for step, value in pairs],
    )


def pairs(points):
    return [(point.step, point.value) for point in points]


CASES = {
    "reports are counted": ([attempt(1, 9, 8)], [(1, 9), (2, 8)]),
    "pages are joined": ([attempt(1, (0, 9)), attempt(1, (5, 8))], [(0, 9), (5, 8)]),
    "a returned value comes last": ([attempt(1, (0, 9), (10, 8), 7)], [(0, 9), (10, 8), (11, 7)]),
    "a value before the first step": ([attempt(1, 9, (1, 8))], [(0, 9), (1, 8)]),
    "steps start over in each epoch": (
        [attempt(1, (10, 9), (20, 8), (10, 7), (20, 6))],
        [(1, 9), (2, 8), (3, 7), (4, 6)],
    ),
    "a result is returned with its best epoch": (
        [attempt(1, (10, 8), (20, 9), (10, 8))],
        [(10, 8), (20, 9), (21, 8)],
    ),
    "many batches have one step": (
        [attempt(1, (0, 9), (0, 8), (0, 7))],
        [(1, 9), (2, 8), (3, 7)],
    ),
    "steps after the checkpoint are done again": (
        [attempt(1, (1, 9), (2, 8), (3, 7)), attempt(2, (2, 8.5), (3, 7.5), (4, 6))],
        [(1, 9), (2, 8.5), (3, 7.5), (4, 6)],
    ),
    "the result follows the last epoch": ([attempt(1, (1, 9), (1, 8))], [(1, 9), (2, 8)]),
    "an epoch of many batches is done again": (
        [attempt(1, (0, 9), (0, 8), (0, 7), (1, 6), (1, 5)), attempt(2, (1, 4), (1, 3))],
        [(1, 9), (2, 8), (3, 7), (4, 4), (5, 3)],
    ),
    "a number that never changes is no step": (
        [attempt(1, (50, 9), (50, 8)), attempt(2, (50, 7))],
        [(1, 9), (2, 8), (3, 7)],
    ),
    "steps that start over in each epoch show no checkpoint": (
        [attempt(1, (10, 9), (20, 8), (10, 7), (20, 6)), attempt(2, (10, 5), (20, 4))],
        [(1, 9), (2, 8), (3, 7), (4, 6), (5, 5), (6, 4)],
    ),
    "without steps, repeated values show the checkpoint": (
        [attempt(1, 0.91, 0.82, 0.73), attempt(2, 0.82, 0.73, 0.64)],
        [(1, 0.91), (2, 0.82), (3, 0.73), (4, 0.64)],
    ),
    "a plateau is no repeat": (
        [attempt(1, 0.9, 0.8), attempt(2, 0.8, 0.7)],
        [(1, 0.9), (2, 0.8), (3, 0.8), (4, 0.7)],
    ),
}


@pytest.mark.parametrize(("replies", "expected"), CASES.values(), ids=CASES)
def test_the_full_curve_and_the_plotted_one(replies, expected):
    (plotted,) = curves_of(replies)

    assert pairs(points_of(replies)["loss"]) == expected
    assert list(zip(plotted.x, plotted.y, strict=True)) == expected


def test_of_several_replicas_the_one_that_gave_the_result_is_taken():
    replies = [
        attempt(1, 5, 3, replica="worker-1"),
        attempt(1, 0.2, replica="worker-1", metric="time"),
        attempt(1, 6, 4),
        attempt(1, 0.1, metric="time"),
        attempt(1, 7, metric="size"),
    ]

    curves = {metric: pairs(points) for metric, points in points_of(replies, 3).items()}

    assert curves == {"loss": [(1, 5), (2, 3)], "time": [(1, 0.2)], "size": [(1, 7)]}
    assert pairs(points_of(replies)["loss"]) == [(1, 6), (2, 4)]
    assert len(curves_of(replies)) == 5


def test_pooled_event_folders_stay_apart():
    replies = [attempt(1, (1, 9), (2, 8)), attempt(1, (1, 5), (2, 4), series=2)]

    assert [curve.y for curve in curves_of(replies)] == [[9, 8], [5, 4]]
    assert pairs(points_of(replies, 4)["loss"]) == [(1, 5), (2, 4)]


def test_nan_is_kept_and_text_is_not():
    reply = attempt(1, 1, "warming up", "nan")
    reply.points[0].time_micros, reply.points[2].time_micros = 1_700_000_000_000_001, 2**62

    curves = points_of([reply, attempt(1, "adam", metric="optimizer")])

    first, last = curves.pop("loss")
    assert first == (1, 1, datetime(2023, 11, 14, 22, 13, 20, 1, UTC))
    assert (last.step, math.isnan(last.value), last.time) == (3, True, None)
    assert curves == {}


async def test_a_silent_db_manager_is_not_awaited_for_ever(monkeypatch):
    monkeypatch.setattr(db_client, "_TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        async with aclosing(db_client.DbClient(lambda: nullcontext(address))) as db:
            with pytest.raises(Unavailable, match="it was silent"):
                await db.points("uid")
