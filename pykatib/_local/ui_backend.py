"""The UI on a state folder. It runs what is created or resumed in it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from katib_api.kube.interface import Cluster
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem
from katib_api.results.errors import WrongState
from katib_api.results.states import State, has_ended
from katib_api.validation import check_experiment
from katib_ui.backend import Backend, Origin
from pykatib._local import submission
from pykatib._local.code_version import ChangedCode, ExperimentCode
from pykatib._local.removal import remove
from pykatib._local.run_manager import RunManager, plugins_at
from pykatib._local.state_folder import RunLocation, StateFolder
from pykatib._local.trial_files import open_local_files


class LocalBackend(Backend):
    def __init__(
        self,
        state: StateFolder,
        cluster: Cluster,
        run_manager: RunManager,
        namespace: str | None,
        config: Path | None,
    ) -> None:
        open_files = partial(open_local_files, state.path)
        super().__init__(cluster, state.open_db_manager, open_files, str(state.path), namespace)
        self._state = state
        self._run_manager = run_manager
        self._own_location = RunLocation(Path.cwd(), {}, config and config.absolute())

    def idle_state(self, experiment_uid: str) -> State | None:
        return self._run_manager.idle_state(experiment_uid)

    def folder_for(self, origin: Origin) -> Path:
        return self._location_for(origin).folder

    def problems(self, experiment: Object, origin: Origin) -> list[Problem]:
        location = self._location_for(origin)
        plugins = plugins_at(location)
        checked = check_experiment(experiment, plugins.runtime.plugin_names)
        if checked.errors:
            return checked.problems
        return [*checked.problems, *submission.local_problems(experiment, location.mounts, plugins)]

    async def create(self, author: Cluster, experiment: Object, origin: Origin) -> Object:
        stored = submission.as_stored(experiment)
        metadata = stored["metadata"]
        metadata["name"] = metadata.get("name") or submission.generated_name(metadata)
        created = await super().create(author, stored, origin)
        self._state.record_location(uid_of(created), location := self._location_for(origin))
        self._run_manager.ensure_running(created, location)
        return created

    def check_runnable(self, experiment: Object) -> None:
        uid = uid_of(experiment)
        if not self.idle_state(uid) and not has_ended(experiment):
            return
        if self.idle_state(uid) and not self._state.location_of(uid):
            raise WrongState(
                f"It is not known in which folder the trials of {name_of(experiment)} run. "
                "Run its file again with `katib run`."
            )
        code = ExperimentCode(self._state.path, experiment, self.folder_for(experiment))
        try:
            code.check(f"`katib resume {name_of(experiment)} --allow-changed-code`")
        except ChangedCode as error:
            raise WrongState(str(error)) from None

    def ensure_running(self, experiment: Object) -> None:
        self._run_manager.ensure_running(experiment, self._location_for(experiment))

    async def delete(self, author: Cluster, experiment: Object) -> None:
        await self._run_manager.cancel(uid_of(experiment))
        await remove(self._state, author, experiment)

    def _location_for(self, origin: Origin) -> RunLocation:
        if isinstance(origin, Path):
            return replace(self._own_location, folder=origin)
        return (self._state.location_of(uid_of(origin)) if origin else None) or self._own_location
