"""How the runs of one state folder share GPUs, metrics paths, ports and cores."""

import asyncio
import os
from contextlib import ExitStack, closing

import pytest

from katib_controller.local import gpus, ports
from katib_controller.local.gpu_pool import GpuPool, gpus_open_to
from katib_controller.local.path_claims import PathClaims
from katib_controller.local.peers import Peers
from pykatib._local.state_folder import StateFolder
from tests.waiting import eventually


@pytest.fixture
def new_run(tmp_path):
    """Returns the Peers of a new run, which holds its lock as a runner does."""
    with ExitStack() as stack:

        def new_run(name):
            stack.enter_context(StateFolder(tmp_path).running(name))
            return stack.enter_context(closing(Peers(tmp_path, name, name)))

        yield new_run


def waiting(holds="", count=1, since=1, visible="0123", expires=100):
    request = {"count": count, "visible": [*visible], "since": since, "expires": expires}
    return {"gpus": [*holds], "gpu_request": request}


# Our own run has waited since 5, our job since 4, and it is now 10.
@pytest.mark.parametrize(
    ("held", "other", "expected"),
    [
        pytest.param("0", {"gpus": ["1"]}, "23", id="nobody waits"),
        pytest.param("01", waiting("2", since=9), "", id="it holds fewer"),
        pytest.param("0", waiting("12"), "3", id="it holds more"),
        pytest.param("0", waiting("1"), "", id="it has waited longer"),
        pytest.param("0", waiting("1", since=9), "23", id="we have waited longer"),
        pytest.param("0", waiting(count=4), "", id="a large job gathers GPUs"),
        pytest.param("0", waiting(count=4, since=4.5), "123", id="but not from older jobs"),
        pytest.param("0", waiting(visible="01"), "23", id="it sees only some"),
        pytest.param("0", waiting(expires=9), "123", id="it is suspended"),
        pytest.param("", {"gpus": ["GPU-a"]}, "", id="its card may have any number"),
    ],
)
def test_whose_turn_it_is(held, other, expected):
    own = waiting(since=5)["gpu_request"]

    assert gpus_open_to(own, [*held], 4, [other], 10) == [*expected]


@pytest.mark.parametrize(
    ("second_model", "order", "name", "identity"),
    [
        ("A100", "", "1", "GPU-bb-2"),
        ("A100", "", "GPU-bb", "GPU-bb-2"),
        ("A100", "", "07", "7"),
        ("T4", "", "1", "1"),
        ("T4", "PCI_BUS_ID", "1", "GPU-bb-2"),
    ],
)
def test_spellings_of_one_card(tmp_path, monkeypatch, second_model, order, name, identity):
    tool = tmp_path / "nvidia-smi"
    tool.write_text(f"#!/bin/sh\necho GPU-aa-1, A100; echo GPU-bb-2, {second_model}")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    monkeypatch.setattr(gpus, "_installed_cards", gpus._installed_cards.__wrapped__)

    assert gpus.identity_of(name) == identity


class Pod:
    """Holds what `acquire(on_wait)` gives, until it is ended."""

    def __init__(self, acquire):
        self.got, self.said = None, ""
        self._task = asyncio.create_task(self._run(acquire))

    async def _run(self, acquire):
        async def on_wait(message):
            self.said = message

        async with acquire(on_wait) as got:
            self.got = got or True
            await asyncio.Event().wait()

    async def end(self):
        self._task.cancel()
        await asyncio.wait([self._task])


async def on_gpus(pool, job, total=1):
    pod = Pod(lambda on_wait: pool.allocate(job, 1, total, on_wait))
    await eventually(lambda: pod.got or pod.said)
    return pod


async def test_a_job_gets_all_its_gpus_at_once_though_another_run_keeps_asking(
    new_run, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    small, large = GpuPool(new_run("small")), GpuPool(new_run("large"))
    first, second = await on_gpus(small, "a"), await on_gpus(small, "b")
    chief = await on_gpus(large, "pair", total=2)
    assert chief.said == "the GPUs are held by small"

    await first.end()
    third = await on_gpus(small, "c")
    assert not third.got and not chief.got
    await second.end()
    await eventually(lambda: chief.got and third.said == "the GPUs are held by large")
    worker = await on_gpus(large, "pair", total=2)
    assert chief.got + worker.got == ["4", "6"]

    await chief.end()
    await worker.end()
    await eventually(lambda: third.got)
    await third.end()


async def test_runs_take_turns_at_a_path_only_if_one_reads_all_of_it(new_run, tmp_path):
    async def claim(run, path, is_exclusive):
        claims = PathClaims(new_run(run))
        pod = Pod(lambda said: claims.claim(run, tmp_path / path, said, is_exclusive=is_exclusive))
        await eventually(lambda: pod.got or pod.said)
        return pod

    apart = [await claim("a", "logs", False), await claim("b", "logs", False)]
    apart.append(await claim("c", "logs2", True))
    whole = await claim("d", "logs", True)
    inner = await claim("e", "logs/inner", False)
    assert all(pod.got for pod in apart)
    assert (whole.said[0], inner.said[0]) == ("a", "d")

    for pod in apart:
        await pod.end()
    await eventually(lambda: whole.got)
    assert not inner.got
    await whole.end()
    await eventually(lambda: inner.got)
    await inner.end()


def test_a_port_is_kept_from_other_runs_before_its_trainer_binds_it(monkeypatch):
    first = ports.Ports()
    taken = first.free_port()
    monkeypatch.setattr(ports.random, "sample", lambda *_: [taken])

    with pytest.raises(OSError, match="no free port"):
        ports.Ports().free_port()


def test_cores_are_shared_among_the_trainers_of_all_runs(new_run):
    assert new_run("a").count_trainers(3) == 3
    assert new_run("b").count_trainers(2) == 5
