"""Commands as a plain Job would run them, and reading metrics where no launcher can go."""

import subprocess
import sys

import pytest

from katib_api.kube.objects import status_of
from scripts.build_image import IMAGE as OUR_IMAGE
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    batch_job,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.tuning import REPORT, best


def without_command(script):
    trainer = container(script, X)
    trainer["args"] = trainer.pop("command")
    return trainer


async def test_bash_command_line_runs_as_written(world):
    line = f'cd /tmp && printf "echo loss={X}" > t.sh && chmod +x t.sh && ./t.sh'
    trainer = container("") | {"image": "python:3.12-slim", "command": ["/bin/bash", "-c", line]}

    assert best(await world.run(experiment(batch_job(trainer), ["0.5"]))) == ("0.5", "0.5")


async def test_image_with_no_shell_needs_none(world):
    # Hiding /bin leaves this image with nothing but the one program that is copied out first.
    copy = container("cp /bin/busybox /only/echo", name="copy")
    copy["volumeMounts"] = [{"name": "only", "mountPath": "/only"}]
    trainer = container("") | {"command": ["/bin/echo", f"loss={X}"]}
    trainer["volumeMounts"] = [{"name": "only", "mountPath": "/bin"}]
    pod = {"initContainers": [copy], "volumes": [{"name": "only", "emptyDir": {}}]}

    assert best(await world.run(experiment(batch_job(trainer, pod=pod), ["0.5"]))) == ("0.5", "0.5")


async def test_container_with_no_command_is_read_through_its_log(world):
    # It lingers, because a runtime may drop what it has not yet read when a container exits.
    script = f"seq 20000 | sed 's/^/loss=/'; {REPORT}; printf loss=0.00; {AT_THE_GATE}"
    job = tfjob(Worker=world.gated(without_command(script)))
    obj = await world.create(experiment(job, ["0.5"]))
    await world.until_output(f"{(await world.first_trial()).name}-worker-0", "loss=0.5")

    world.open_gate()

    (metric,) = status_of(await world.ended(obj))["currentOptimalTrial"]["observation"]["metrics"]
    assert metric == {"name": "loss", "min": "0.5", "max": "20000.0", "latest": "0.5"}
    warnings = " ".join(status_of((await world.first_trial()).object)["warnings"])
    assert "read from the pod's log" in warnings and "in the middle of a line" in warnings


async def test_event_files_of_a_container_with_no_command_are_read_beside_a_proxy(world):
    script = f"""
import tensorflow as tf
with tf.summary.create_file_writer("/logs").as_default():
    tf.summary.scalar("loss", {X}, step=1)
"""
    trainer = {
        "name": "main",
        "image": "localhost/pykatib-digits:dev",
        "args": ["python3", "-c", script],
    }
    collector = {
        "collector": {"kind": "TensorFlowEvent"},
        "source": {"fileSystemPath": {"path": "/logs", "kind": "Directory"}},
    }

    job = batch_job(trainer, container(FOR_EVER, name="proxy"))
    template = {"primaryContainerName": "main"}

    ended = await world.run(
        experiment(job, ["0.5"], template=template, metricsCollectorSpec=collector)
    )

    assert best(ended) == ("0.5", "0.5")


async def test_trial_pods_pass_the_restricted_level(world, kubectl, namespace):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    user = {"runAsNonRoot": True, "runAsUser": 1234, "seccompProfile": {"type": "RuntimeDefault"}}
    worker = replica(
        container(f"umask 077; {REPORT}", X, securityContext=confined), securityContext=user
    )

    assert best(await world.run(experiment(tfjob(Worker=worker), ["0.5"]))) == ("0.5", "0.5")


@pytest.mark.parametrize("user", [{"runAsUser": 1234}, {}], ids=["named", "the image's"])
async def test_pods_that_write_a_file_pass_the_restricted_level(world, kubectl, namespace, user):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    confined = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    script = 'umask 077; echo "loss=$1" > "$KATIB_METRICS_FILE"'
    worker = replica(container(script, X, image=OUR_IMAGE, securityContext=confined | user))
    collector = {"collector": {"kind": "File"}}

    ended = await world.run(
        experiment(tfjob(Worker=worker), ["0.5"], metricsCollectorSpec=collector)
    )

    assert best(ended) == ("0.5", "0.5")


async def test_last_line_through_tee_counts(world):
    script = 'exec > >(sleep 0.3; tee /tmp/train.log) 2>&1; echo loss=9; echo "loss=$1"'
    trainer = container("", image=OUR_IMAGE, command=["bash", "-c", script, "bash", X])

    assert best(await world.run(experiment(tfjob(Worker=replica(trainer)), ["0.5"])))[1] == "0.5"


async def test_look_up_commands_read_the_cluster(world, namespace):
    await world.run(experiment(f"echo hello; {REPORT}", ["0.5"]))
    await world.until_names("Pod")
    name = (await world.first_trial()).name

    def katib(*args):
        command = [sys.executable, "-m", "pykatib", *args, "--cluster", "-n", namespace]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    assert "loss=0.5" in katib("get")
    assert katib("best", "search").startswith(f"Best trial {name}: loss = 0.5\n  x = 0.5\n")
    assert "JobCreated" in katib("describe", name)
    assert katib("logs", name) == "hello\nloss=0.5\n"
