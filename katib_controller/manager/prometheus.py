"""The controller's metrics. Those of objects have Katib's and the training operator's names."""

import collections
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from katib_api.jobs.registry import FRAMEWORKS
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import CREATED, FAILED, PAUSED, SUCCEEDED, WAITING
from katib_api.kube.objects import status_of, uid_of
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.results.trial_state import EARLY_STOPPED, METRICS_UNAVAILABLE
from katib_controller.manager.controller import Controller
from katib_controller.training.decision import RESTARTING

_DELETED = "Deleted"
# The word in a counter's name for each condition that it counts.
_TUNING_WORDS = {CREATED: "created", SUCCEEDED: "succeeded", FAILED: "failed", _DELETED: "deleted"}
_JOB_WORDS = _TUNING_WORDS | {SUCCEEDED: "successful", RESTARTING: "restarted"}
_FRAMEWORK_LABELS = {framework.kind: framework.container_name for framework in FRAMEWORKS.values()}
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics(Collector):
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._controller: Controller | None = None
        for_jobs = self._counters(
            "training_operator_jobs", _JOB_WORDS, "job_namespace", "framework"
        )
        trial_words = _TUNING_WORDS | {
            METRICS_UNAVAILABLE: "metrics_unavailable",
            EARLY_STOPPED: "early_stopped",
            PAUSED: "paused",
        }
        self._by_kind = dict.fromkeys(_FRAMEWORK_LABELS, for_jobs) | {
            EXPERIMENT: self._counters("katib_experiment", _TUNING_WORDS, "namespace"),
            TRIAL: self._counters("katib_trial", trial_words, "namespace"),
        }
        self._seconds = Histogram(
            "katib_reconcile_seconds",
            "The time of one pass over one object.",
            ["queue"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        self._errors = Counter(
            "katib_reconcile_errors", "Passes that failed.", ["queue"], registry=self.registry
        )
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    @contextmanager
    def observing(self, controller: Controller) -> Iterator[None]:
        """Export this controller's metrics. Counters go on from those of earlier controllers."""
        for cache in controller.caches:
            if cache.kind in self._by_kind:
                _count_transitions(cache, self._by_kind[cache.kind])
        for name, queue in controller.queues.items():
            queue.on_pass = partial(self._count_pass, name)
        self._controller = controller
        try:
            yield
        finally:
            self._controller = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        controller = self._controller
        is_leader = int(controller is not None)
        yield GaugeMetricFamily("katib_leader", "1 on the replica that reconciles.", is_leader)
        if controller is None:
            return
        for cache in controller.caches:
            if cache.kind in (EXPERIMENT, TRIAL):
                yield _count_by_condition(cache)
        depth = GaugeMetricFamily("katib_queue_depth", "Objects with work.", labels=["queue"])
        failing = GaugeMetricFamily(
            "katib_queue_failing", "Objects whose last pass failed.", labels=["queue"]
        )
        for name, queue in controller.queues.items():
            depth.add_metric([name], queue.depth)
            failing.add_metric([name], queue.failing)
        yield from (depth, failing)

    def _count_pass(self, queue: str, seconds: float, failed: bool) -> None:
        self._seconds.labels(queue).observe(seconds)
        self._errors.labels(queue).inc(failed)

    def _counters(self, prefix: str, words: Mapping[str, str], *labels: str) -> dict[str, Counter]:
        return {
            condition: Counter(
                f"{prefix}_{word}", f"Since the start: {word}.", labels, registry=self.registry
            )
            for condition, word in words.items()
        }


def _count_transitions(cache: Cache, counters: Mapping[str, Counter]) -> None:
    """Count each condition that becomes true, except those that were true at the start."""
    framework = [_FRAMEWORK_LABELS[cache.kind]] if cache.kind in _FRAMEWORK_LABELS else []
    known: dict[str, list[str]] = {}

    def count(obj: Object, conditions: set[str]) -> None:
        for condition in conditions & counters.keys():
            counters[condition].labels(obj["metadata"]["namespace"], *framework).inc()

    def on_change(obj: Object) -> None:
        before = known.get(uid_of(obj), [])
        known[uid_of(obj)] = now = _true_conditions(obj)
        if cache.synced.is_set():
            count(obj, {*now}.difference(before))

    def on_removal(obj: Object) -> None:
        del known[uid_of(obj)]
        count(obj, {_DELETED})

    cache.on_change(on_change)
    cache.on_removal(on_removal)


def _count_by_condition(cache: Cache) -> GaugeMetricFamily:
    name = f"katib_{cache.kind.plural}_current"
    gauge = GaugeMetricFamily(name, "By last condition.", labels=("namespace", "status"))
    counts = collections.Counter(
        (obj["metadata"]["namespace"], (_true_conditions(obj) or [CREATED])[-1])
        for obj in cache.all()
    )
    for labels, count in counts.items():
        gauge.add_metric(labels, count)
    return gauge


def _true_conditions(obj: Object) -> list[str]:
    """Return the types of the true conditions but Waiting, which Katib does not have."""
    conditions = status_of(obj).get("conditions") or []
    return [c["type"] for c in conditions if c["status"] == "True" and c["type"] != WAITING]
