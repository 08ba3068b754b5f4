import asyncio
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import pytest

from katib_api.config.reader import Config
from katib_collector.sidecar import Sidecar
from katib_controller.local.node import Node
from katib_controller.local.sandbox import Site
from katib_controller.local.store import LocalCluster
from katib_controller.local.watchdog import Watchdog
from katib_controller.manager.controller import Controller, Settings
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.runtime.reconciler import system_clock
from katib_db_manager.server import serve as serve_results
from katib_suggestion.server import serve as serve_suggestions
from tests.scenarios.world import World


@asynccontextmanager
async def running(service):
    task = asyncio.create_task(service.run())
    try:
        yield service
    finally:
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled(), task.result()


@pytest.fixture
def db_manager(tmp_path):
    with serve_results(f"sqlite:///{tmp_path}/metrics.db") as server:
        yield server


@pytest.fixture
def suggestions():
    with serve_suggestions() as server:
        yield server


@pytest.fixture
async def cluster_here(tmp_path):
    with closing(LocalCluster(tmp_path)) as cluster:
        yield cluster


@pytest.fixture
async def node(cluster_here, tmp_path, db_manager):
    """It stops before the DB manager, or its sidecars would wait."""
    with closing(Watchdog()) as watchdog:
        site = Site(tmp_path, tmp_path)
        async with running(Node(cluster_here, site, Sidecar.from_arguments, watchdog)) as node:
            yield node


@pytest.fixture
def idle_world(cluster_here, node, tmp_path):
    """A node that runs pods, and no controller."""
    return World(cluster_here, "default", tmp_path)


@pytest.fixture
def settings(db_manager, suggestions):
    return Settings(
        suggestion_service=suggestions.address,
        collector=CollectorSettings("pykatib", db_manager.address),
        trial_resources=Config().trial_resources,
    )


@pytest.fixture
def new_controller(idle_world, settings):
    def new(clock=system_clock, **changes):
        return Controller(idle_world.cluster, replace(settings, **changes), clock)

    return new


@pytest.fixture
async def world(idle_world, new_controller):
    async with running(new_controller()):
        yield idle_world
