"""Puts the caches and the reconcilers together, on either cluster."""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from typing import Any

import grpc

from katib_api.config.runtime import Runtime
from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.kube.cache import Cache
from katib_api.kube.interface import EVERYTHING, Cluster, Key, Selector
from katib_api.kube.objects import labels_of, name_of, owner_uid
from katib_api.models import labels
from katib_api.models.kinds import (
    CLAIM,
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    EXPERIMENT,
    POD,
    SERVICE,
    SUGGESTION,
    TRIAL,
    Kind,
    Object,
)
from katib_api.results.trial_index import TrialIndexes
from katib_api.rpc.direct import direct_aio_channel
from katib_api.rpc.serving import RunningServer
from katib_controller.adoption.adopter import KatibAdopter
from katib_controller.config.experiment_specs import ExperimentSpecs
from katib_controller.config.live_config import LiveConfig
from katib_controller.curves.store import CurveStore
from katib_controller.early_stopping.forecasts import ForecastReconciler
from katib_controller.early_stopping.reconciler import EarlyStoppingReconciler
from katib_controller.early_stopping.rules import LiveRules
from katib_controller.experiment.reconciler import ExperimentReconciler
from katib_controller.manager.sweeper import Sweeper
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.pruning.deletion import DeleteFiles, InPods, OnThisMachine
from katib_controller.pruning.reconciler import PruningReconciler
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.fair_scheduler import FairScheduler
from katib_controller.runtime.late_caches import LateCaches
from katib_controller.runtime.queue import WorkQueue
from katib_controller.runtime.reconciler import Clock, Reconciler, system_clock
from katib_controller.suggestion.calls import CHANNEL_OPTIONS
from katib_controller.suggestion.client import SearchClient
from katib_controller.suggestion.plugin_host import OF_A_SUGGESTION, PluginHost, suggestion_of
from katib_controller.suggestion.reconciler import SuggestionReconciler
from katib_controller.suggestion.warm_start import WarmStarts
from katib_controller.training.gang import GangScheduler, PodGroups
from katib_controller.training.reconciler import TrainingReconciler
from katib_controller.trial.common_series import CommonSeries
from katib_controller.trial.reconciler import TrialReconciler
from katib_controller.trial.results_client import ResultsClient
from katib_controller.trial.workloads import OF_A_TRIAL, TrialResources, Workloads, trial_uid_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    suggestion_service: str
    collector: CollectorSettings
    trial_resources: TrialResources
    # False leaves training jobs to an operator that is already there.
    operate_training_jobs: bool = True
    # The training kinds that this cluster does not let us operate.
    skipped_kinds: Collection[Kind] = ()
    gang_scheduler: str | None = None
    runtime: Runtime = field(default_factory=Runtime)
    # If set, only this namespace is served.
    namespace: str | None = None
    # A ConfigMap whose edits replace `runtime`.
    config_map: Key | None = None
    # Where the templates that all namespaces share are kept.
    core_namespace: str = "kubeflow"
    # Only on one machine. On Kubernetes a pod deletes them.
    delete_files: DeleteFiles | None = None
    # The services that run in this process, and are called without a socket.
    own_servers: Collection[RunningServer] = ()


