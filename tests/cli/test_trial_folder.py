"""Each local trial sees the project's files, and keeps what it writes to itself."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from katib_controller.local.threads import thread_limits, usable_cores
from tests.cli.conftest import in_one_folder
from tests.scenarios.manifests import X, bare_pod, container, experiment, replica, tfjob
from tests.waiting import wait_until

LARGE = 3 << 20
# Waits until all three trials have come this far.
BARRIER = """
import os, sys, time
x = sys.argv[1]
def barrier(step="written"):
    open(f"{os.environ['BARRIER_FOLDER']}/{step}{x}", "w").close()
    while not all(os.path.exists(f"{os.environ['BARRIER_FOLDER']}/{step}{n}") for n in "123"):
        time.sleep(0.01)
"""
WRITES_EVERYWHERE = """
import os, shutil, sqlite3, subprocess
from pathlib import Path
from barrier import barrier, x

assert Path("data/7").read_text() == "7" and Path("../beside/set").read_text() == "given"
assert len(Path("weights.dat").read_bytes()) > 1 << 20
git = subprocess.check_output(["git", "status", "--short", "train.py", "barrier.py"], text=True)
assert git == "", git
assert not Path("resume.ckpt").exists() and Path("pretrained.pt").read_text() == "old"
Path("resume.ckpt").write_text(x)
os.rename("logs", "logs.old")
shutil.rmtree("logs.old")
with sqlite3.connect("study.db") as study:
    study.execute("CREATE TABLE results (loss)")
shutil.rmtree("cache")
for folder in ("cache", "runs/new", "../outputs"):
    Path(folder).mkdir()
paths = [
    *("best.pkl", "big.dat", "checkpoints/last.ckpt", "runs/new/model", "runs/7", "cache/7"),
    *("../outputs/model", "../beside/model", "linked/model"),
    Path(__file__).resolve().parent / "own",
]
for path in paths:
    Path(path).write_text(x)
with open("history.dat", "a") as file:
    file.write(x)
barrier()
assert {Path(path).read_text() for path in paths} == {x}
assert Path("history.dat").read_text() == "o" * (3 << 20) + x
print(f"loss={x}")
"""
RESUMES_FROM_THE_LATEST = """
import sys
from pathlib import Path

x, output = sys.argv[1], Path(sys.argv[3])
last_checkpoint = max(output.iterdir(), default=None)
if not last_checkpoint:
    (last_checkpoint := output / f"checkpoint-{3 * 3}").mkdir()
    (last_checkpoint / "loss").write_text(x)
print(f"loss={(last_checkpoint / 'loss').read_text()}")
"""
RESUMES_UNSEEN = """
import sys
from pathlib import Path

x = sys.argv[1]
(path,) = Path().rglob(x + ".pt")
if x == "2":  # What it reads is then its own.
    path.write_text(x)
path.read_text()
path.write_text(x)
print(f"loss={x}")
"""
RELOADS = """
from barrier import barrier, sys, x
with open(sys.argv[2], "w") as file:
    file.write(sys.argv[3])
barrier()
print(f"loss={open(sys.argv[2]).read()}")
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if ".katib" not in path.parts and path.is_file())
    return {path: path.read_bytes() for path in files}


def python_job(*words, **fields):
    return bare_pod({"name": "main", "image": "python", "command": [*map(str, words)], **fields})


def losses(result):
    """Return each trial's loss, or None, by its value."""
    found = {}
    for trial in json.loads(result.stdout)["items"][1:]:
        metrics = trial["status"].get("observation", {}).get("metrics", [{}])
        has_succeeded = trial["status"]["conditions"][-1]["type"] == "Succeeded"
        value = trial["spec"]["parameterAssignments"][0]["value"]
        found[value] = metrics[0].get("latest") if has_succeeded else None
    return found


def can_mount():
    return not subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode


@pytest.fixture
def project(katib, tmp_path):
    katib.folder = tmp_path / "home" / "project"
    write(katib.folder, {"barrier.py": BARRIER})
    (tmp_path / "barrier").mkdir()
    katib.environment["BARRIER_FOLDER"] = str(tmp_path / "barrier")
    return katib.folder


@pytest.fixture(params=["overlay", "links"])
def overlay_or_links(request, katib, project):
    write(project, {f"data/{n}": str(n) for n in range(300)})
    if request.param == "links":
        katib.environment["KATIB_NO_OVERLAY"] = "1"
    elif not can_mount():
        pytest.skip("this machine allows no mount namespace")
    return request.param


