"""Copying a trial's files into a folder, whatever their names, and whatever happens meanwhile."""

import asyncio
import os
from contextlib import nullcontext
from functools import partial

import pytest

from katib_api.files.listing import File, list_files
from katib_api.kube.interface import Key
from katib_api.results.errors import Missing, Unavailable
from katib_api.results.files import notes_on, why_not_stored
from pykatib._client.client import Client
from pykatib._client.fetching import fetch
from pykatib._client.files import cached_copy
from pykatib._errors import BadInput
from pykatib._local.trial_files import LocalFiles, open_local_files
from tests.cli.test_trial_folder import write

KEY = Key("default", "trial")


def trial(state="Succeeded", **status):
    return {
        "kind": "Trial",
        "metadata": {"namespace": KEY.namespace, "name": KEY.name, "uid": "1"},
        "spec": {"artifacts": {"claimName": "models", "path": "a"}},
        "status": {"conditions": [{"type": state, "status": "True"}], **status},
    }


class Watched(LocalFiles):
    """A trial's real files, with a trainer or a fault that acts after each chunk that is read."""

    def __init__(self, state):
        super().__init__(state, KEY, None)
        self.own, self.reads, self.meanwhile = self.folder / "files", [], lambda: None
        self.own.mkdir(parents=True)

    async def read(self, name):
        self.reads.append(name)
        async for chunk in super().read(name):
            yield chunk
            self.meanwhile()


@pytest.fixture
def source(tmp_path):
    return Watched(tmp_path / "state")


@pytest.fixture
def target(tmp_path):
    (tmp_path / "home/target").mkdir(parents=True)
    return tmp_path / "home/target"


def held(folder):
    return {f.name: f.link or (folder / f.name).read_text() for f in list_files(folder)}


async def fetch_all(source, target, **options):
    return await fetch(source, await source.files(), target, **options)


async def test_no_stored_name_or_link_leads_outside(source, target, monkeypatch):
    write(source.own, {"good": "x"})
    links = {"up": "..", "here": ".", "via": "here/..", "root": "/", "a/ok": "../good"}
    links |= {"a/far": "../../x", "empty": "", "nul": "a\0"}
    names = [
        "../x",
        "a/../../x",
        f"{target.parent}/x",
        "",
        "a//b",
        "up/x",
        "here/x",
        "good/x",
        "\0",
    ]
    listed = [*source.scan(), *(File(name, 1, 0) for name in names)]
    listed += [File(name, 1, 0, link=link) for name, link in links.items()]
    source.paths |= dict.fromkeys(names, source.own / "good")
    monkeypatch.setattr(source, "scan", lambda: listed)

    fetched = await fetch_all(source, target)

    inside = {"good": "x", "here": ".", "via": ".", "a/ok": "../good"}
    assert held(target.parent) == {f"target/{name}": value for name, value in inside.items()}
    assert len(fetched.notes) == len(listed) - len(inside)


async def test_links_in_the_target_are_not_written_through(source, target):
    write(target.parent, {"elsewhere/model": "mine"})
    (target / "model").symlink_to("../elsewhere/model")
    (target / "ckpt").symlink_to("../elsewhere")
    write(source.own, {"model": "new!"})

    with pytest.raises(BadInput, match="already has model"):
        await fetch_all(source, target)
    await fetch_all(source, target, overwrite=True)
    write(source.own, {"ckpt/model": "new!"})
    with pytest.raises(BadInput, match="ckpt is a link"):
        await fetch_all(source, target, overwrite=True)

    assert held(target) == {"model": "new!", "ckpt": "../elsewhere"}
    assert held(target.parent / "elsewhere") == {"model": "mine"}


async def test_a_file_of_the_same_size_and_time_is_compared_by_content(source, target):
    write(source.own, {"a": "1", "model": "2"})
    write(target, {"model": "3"})
    for folder in (source.own, target):
        os.utime(folder / "model", (1, 1))

    with pytest.raises(BadInput, match="already has model"):
        await fetch_all(source, target)

    assert held(target) == {"model": "3"}
    write(target, {"model": "2"})
    await fetch_all(source, target)
    assert held(target) == {"a": "1", "model": "2"}


