"""Parallel trials whose metrics lie in one folder of this machine."""

from contextlib import closing
from dataclasses import replace

import pytest

from katib_collector.sidecar import Sidecar
from katib_controller.local.node import Node
from katib_controller.local.sandbox import Site
from katib_controller.local.store import LocalCluster
from katib_controller.local.watchdog import Watchdog
from katib_controller.manager.controller import Controller
from tests.local.conftest import running
from tests.scenarios.collectors import WithOurPython, file_collector, run_trials
from tests.scenarios.manifests import X, batch_job, container
from tests.scenarios.shared_paths import OWN_VALUES, VALUES, event_collector, event_trainer
from tests.scenarios.world import World

# Long enough for trainers that are let in together to see each other's values.
LINGER = "sleep 0.3"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
async def scores(tmp_path, folder, settings):
    """Runs a search as `katib run --mount logs=FOLDER` does."""
    collector = replace(settings.collector, shared_volumes=frozenset(["logs"]))
    site = Site(tmp_path, tmp_path, {"logs": folder})
    with closing(LocalCluster(tmp_path)) as cluster, closing(Watchdog()) as watchdog:
        node = Node(cluster, site, Sidecar.from_arguments, watchdog)
        controller = Controller(cluster, replace(settings, collector=collector))

        async def scores(job, collector):
            trials = await run_trials(World(cluster, "default", folder), job, collector, VALUES)
            return {trial.assignments["x"]: trial.objective_value for trial in trials}

        async with running(node), running(controller):
            yield scores


class TestSharedFolders(WithOurPython):
    @pytest.mark.parametrize("file", ["/logs/m.log", "m.log"])
    async def test_folder_that_stands_in_for_each_pods_volume(self, scores, file):
        script = f'cd /logs; echo "loss=$1" >> {file}; {LINGER}'
        trainer = container(script, X, volumeMounts=[{"name": "logs", "mountPath": "/logs"}])
        job = batch_job(trainer, pod={"volumes": [{"name": "logs", "emptyDir": {}}]})

        assert await scores(job, file_collector("/logs/m.log")) == OWN_VALUES

    async def test_relative_file_in_a_working_folder(self, scores, folder):
        script = f'mkdir -p logs; echo "loss=$1" >> logs/m.log; {LINGER}'
        job = batch_job(container(script, X, workingDir=str(folder)))

        assert await scores(job, file_collector(f"{folder}/logs/m.log")) == OWN_VALUES

    async def test_event_folders_named_after_the_trials_in_a_working_folder(self, scores, folder):
        trainer = event_trainer("logs/$KATIB_TRIAL_NAME/x.tfevents", then=LINGER)
        job = batch_job(trainer | {"workingDir": str(folder)})

        assert await scores(job, event_collector(f"{folder}/logs")) == OWN_VALUES
