"""Writes a local pod's config files, which on a cluster are mounted."""

from contextlib import suppress
from pathlib import Path

from katib_api.jobs.config_files import VOLUME, files_of_pod
from katib_api.models.kinds import Object
from katib_controller.local.folders import write_atomically
from katib_controller.local.workspace.workspaces import Workspace


def write_config_files(
    pod: Object, container: Object, project: Path, volume: Path, workspace: Workspace | None
) -> dict[str, Path]:
    """Write the container's config files, and return where each is, by its path in a pod.

    A file takes the original's place in the trial's own folder, so that what it includes is found.
    Where the trial has no such folder, it goes in `volume`, among links to the original's siblings.
    """
    files, written = files_of_pod(pod), {}
    for mount in container.get("volumeMounts") or ():
        if mount["name"] == VOLUME and (file := files.get(mount.get("subPath"))):
            original = project / (container.get("workingDir") or "") / file.path
            is_shared = bool(container.get("workingDir"))
            own = workspace.own_path(original) if workspace and not is_shared else None
            path = own or _among_links(original, volume / mount["subPath"])
            content = file.content.encode(errors="replace")
            # Another replica may be running, and an overlay's layers must not change under it.
            if path.is_symlink() or not path.is_file() or path.read_bytes() != content:
                write_atomically(path, content)
            written[mount["mountPath"]] = path
    return written


def _among_links(original: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        for sibling in original.parent.absolute().iterdir():
            with suppress(FileExistsError):
                (folder / sibling.name).symlink_to(sibling)
    return folder / original.name
