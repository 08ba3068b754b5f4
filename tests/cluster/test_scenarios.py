import pytest

from tests.cluster.harness.kubectl import Kubectl
from tests.scenarios.collectors import CollectorScenarios, ScrapeScenarios
from tests.scenarios.contract import ClusterContract
from tests.scenarios.early_stopping import EarlyStoppingScenarios
from tests.scenarios.edits import EditScenarios
from tests.scenarios.features import FeatureScenarios
from tests.scenarios.job_kinds import JobKindScenarios
from tests.scenarios.schedules import (
    ContinuingScenarios,
    ScheduleScenarios,
    epochs_trained,
    hyperband,
    until_kept,
)
from tests.scenarios.series import SeriesScenarios
from tests.scenarios.shared_paths import SharedPathScenarios
from tests.scenarios.stored_templates import StoredTemplateScenarios
from tests.scenarios.training import TrainingScenarios
from tests.scenarios.tuning import TuningScenarios


class TestContract(ClusterContract):
    pass


class TestTraining(TrainingScenarios):
    pass


class TestTuning(TuningScenarios):
    pass


class TestCollectors(CollectorScenarios, ScrapeScenarios):
    pass


class TestSeries(SeriesScenarios):
    pass


class TestSharedPaths(SharedPathScenarios):
    pass


class TestJobKinds(JobKindScenarios):
    pass


class TestEarlyStopping(EarlyStoppingScenarios):
    pass


class TestEdits(EditScenarios):
    pass


class TestFeatures(FeatureScenarios):
    pass


class TestStoredTemplates(StoredTemplateScenarios):
    pass


class TestSchedules(ScheduleScenarios, ContinuingScenarios):
    @pytest.fixture
    def artifacts(self, claim_store):
        return claim_store

    @pytest.fixture
    def folders(self, tmp_path):
        return lambda trial: tmp_path / "claim" / trial.object["spec"]["artifacts"]["path"]

    async def test_promotion_and_pruning_in_s3(self, world, s3_store, seaweedfs):
        obj = hyperband(2, 2, artifacts=s3_store | {"keepBest": 1})
        obj["spec"]["maxTrialCount"] = 3

        await world.run(obj)

        assert epochs_trained(await world.trials()) == 3
        (best,) = await until_kept(world, 1)
        keys = seaweedfs.keys(f"katib/{world.namespace}/")
        assert {key.split("/")[3] for key in keys} == {best.name}

    @pytest.fixture(autouse=True)
    def _volume_for_checkpoints(self, namespace, tmp_path):
        """The test cluster has no storage provisioner."""
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(tmp_path)},
            "claimRef": {"namespace": namespace, "name": "search-pbt"},
        }
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "spec": spec}
        Kubectl().apply(volume | {"metadata": {"name": namespace}})
