"""Turns a container into a command for this machine: its paths, variables and peers' addresses."""

import os
import re
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from katib_api.jobs import config_files, pod_layout
from katib_api.kube.interface import Key
from katib_api.kube.objects import annotations_of, labels_of, name_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_controller.local.config_files import write_config_files
from katib_controller.local.folders import FILES, claim_folder, copy_once, pod_folder, trial_folder
from katib_controller.local.invocation import Invocation
from katib_controller.local.ports import Ports
from katib_controller.local.threads import thread_limits
from katib_controller.local.workspace.workspaces import Workspace, Workspaces
from katib_controller.pods.collector_injection import trainer_command

_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
# They run the launcher, a Linux binary in our image, so the runner emulates them.
LAUNCHER_CONTAINERS = (
    pod_layout.LAUNCHER_CONTAINER,
    pod_layout.INHERIT_INSTALLER,
    pod_layout.INHERIT_CONTAINER,
)
_INJECTED_CONTAINERS = (*LAUNCHER_CONTAINERS, *pod_layout.SIDECARS)
# A pod has no terminal, and under TERM=dumb rich draws only the last frame of a bar.
_NOT_INHERITED = ("TF_CONFIG", "TERM", "TTY_INTERACTIVE")
_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")
_MAP_FIELD = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_FIXED_FIELDS = {
    "spec.nodeName": "localhost",
    "spec.serviceAccountName": "default",
    "status.hostIP": "127.0.0.1",
    "status.podIP": "127.0.0.1",
}


@dataclass(frozen=True)
class Site:
    """Where on this machine pods run."""

    state: Path
    working_folder: Path
    # Folders that stand in for volumes, by the volume's name.
    mounts: Mapping[str, Path] = field(default_factory=dict)
    # Without these, as for a job without an Experiment, pods start in `working_folder` itself.
    workspaces: Workspaces | None = None
    # How many trainers may run at once, if they are to share the cores.
    trainers: Callable[[], int] | None = None


