"""Which status writes a busy controller holds back, on the real local store."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import status_of
from katib_api.models.kinds import TRIAL
from katib_api.models.trial import TrialStatus
from katib_controller.local.store import LocalCluster
from katib_controller.runtime import progress
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.reconciler import Reconciler

KEY = Key("ns", "a")
START = datetime(2030, 1, 1, tzinfo=UTC)


class Editor(Reconciler):
    progress_fields = ("runStartTime",)

    def __init__(self, cluster):
        self.trials, self.time = Cache(cluster, TRIAL), START
        super().__init__(self.trials, Recorder(cluster), lambda: self.time)

    async def reconcile(self, obj, now):
        status = TrialStatus.model_validate(status_of(obj))
        self._edit(status, now)
        await self._write_status(obj, status)

    async def create(self):
        kind = {"apiVersion": TRIAL.api_version, "kind": TRIAL.name}
        return await self.trials.create(kind | {"metadata": KEY._asdict(), "spec": {}})

    async def run_pass(self, edit=lambda status, now: None, *, at=0):
        """Gives the seconds until the next one."""
        self._edit, self.time = edit, START + timedelta(seconds=at)
        return await self._reconcile_key(KEY)

    @property
    def stored(self):
        return TrialStatus.model_validate(status_of(self.trials.get(KEY)))


def starts(status, now):
    status.run_start_time = now


def waits(reason):
    return lambda status, now: conditions.set_waiting(status, Cause(reason, "It waits."), now)


def ends(status, now):
    conditions.finish(status, conditions.SUCCEEDED, Cause("Done", "It is done."), now)


@pytest.fixture
async def editor(tmp_path, monkeypatch):
    """It has used up its pace."""
    monkeypatch.setattr(progress, "_BURST", 1)
    monkeypatch.setattr(progress, "_A_SECOND", 1e-6)
    with closing(LocalCluster(tmp_path)) as cluster:
        editor = Editor(cluster)
        await editor.create()
        await editor.run_pass(lambda status, now: setattr(status, "job_uid", "job"))
        await editor.run_pass(waits(conditions.STARTING))
        assert editor.stored.holds(conditions.WAITING)
        yield editor


async def test_progress_is_written_within_three_seconds_with_its_true_time(editor):
    assert await editor.run_pass(starts) == 3
    assert await editor.run_pass(waits(conditions.SUGGESTING), at=2) == 1
    assert editor.stored.run_start_time is None

    assert await editor.run_pass(at=3) is None

    assert editor.stored.run_start_time == START
    assert editor.stored.condition(conditions.WAITING).reason == conditions.SUGGESTING


@pytest.mark.parametrize(
    "news",
    [
        ends,
        waits("ImagePullBackOff"),
        waits(conditions.COLLECTING),
        lambda status, now: setattr(status, "reruns", 1),
    ],
)
async def test_news_is_written_at_once_and_takes_the_progress_along(editor, news):
    await editor.run_pass(starts)

    assert await editor.run_pass(news, at=1) is None

    assert editor.stored.run_start_time == START


async def test_end_of_a_troubled_wait_is_news(editor):
    await editor.run_pass(waits("ImagePullBackOff"))

    await editor.run_pass(lambda status, now: conditions.set_waiting(status, None, now))

    assert not editor.stored.holds(conditions.WAITING)


async def test_held_status_does_not_undo_what_another_has_written(editor):
    await editor.run_pass(starts)
    killed = editor.stored
    conditions.finish(killed, "Killed", Cause("TrialKilled", "It is stopped."), START)
    await editor.trials.update_status(editor.trials.get(KEY) | {"status": killed.to_json()})

    assert await editor.run_pass(at=3) is None

    assert editor.stored == killed


async def test_held_status_does_not_pass_to_a_namesake(editor):
    await editor.run_pass(starts)
    old = editor.trials.get(KEY)
    await editor.trials.delete(old)
    await editor.trials.update_status(await editor.create() | {"status": old["status"]})

    await editor.run_pass(at=3)

    assert editor.stored.run_start_time is None
