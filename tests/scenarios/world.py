"""One namespace of a cluster on which pykatib runs."""

from dataclasses import dataclass
from pathlib import Path

from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.kube.interface import Cluster, Conflict, Key, Selector
from katib_api.kube.objects import name_of, status_of, true_condition
from katib_api.models import kinds
from katib_api.results.trial_state import in_order
from tests.scenarios.manifests import replica
from tests.waiting import eventually

KINDS = {kind.name: kind for kind in vars(kinds).values() if isinstance(kind, kinds.Kind)}
KINDS |= {kind.name: kind for kind in TRAINING_KINDS}


@dataclass
class World:
    cluster: Cluster
    namespace: str
    # Both the test and its pods can reach it, the pods as a hostPath.
    shared_folder: Path
    # Only bounds a test that fails.
    patience: float = 60

    def gated(self, container, **fields):
        """A replica whose container can wait AT_THE_GATE."""
        volume = {"name": "gate", "hostPath": {"path": str(self.shared_folder)}}
        mount = {"name": "gate", "mountPath": "/gate"}
        return replica(container | {"volumeMounts": [mount]}, volumes=[volume], **fields)

    def open_gate(self):
        (self.shared_folder / "open").touch()

    async def create(self, obj):
        metadata = {**obj["metadata"], "namespace": self.namespace}
        return await self.cluster.create(KINDS[obj["kind"]], {**obj, "metadata": metadata})

    async def get(self, kind, name):
        return await self.cluster.get(KINDS[kind], Key(self.namespace, name))

    async def list(self, kind):
        listing = await self.cluster.list(KINDS[kind], Selector(self.namespace))
        return sorted(listing.items, key=name_of)

    async def names(self, kind):
        return [name_of(obj) for obj in await self.list(kind)]

    async def delete(self, obj):
        await self.cluster.delete(KINDS[obj["kind"]], obj)

    async def edit(self, obj, change):
        """Apply `change` to the object's current spec."""

        async def attempt():
            current = await self.get(obj["kind"], name_of(obj))
            change(current["spec"])
            try:
                return await self.cluster.update(KINDS[obj["kind"]], current)
            except Conflict:
                return None

        return await eventually(attempt)

    async def until(self, kind, name, holds):
        """The object, once `holds` is true of it."""
        seen = None

        async def look():
            nonlocal seen
            seen = await self.get(kind, name)
            return seen if seen and holds(seen) else None

        try:
            return await eventually(look, self.patience, interval=0.1)
        except AssertionError:
            raise AssertionError(f"{kind} {name} stayed at {seen and status_of(seen)}") from None

    async def until_names(self, kind, *names):
        async def look():
            return await self.names(kind) == sorted(names)

        await eventually(look, self.patience, interval=0.1)

    async def until_condition(self, obj, condition_type, reason=None):
        def holds(current):
            found = true_condition(current, condition_type)
            return found and reason in (None, found["reason"])

        return true_condition(await self.until(obj["kind"], name_of(obj), holds), condition_type)

    async def until_running(self, pod_name):
        return await self.until("Pod", pod_name, lambda p: status_of(p).get("phase") == "Running")

    async def ended(self, obj):
        return await self.until(
            obj["kind"], name_of(obj), lambda o: "completionTime" in status_of(o)
        )

    async def run(self, obj):
        return await self.ended(await self.create(obj))

    async def trials(self):
        return in_order(await self.list("Trial"))

    async def trials_with(self, *values):
        """The Trials that have these values of x. A grid is tried in a random order."""
        by_x = {trial.assignments["x"]: trial for trial in await self.trials()}
        return [by_x[value] for value in values]

    async def first_trial(self):
        return (await eventually(self.trials, self.patience, interval=0.1))[0]

    async def output(self, pod_name, container="tensorflow"):
        tail = await self.cluster.read_log(Key(self.namespace, pod_name), container)
        return tail.output.decode() if tail else ""

    async def until_output(self, pod_name, wanted, container="tensorflow"):
        async def look():
            output = await self.output(pod_name, container)
            return output if wanted in output else None

        return await eventually(look, self.patience, interval=0.1)


def outcome(obj):
    """The type, reason and message of the last condition."""
    last = status_of(obj)["conditions"][-1]
    return last["type"], last["reason"], last["message"]
