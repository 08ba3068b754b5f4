"""Prepares a trial's folder on a claim, where the trainer writes it directly."""

import shutil
from pathlib import Path

from katib_api.files.listing import list_files, path_inside
from katib_artifacts.bucket import StoreError

# A volume with less room than the smaller of these counts as full.
_LEAST_FREE_BYTES = 64 << 20
_LEAST_FREE_SHARE = 0.01


def prepare_folder(claim: Path, path: str, parent_path: str | None) -> None:
    """Make the folder, or raise StoreError if the trainer would fail to write there."""
    folder = path_inside(claim, path)
    total, _, free = shutil.disk_usage(claim)
    needed = min(_LEAST_FREE_BYTES, total * _LEAST_FREE_SHARE)
    if parent_path and not any(folder.glob("*")):
        parents = list_files(path_inside(claim, parent_path), lambda _: None)
        needed += sum(file.size for file in parents)
    if free < needed:
        raise StoreError("The claim of spec.artifacts is full. Enlarge it, or delete files on it.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(
            f"The trial's folder cannot be made on the claim of spec.artifacts: {error.strerror}. "
            "Give the pod a securityContext.fsGroup, or make the volume writable for its user."
        ) from error
