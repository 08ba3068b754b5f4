"""Where the UI's Experiments live. A cluster needs no more than this; one machine extends it."""

from dataclasses import dataclass
from pathlib import Path

from katib_api.config.reader import load_config
from katib_api.kube.interface import Cluster
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import Problem
from katib_api.results.db_client import OpenDbManager
from katib_api.results.files import OpenFiles
from katib_api.results.states import State
from katib_api.rpc.tokens import Metadata
from katib_api.validation import NO_PLUGINS, check_experiment

# What a new Experiment was made from: an example's folder, or another Experiment.
Origin = Path | Object | None


@dataclass
class Backend:
    cluster: Cluster
    open_db_manager: OpenDbManager
    open_files: OpenFiles
    label: str
    # Nothing outside it is served, if one is given.
    namespace: str | None
    config: Path | None = None
    db_token: Metadata = ()

    @property
    def is_local(self) -> bool:
        return self.folder_for(None) is not None

    def idle_state(self, experiment_uid: str) -> State | None:
        """Return the Experiment's state if no process is running it, as on one machine."""
        return None

    def folder_for(self, origin: Origin) -> Path | None:
        """Return the folder in which a new Experiment's trials run. A cluster has none."""
        return None

    def problems(self, experiment: Object, origin: Origin) -> list[Problem]:
        """Validate an Experiment against the present katib-config. Raises UnreadableFile."""
        plugins = load_config(self.config).runtime.plugin_names if self.config else NO_PLUGINS
        return check_experiment(experiment, plugins).problems

    async def create(self, author: Cluster, experiment: Object, origin: Origin) -> Object:
        return await author.create(EXPERIMENT, experiment)

    def check_runnable(self, experiment: Object) -> None:
        """Raise WrongState if the Experiment could not be run after an edit."""

    def ensure_running(self, experiment: Object) -> None:
        """Start the Experiment if nothing is running it, so that an edit takes effect."""

    async def delete(self, author: Cluster, experiment: Object) -> None:
        await author.delete(EXPERIMENT, experiment)
