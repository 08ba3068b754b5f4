"""`katib export -o tensorboard`, read by TensorBoard's own command."""

import signal
import sys

import pytest

from tests.export.conftest import (
    CURVES,
    ODD,
    Board,
    gated,
    lose_points,
    trials_by_x,
    tuning,
    until_equal,
    until_points,
)
from tests.waiting import wait_until

# As the `tensorboard` command, but without the seconds that TensorFlow takes to import.
TENSORBOARD = """
import sys, types
sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")
from tensorboard.main import run_main
run_main()
"""


@pytest.fixture
def start_tensorboard(katib):
    boards = []

    def start(*more):
        flags = ["--logdir=runs", "--port=0", "--host=127.0.0.1", "--reload_interval=1"]
        command = [sys.executable, "-c", TENSORBOARD, *flags, *more]
        boards.append(Board(katib.start_program(command, TMPDIR=str(katib.folder))))
        return boards[-1]

    yield start
    for board in boards:
        board.stop(signal.SIGTERM)


def export(katib, name="search"):
    return katib("export", name, "-o", "tensorboard", "--to", "runs").stderr


def files(katib):
    paths = (katib.folder / "runs").rglob("*")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def declared_columns(board):
    """Wait for the columns that were exported. Until then TensorBoard infers some from the rows."""

    def states():
        return board.columns().get("trial.state", {}).get("domainDiscrete", ())

    wait_until(lambda: "Pending" in states())
    return board.columns()


@pytest.mark.parametrize("loader", ["--load_fast=true", "--load_fast=false"])
def test_table_has_typed_values_and_the_score(finished, start_tensorboard, loader):
    export(finished)
    board, trials = start_tensorboard(loader), finished.trials

    board.until_curves("accuracy", {trials[x]: [*enumerate(CURVES[x], 1)] for x in CURVES})
    columns = declared_columns(board)

    same = {"rate": 0.001, "state": "<b>on"}
    good = same | {"trial.state": "Succeeded", "status": "STATUS_SUCCESS", f"result/{ODD}": 7}
    failed = same | {"trial.state": "Failed", "status": "STATUS_FAILURE"}
    expected = {
        trials["1"]: good | {"x": 1, "best": False, "result/accuracy": 0.5},
        trials["2"]: good | {"x": 2, "best": True, "result/accuracy": 0.75},
        trials["3"]: failed | {"x": 3, "best": False},
    }
    until_equal(board.table, expected)
    assert columns["x"]["domainInterval"] == {"minValue": 1, "maxValue": 3}
    assert columns["rate"]["type"] == "DATA_TYPE_FLOAT64"
    assert columns["rate"]["domainDiscrete"] == [0.001]
    assert columns["best"]["type"] == "DATA_TYPE_BOOL"


def test_running_tensorboard_gets_later_points_once(katib, start_tensorboard):
    run = katib.start("run", katib.write(gated("echo loss=4; echo loss=2", "echo loss=3")))
    until_points(katib, 2)
    export(katib)
    board = start_tensorboard()
    (trial,) = wait_until(lambda: board.curves("loss"))

    (katib.folder / "open-1").touch()
    katib.finish(run, 0)
    export(katib)

    board.until_curves("result/loss", {trial: [(0, 2)]})
    assert board.curves("loss") == {trial: [(1, 4), (2, 2), (3, 3)]}
    assert len(list((katib.folder / "runs" / trial).iterdir())) == 1


def test_repeating_changes_nothing_and_completes_what_was_interrupted(finished):
    assert "3 written, 0 unchanged" in export(finished)
    before = files(finished)
    assert "0 written, 3 unchanged" in export(finished)
    assert files(finished) == before
    (event_file,) = (finished.folder / "runs" / finished.trials["1"]).iterdir()
    partial = event_file.rename(event_file.with_name(event_file.suffix))
    partial.write_bytes(before[event_file][:50])

    assert "1 written, 2 unchanged" in export(finished)

    assert sorted(files(finished).values()) == sorted(before.values())
    lose_points(finished)
    assert "0 written, 3 unchanged" in export(finished)


def test_nothing_else_in_the_folder_is_touched_or_mixed_in(finished):
    trial = finished.trials["1"]
    (finished.folder / "runs" / trial).mkdir(parents=True)
    for name in ("notes.txt", "events.out.tfevents.1.mine", f"{trial}/events.out.tfevents.2.mine"):
        (finished.folder / "runs" / name).write_text("mine")
    mine = files(finished)

    export(finished)

    assert "0 written" in export(finished)
    assert files(finished).items() > mine.items()
    assert len(list((finished.folder / "runs" / trial).iterdir())) == 1
    assert len(list((finished.folder / "runs").glob(f"{trial}-*/*tfevents*"))) == 1


def test_experiment_made_anew_stands_beside_the_old_one(finished, start_tensorboard):
    export(finished)
    finished("delete", "search")
    again = tuning()
    again["spec"]["parameters"][0]["feasibleSpace"] = {"min": "4", "max": "5"}
    again["spec"]["parameters"][1]["name"] = "decay"
    again["spec"]["trialTemplate"]["trialParameters"][1]["reference"] = "decay"
    again["spec"]["parameters"][2] |= {
        "parameterType": "discrete",
        "feasibleSpace": {"list": ["5"]},
    }
    again["spec"]["maxTrialCount"] = 1
    finished("run", finished.write(again))

    export(finished)
    export(finished)

    board, names = start_tensorboard(), {*finished.trials.values(), *trials_by_x(finished).values()}
    columns = declared_columns(board)
    wait_until(lambda: len(board.table()) == 4)
    assert {name[: len(finished.trials["1"])] for name in board.table()} == names
    assert columns.keys() >= {"rate", "decay"}
    assert columns["x"]["domainInterval"] == {"minValue": 1, "maxValue": 5}
    # The page filters by a domain, and this column has both text and numbers.
    assert not columns["state"].keys() & {"domainDiscrete", "domainInterval"}