@pytest.mark.parametrize("failure", [Unavailable, asyncio.CancelledError])
async def test_a_fetch_that_is_cut_off_leaves_the_folder_as_it_was(source, target, failure):
    write(source.own, {"a": "new", "b": "o" * (3 << 20)})
    write(target, {"a": "old"})

    def fail_in_the_second():
        if "b" in source.reads:
            raise failure

    source.meanwhile = fail_in_the_second
    with pytest.raises(failure):
        await fetch_all(source, target, overwrite=True)

    assert [*target.iterdir()] == [target / "a"]
    assert held(target) == {"a": "old"}


async def test_what_a_trainer_replaces_meanwhile_is_read_again(source, target):
    write(source.own, {"config": "1", "step-1": "old", "unchanged": "u"})

    def save():
        source.meanwhile = lambda: None
        (source.own / "step-1").unlink()
        write(source.own, {"config": "22", "step-2": "new"})

    source.meanwhile = save
    fetched = await fetch_all(source, target)

    assert (held(target), fetched.notes) == (held(source.own), [])
    assert source.reads.count("unchanged") == 1


async def test_a_file_that_never_settles_is_named(source, target):
    write(source.own, {"log": "1"})
    source.meanwhile = lambda: os.utime(source.own / "log", (1, len(source.reads)))

    assert "kept changing log" in (await fetch_all(source, target)).notes[0]


async def test_a_file_that_is_shorter_than_listed_is_an_error(source, target, monkeypatch):
    write(source.own, {"model": "whole"})
    monkeypatch.setattr(source, "scan", partial(list, source.scan()))
    write(source.own, {"model": "wh"})

    with pytest.raises(Unavailable, match="does not have all the content"):
        await fetch_all(source, target)

    assert held(target) == {}


@pytest.mark.parametrize("in_work", ["model", "model/weights", "ckpt"])
async def test_a_name_in_both_folders_moves_the_working_folders_files(source, target, in_work):
    own = {"model": "kept", "ckpt/1": "kept", "work/notes": "kept"}
    write(source.own, own)
    write(source.folder / "root/nowhere", {in_work: "working", "notes": "working"})
    (source.folder / "work").symlink_to("root/nowhere")

    await fetch_all(source, target)

    assert held(target) == own | {f"work_/{in_work}": "working", "work_/notes": "working"}


async def test_the_cached_copy_follows_the_trial_and_spares_the_state(source, tmp_path):
    client = Client(None, None, "", tmp_path / "state", None, lambda *_: nullcontext(source))
    write(source.own, {"model": "1", "step-1": "a", "large": "b"})
    (source.own / "last").symlink_to("step-1")
    copy = await cached_copy(client, trial("Running"))
    write(copy, {"model": "2", "mine": "c"})
    (source.own / "step-1").rename(source.own / "step-2")
    source.reads.clear()

    assert await cached_copy(client, trial()) == copy

    assert source.reads == ["model", "step-2"]
    assert held(copy) == held(source.own) | {"mine": "c"}
    assert held(copy)["model"] == "1"


async def test_a_complete_copy_of_saved_files_needs_no_store(source, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write(source.own, {"model": "1"})
    saved = trial(files={"state": "Saved"})
    client = Client(None, None, "", None, None, partial(open_local_files, tmp_path / "state"))
    await cached_copy(client, saved)

    copy = await cached_copy(Client(None, None, "", None, None, None), saved)

    assert (copy.is_relative_to(tmp_path / "cache"), held(copy)) == (True, {"model": "1"})


def test_each_reason_for_missing_files_is_told():
    some, pruned = [File("model", 1, 0)], trial(files={"state": "Pruned"})
    incomplete = trial(files={"state": "Incomplete", "message": "The store was full."})

    assert notes_on(trial(), some) == []
    assert "no files so far" in notes_on(trial("Running"), [])[0]
    assert "incomplete. The store was full." in notes_on(incomplete, some)[0]
    assert "keepBest" in why_not_stored(pruned)
    assert "spec.artifacts" in why_not_stored(trial() | {"spec": {}})
    with pytest.raises(Missing, match="keepBest"):
        open_local_files(None, None, pruned)
