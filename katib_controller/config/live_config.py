"""Keeps up with the plugins of katib-config, which as in Katib take effect without a restart."""

import logging
from pathlib import Path

from katib_api.config.reader import CONFIG_KEY, parse_config
from katib_api.config.runtime import Runtime
from katib_api.files.documents import UnreadableFile
from katib_api.kube.cache import Cache
from katib_api.kube.interface import Key
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_controller.runtime.events import Recorder

log = logging.getLogger(__name__)


class LiveConfig:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._source: tuple[Cache, Key] | None = None

    def follow(self, config_maps: Cache, key: Key, recorder: Recorder) -> None:
        """Read the ConfigMap at each change. One that is deleted or invalid changes nothing."""

        def read(config_map: Object) -> None:
            try:
                text = value_at(config_map, "data", CONFIG_KEY) or ""
                self.runtime = parse_config(text, Path(str(key), CONFIG_KEY)).runtime
            except UnreadableFile as error:
                log.warning("keeping the earlier plugins: %s", error)
                recorder.record(config_map, "InvalidConfig", str(error), warning=True)

        self._source = config_maps, key
        config_maps.on_change(read)

    async def refresh(self) -> None:
        """Read the ConfigMap live: an Experiment applied just after it may be seen first."""
        if self._source:
            config_maps, key = self._source
            await config_maps.fetch(key)
