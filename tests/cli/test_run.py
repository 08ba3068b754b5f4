import json
import re
import signal
import subprocess

import pytest

from tests.cli.conftest import ROOT, in_one_folder
from tests.scenarios.manifests import (
    X,
    bare_pod,
    batch_job,
    container,
    experiment,
    pytorchjob,
    replica,
    tfjob,
)
from tests.scenarios.tuning import REPORT
from tests.waiting import wait_until

# The first trial ends. The others leave the PID of a grandchild, and run until there is a gate.
HANGS_AFTER_ONE = """
    echo "$1" >> starts
    if ! mkdir first 2>/dev/null && [ ! -e gate ]; then
        echo loss=9; sleep 600 & echo $! > pid.new; mv pid.new pid; wait
    fi
    echo "loss=$1"
"""


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def hanging_run(katib):
    file = katib.write(in_one_folder(experiment(HANGS_AFTER_ONE, "123", parallelTrialCount=1)))
    process = katib.start("run", file)
    wait_until((katib.folder / "pid").exists)
    return file, process, int((katib.folder / "pid").read_text())


def test_stdout_example_ends_with_its_best_values(katib):
    result = katib("run", ROOT / "examples/stdout/experiment.yaml")

    loss, x, y = map(float, re.findall(r"= +(\S+)", result.stdout))
    assert loss == (x - 1) ** 2 + (y + 2) ** 2
    losses = re.findall(r"Succeeded: loss=(\S+)", result.stderr)
    assert len(losses) == 12 and loss == min(map(float, losses))
    assert "\x1b" not in result.stderr


def test_json_output_is_the_experiment_and_then_its_trials_in_order(katib):
    result = katib("run", katib.write(experiment(REPORT, "12345")), "-o", "json")

    listing = json.loads(result.stdout)
    first, *trials = listing["items"]
    assert (listing["kind"], first["kind"]) == ("List", "Experiment")
    names = [trial["metadata"]["name"] for trial in trials]
    assert len(names) == 5 and names == first["status"]["succeededTrialList"]


def test_terminal_gets_a_table_and_a_progress_bar(katib):
    text = katib.on_terminal("run", katib.write(experiment(REPORT, "12")))

    assert re.search(r"TRIAL +STATE +TIME +loss +x", text)
    assert re.search(r"━+ +2/2 trials", text)
    assert re.search(r"Succeeded +\d+s +1 \* +1", text)


def test_narrow_terminal_loses_columns_and_never_part_of_a_number(katib):
    file = katib.write(experiment('echo loss=0.123456789012345; : "$1"', ["word " * 20]))

    live = katib.on_terminal("run", file, columns=50)
    table = katib.on_terminal("get", "search", columns=60)

    assert re.search(r"\.\.\.\w+ +Succeeded +\d+s +0.123456789012345 \*", live)
    assert re.search(r"search-\w+ +Succeeded +\d+s +0.123456789012345 \*", table)
    assert "No room for x." in table
    assert ("word " * 20).strip() in katib("get", "search").stdout


def test_failed_experiment_exits_1_with_the_cause(katib):
    trainer = container("", X) | {"command": ["no-such-trainer", X]}

    result = katib("run", katib.write(experiment(tfjob(Worker=replica(trainer)))), expect=1)

    assert "code 127: the command was not found" in result.stderr
    assert "cannot run no-such-trainer" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_stopping_ends_the_trainers_and_loses_nothing(katib, number, code):
    file, process, grandchild = hanging_run(katib)

    process.send_signal(number)

    katib.finish(process, expect=code)
    wait_until(lambda: not is_alive(grandchild))
    assert "Interrupted" in katib("get").stdout
    (katib.folder / "gate").touch()
    first, *trials = json.loads(katib("run", file, "-o", "json").stdout)["items"]
    assert first["status"]["trialsSucceeded"] == len(trials) == 3
    values = [trial["spec"]["parameterAssignments"][0]["value"] for trial in trials]
    assert [trial["status"]["objectiveValue"] for trial in trials] == values
    starts = (katib.folder / "starts").read_text().split()
    assert starts == [values[0], values[1], values[1], values[2]]


def test_second_interrupt_does_not_wait_for_a_trainer_that_ignores_the_first(katib):
    script = "trap 'touch asked' TERM; echo $$$$ > new; mv new pid; while :; do sleep 0.1; done"
    process = katib.start("run", katib.write(tfjob("deaf", Worker=replica(script))))
    wait_until((katib.folder / "pid").exists)
    process.send_signal(signal.SIGINT)
    wait_until((katib.folder / "asked").exists)

    process.send_signal(signal.SIGINT)

    assert "Ctrl-C again" in katib.finish(process, expect=130).stderr
    wait_until(lambda: not is_alive(int((katib.folder / "pid").read_text())))


