from tests.scenarios.collectors import CollectorScenarios
from tests.scenarios.contract import ClusterContract
from tests.scenarios.early_stopping import EarlyStoppingScenarios
from tests.scenarios.edits import EditScenarios
from tests.scenarios.features import FeatureScenarios
from tests.scenarios.job_kinds import JobKindScenarios
from tests.scenarios.schedules import ScheduleScenarios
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


class TestCollectors(CollectorScenarios):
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


class TestSchedules(ScheduleScenarios):
    pass