class Controller:
    def __init__(self, cluster: Cluster, settings: Settings, clock: Clock = system_clock) -> None:
        self.ready = asyncio.Event()
        self.recorder = Recorder(cluster)
        self._cluster = cluster
        self._settings = settings
        self._clock = clock
        self.caches: list[Cache] = []
        self.queues: dict[str, WorkQueue[Any]] = {}
        self._scheduler = FairScheduler(_fairness_key)
        self._late = LateCaches(cluster)
        self._channels: list[grpc.aio.Channel] = []
        self._workers: list[Callable[[], Coroutine[None, None, None]]] = [
            self.recorder.run,
            self._late.run,
        ]
        self._warnings = self._watch(
            EVENT,
            Selector(fields={"type": "Warning"}),
            lambda event: event["involvedObject"].get("uid"),
        )
        self._add_tuning(self._add_training() if settings.operate_training_jobs else [])

    def why_not_ready(self) -> str | None:
        if unread := sorted({c.kind.plural for c in self.caches if not c.synced.is_set()}):
            return f"still reading {', '.join(unread)}; if this lasts, the log says why"
        return None

    async def run(self) -> None:
        """Reconcile until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for cache in self.caches:
                    tasks.create_task(cache.run())
                # A reconciler that saw only some of the Trials would pass the budget.
                for cache in self.caches:
                    await cache.synced.wait()
                for worker in (*self._workers, *(queue.run for queue in self.queues.values())):
                    tasks.create_task(worker())
                self.ready.set()
                log.info("read %d objects; reconciling", sum(len(c.all()) for c in self.caches))
        finally:
            for channel in self._channels:
                await channel.close()

    def _add_training(self) -> list[Cache]:
        replicas = Selector(labels={labels.JOB_NAME: None})
        pods, services = self._watch(POD, replicas), self._watch(SERVICE, replicas)
        scheduler = self._settings.gang_scheduler
        pod_groups = PodGroups(GangScheduler(scheduler), self._late) if scheduler else None
        skipped = self._settings.skipped_kinds
        job_caches = [self._watch(kind) for kind in TRAINING_KINDS if kind not in skipped]
        for jobs in job_caches:
            reconciler = TrainingReconciler(
                jobs=jobs,
                pods=pods,
                services=services,
                warnings=self._warnings,
                pod_groups=pod_groups,
                recorder=self.recorder,
                clock=self._clock,
            )
            self._add(jobs.kind.name.lower(), reconciler)
        return job_caches

    def _add_tuning(self, operated: list[Cache]) -> None:
        settings = self._settings
        experiments, suggestions, trials = map(self._watch, (EXPERIMENT, SUGGESTION, TRIAL))
        search, db_manager = settings.suggestion_service, settings.collector.db_manager
        config = LiveConfig(settings.runtime)
        if key := settings.config_map:
            only_it = Selector(key.namespace, fields={"metadata.name": key.name})
            config.follow(self._watch(CONFIG_MAP, only_it), key, self.recorder)
        specs = ExperimentSpecs(
            self._cluster,
            experiments,
            suggestions,
            config,
            settings.core_namespace,
            # One machine records each trial's code, and changes it only on request.
            may_change_code=settings.collector.shared_volumes is not None,
        )
        indexes = TrialIndexes(trials)
        common_series = CommonSeries(experiments, indexes)
        warm_starts = WarmStarts(self._cluster, experiments, indexes, self.recorder)
        algorithms = self._dial(search)
        results = ResultsClient(
            self._dial(db_manager), db_manager, settings.collector.signer, settings.namespace or ""
        )
        curves = CurveStore(experiments, indexes, results, self._clock)
        # Not run here, since on one machine a controller sees only the Trials of its own run.
        self.sweeper = Sweeper(trials, results, settings.namespace)
        for_experiments = ExperimentReconciler(
            experiments=experiments,
            suggestions=suggestions,
            trials=trials,
            indexes=indexes,
            common_series=common_series,
            specs=specs,
            warm_starts=warm_starts,
            trial_resources=settings.trial_resources,
            collector=settings.collector,
            recorder=self.recorder,
            clock=self._clock,
        )
        for_suggestions = SuggestionReconciler(
            suggestions=suggestions,
            experiments=experiments,
            trials=trials,
            indexes=indexes,
            specs=specs,
            warm_starts=warm_starts,
            curves=curves,
            search=SearchClient(algorithms, search),
            plugins=self._plugin_host(config),
            db_manager=settings.collector,
            recorder=self.recorder,
            clock=self._clock,
        )
        trial_pods = self._watch(POD, OF_A_TRIAL, trial_uid_of)
        for_trials = TrialReconciler(
            cluster=self._cluster,
            trials=trials,
            common_series=common_series,
            workloads=Workloads(
                allowed=settings.trial_resources,
                operated=operated,
                pods=trial_pods,
                warnings=self._warnings,
                late=self._late,
            ),
            results=results,
            adopter=KatibAdopter(self._cluster),
            collector=settings.collector,
            recorder=self.recorder,
            clock=self._clock,
        )
        for_forecasts = ForecastReconciler(
            experiments=experiments,
            suggestions=suggestions,
            trials=trials,
            indexes=indexes,
            specs=specs,
            curves=curves,
            results=results,
            channel=algorithms,
            address=search,
            is_local=settings.collector.shared_volumes is not None,
            recorder=self.recorder,
            clock=self._clock,
        )
        self.early_stopping = EarlyStoppingReconciler(
            trials=trials,
            indexes=indexes,
            experiments=experiments,
            specs=specs,
            rules=LiveRules(algorithms, search, settings.collector, self._clock),
            curves=curves,
            on_curve=for_forecasts.queue.wake,
            results=results,
            recorder=self.recorder,
            clock=self._clock,
        )
        in_pods = InPods(self._cluster, self._warnings, settings.collector)
        self.pruning = PruningReconciler(
            experiments=experiments,
            suggestions=suggestions,
            trials=trials,
            pods=trial_pods,
            indexes=indexes,
            common_series=common_series,
            specs=specs,
            deleter=OnThisMachine(settings.delete_files) if settings.delete_files else in_pods,
            recorder=self.recorder,
            clock=self._clock,
        )
        self._add("experiment", for_experiments)
        self._add("suggestion", for_suggestions)
        self._add("trial", for_trials)
        self._add("early-stopping", self.early_stopping)
        self._add("forecast", for_forecasts)
        self._add("pruning", self.pruning)
        self.queues["curves"] = curves.queue
        self.queues["metrics-deletion"] = for_trials.deletions
        self._workers.append(for_trials.follower.run)

    def _add(self, name: str, reconciler: Reconciler) -> None:
        reconciler.use_scheduler(self._scheduler)
        self.queues[name] = reconciler.queue

    def _plugin_host(self, config: LiveConfig) -> PluginHost:
        return PluginHost(
            cluster=self._cluster,
            config=config,
            deployments=self._watch(DEPLOYMENT, OF_A_SUGGESTION),
            services=self._watch(SERVICE, OF_A_SUGGESTION),
            claims=self._watch(CLAIM, OF_A_SUGGESTION),
            pods=self._watch(POD, OF_A_SUGGESTION, suggestion_of),
            warnings=self._warnings,
        )

    def _watch(
        self,
        kind: Kind,
        selector: Selector = EVERYTHING,
        parent_of: Callable[[Object], str | None] = owner_uid,
    ) -> Cache:
        self.caches.append(Cache(self._cluster, kind, selector, parent_of))
        return self.caches[-1]

    def _dial(self, address: str) -> grpc.aio.Channel:
        self._channels.append(channel := grpc.aio.insecure_channel(address, CHANNEL_OPTIONS))
        server = next((s for s in self._settings.own_servers if s.address == address), None)
        return direct_aio_channel(server, channel) if server else channel


def _fairness_key(obj: Object) -> Key:
    """Return the fairness key: the owning Experiment, or the job itself if it has none."""
    return Key(obj["metadata"]["namespace"], labels_of(obj).get(labels.EXPERIMENT) or name_of(obj))