def test_interrupt_during_imports_is_quiet(katib):
    (katib.folder / "typer.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")

    assert katib("get", expect=130).stderr == ""


@pytest.mark.parametrize(
    "job",
    [
        batch_job(container(HANGS_AFTER_ONE, X), backoffLimit=0),
        bare_pod(container(HANGS_AFTER_ONE, X)),
        pytorchjob(Master=replica(container(HANGS_AFTER_ONE, X, name="pytorch"))),
    ],
    ids=lambda job: job["kind"],
)
def test_killed_run_resumes_with_any_kind_of_trial_and_a_generated_name(katib, job):
    obj = in_one_folder(experiment(job, "12", parallelTrialCount=1)) | {
        "metadata": {"generateName": "search-"}
    }
    process = katib.start("run", katib.write(obj))
    wait_until((katib.folder / "pid").exists)
    process.kill()
    (katib.folder / "gate").touch()

    _, *trials = json.loads(katib("run", "file.yaml", "-o", "json").stdout)["items"]

    first, second = (trial["status"]["objectiveValue"] for trial in trials)
    assert (katib.folder / "starts").read_text().split() == [first, second, second]


def test_run_stops_when_its_state_folder_goes(katib):
    _, process, grandchild = hanging_run(katib)

    (katib.folder / ".katib").rename(katib.folder / "moved")

    assert "was moved or deleted" in katib.finish(process, expect=2).stderr
    wait_until(lambda: not is_alive(grandchild))


def test_another_file_leaves_the_first_alone_whether_it_runs_or_not(katib):
    _, process, _ = hanging_run(katib)
    other = katib.write(experiment(REPORT, name="other"), name="other.yaml")

    katib("run", other)

    assert re.search(r"search +Experiment +Running", katib("get").stdout)
    process.send_signal(signal.SIGINT)
    katib.finish(process, expect=130)
    katib("run", other)
    assert len((katib.folder / "starts").read_text().split()) == 2
    assert re.search(r"search +Experiment +Interrupted", katib("get").stdout)


def test_edited_file_resumes_only_with_editable_changes(katib):
    def file(script=REPORT, **spec):
        return katib.write(experiment(script, "321", **spec))

    katib("run", file(maxTrialCount=1))
    assert "had already ended" in katib("run", file(maxTrialCount=1)).stderr

    changed = katib("run", file("echo loss=7", maxTrialCount=1), expect=2).stderr
    raised = katib("run", file(maxTrialCount=3), expect=2).stderr
    resumed = katib("run", file(maxTrialCount=3, resumePolicy="LongRunning"))

    assert re.search(r"file.yaml:\d+: error: .*command\[2\]: cannot be changed .*loss=7", changed)
    assert "resumePolicy: LongRunning" in raised
    assert "loss = 1\n" in resumed.stdout and resumed.stderr.count("Succeeded: loss") == 2


def test_run_that_ran_out_of_time_goes_on_with_more(katib):
    def file(**spec):
        script = "mkdir first && echo loss=2 && exit; test -e go || sleep 60; echo loss=1"
        return katib.write(in_one_folder(experiment(script, "123", parallelTrialCount=1, **spec)))

    katib("run", file(maxTrialCount=1))
    late = katib("run", file(activeDeadlineSeconds=1, resumePolicy="LongRunning"))
    (katib.folder / "go").touch()
    refused = katib("run", file(activeDeadlineSeconds=600), expect=2).stderr
    resumed = katib("run", file(activeDeadlineSeconds=600, resumePolicy="LongRunning"))

    assert "loss = 2\n" in late.stdout and "It counts from the first start" in late.stderr
    assert re.search("activeDeadlineSeconds: is changed.*resumePolicy: LongRunning", refused)
    assert "loss = 1\n" in resumed.stdout


@pytest.mark.parametrize(("script", "code"), [("echo hello", 0), ("echo hello; exit 3", 1)])
@pytest.mark.parametrize("kind", ["TFJob", "Job"])
def test_bare_job_runs_and_keeps_its_output(katib, kind, script, code):
    job = tfjob(Worker=replica(script)) if kind == "TFJob" else batch_job(script, backoffLimit=0)
    file = katib.write(job | {"metadata": {"generateName": "bare-"}})

    (ended,) = json.loads(katib("run", file, "-o", "json", expect=code).stdout)["items"]

    assert katib("logs", ended["metadata"]["name"]).stdout == "hello\n"


