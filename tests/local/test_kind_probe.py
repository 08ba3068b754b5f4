"""A controller on a cluster that lacks the CRD or the rights for one kind of training job."""

import pytest

from katib_api.kube.interface import EVERYTHING, ClusterError, NotFound, Refused
from katib_api.kube.objects import status_of
from katib_api.models.kinds import PYTORCHJOB
from katib_controller.manager.in_cluster import ControllerReplica
from katib_controller.manager.kind_probe import KindProbe
from tests.local.conftest import running
from tests.scenarios.manifests import experiment, pytorchjob, replica
from tests.scenarios.tuning import REPORT, best
from tests.scenarios.world import outcome
from tests.waiting import eventually


class RestrictedCluster:
    """Withholds PyTorchJobs until `lacks` is set to None."""

    def __init__(self, cluster, lacks):
        self._cluster = cluster
        self.lacks = lacks
        self.review_errors = []

    async def list(self, kind, selector=EVERYTHING):
        if kind == PYTORCHJOB and (error := {"crd": NotFound, "list": Refused}.get(self.lacks)):
            raise error(kind.plural)
        return await self._cluster.list(kind, selector)

    async def create(self, kind, obj):
        if kind.name != "SelfSubjectAccessReview":
            return await self._cluster.create(kind, obj)
        if self.review_errors:
            raise self.review_errors.pop()
        is_withheld = obj["spec"]["resourceAttributes"]["resource"] == PYTORCHJOB.plural
        return obj | {"status": {"allowed": not (is_withheld and self.lacks == "status")}}

    def __getattr__(self, name):
        return getattr(self._cluster, name)


@pytest.mark.parametrize("lacks", ["crd", "list", "status"])
async def test_kind_is_left_alone_until_it_can_be_operated(idle_world, settings, caplog, lacks):
    cluster = RestrictedCluster(idle_world.cluster, lacks)
    job = await idle_world.create(pytorchjob(Master=replica("true")) | {"metadata": {"name": "j"}})

    async with running(
        ControllerReplica(cluster, settings, None, probe=KindProbe(cluster, None, 0.05))
    ):
        assert best(await idle_world.run(experiment(REPORT))) == ("1", "1")
        assert not status_of(await idle_world.get("PyTorchJob", "j"))
        assert caplog.text.count("PyTorchJobs are not operated") == 1

        cluster.lacks = None

        assert outcome(await idle_world.ended(job))[0] == "Succeeded"


@pytest.mark.parametrize("error", [ClusterError("timed out"), Refused("no reviews here")])
async def test_failed_review_takes_no_kind_away(idle_world, error):
    cluster = RestrictedCluster(idle_world.cluster, lacks=None)
    cluster.review_errors.append(error)

    assert await KindProbe(cluster, None, interval=0).unavailable() == {}


async def test_replica_is_not_ready_until_the_api_server_answers(idle_world, settings):
    cluster = RestrictedCluster(idle_world.cluster, lacks=None)
    cluster.review_errors = [ClusterError("timed out")] * 100
    # An hour between looks at a skipped kind must not delay the start.
    starting = ControllerReplica(cluster, settings, None, probe=KindProbe(cluster, None, 3600))

    async with running(starting):
        await eventually(lambda: len(cluster.review_errors) < 100)
        assert "still starting" in starting.why_not_ready()

        cluster.review_errors.clear()

        await eventually(lambda: starting.why_not_ready() is None)
