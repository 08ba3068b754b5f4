"""Runs an Experiment's plugins and provides its volume, or says why they are not there yet."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from katib_api.algorithms import ALGORITHMS
from katib_api.algorithms.early_stopping import STOPPERS
from katib_api.config.runtime import Plugin, Storage
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import STARTING, Cause
from katib_api.kube.interface import Cluster, Conflict, Key, Refused, Selector
from katib_api.kube.objects import (
    is_being_deleted,
    labels_of,
    owner_uid,
    status_of,
    true_condition,
    uid_of,
)
from katib_api.kube.pod_state import container_statuses, termination
from katib_api.models import labels
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import SERVICE, VOLUME, Object
from katib_controller.config.live_config import LiveConfig
from katib_controller.pods import diagnosis
from katib_controller.pods.creation import create_child
from katib_controller.suggestion import plugin_objects
from katib_controller.suggestion.plugin_objects import EARLY_STOPPING_PORT, SUGGESTION_PORT

OF_A_SUGGESTION = Selector(labels={labels.SUGGESTION: None})

_STARTING = Cause(STARTING, "The plugin's pod is starting.")


@dataclass(frozen=True)
class Addresses:
    """The addresses of an Experiment's plugins. None for what is built in, or not asked for."""

    suggestion: str | None
    early_stopping: str | None


def suggestion_of(obj: Object) -> str:
    """Return the key of the Suggestion that a plugin's object belongs to, as text."""
    return str(_suggestion_key(obj))