def test_bare_job_keeps_the_output_of_pods_that_its_policy_removes(katib):
    policy = {"runPolicy": {"cleanPodPolicy": "All", "ttlSecondsAfterFinished": 0}}
    ps = replica("echo serving; touch served; sleep 600")
    worker = replica("until [ -e served ]; do sleep 0.05; done; echo trained")

    result = katib("run", katib.write(tfjob("bare", policy, Ps=ps, Worker=worker)))

    assert "ttlSecondsAfterFinished: has no effect" in result.stderr
    logs = katib("logs", "bare").stdout
    assert logs == "==> bare-ps-0 <==\nserving\n==> bare-worker-0 <==\ntrained\n"


def test_null_fields_of_a_bare_job_take_their_defaults(katib):
    job = batch_job("echo hello", completions=None, parallelism=None, backoffLimit=None)

    result = katib("run", katib.write(job | {"metadata": {"name": "nulls"}}))

    assert "Job nulls: Complete" in result.stderr


def test_two_experiments_of_one_name_are_refused(katib):
    file = katib.write(experiment(REPORT, "1"), experiment(REPORT, "2"))

    assert "has the same name" in katib("run", file, expect=2).stderr


def test_each_experiment_of_a_file_runs_and_other_kinds_are_skipped(katib):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}}
    file = katib.write(namespace, experiment(REPORT, name="a"), experiment("exit 1", name="b"))

    result = katib("run", file, expect=1)

    assert "Namespace is skipped" in result.stderr
    assert "Experiment a: Succeeded" in result.stderr and "Experiment b: Failed" in result.stderr


def test_trainer_sees_the_files_folder_its_volumes_and_a_folder_of_its_own(katib):
    (katib.folder / "project/data").mkdir(parents=True)
    (katib.folder / "project/offset").write_text("5")
    (katib.folder / "project/data/digit").write_text("7")
    script = """
        cp /data/digit /scratch/ && cp offset "$KATIB_TRIAL_DIR"
        echo "loss=$1`cat offset /scratch/digit`"
    """
    mounts = [{"name": "data", "mountPath": "/data"}, {"name": "tmp", "mountPath": "/scratch"}]
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "c"}},
        {"name": "tmp", "emptyDir": {}},
    ]
    worker = replica(container(script, X, volumeMounts=mounts), volumes=volumes)
    file = katib.write(experiment(tfjob(Worker=worker)), name="project/file.yaml")

    refused = katib("run", file, expect=2)
    misspelt = katib("run", file, "--mount", "dta=project/data", expect=2)
    result = katib("run", file, "--mount", "data=project/data", "--state", "my state")

    assert "--mount data=DIR" in refused.stderr
    assert "data" in misspelt.stderr.partition("no volume of that name")[2]
    assert "loss = 157\n" in result.stdout
    assert len(list(katib.folder.glob("my state/trials/default/*/files/offset"))) == 1


def test_what_this_machine_cannot_give_is_refused_by_name_all_at_once(katib):
    secret = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    gpu = {"limits": {"nvidia.com/gpu": 1}}
    trainer = container(
        REPORT, X, env=[secret], envFrom=[{"configMapRef": {"name": "c"}}], resources=gpu
    )
    file = katib.write(experiment(tfjob(Worker=replica(trainer, nodeSelector={"a": "b"}))))

    errors = katib("run", file, expect=2).stderr

    for named in ("secretKeyRef", "envFrom", "nvidia.com/gpu", "nodeSelector: has no effect"):
        assert named in errors
    assert not (katib.folder / ".katib").exists()


def test_gpus_are_shared_out_and_a_trial_waits_for_its_turn(katib):
    script = f"""
        mkdir "gpu$CUDA_VISIBLE_DEVICES" || exit 9
        echo "$CUDA_VISIBLE_DEVICES" >> used; sleep 0.2
        rmdir "gpu$CUDA_VISIBLE_DEVICES"; {REPORT}
    """
    trainer = container(script, X, resources={"limits": {"nvidia.com/gpu": "1"}})
    katib.environment["CUDA_VISIBLE_DEVICES"] = "4,6"
    obj = in_one_folder(
        experiment(
            tfjob(Worker=replica(trainer)), "12345", parallelTrialCount=5, maxFailedTrialCount=1
        )
    )

    katib("run", katib.write(obj))

    used = (katib.folder / "used").read_text().split()
    assert len(used) == 5 and set(used) <= {"4", "6"}


def test_damaged_state_is_reported_and_left_as_it_is(katib):
    damaged = katib.folder / ".katib/objects.db"
    damaged.parent.mkdir()
    damaged.write_text("not a database, " * 20)

    result = katib("run", katib.write(experiment(REPORT)), expect=2)

    assert "objects.db" in result.stderr and "--state" in result.stderr
    assert damaged.read_text() == "not a database, " * 20
