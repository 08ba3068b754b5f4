"""How a container's words read on this machine."""

import pytest

from katib_controller.local.ports import Ports
from katib_controller.local.sandbox import Sandbox, Site
from katib_controller.local.support import check_support
from tests.controller.builders import stored
from tests.scenarios.manifests import X, bare_pod, batch_job, container, experiment, replica, tfjob
from tests.scenarios.tuning import best
from tests.scenarios.world import outcome


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("/no-such/logs", "VOLUME"),
        ("--out=/no-such/logs/a,/no-such/logs", "--out=VOLUME/a,VOLUME"),
        ("file:///no-such/logs", "file://VOLUME"),
        ("/no-such", "ROOT/no-such"),
        ("/no-such/logs2", "ROOT/no-such/logs2"),
        ("/no-such-thing", "/no-such-thing"),
        ("s3://bucket/no-such/logs", "s3://bucket/no-such/logs"),
        ("${HOME}/no-such/logs", "${HOME}/no-such/logs"),
        ("$(DIR)/a", "VOLUME/a"),
        ("$$(DIR) $(OTHER) $$$$", "$(DIR) $(OTHER) $$"),
    ],
)
def test_word_is_expanded_and_its_paths_are_mapped(tmp_path, word, expected):
    trainer = {
        "name": "main",
        "command": [word],
        "env": [{"name": "DIR", "value": "/no-such/logs"}],
        "volumeMounts": [{"name": "logs", "mountPath": "/no-such/logs/"}],
    }
    pod = stored(bare_pod(trainer, volumes=[{"name": "logs", "emptyDir": {}}]))
    sandbox = Sandbox(pod, Site(tmp_path, tmp_path), Ports(), gpus=[])
    volume, root = sandbox.volume("logs"), sandbox.folder / "roots/main"

    (argument,) = sandbox.invocation(trainer).argv

    assert argument == expected.replace("VOLUME", str(volume)).replace("ROOT", str(root))
    assert (root / "no-such/logs").samefile(volume)


@pytest.mark.parametrize(
    "script",
    [
        'printf "loss=0.1"; echo "9 warnings" >&2; printf "25\\n"; : "$1"',
        'sleep 600 & printf "loss=$1"',
    ],
    ids=["stderr inside a line of stdout", "no newline, and a child that holds the pipe"],
)
async def test_output_is_read_whole(world, script):
    ended = await world.run(experiment(bare_pod(container(script, X)), ["0.125"]))

    assert best(ended)[1] == "0.125"


def invocation(folder, trainer, volumes=(), gpus=()):
    pod = stored(bare_pod(trainer, volumes=list(volumes)))
    return Sandbox(pod, Site(folder, folder), Ports(), list(gpus)).invocation(trainer)


@pytest.mark.parametrize(
    ("chosen", "expected"), [(None, "4,6"), ("0", "4"), ("1,0", "6,4"), ("", "")]
)
def test_pod_numbers_its_gpus_from_zero(tmp_path, chosen, expected):
    env = [] if chosen is None else [{"name": "CUDA_VISIBLE_DEVICES", "value": chosen}]

    environment = invocation(tmp_path, container("", env=env), gpus="46").environment

    assert environment["CUDA_VISIBLE_DEVICES"] == expected


def test_mount_inside_a_shared_folder_leaves_no_link_in_it(tmp_path):
    shared = tmp_path / "shared"
    volumes = [{"name": "a", "hostPath": {"path": str(shared)}}, {"name": "b", "emptyDir": {}}]
    mounts = [{"name": "a", "mountPath": "/no/data"}, {"name": "b", "mountPath": "/no/data/out"}]

    invocation(tmp_path, container("", volumeMounts=mounts), volumes)

    assert list(shared.iterdir()) == []


async def test_init_container_sidecar_and_trainer_share_their_volumes(world, tmp_path):
    (tmp_path / "given").write_text("3")
    volumes = [
        {"name": "work", "emptyDir": {}},
        {"name": "inner", "emptyDir": {}},
        {"name": "file", "hostPath": {"path": str(tmp_path / "given"), "type": "File"}},
        {"name": "new", "hostPath": {"path": str(tmp_path / "new"), "type": "FileOrCreate"}},
    ]
    first = container(
        "printf 1 > /part/one",
        name="first",
        volumeMounts=[{"name": "work", "mountPath": "/part", "subPath": "sub"}],
    )
    beside = container(
        "printf 2 > /in/new; mv /in/new /in/two; sleep 600",
        name="beside",
        restartPolicy="Always",
        volumeMounts=[{"name": "inner", "mountPath": "/in"}],
    )
    script = """
        until [ -e ../inner/two ]; do sleep 0.05; done
        printf "$HOSTNAME" > /etc/new; echo "loss=$1`cat ../sub/one ../inner/two /etc/given`"
    """
    paths = {"inner": "/job/inner", "work": "/job", "file": "/etc/given", "new": "/etc/new"}
    mounts = [{"name": name, "mountPath": path} for name, path in paths.items()]
    trainer = container(script, X, volumeMounts=mounts, workingDir="/job/made")
    pod = bare_pod(trainer, initContainers=[first, beside], volumes=volumes)

    ended = await world.run(experiment(pod, ["9"]))

    assert best(ended)[1] == "9123"
    assert (tmp_path / "new").read_text() == ended["status"]["succeededTrialList"][0]


@pytest.mark.parametrize(
    ("job", "value", "cause"),
    [
        (batch_job("true", parallelism=X), "0", "parallelism is 0"),
        (
            bare_pod(container("true", resources={"limits": {"nvidia.com/gpu": X}})),
            "99",
            "needs 99 of nvidia.com/gpu",
        ),
    ],
)
async def test_value_that_could_never_run_here_fails_its_trial(world, job, value, cause):
    kind, _, message = outcome(await world.run(experiment(job, [value])))

    assert kind == "Failed" and cause in message


@pytest.mark.parametrize(
    ("job", "named"),
    [
        (tfjob(spec={"runPolicy": {"managedBy": "a.b/c"}}, Worker=replica("")), "managedBy"),
        (bare_pod("", schedulingGates=[{"name": "a"}]), "schedulingGates"),
        (bare_pod(container("", resources={"limits": {"amd.com/gpu": 1}})), "amd.com/gpu"),
        (
            bare_pod("", volumes=[{"name": "a", "hostPath": {"path": "/no/such", "type": "File"}}]),
            "/no/such does not exist",
        ),
    ],
)
def test_what_this_machine_would_drop_is_named(job, named):
    (problem,) = check_support(job, mounts={})

    assert named in str(problem)