@dataclass(frozen=True, kw_only=True)
class PluginHost:
    cluster: Cluster
    config: LiveConfig
    deployments: Cache
    services: Cache
    claims: Cache
    # Indexed by `suggestion_of`.
    pods: Cache
    warnings: Cache

    def on_change(self, listener: Callable[[Key], None]) -> None:
        """Call `listener` with the key of each Suggestion that a change concerns."""
        for cache in (self.deployments, self.pods):
            cache.on_change(lambda obj: listener(_suggestion_key(obj)))

    async def prepare(
        self, suggestion: Object, experiment: Experiment, now: datetime
    ) -> Addresses | Cause:
        """Create the plugins and the volume. Return their addresses, or why they are not ready."""
        spec, name = experiment.spec, plugin_objects.object_name(experiment)
        plugins, hosted = self._plugins(experiment), self._hosted(experiment)
        if missing := _missing_plugin(experiment, plugins):
            message = f"The plugin {missing} is not in katib-config. Add it."
            return Cause(diagnosis.CONFIGURATION_ERROR, message)
        keeps_state = spec.resume_policy == "FromVolume" and SUGGESTION_PORT in hosted
        is_store = plugin_objects.is_claim_the_store(experiment)
        has_claim = keeps_state or is_store or bool(spec.algorithm.checkpoint_folder)
        if has_claim and (obstacle := await self._provide_claim(suggestion, experiment, now)):
            return obstacle
        addresses = {port: plugin.endpoint for port, plugin in plugins.items()}
        if hosted:
            host = await self._start(suggestion, name, hosted, has_claim, now)
            if isinstance(host, Cause):
                return host
            addresses |= {port: f"{host}:{port}" for port in hosted}
        return Addresses(addresses.get(SUGGESTION_PORT), addresses.get(EARLY_STOPPING_PORT))

    async def release(self, suggestion: Object, experiment: Experiment | None) -> None:
        """Delete an ended Experiment's plugins, Katib's too, unless it may be resumed."""
        may_resume = experiment and experiment.spec.resume_policy == "LongRunning"
        if experiment and may_resume and self._hosted(experiment):
            return
        for deployment in self.deployments.children(uid_of(suggestion)):
            if is_being_deleted(deployment):
                continue
            # Katib's Services have no labels, so the cache does not show them.
            service = await self.cluster.get(SERVICE, Key.of(deployment))
            if service and owner_uid(service) == uid_of(suggestion):
                await self.services.delete(service)
            await self.deployments.delete(deployment)

    def _plugins(self, experiment: Experiment) -> dict[int, Plugin]:
        runtime, stopping = self.config.runtime, experiment.spec.early_stopping
        found = {SUGGESTION_PORT: runtime.suggestions.get(experiment.spec.algorithm.algorithm_name)}
        if stopping:
            found[EARLY_STOPPING_PORT] = runtime.early_stoppings.get(stopping.algorithm_name)
        return {port: plugin for port, plugin in found.items() if plugin}

    def _hosted(self, experiment: Experiment) -> dict[int, Plugin]:
        return {port: p for port, p in self._plugins(experiment).items() if not p.endpoint}

    async def _provide_claim(
        self, suggestion: Object, experiment: Experiment, now: datetime
    ) -> Cause | None:
        if self.claims.children(uid_of(suggestion)):
            return None
        name, algorithm = plugin_objects.object_name(experiment), experiment.spec.algorithm
        storage = self.config.runtime.storage.get(algorithm.algorithm_name, Storage())
        if storage.volume_spec:
            try:
                with suppress(Conflict):
                    volume = plugin_objects.new_volume(suggestion, name, storage)
                    await self.cluster.create(VOLUME, volume)
            except Refused as error:
                return diagnosis.why_refused(VOLUME.name, str(error))
        claim = plugin_objects.new_claim(suggestion, name, storage)
        created = await create_child(self.claims, claim, now)
        return created if isinstance(created, Cause) else None

    async def _start(
        self,
        suggestion: Object,
        name: str,
        plugins: dict[int, Plugin],
        has_claim: bool,
        now: datetime,
    ) -> str | Cause:
        """Create the Service and the Deployment, and return their host or why it is not ready."""
        wanted = plugin_objects.new_service(suggestion, name, plugins)
        service = await _ensure(self.services, wanted, now)
        if isinstance(service, Cause):
            return service
        wanted = plugin_objects.new_deployment(suggestion, name, plugins, has_claim=has_claim)
        deployment = await _ensure(self.deployments, wanted, now)
        if isinstance(deployment, Cause):
            return deployment
        if not status_of(deployment).get("availableReplicas"):
            # Only now, since a plugin that works may hold the search's state in its memory.
            if plugin_objects.is_outdated(deployment, wanted):
                await self.deployments.delete(deployment)
                return _STARTING
            return self._why_not_ready(deployment, now)
        # By address, since a name that was looked up too early stays unknown for a while.
        address = service["spec"]["clusterIP"]
        return f"[{address}]" if ":" in address else str(address)

    def _why_not_ready(self, deployment: Object, now: datetime) -> Cause:
        if failure := true_condition(deployment, "ReplicaFailure"):
            return diagnosis.why_refused("plugin's pod", failure.get("message", ""))
        pods = self.pods.children(suggestion_of(deployment))
        cause = diagnosis.most_telling(self._why_pod_waits(pod, now) for pod in pods)
        if cause and cause.reason != STARTING:
            return Cause(cause.reason, f"The plugin is not ready: {cause.message}")
        if now < diagnosis.slow_start_time(deployment):
            return _STARTING
        ports = " and ".join(
            str(container["ports"][0]["containerPort"])
            for container in deployment["spec"]["template"]["spec"]["containers"]
        )
        message = f"The plugin's pod is not ready. It must listen on 0.0.0.0, at port {ports}."
        return Cause(diagnosis.CONFIGURATION_ERROR, message)

    def _why_pod_waits(self, pod: Object, now: datetime) -> Cause | None:
        for status in container_statuses(pod):
            # Also while it runs again, and after exit code 0: a server should not end at all.
            ended = termination(status) or termination(status, "lastState")
            if ended and not status.get("ready") and not is_being_deleted(pod):
                subject = f"its container {status['name']}"
                return Cause(diagnosis.CRASH_LOOP, diagnosis.explain_exit(subject, ended))
        return diagnosis.why_waiting(pod, self.warnings.children(uid_of(pod)), now)


def _missing_plugin(experiment: Experiment, plugins: dict[int, Plugin]) -> str | None:
    search, stopping = experiment.spec.algorithm.algorithm_name, experiment.spec.early_stopping
    if SUGGESTION_PORT not in plugins and search not in ALGORITHMS:
        return search
    if stopping is None or EARLY_STOPPING_PORT in plugins:
        return None
    return None if stopping.algorithm_name in STOPPERS else stopping.algorithm_name


async def _ensure(cache: Cache, wanted: Object, now: datetime) -> Object | Cause:
    found = cache.get(Key.of(wanted))
    if found and owner_uid(found) == owner_uid(wanted) and not is_being_deleted(found):
        return found
    return await create_child(cache, wanted, now)


def _suggestion_key(obj: Object) -> Key:
    return Key(obj["metadata"]["namespace"], labels_of(obj).get(labels.SUGGESTION, ""))
