import grpc

from katib_api.kube.objects import uid_of
from tests.db_manager.conftest import Client
from tests.local.conftest import running
from tests.scenarios.manifests import experiment
from tests.scenarios.tuning import REPORT

NOON = "2024-01-31T12:00:00Z"


async def test_rows_of_trials_that_went_unseen_go_at_the_second_sweep(
    idle_world, new_controller, db_manager
):
    async with running(new_controller()):
        await idle_world.run(experiment(REPORT, "1", name="kept"))
        gone = await idle_world.run(experiment(REPORT, "2", name="gone"))
    uids = {trial.score: uid_of(trial.object) for trial in await idle_world.trials()}
    await idle_world.delete(gone)

    with grpc.insecure_channel(db_manager.address) as channel:
        client = Client(channel)
        client.katib_report((NOON, "loss", "3"), name="never-was")

        def stored():
            return (
                client.values(uid=uids[1])
                + client.values(uid=uids[2])
                + client.katib_values("never-was")
            )

        async with running(new_controller(namespace="another")) as controller:
            await controller.ready.wait()
            await controller.sweeper.sweep()
            await controller.sweeper.sweep()
        async with running(new_controller()) as controller:
            await controller.ready.wait()
            await controller.sweeper.sweep()
            assert stored() == ["1", "2", "3"]
            await controller.sweeper.sweep()
            assert stored() == ["1"]
