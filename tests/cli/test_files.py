"""`katib files` and `katib best --files` on a state folder."""

import json
import signal
from pathlib import Path

import pytest

from tests.cli.conftest import Katib
from tests.cli.test_trial_folder import LARGE, overlay_or_links, project, write  # noqa: F401
from tests.scenarios.manifests import FOR_EVER, batch_job, experiment
from tests.waiting import wait_until

WRITES = r"""
mkdir plots "$KATIB_TRIAL_DIR/step-2"
echo $1 > plots/loss.txt
printf '' > "$(printf 'odd\033[31m\n\377')"
ln -s /etc data
cd "$KATIB_TRIAL_DIR"
echo $1 > step-2/model.pt
ln -s "$KATIB_TRIAL_DIR/step-2" last
echo loss=$1
"""
ODD = "odd\x1b[31m\n\udcff"


def names(katib, trial):
    return [file["name"] for file in json.loads(katib("files", trial, "-o", "json").stdout)]


def only_trial(katib):
    return wait_until(lambda: [*katib.folder.glob(".katib/trials/default/*")])[0]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    katib = Katib(tmp_path_factory.mktemp("searched"))
    katib.ending = katib("run", katib.write(experiment(WRITES, ["1", "2"]))).stdout
    katib.best = json.loads(katib("best", "search", "-o", "json").stdout)["bestTrialName"]
    return katib


def test_a_run_ends_by_naming_the_model_and_the_command_that_fetches_it(searched):
    assert f"katib files {searched.best} --to DIR" in searched.ending
    model = searched.folder / searched.ending.splitlines()[-1].strip()
    assert (model.name, model.read_text()) == ("model.pt", "1\n")


def test_the_list_has_both_folders_and_names_stay_text(searched):
    header, *rows = searched("files", searched.best).stdout.splitlines()

    assert [row[header.index("NAME") :] for row in rows] == [
        "data -> /etc",
        "last -> step-2",
        r"odd\x1b[31m\n\udcff",
        "plots/loss.txt",
        "step-2/model.pt",
    ]


def test_the_best_trials_files_are_fetched_without_what_they_only_link_to(searched, tmp_path):
    result = searched("best", "search", "--files", tmp_path / "new", "-o", "values")

    assert json.loads(result.stdout).keys() == {"x"}
    assert {path.name for path in (tmp_path / "new").iterdir()} == {"last", "plots", "step-2", ODD}
    assert (tmp_path / "new/last/model.pt").read_text() == "1\n"
    assert "data is left out: it is a link to /etc" in result.stderr


def test_another_trials_model_is_replaced_only_on_request(searched, tmp_path):
    trials = searched.folder.glob(".katib/trials/default/*")
    (other,) = (trial.name for trial in trials if trial.name != searched.best)
    searched("files", other, "--to", tmp_path)

    refused = searched("files", searched.best, "--to", tmp_path, expect=2)

    assert "step-2/model.pt, with other content" in refused.stderr
    assert (tmp_path / "step-2/model.pt").read_text() == "2\n"
    searched("files", searched.best, "--to", tmp_path, "--overwrite")
    assert (tmp_path / "step-2/model.pt").read_text() == "1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search"], "katib best search --files DIR"),
        (["BEST", "--to", "file.yaml"], "it is not a folder"),
        (["BEST", "--to", ""], "--to needs the name of a folder"),
        (["BEST", "--to", ".katib/trials/default"], "among the trials' own folders"),
    ],
)
def test_bad_input_names_its_fix(searched, arguments, message):
    given = [searched.best if word == "BEST" else word for word in arguments]

    assert message in searched("files", *given, expect=2).stderr


def test_a_model_written_above_the_working_folder_is_fetched_too(katib, project):  # noqa: F811
    script = "mkdir ../out; echo 1 > ../out/model.pt; echo loss=1"
    katib("run", katib.write(experiment(script)))

    katib("best", "search", "--files", "best")

    assert Path(f"{project}/best/outside{project.parent}/out/model.pt").read_text() == "1\n"


def test_an_interrupted_fetch_leaves_nothing(katib):
    script = 'dd of="$KATIB_TRIAL_DIR/model" bs=1 seek=8G count=0; echo loss=1'
    katib("run", katib.write(experiment(script)))
    fetch = katib.start("best", "search", "--files", "best")
    wait_until(lambda: [*katib.folder.glob("best/*/*")])

    fetch.send_signal(signal.SIGINT)

    katib.finish(fetch, 130)
    assert [*(katib.folder / "best").iterdir()] == []


def test_a_job_that_wrote_nothing_says_where_to_write(katib):
    katib("run", katib.write(batch_job("true") | {"metadata": {"name": "job"}}))

    assert "$KATIB_TRIAL_DIR" in katib("files", "job", "--to", "out", expect=1).stderr
    assert not (katib.folder / "out").exists()


@pytest.mark.usefixtures("overlay_or_links")
def test_the_projects_files_are_never_among_an_unfinished_trials(katib, project):  # noqa: F811
    write(project, {"big.dat": "o" * LARGE, "notes.txt": "old", "settings.txt": "old"})
    (project / "alias").symlink_to(project / "notes.txt")
    script = f'touch -a big.dat; echo new > notes.txt; touch "$KATIB_TRIAL_DIR/began"; {FOR_EVER}'
    run = katib.start("run", katib.write(experiment(script)))
    trial = only_trial(katib)
    wait_until((trial / "files/began").exists)

    assert names(katib, trial.name) == ["began", "notes.txt"]

    run.send_signal(signal.SIGINT)
    katib.finish(run, 130)
    (project / "settings.txt").write_text("edited")
    fetched = katib("files", trial.name, "--to", ".", "--overwrite")

    assert "has not ended" in fetched.stderr
    assert names(katib, trial.name) == ["began", "notes.txt"]
