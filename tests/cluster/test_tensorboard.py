"""`katib tensorboard` on a real cluster, for a user with only the `edit` role."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager

from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.test_fetching import user
from tests.export.conftest import WRITE_EVENTS, Board
from tests.scenarios.manifests import AT_THE_GATE, X, container, experiment, tfjob


@asynccontextmanager
async def tensorboard(world, name):
    katib = user(Kubectl(world.namespace), "ada", "edit", world.shared_folder)
    (temporary := world.shared_folder / "temporary").mkdir()
    katib.environment["TMPDIR"] = str(temporary)
    process = katib.start("tensorboard", name, "--cluster", "-n", world.namespace, "--port=0")
    try:
        board = await asyncio.to_thread(Board, process)
        yield board
        assert "warning" not in board.stop()
    finally:
        process.kill()
    assert list(temporary.iterdir()) == []


async def test_experiment_is_followed(world):
    script = f'echo loss=9; echo "loss=$1"; {AT_THE_GATE}; echo loss=7'
    obj = await world.create(experiment(tfjob(Worker=world.gated(container(script, X))), ["0.5"]))
    trial = (await world.first_trial()).name

    async with tensorboard(world, "search") as board:
        board.until_curves("loss", {trial: [(1, 9), (2, 0.5)]})
        world.open_gate()
        await world.ended(obj)

        board.until_curves("result/loss", {trial: [(0, 0.5)]})
        assert board.curves("loss") == {trial: [(1, 9), (2, 0.5), (3, 7)]}
        assert board.table()[trial].items() >= {"x": "0.5", "state": "Succeeded"}.items()
    await world.until_names("Pod")


async def test_job_shows_its_output_and_its_event_files_also_after_its_pods(world):
    folders = [world.shared_folder / name for name in ("first", "last")]
    for value, folder in zip(("0.5", "0.25"), folders, strict=True):
        subprocess.run([sys.executable, "-c", WRITE_EVENTS, value, folder], check=True)
    script = f"""
        name="events.out.tfevents.$(date +%s).$(hostname)"; mkdir /tmp/own /gate/kept
        cp /gate/first/* "/tmp/own/$name"; echo "accuracy=0.75"
        {AT_THE_GATE}; cp /gate/last/* "/gate/kept/$name"; echo "accuracy=0.875"
    """
    job = await world.create(tfjob("job", Worker=world.gated(container(script))))
    kept = {"gate/kept": [(7, 0.25)]}

    async with tensorboard(world, "job") as board:
        board.until_curves("loss", {"tmp/own": [(7, 0.5)]})
        board.until_curves("printed once/accuracy", {"output of job-worker-0": [(1, 0.75)]})
        world.open_gate()
        await world.ended(job)

        board.until_curves("accuracy", {"output of job-worker-0": [(1, 0.75), (2, 0.875)]})
        board.until_curves("loss", {"tmp/own": [(7, 0.5)], **kept})
    await world.until_names("Pod", "job-worker-0")
