"""What the reconcilers rely on in any cluster."""

import asyncio
from contextlib import aclosing

import pytest

from katib_api.kube.interface import Conflict, Key, NotFound, Selector
from katib_api.kube.objects import name_of, owner_reference, uid_of, version_of
from katib_api.models.kinds import SUGGESTION


def thing(name, **metadata):
    """A Suggestion with no Experiment, which no reconciler touches."""
    return {
        "apiVersion": SUGGESTION.api_version,
        "kind": SUGGESTION.name,
        "metadata": {"name": name, **metadata},
        "spec": {"algorithm": {"algorithmName": "random"}, "requests": 1},
    }


class ClusterContract:
    async def test_created_object_reads_back_and_its_name_is_taken(self, world):
        created = await world.create(thing("a"))

        assert await world.get("Suggestion", "a") == created
        assert created["metadata"].keys() >= {"uid", "resourceVersion", "creationTimestamp"}
        assert await world.get("Suggestion", "b") is None
        with pytest.raises(Conflict):
            await world.create(thing("a"))

    async def test_spec_and_status_are_written_apart(self, world):
        created = await world.create(thing("a") | {"status": {"suggestionCount": 9}})
        assert "status" not in created
        spec = created["spec"] | {"requests": 2}

        first = await world.cluster.update_status(
            SUGGESTION, created | {"spec": spec, "status": {"suggestionCount": 1}}
        )
        second = await world.cluster.update(
            SUGGESTION, first | {"spec": spec, "status": {"suggestionCount": 5}}
        )

        assert (first["spec"]["requests"], first["status"]["suggestionCount"]) == (1, 1)
        assert (second["spec"]["requests"], second["status"]["suggestionCount"]) == (2, 1)
        assert [o["metadata"]["generation"] for o in (first, second)] == [1, 2]
        assert version_of(created) < version_of(first) < version_of(second)

    async def test_write_from_a_stale_copy_is_refused(self, world):
        stale = await world.create(thing("a")) | {"status": {"suggestionCount": 1}}
        current = await world.cluster.update_status(SUGGESTION, stale)

        for write in (world.cluster.update, world.cluster.update_status):
            with pytest.raises(Conflict):
                await write(SUGGESTION, stale)
        await world.delete(current)
        with pytest.raises((NotFound, Conflict)):
            await world.cluster.update_status(SUGGESTION, current)

    async def test_write_that_changes_nothing_keeps_the_version(self, world):
        created = await world.create(thing("a"))

        assert version_of(await world.cluster.update(SUGGESTION, created)) == version_of(created)

    async def test_delete_spares_a_newer_object_of_the_same_name(self, world):
        old = await world.create(thing("a"))
        await world.delete(old)
        new = await world.create(thing("a"))

        await world.delete(old)

        assert uid_of(await world.get("Suggestion", "a")) == uid_of(new) != uid_of(old)

    async def test_owned_objects_go_with_their_owner(self, world):
        parent = await world.create(thing("parent"))
        child = await world.create(thing("child", ownerReferences=[owner_reference(parent)]))
        await world.create(thing("grandchild", ownerReferences=[owner_reference(child)]))
        await world.create(thing("other"))

        await world.delete(parent)
        await world.create(thing("late", ownerReferences=[owner_reference(parent)]))

        await world.until_names("Suggestion", "other")

    @pytest.mark.parametrize(
        ("selection", "names"),
        [
            ({"labels": {"team": None}}, ["a", "b"]),
            ({"labels": {"team": "red"}}, ["a"]),
            ({"fields": {"metadata.name": "c"}}, ["c"]),
        ],
    )
    async def test_list_selects(self, world, selection, names):
        await world.create(thing("a", labels={"team": "red"}))
        await world.create(thing("b", labels={"team": "blue"}))
        await world.create(thing("c"))

        listing = await world.cluster.list(SUGGESTION, Selector(world.namespace, **selection))

        assert sorted(map(name_of, listing.items)) == names

    async def test_watch_goes_on_from_a_list(self, world):
        selector = Selector(world.namespace, labels={"team": None})
        gone = await world.create(thing("gone", labels={"team": "red"}))
        unlabelled = await world.create(thing("unlabelled", labels={"team": "red"}))
        version = (await world.cluster.list(SUGGESTION, selector)).version
        await world.create(thing("new", labels={"team": "red"}))
        await world.delete(gone)
        del unlabelled["metadata"]["labels"]
        await world.cluster.update(SUGGESTION, unlabelled)

        seen = []
        changes = world.cluster.watch(SUGGESTION, selector, version)
        async with asyncio.timeout(60), aclosing(changes):
            async for change in changes:
                if change.type != "bookmark":
                    assert change.version > version
                    version = change.version
                    seen.append((change.type, name_of(change.object)))
                if len(seen) == 3:
                    break

        assert seen == [("updated", "new"), ("deleted", "gone"), ("deleted", "unlabelled")]

    async def test_missing_pod_has_no_log(self, world):
        assert await world.cluster.read_log(Key(world.namespace, "none"), "main") is None
