"""The parts that need no TensorBoard running."""

import math

import pytest

from katib_api.results.curves import Point
from pykatib._export.cluster_events import is_written_by
from pykatib._export.job_output import PrintedCurves
from pykatib._export.live_data import thinned
from tests.scenarios.manifests import replica, tfjob


def curves_in(*pieces):
    printed = PrintedCurves()
    for piece in pieces:
        printed.feed(piece)
    printed.finish()
    return {name: [point[:2] for point in points] for name, points in printed.curves().items()}


def test_long_curve_keeps_its_ends_and_its_extremes():
    points = [Point(step, 1.0, None) for step in range(100_000)]
    odd = [Point(3, math.nan, None), Point(4567, -5.0, None), Point(7891, 5.0, None)]
    for point in odd:
        points[point.step] = point

    kept = thinned(points)

    assert len(kept) < 1010
    assert {points[0], *odd[1:], points[-1]} < set(kept)


@pytest.mark.parametrize("size", [7, 1000, 10**6])
def test_output_gives_the_same_curves_however_it_is_cut(size):
    lines = [f"epoch {epoch} loss={epoch}.5\n" for epoch in range(1, 40)]
    output = "".join([*lines, "#" * 2000 + "\n", "test accuracy: 0.875"]).encode()

    curves = curves_in(*(output[first : first + size] for first in range(0, len(output), size)))

    assert curves == {
        "loss": [(n, n + 0.5) for n in range(1, 40)],
        "printed once/test accuracy": [(1, 0.875)],
    }


def test_settings_neither_crowd_out_a_curve_nor_stand_beside_it():
    settings = "".join(f"option{a}{b}=0.5,\n" for a in "abcdefghijkl" for b in "abcdefghijkl")

    curves = curves_in(settings.encode(), b"{'loss': 0.5}\n{'loss': 0.25}\n")

    assert curves.pop("loss") == [(1, 0.5), (2, 0.25)]
    assert {name.partition("/")[0] for name in curves} == {"printed once"}


def test_the_batches_of_an_epoch_are_counted():
    output = "".join(f"epoch {n // 3} batch {n % 3} loss={n}.5\n" for n in range(6))

    assert curves_in(output.encode())["loss"] == [(n + 1, n + 0.5) for n in range(6)]


def test_a_callbacks_values_have_the_plain_name_and_their_steps():
    fit = (
        b"Epoch 1/2\n4/4 - 0s - val_loss: 0.5123\n[pykatib] step=10 val_loss=0.51234\n"
        b"Epoch 2/2\n4/4 - 0s - val_loss: 0.6123\n[pykatib] step=20 val_loss=0.61234\n"
    )

    assert curves_in(fit)["val_loss"] == [(10, 0.51234), (20, 0.61234)]
    assert curves_in(fit, fit)["val_loss"] == [*enumerate([0.51234, 0.61234] * 2, 1)]


@pytest.mark.parametrize(
    ("name", "is_own"),
    [
        ("events.out.tfevents.1000000009.job-worker-0.7.0.v2", True),
        ("events.out.tfevents.1000000009.job-x7k2p", True),
        ("events.out.tfevents.1000000009.job-worker-0.profile-empty", False),
        ("events.out.tfevents.999999000.job-worker-0.7.0.v2", False),
        ("events.out.tfevents.1000000009.job-two-worker-0.7.0.v2", False),
        ("tfevents.txt", False),
    ],
)
def test_event_file_on_a_shared_volume_is_known_by_its_time_and_host(name, is_own):
    job = tfjob("job", Worker=replica("true"))
    job["metadata"]["creationTimestamp"] = "2001-09-09T01:46:40Z"

    assert is_written_by(job, name) is is_own
