"""Reads Experiments once for each edit, and the templates that they keep in ConfigMaps.

An edit that is invalid, or after which results would not be comparable, is refused. The Experiment
is then read as it was last accepted, which its Suggestion records.
"""

import hashlib
from typing import NamedTuple

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import CREATED, Cause
from katib_api.kube.interface import Cluster, Key, Refused
from katib_api.kube.objects import (
    annotations_of,
    has_labels,
    labels_of,
    status_of,
    true_condition,
    uid_of,
)
from katib_api.models import labels
from katib_api.models.experiment import Experiment, ExperimentSpec, TemplateSource
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import CONFIG_MAP, Object
from katib_api.models.problems import Problem
from katib_api.results.accepted import accepted_version, record_of
from katib_api.results.successor import Successor
from katib_api.validation import Checked, PluginNames, assumed_plugins, check_experiment
from katib_api.validation.edits import forbidden_edits
from katib_api.validation.stored_templates import check_with_template
from katib_controller.config.live_config import LiveConfig

_SHARED = {labels.COMPONENT: "trial-templates"}
_MOST_PROBLEMS = 5
_SEARCH_FIELDS = {"parameters", "algorithm", "early_stopping", "allow_duplicates", "initial_trials"}


class Reading(NamedTuple):
    """The version of an Experiment that the controller acts on."""

    checked: Checked[Experiment]
    # For the Suggestion to record.
    accepted: str
    search_digest: str
    # Why that is not the latest version.
    refusal: Cause | None


def search_digest(spec: ExperimentSpec) -> str:
    """Return a digest of the fields that decide which values are suggested."""
    written = spec.model_dump_json(include=_SEARCH_FIELDS, exclude_defaults=True)
    written += "noisy" if spec.objective.noisy else ""
    return hashlib.sha256(written.encode()).hexdigest()[:16]


class ExperimentSpecs:
    def __init__(
        self,
        cluster: Cluster,
        experiments: Cache,
        suggestions: Cache,
        config: LiveConfig,
        core_namespace: str,
        *,
        may_change_code: bool,
    ) -> None:
        self._suggestions = suggestions
        self._may_change_code = may_change_code
        self._config = config
        self._cluster = cluster
        self._home = core_namespace
        self._readings: dict[str, tuple[object, Reading]] = {}
        experiments.on_removal(self._forget)

    def plugins_of(self, obj: Object) -> PluginNames:
        """Return the plugins that it may name. One under way keeps them if katib-config changes."""
        names = self._config.runtime.plugin_names
        if not true_condition(obj, CREATED):
            return names
        # Not those of an edit, in which a name that is not known is a slip.
        kept = assumed_plugins(accepted_version(obj, self._record(obj)), names)
        return PluginNames(
            {*names.suggestions, *kept.suggestions}, {*names.early_stoppings, *kept.early_stoppings}
        )

    def read(self, obj: Object) -> Checked[Experiment]:
        """Return the checked Experiment, without its status. The result is shared."""
        return self.reading(obj).checked

    def reading(self, obj: Object) -> Reading:
        is_under_way, plugins = (
            bool(true_condition(obj, CREATED)),
            self._config.runtime.plugin_names,
        )
        record = self._record(obj)
        basis = obj["metadata"]["generation"], annotations_of(obj), plugins, is_under_way, record
        known = self._readings.get(uid_of(obj))
        if known is None or known[0] != basis:
            known = self._readings[uid_of(obj)] = basis, self._read_anew(obj, record)
        return known[1]

    def _record(self, obj: Object) -> str | None:
        suggestion = next(iter(self._suggestions.children(uid_of(obj))), None)
        record: str | None = value_at(suggestion, "spec", "acceptedExperiment")
        return record

    def _read_anew(self, obj: Object, record: str | None) -> Reading:
        plugins, latest, refusal = self.plugins_of(obj), record_of(obj), None
        checked = check_experiment({**obj, "status": None}, plugins)
        if record and record != latest:
            earlier = accepted_version(obj, record)
            if refusal := self._why_refused(earlier, obj, checked.errors):
                stop = {"stop": value_at(obj, "spec", "stop") is True}
                kept = {**earlier, "spec": earlier["spec"] | stop, "status": None}
                checked, latest = check_experiment(kept, plugins), record
        digest = search_digest(checked.value.spec) if checked.value else ""
        return Reading(checked, latest, digest, refusal)

    def _why_refused(self, earlier: Object, obj: Object, errors: list[Problem]) -> Cause | None:
        problems = errors or forbidden_edits(earlier, obj, may_change_code=self._may_change_code)
        if not problems:
            return None
        lines = [
            "The last edit is refused, and no trial starts until it is undone or corrected.",
            *map(str, problems[:_MOST_PROBLEMS]),
            *(() if errors else [Successor.of(obj).by_kubectl()]),
        ]
        return Cause("EditRefused", "\n".join(lines))

    async def read_with_fresh_config(self, obj: Object) -> Checked[Experiment]:
        """Like `read`, but reload katib-config before an error that would fail the Experiment."""
        if self.read(obj).errors and "completionTime" not in status_of(obj):
            await self._config.refresh()
        return self.read(obj)

    async def with_template(self, obj: Object, source: TemplateSource) -> Checked[Experiment] | str:
        """Check the Experiment with its ConfigMap's template, or say why that cannot be read."""
        own = obj["metadata"]["namespace"]
        key = Key(source.config_map_namespace or own, source.config_map_name)
        try:
            may_be_read = key.namespace in (own, self._home)
            found = await self._cluster.get(CONFIG_MAP, key) if may_be_read else None
        except Refused as error:
            return f"The ConfigMap {key} cannot be read: {error}."
        if found and (key.namespace == own or has_labels(labels_of(found), _SHARED)):
            return check_with_template(obj, source, found, self.plugins_of(obj))[1]
        if key.namespace == own:
            return f"The ConfigMap {key}, which is to hold the template, does not exist. Create it."
        # The same whether it exists or not: that is another namespace's business.
        return (
            f"The ConfigMap {key} is not among the shared templates. Put it in {own}, or in "
            f"{self._home} with the label {labels.COMPONENT}={_SHARED[labels.COMPONENT]}."
        )

    def _forget(self, obj: Object) -> None:
        self._readings.pop(uid_of(obj), None)
