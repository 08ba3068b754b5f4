"""The config file in which `tune` gives a command its values."""

import os
from pathlib import Path
from typing import Any

from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.kinds import Object
from katib_api.trainer_config.entries import BadConfig, entries_of
from katib_api.trainer_config.rendering import with_values
from pykatib._analysis.config_files import read_config_file
from pykatib._api.space import FormattedSpace
from pykatib._errors import BadInput


class TunedConfig:
    """It takes every name of a space that the command has no placeholder for."""

    def __init__(self, path: Any, trainer: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise BadInput(f"config_file must be a path, but is {path!r:.60}.")
        if not isinstance(trainer, list | tuple):
            raise BadInput(
                "config_file is for a command, as a list. A function gets a nested space as dicts."
            )
        self._path = str(os.fspath(path))
        self._placed = PLACEHOLDER.findall(" ".join(map(str, trainer)))

    def __contains__(self, name: object) -> bool:
        return name not in self._placed

    def entry(self, space: FormattedSpace) -> Object:
        """Return the item of trialTemplate.configFiles, with the space's constants written in."""
        content = read_config_file(Path(self._path))
        names = [name for name in space.names if name in space.in_file]
        constants = {n: value for n, value in space.constants.items() if n in space.in_file}
        try:
            for name in names:
                entries_of(self._path, content).find(name)
            content = with_values(self._path, content, constants)
        except BadConfig as error:
            raise BadInput(error.in_file(self._path)) from None
        values = [{"key": name, "reference": name} for name in names]
        return {"path": self._path, "values": values, "content": content}
