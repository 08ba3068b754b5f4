"""Copies the event files of a job on a cluster to this machine, as `kubectl cp` would.

They are read in the job's own pods. Once those have ended, a temporary pod reads their volumes.
"""

import asyncio
import posixpath
import re
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from katib_api.jobs.own_containers import RESOURCES, own_pod
from katib_api.jobs.registry import main_container, pod_templates
from katib_api.kube.forwarded_port import READY
from katib_api.kube.interface import ClusterError, Key
from katib_api.kube.objects import labels_of, name_of
from katib_api.kube.pod_state import container_status, is_running
from katib_api.models import labels
from katib_api.models.job_fields import list_at
from katib_api.models.kinds import POD, Object
from katib_api.results.pods import main_container_name, pods_of
from katib_api.results.states import has_ended
from pykatib._client.temporary_pods import started_pod

if TYPE_CHECKING:
    from katib_api.kube.client import KubernetesCluster

_FIND = """for tool in find tail head; do command -v $tool >/dev/null || exit 127; done
find "$@" "$PWD" /tmp -xdev -maxdepth 6 -type f -name '*tfevents*' -print0 2>/dev/null; exit 0"""
_READ = 'tail -c "+$2" "$1" 2>/dev/null | head -c "$3"'
_PIECE_BYTES = 8 << 20
# A volume may hold a data set, so a pod is searched for at most this share of the time.
_SEARCH_SHARE = 0.05
# The node's clock may be behind the API server's.
_MARGIN_SECONDS = 2
_LASTING_VOLUMES = {"persistentVolumeClaim", "nfs", "hostPath"}
# What a pod needs of the trainer's to get its image, its identity and its kind of node.
_LIKE_TRAINER = (
    *("imagePullSecrets", "nodeName", "nodeSelector"),
    *("securityContext", "serviceAccountName", "tolerations"),
)


class ClusterEvents:
    def __init__(self, cluster: "KubernetesCluster") -> None:
        self._cluster = cluster
        self._copies = TemporaryDirectory(prefix="katib-tensorboard-")
        # Each copy, with the folder that its file has in the pod.
        self.files: dict[Path, str] = {}
        # By the file's path in the pods.
        self._copy_of: dict[str, Path] = {}
        # By pod name: the files that it can read, and when to search it again.
        self._found: dict[str, tuple[list[str], float]] = {}
        self._is_complete = False

    async def refresh(self, job: Object) -> None:
        pods = await pods_of(self._cluster, job)
        running = [pod for pod in pods if is_running(pod, main_container_name(job, pod))]
        # Usually the first replica of a type writes them, and it also sees the shared volumes.
        for pod in {labels_of(p).get(labels.REPLICA_TYPE): p for p in running[::-1]}.values():
            await self._copy_from_replica(job, pod)
        if has_ended(job) and not self._is_complete:
            if reader := _reader_pod(job):
                async with started_pod(self._cluster, reader, "events") as pod:
                    await self._copy_from(job, pod)
            self._is_complete = True

    def close(self) -> None:
        self._copies.cleanup()

    async def _copy_from_replica(self, job: Object, pod: Object) -> None:
        try:
            await self._copy_from(job, pod)
        except ClusterError:
            await asyncio.sleep(1)  # A trainer may have just ended, and its status lags.
            now = await self._cluster.get(POD, Key.of(pod))
            container = main_container_name(job, pod)
            state = container_status(pod, container).get("state")
            if now and container_status(now, container).get("state") == state:
                raise

    async def _copy_from(self, job: Object, pod: Object) -> None:
        container = main_container_name(job, pod)

        async def run(script: str, *arguments: object) -> bytes:
            command = ["sh", "-c", script, "sh", *map(str, arguments)]
            return await self._cluster.execute(Key.of(pod), container, command)

        paths, next_search = self._found.get(name_of(pod), ([], 0))
        if (began := time.monotonic()) >= next_search:
            mounts = (main_container(pod, container) or {}).get("volumeMounts") or []
            listed = await run(_FIND, *(mount["mountPath"] for mount in mounts))
            found = dict.fromkeys(listed.decode(errors="replace").split("\0"))
            paths = [path for path in found if is_written_by(job, posixpath.basename(path))]
            rest = (time.monotonic() - began) / _SEARCH_SHARE
            self._found[name_of(pod)] = paths, began + rest
        for path in paths:
            copy = self._copy(path)
            while piece := await run(_READ, path, copy.stat().st_size + 1, _PIECE_BYTES):
                with copy.open("ab") as file:
                    file.write(piece)
                if len(piece) < _PIECE_BYTES:
                    break

    def _copy(self, path: str) -> Path:
        if path not in self._copy_of:
            # A name from a pod is no part of a path here.
            copy = self._copy_of[path] = Path(self._copies.name, f"{len(self._copy_of)}.tfevents")
            copy.touch()
            self.files = {**self.files, copy: posixpath.dirname(path).lstrip("/") or "."}
        return self._copy_of[path]


def is_written_by(job: Object, file_name: str) -> bool:
    """Tell by an event file's name, which has its time and its host. A volume may have others'."""
    written = re.search(r"tfevents\.(\d+)\.(.*)", file_name)
    created = datetime.fromisoformat(job["metadata"]["creationTimestamp"]).timestamp()
    if not written or int(written[1]) < created - _MARGIN_SECONDS:
        return False
    specs = [found.template["spec"] for found in pod_templates(job)]
    if any(spec.get("hostNetwork") or spec.get("hostname") for spec in specs):
        return not file_name.endswith(".profile-empty")
    # As in NAME-worker-0, or for a batch Job NAME-0 and NAME-x7k2p.
    pod = rf"{re.escape(name_of(job))}-([a-z]+-\d+|\d+|[a-z0-9]{{5}})(?!\.profile-empty)(\.|$)"
    return bool(re.match(pod, written[2]))


def _reader_pod(job: Object) -> Object | None:
    """Return a pod with the trainer's image and its lasting volumes, or None if it has none."""
    for found in pod_templates(job):
        spec = found.template["spec"]
        trainer = main_container(found.template, main_container_name(job, found.template)) or {}
        lasting = {v["name"]: v for v in list_at(spec, "volumes") if v.keys() & _LASTING_VOLUMES}
        mounts = [
            mount | {"readOnly": True}
            for mount in list_at(trainer, "volumeMounts")
            if mount["name"] in lasting and not mount.get("readOnly") and "subPathExpr" not in mount
        ]
        if not mounts:
            continue
        kept = ("name", "image", "imagePullPolicy", "securityContext")
        container = {field: trainer[field] for field in kept if field in trainer} | {
            "command": ["sh", "-c", f"echo {READY}; exec sleep 3600"],
            "resources": RESOURCES,
            "volumeMounts": mounts,
        }
        like_trainer = {field: spec[field] for field in _LIKE_TRAINER if field in spec}
        volumes = [lasting[name] for name in dict.fromkeys(m["name"] for m in mounts)]
        return own_pod(job["metadata"]["namespace"], container, like_trainer | {"volumes": volumes})
    return None