def test_parallel_trials_keep_what_they_write_and_the_project_stays_as_it_was(
    katib, project, overlay_or_links
):
    large = dict.fromkeys(("big.dat", "history.dat", "weights.dat"), "o" * LARGE)
    many = {f"{folder}/{n}": "old" for folder in ("runs", "cache") for n in range(300)}
    small = {"best.pkl": "old", "checkpoints/last.ckpt": "old", "../scratch/model": "old"}
    write(project, {**large, **many, **small, "train.py": WRITES_EVERYWHERE})
    write(project, {"../beside/set": "given", "../beside/model": "old"})
    write(project, dict.fromkeys(("resume.ckpt", "pretrained.pt", "logs/1"), "old"))
    with closing(sqlite3.connect(project / "study.db")) as study:
        study.execute(f"CREATE TABLE padding AS SELECT zeroblob({LARGE})")
    (project / "linked").symlink_to(project.parent / "scratch")
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=project, check=True
    )
    commit = "git init -q && git add *.py && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(commit, shell=True, cwd=project, check=True)
    file = katib.write(experiment(python_job(".venv/bin/python", project / "train.py", X), "123"))
    before = contents(project.parent)

    result = katib("run", file)

    assert result.stderr.count("Succeeded: loss=") == 3, result.stderr
    assert result.stderr.count("trials do not see resume.ckpt:") == 1
    assert contents(project.parent) == before
    (work,) = (project / word for word in result.stdout.split() if word.endswith("/work/"))
    kept = {str(path.relative_to(work)) for path in work.rglob("*") if not path.is_dir()}
    assert kept == {
        *("best.pkl", "big.dat", "history.dat", "own", "checkpoints/last.ckpt"),
        *("runs/new/model", "runs/7", "cache/7", "linked/model", "resume.ckpt", "study.db"),
    }
    assert (work / "best.pkl").read_text() == "1"


def test_no_trial_resumes_from_the_latest_checkpoint_of_an_earlier_run(
    katib, project, overlay_or_links
):
    write(project, {"train.py": RESUMES_FROM_THE_LATEST, "output/checkpoint-9/loss": "0"})
    job = python_job(sys.executable, "train.py", X, "--output_dir", "output")

    result = katib("run", katib.write(experiment(job, "123")), "-o", "json")

    assert losses(result) == {"1": "1", "2": "2", "3": "3"}
    assert "trials do not see output/checkpoint-9:" in result.stderr
    assert (project / "output/checkpoint-9/loss").read_text() == "0"


def test_a_trial_fails_if_it_has_resumed_from_a_checkpoint_that_was_not_found(
    katib, project, overlay_or_links
):
    files = dict.fromkeys(("1.pt", "2.pt", "cache/3.pt"), "0")
    write(project, {"train.py": RESUMES_UNSEEN, **files})
    job = python_job(sys.executable, "train.py", X)

    result = katib("run", katib.write(experiment(job, "123")), "-o", "json")

    assert losses(result) == {"1": None, "2": "2", "3": "3"}
    assert f"it has loaded the project's {project}/1.pt and now saves over it" in result.stderr


def test_replicas_share_their_trials_folder(katib, project, overlay_or_links):
    write(project, {"model": "old"})
    chief = "until [ -s from-worker ]; do sleep 0.02; done; echo loss=$(cat from-worker model)"
    worker = 'printf 0 > model; printf "$1" > from-worker'
    job = tfjob(Chief=replica(container(chief, X)), Worker=replica(container(worker, X)))

    result = katib("run", katib.write(experiment(job, "12")), "-o", "json")

    assert losses(result) == {"1": "10", "2": "20"}


def test_a_shell_script_overwrites_only_its_own_files(katib, project, overlay_or_links):
    many = {f"{folder}/{n}": "old" for folder in ("samples", "checkpoints") for n in range(250)}
    write(project, {"net.bin": "o" * LARGE, "../scratch/m": "0", "../models/m": "0", **many})
    (project / "linked").symlink_to("../scratch")
    script = f"""
        rm -f samples/*
        echo "$1" > net.bin
        for folder in checkpoints linked ../models; do printf "$1" > $folder/m; done
        {sys.executable} -c "import barrier; barrier.barrier()" "$1"
        echo loss=$(cat checkpoints/m linked/m ../models/m net.bin)
    """
    file = katib.write(experiment(script, "123"))
    before = contents(project.parent)

    result = katib("run", file, "-o", "json")

    assert losses(result) == {"1": "1111", "2": "2222", "3": "3333"}
    assert contents(project.parent) == before


