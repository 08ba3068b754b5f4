"""Detects a full disk, which stops the run. It never fails a trial, so the trial can run again."""

import errno
import tempfile
from pathlib import Path

from katib_api.kube.interface import ClusterError

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 256 * 1024


class DiskFull(ClusterError):
    def __init__(self, state: Path, cause: object) -> None:
        super().__init__(
            f"cannot write in {state}: {cause}. What has finished is kept. Free some space, and "
            "run the same command to go on."
        )


def is_disk_full(error: OSError) -> bool:
    return error.errno in _DISK_FULL_ERRNOS


def has_disk_space(folder: Path) -> bool:
    try:
        check_disk_space(folder)
    except OSError:
        return False
    return True


def check_disk_space(folder: Path) -> None:
    """Raise OSError if the disk is full. It writes a file, as free space says nothing of quotas."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        if is_disk_full(error):
            raise
