"""Reads Experiments once for each edit, and the templates that they keep in ConfigMaps."""

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import CREATED
from katib_api.kube.interface import Cluster, Key, Refused
from katib_api.kube.objects import has_labels, labels_of, status_of, true_condition, uid_of
from katib_api.models import labels
from katib_api.models.experiment import Experiment, TemplateSource
from katib_api.models.kinds import CONFIG_MAP, Object
from katib_api.validation import Checked, PluginNames, assumed_plugins, check_experiment
from katib_api.validation.stored_templates import check_with_template
from katib_controller.config.live_config import LiveConfig

_SHARED = {labels.COMPONENT: "trial-templates"}


class ExperimentSpecs:
    def __init__(
        self, cluster: Cluster, experiments: Cache, config: LiveConfig, core_namespace: str
    ) -> None:
        self._config = config
        self._cluster = cluster
        self._home = core_namespace
        self._checked: dict[str, tuple[object, Checked[Experiment]]] = {}
        experiments.on_removal(self._forget)

    def plugins_of(self, obj: Object) -> PluginNames:
        """Return the plugins that it may name. One under way keeps them if katib-config changes."""
        names = self._config.runtime.plugin_names
        return assumed_plugins(obj, names) if true_condition(obj, CREATED) else names

    def read(self, obj: Object) -> Checked[Experiment]:
        """Return the checked Experiment, without its status. The result is shared."""
        is_under_way = bool(true_condition(obj, CREATED))
        basis = obj["metadata"]["generation"], self._config.runtime.plugin_names, is_under_way
        known = self._checked.get(uid_of(obj))
        if known is None or known[0] != basis:
            known = basis, check_experiment({**obj, "status": None}, self.plugins_of(obj))
            self._checked[uid_of(obj)] = known
        return known[1]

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
        self._checked.pop(uid_of(obj), None)
