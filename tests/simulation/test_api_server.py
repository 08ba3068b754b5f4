"""The simulated API server keeps the contract that both real clusters keep."""

import pytest

from tests.scenarios.contract import ClusterContract
from tests.scenarios.world import World
from tests.simulation.api_server import ApiServer
from tests.simulation.connection import Connection
from tests.simulation.faults import FaultInjector


@pytest.fixture
def world(tmp_path):
    injector = FaultInjector(seed=0, rates={})
    return World(Connection(ApiServer(injector), injector), "default", tmp_path)


class TestContract(ClusterContract):
    pass
