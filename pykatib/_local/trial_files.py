"""Describes where on this machine the best trial has left its files."""

from pathlib import Path

from katib_api.kube.interface import Key
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_controller.local.folders import written_folders


def describe_best_files(state: Path, experiment: Object) -> str | None:
    """Return a line that names the best trial's folders, if it wrote anything."""
    best = value_at(experiment, "status", "currentOptimalTrial", "bestTrialName")
    folders = written_folders(state.absolute(), Key(Key.of(experiment).namespace, best or ""))
    if not best or not folders:
        return None
    here = Path.cwd()
    shown = (f.relative_to(here) if f.is_relative_to(here) else f for f in folders)
    return f"Files of {best}: {' and '.join(map(str, shown))}"