def test_a_write_that_gets_through_a_link_gives_no_result_and_does_not_recur(katib, project):
    katib.environment["KATIB_NO_OVERLAY"] = "1"
    write(project, {"net.bin": "o" * LARGE})
    script = 'file=net.bin; echo "$1" > $file; echo loss=$(cat $file)'

    result = katib("run", katib.write(experiment(script, "12", parallelTrialCount=1)), "-o", "json")

    first, second = losses(result).items()
    assert first[1] is None and second[1] == second[0]
    assert "net.bin changed while this trial ran" in result.stdout


def test_an_interrupted_trial_finds_its_own_files_again(katib, project, overlay_or_links, tmp_path):
    write(project, {"once": "5"})
    script = f"""
        printf 1 >> steps; cat once >> steps; rm -f once
        [ -e {tmp_path}/began ] || {{ touch {tmp_path}/began; sleep 600; }}
        echo loss=$(cat steps data/7)
    """
    file = katib.write(experiment(bare_pod(container(script, X))))
    process = katib.start("run", file)
    wait_until((tmp_path / "began").exists)
    process.send_signal(signal.SIGINT if overlay_or_links == "links" else signal.SIGKILL)
    process.wait()

    assert losses(katib("run", file, "-o", "json")) == {"1": "1517"}


@pytest.mark.parametrize("is_absolute", [False, True], ids=["workingDir", "absolute path"])
def test_trials_that_overwrite_a_shared_file_never_get_anothers_value(katib, project, is_absolute):
    write(project, {"train.py": RELOADS})
    path, fields = (project / "best", {}) if is_absolute else ("best", {"workingDir": "."})
    job = python_job(sys.executable, "train.py", X, path, X, **fields)

    result = katib("run", katib.write(experiment(job, "123")), "-o", "json", expect=1)

    assert set(losses(result).values()) == {None}
    assert f"has also written {project}/best" in result.stdout
    assert (project / "best").exists()


def test_shell_scripts_that_overwrite_a_shared_file_never_get_anothers_value(katib, project):
    script = f'echo "$1" > best; {sys.executable} -c "import barrier; barrier.barrier()" "$1"'
    search = in_one_folder(experiment(f"{script}; echo loss=$(cat best)", "123"))
    search["spec"]["trialTemplate"]["trialSpec"]["spec"]["runPolicy"] = {"backoffLimit": 0}

    result = katib("run", katib.write(search), "-o", "json", expect=1)

    assert set(losses(result).values()) == {None}
    assert f"all write and read {project}/best" in result.stdout


def test_trials_that_take_turns_may_share_a_file(katib, project):
    write(project, {"train.py": RELOADS.replace("barrier()", "")})
    job = python_job(sys.executable, "train.py", X, "best", X, workingDir=".")

    result = katib("run", katib.write(experiment(job, "12", parallelTrialCount=1)), "-o", "json")

    assert losses(result) == {"1": "1", "2": "2"}


def test_a_job_without_an_experiment_runs_in_the_project(katib, project):
    katib("run", katib.write(tfjob("alone", Worker=replica("echo done > model"))))

    assert (project / "model").read_text() == "done\n"


def test_the_environments_own_sitecustomize_still_runs(katib, project):
    write(project, {"lib/sitecustomize.py": "import sys; sys.mark = 5"})
    katib.environment["PYTHONPATH"] = str(project / "lib")
    job = python_job(sys.executable, "-c", "import sys; print(f'loss={sys.mark}')", X)

    assert losses(katib("run", katib.write(experiment(job)), "-o", "json")) == {"1": "5"}


def test_trials_share_the_cores_and_leave_no_folder_if_they_write_nothing(katib, project):
    katib.environment = {k: v for k, v in katib.environment.items() if "_THREADS" not in k}
    search = experiment("echo loss=$OMP_NUM_THREADS", "12", parallelTrialCount=2)

    result = katib("run", katib.write(search), "-o", "json")

    assert set(losses(result).values()) == {str(max(usable_cores() // 2, 1))}
    trials = Path(project, ".katib/trials/default").iterdir()
    assert {name for trial in trials for name in os.listdir(trial)} == {"files", "pods"}  # noqa: PTH208


def test_the_users_own_thread_counts_stand():
    assert thread_limits(1000, {}, ["python"])["MKL_NUM_THREADS"] == "1"
    assert "MKL_NUM_THREADS" not in thread_limits(2, {"MKL_NUM_THREADS": "7"}, ["python"])
    assert thread_limits(2, {"OMP_NUM_THREADS": "7"}, ["python"]) == {}
    assert thread_limits(2, {}, ["torchrun", "train.py"]) == {}