class Sandbox:
    def __init__(self, pod: Object, site: Site, ports: Ports, gpus: list[str]) -> None:
        self.folder = pod_folder(site.state, pod)
        self._pod = pod
        self._site = site
        self._ports = ports
        self._own_files = trial_folder(site.state, pod) / FILES
        self._gpus = gpus
        self._workspace: Workspace | None = None
        self._fault = self.folder / "sharing-fault"
        # A new pod starts empty, whatever an earlier one of its name has left.
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self._own_files.mkdir(exist_ok=True)

    def inherit(self, parent: str) -> None:
        """Fill the trial's KATIB_TRIAL_DIR from that of `parent`, unless it has files."""
        copy_once(self._own_files.parent.with_name(parent) / FILES, self._own_files)

    @asynccontextmanager
    async def working_folder(self) -> AsyncIterator[None]:
        """Keep the folder in which the pod's containers start."""
        if self._site.workspaces is None:
            yield
            return
        spec = self._pod["spec"]
        containers = [*(spec.get("initContainers") or ()), *spec["containers"]]
        is_shared = all(
            c.get("workingDir") or c["name"] in _INJECTED_CONTAINERS for c in containers
        )
        trial = trial_folder(self._site.state, self._pod)
        async with self._site.workspaces.of_trial(trial, is_shared=is_shared) as self._workspace:
            yield

    def sharing_fault(self) -> str | None:
        """Return why the pod's result may be another trial's, if it may."""
        if self._workspace is None:
            return None
        if not self._fault.exists():
            return self._workspace.shared_write_fault()
        reason = self._fault.read_text(errors="replace").partition("\n")[0]
        self._fault.unlink()
        return reason

    def volume(self, name: str) -> Path:
        if name in self._site.mounts:
            return self._site.mounts[name]
        if host_path := self._volume_spec(name).get("hostPath"):
            return Path(host_path["path"]).absolute()
        if claim := self._volume_spec(name).get("persistentVolumeClaim"):
            key = Key(Key.of(self._pod).namespace, claim["claimName"])
            return claim_folder(self._site.state, key)
        return self.folder / "volumes" / name

    def invocation(self, container: Object) -> Invocation:
        given = self._ports.localise(self._pod, self._environment(container))
        rewrite = _path_rewriter(self._mounted_paths(container, given))
        variables = {name: rewrite(value) for name, value in given.items()}
        if self._gpus:
            variables[_VISIBLE_GPUS] = _visible_gpus(variables.get(_VISIBLE_GPUS), self._gpus)
        words = [*trainer_command(container), *(container.get("args") or [])]
        argv = [rewrite(expand(_as_utf8(word), given)) for word in words]
        if container["name"] in _INJECTED_CONTAINERS:  # No process is started for these.
            return Invocation(argv, variables, self._site.working_folder)
        inherited = {
            name: value for name, value in os.environ.items() if name not in _NOT_INHERITED
        }
        inherited["HOSTNAME"] = self._pod["spec"].get("hostname") or name_of(self._pod)
        folder = self._site.working_folder / rewrite(container.get("workingDir") or "")
        if folder.is_relative_to(self._site.state):
            folder.mkdir(parents=True, exist_ok=True)  # As a container runtime does.
        invocation = Invocation(argv, {"PYTHONUNBUFFERED": "1", **inherited, **variables}, folder)
        if self._site.trainers:
            limits = thread_limits(self._site.trainers(), invocation.environment, invocation.argv)
            invocation = replace(invocation, environment=invocation.environment | limits)
        if self._workspace:
            is_shared = bool(container.get("workingDir"))
            invocation = self._workspace.enter(invocation, self._fault, is_shared=is_shared)
            self._workspace.watch_reloaded(invocation.folder, rewrite)
        return invocation

    def _environment(self, container: Object) -> dict[str, str]:
        variables = {"KATIB_TRIAL_DIR": str(self._own_files)}
        for entry in container.get("env") or []:
            if source := entry.get("valueFrom"):
                variables[entry["name"]] = pod_field(self._pod, source["fieldRef"]["fieldPath"])
            else:
                variables[entry["name"]] = expand(_as_utf8(entry.get("value") or ""), variables)
        return variables

    def _mounted_paths(self, container: Object, variables: dict[str, str]) -> dict[str, Path]:
        """Return the real path for each path that the container would have in a pod."""
        mounted: dict[PurePosixPath, Path] = {}
        paths = {str(self._site.state): self._site.state}
        project, volume = self._site.working_folder, self.folder / "volumes" / config_files.VOLUME
        paths |= write_config_files(self._pod, container, project, volume, self._workspace)
        mounts = [
            m for m in container.get("volumeMounts") or () if m["name"] != config_files.VOLUME
        ]
        outer_first = sorted(mounts, key=lambda mount: mount["mountPath"])
        for mount in outer_first:
            inside = PurePosixPath(mount["mountPath"])
            real = mounted[inside] = paths[str(inside)] = self._mount_source(mount, variables)
            # Trainers are often given /logs and write to /logs/test, the folder that is collected.
            if outer := next((parent for parent in inside.parents if parent in mounted), None):
                # A link in a folder that pods share would lead them all to one pod's files.
                if mounted[outer].is_relative_to(self.folder):
                    _link(mounted[outer] / inside.relative_to(outer), real)
            elif absent := [parent for parent in inside.parents if not os.access(parent, os.F_OK)]:
                root = self.folder / "roots" / container["name"]
                paths.setdefault(str(absent[-1]), root / absent[-1].relative_to("/"))
                _link(root / inside.relative_to("/"), real)
        return paths

    def _mount_source(self, mount: Object, variables: dict[str, str]) -> Path:
        subpath = mount.get("subPath") or expand(mount.get("subPathExpr") or "", variables)
        real: Path = self.volume(mount["name"]) / subpath
        if not real.exists():
            if value_at(self._volume_spec(mount["name"]), "hostPath", "type") == "FileOrCreate":
                real.touch()
            else:
                real.mkdir(parents=True, exist_ok=True)
        return real

    def _volume_spec(self, name: str) -> Object:
        volumes: list[Object] = self._pod["spec"]["volumes"]
        return next(volume for volume in volumes if volume["name"] == name)


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.exists():
        link.symlink_to(target)


def _visible_gpus(chosen: str | None, allocated: list[str]) -> str:
    """Translate a pod's choice of GPUs, which it numbers from 0, to the machine's numbers."""
    if chosen is None:
        return ",".join(allocated)
    by_number = {str(number): gpu for number, gpu in enumerate(allocated)}
    return ",".join(filter(None, (by_number.get(part.strip()) for part in chosen.split(","))))


def _as_utf8(text: str) -> str:
    """Return the text that reaches a process as UTF-8, as in a pod, whatever our locale."""
    return os.fsdecode(text.encode(errors="surrogatepass"))


def pod_field(pod: Object, path: str) -> str:
    """Return a field of the downward API. Raises KeyError for one that has no meaning here."""
    if found := _MAP_FIELD.fullmatch(path):
        return (labels_of(pod) if found[1] == "labels" else annotations_of(pod)).get(found[2], "")
    if path in ("metadata.name", "metadata.namespace", "metadata.uid"):
        return str(pod["metadata"].get(path.removeprefix("metadata."), ""))
    return _FIXED_FIELDS[path]


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expand as the kubelet does: $(NAME) if it is defined, and $$ for one dollar."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def _path_rewriter(paths: Mapping[str, Path]) -> Callable[[str], str]:
    """Return a function that replaces each of these paths in a text by its real one."""
    longest_first = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    # Whole components only, and only where a path begins: not in s3://bucket/data or ${X}/data.
    pattern = re.compile(rf"(?:(?<=file://)|(?<![\w./~*)}}-]))({longest_first})(?![\w.-])")
    return lambda text: pattern.sub(lambda found: str(paths[found[1]]), text)
