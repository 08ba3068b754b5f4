import csv
import io
import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from katib_api.results import export
from tests.export.conftest import CURVES, ODD


def test_csv_has_every_point_and_no_formula(finished):
    rows = list(csv.DictReader(io.StringIO(finished("export", "search", "--curves").stdout)))

    assert list(rows[0]) == ["trial", "metric", "step", "value", "time"]
    assert {row["metric"] for row in rows} == {"accuracy", f"'{ODD}"}
    for x, trial in finished.trials.items():
        own = [row for row in rows if (row["trial"], row["metric"]) == (trial, "accuracy")]
        assert [(int(row["step"]), float(row["value"])) for row in own] == [
            *enumerate(CURVES[x], 1)
        ]
    assert datetime.now(UTC) - datetime.fromisoformat(rows[0]["time"]) < timedelta(hours=1)


def test_json_is_strict_and_keeps_what_is_not_finite(finished):
    output = finished("export", "search", "--curves", "-o", "json").stdout

    points = json.loads(output, parse_constant=pytest.fail)

    own = [p["value"] for p in points if (p["trial"], p["metric"]) == (finished.trials["1"], ODD)]
    assert own == ["nan", "-inf", 7.0]


@pytest.mark.parametrize("trials", [[], [("a", {}), ("b", {})]])
async def test_experiment_without_points_gives_an_empty_table(trials):
    async def text(pieces):
        async def curves():
            for trial in trials:
                yield trial

        return "".join([piece async for piece in pieces(curves())])

    assert await text(export.curves_as_csv) == "trial,metric,step,value,time\r\n"
    assert json.loads(await text(export.curves_as_json)) == []


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--to", "out.csv"], "add > FILE"),
        (["-o", "tensorboard"], "--to runs"),
        (["-o", "tensorboard", "--to", "s3://bucket"], "a folder on this machine"),
        (["-o", "tensorboard", "--to", "file.yaml"], "cannot write to file.yaml: it is a file"),
        (["-o", "mlflow"], "--to sqlite:///mlflow.db"),
    ],
)
def test_wrong_destination_is_refused(finished, flags, advice):
    finished.environment.pop("MLFLOW_TRACKING_URI", None)

    assert advice in finished("export", "search", *flags, expect=2).stderr


@pytest.mark.parametrize("extra", ["tensorboard", "mlflow"])
def test_missing_extra_says_what_to_install(finished, extra):
    program = f"import sys; sys.modules[{extra!r}] = None; import pykatib.__main__ as m; m.main()"
    flags = ["export", "search", "-o", extra, "--to", "somewhere"]

    process = finished.start_program([sys.executable, "-c", program, *flags])

    assert f"pip install 'pykatib[{extra}]'" in finished.finish(process, 2).stderr
