from functools import partial

import grpc
import pytest

from katib_suggestion.server import serve
from tests.suggestion.study import Study


@pytest.fixture(scope="package")
def channel():
    """One server for most tests, so that its worker imports the libraries once."""
    with serve() as server, grpc.insecure_channel(server.address) as channel:
        yield channel


@pytest.fixture
def new_study(channel):
    return partial(Study, channel)
