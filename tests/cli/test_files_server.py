"""The server of a temporary pod, and its client, without the pod between them."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest

from katib_api.jobs.pod_layout import TRIAL_DIR
from katib_api.results.errors import Missing, Unavailable
from katib_artifacts.server import serve
from katib_artifacts.stores import stored_folder
from pykatib._client.fetching import fetch
from pykatib._client.stored_files import connected_to
from tests.cli.test_fetching import held
from tests.cli.test_trial_folder import write


@asynccontextmanager
async def served(store):
    """Yield the client and the server's socket, then wait until the server has ended by itself."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with connected_to(f"127.0.0.1:{listener.getsockname()[1]}", "trial") as source:
            connection, _ = listener.accept()
            folder = stored_folder(str(store), "trial")
            serving = asyncio.create_task(asyncio.to_thread(serve, folder, connection))
            yield source, connection
    await serving


async def content(source, name):
    return b"".join([chunk async for chunk in source.read(name)])


async def test_a_folder_arrives_as_it_is(tmp_path):
    files = {"empty": "", "a/model": "o" * (3 << 20), "\udcff\n": "odd", "run.sh": "true"}
    write(tmp_path / "trial", files)
    (tmp_path / "trial/run.sh").chmod(0o700)
    (tmp_path / "trial/a/last").symlink_to(f"{TRIAL_DIR}/a/model")

    async with served(tmp_path) as (source, _):
        await fetch(source, await source.files(), tmp_path / "copy")

    assert held(tmp_path / "copy") == files | {"a/last": "model"}
    assert (tmp_path / "copy/run.sh").stat().st_mode & 0o100


async def test_an_error_has_its_cause_and_the_connection_goes_on(tmp_path):
    write(tmp_path, {"trial/model": "ours", "other/model": "theirs"})
    (tmp_path / "trial/link").symlink_to("../other")

    async with served(tmp_path) as (source, connection):
        with pytest.raises(Missing):
            await content(source, "gone")
        for name in ("../other/model", "link/model", "link"):
            with pytest.raises(Unavailable, match="The files of trial cannot be read"):
                await content(source, name)
        assert await content(source, "model") == b"ours"

        connection.shutdown(socket.SHUT_RDWR)
        with pytest.raises(Unavailable, match="was lost"):
            await source.files()
