"""The description of a search, and the ways to start it."""

import json
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, Unpack

from katib_api.files.documents import UnreadableFile, load_documents
from katib_api.files.yaml_writer import dump_documents
from katib_api.kube.interface import Key
from katib_api.kube.objects import add_metadata, uid_of
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import CONFIG_MAP, EXPERIMENT, Object
from katib_api.models.problems import Problem, choose_from
from katib_api.models.tuned_function import CODE_DIGEST
from katib_api.validation import assumed_plugins, check_experiment
from katib_api.validation.config_files import CONFIG_FILES
from katib_controller.local.support import volume_names
from pykatib._api.blocking import call
from pykatib._api.errors import python_errors
from pykatib._api.initial_trials import ExcludedTrials
from pykatib._api.manifest import Options, Trainer, build
from pykatib._api.nesting import refuse_recursion
from pykatib._api.pod_security import restricted
from pykatib._api.run import Run, StrPath, path_of, target_of
from pykatib._api.space import Space
from pykatib._api.submitting import create_or_resume
from pykatib._api.waiting import is_over
from pykatib._api.warm_start import WarmStart
from pykatib._client import imports
from pykatib._client.client import Client
from pykatib._client.documents import check_document, read_config
from pykatib._client.target import Target
from pykatib._display.terminal import stderr, text
from pykatib._errors import BadInput
from pykatib._local import DEFAULT_STATE, submission
from pykatib._local.code_version import ExperimentCode
from pykatib._local.plugins import LocalPlugins
from pykatib._local.state_folder import RunLocation, StateFolder, TakeName
from pykatib._local.trial_files import describe_best_files
from pykatib._packaging import embedding
from pykatib._packaging.archive import PackedFunction


class Experiment:
    """A search that can be started any number of times, here or on a cluster."""

    manifest: dict[str, Any]
    """The resource, as in YAML. Edit it to set any field. It is checked again at each start."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        self.manifest = _as_json(manifest)
        self._packed: PackedFunction | None = None
        self._is_built = False
        self._warm_start = WarmStart()
        self._excluded = ExcludedTrials()
        self._folder: Path | None = None
        self._check()

    def __repr__(self) -> str:
        metadata = self.manifest.get("metadata", {})
        return f"<Experiment {metadata.get('name') or metadata.get('generateName')}>"

    @classmethod
    def build(cls, trainer: Trainer, space: Space, **options: Unpack[Options]) -> Self:
        """Make one from a function or a command, and a space. The arguments are `tune`'s."""
        manifest, packed = build(trainer, space, options)
        manifest = _as_json(manifest)
        excluded = ExcludedTrials.take_from(manifest)
        experiment = cls(manifest)
        experiment._excluded = excluded
        experiment._packed, experiment._is_built = packed, True
        experiment._warm_start = WarmStart(options.get("warm_start"))
        return experiment

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read one from a YAML or JSON file. On this machine, it runs in the file's folder."""
        try:
            documents = load_documents(Path(path))
        except UnreadableFile as error:
            raise BadInput(str(error)) from None
        found, config_maps = (
            [document for document in documents if document.content.get("kind") == kind.name]
            for kind in (EXPERIMENT, CONFIG_MAP)
        )
        if len(found) != 1:
            raise BadInput(f"{path} holds {len(found)} Experiments. Give a file with one.")
        document, problems, _ = check_document(
            found[0], config_maps, assumed_plugins(found[0].content)
        )
        if errors := [document.describe(p) for p in problems if p.severity == "error"]:
            raise BadInput("\n".join(errors))
        experiment = cls(document.content)
        experiment._warm_start = WarmStart.of_readers(imports.readers_in(document, config_maps))
        experiment._folder = Path(path).absolute().parent
        return experiment

    def to_yaml(self) -> str:
        """Return a file for `kubectl apply` or `katib run`, with any function or imports in it."""
        # Such as a secret in a config file, which the user may not expect to be in the text.
        _warn((p for p in self._check() if p.path[:3] == CONFIG_FILES), self.manifest)
        _refuse(self._excluded.not_run_in(None), self.manifest)
        manifest = self._for_an_image()
        manifest = restricted(manifest) if self._is_built else manifest
        return dump_documents(self._warm_start.as_documents(manifest))

    def run(
        self,
        *,
        cluster: bool | str = False,
        namespace: str | None = None,
        state: StrPath = DEFAULT_STATE,
        mounts: Mapping[str, StrPath] | None = None,
        config: StrPath | None = None,
        progress: bool = True,
        allow_changed_code: bool = False,
    ) -> Run:
        """Start or resume it, and wait for its end. Raises ExperimentFailed.

        `state`, `mounts`, `config` and `allow_changed_code` are `katib run`'s flags, and a cluster
        ignores them.
        """
        target = self._target(cluster, namespace, state)
        with StateFolder(target.state).names() as take_name:
            if target.is_on_cluster:
                stored = self._submit(target)
            else:
                location = self._location(mounts or {}, config)
                stored = self._store(target, location, allow_changed_code, take_name)
            run = Run(target, stored)
            if progress:
                where = "on the cluster" if target.is_on_cluster else "on this machine"
                news = f"Experiment {run.name} runs {where}."
                if is_over(stored):
                    news = f"{run.name} had already ended. To start anew, change its name."
                stderr.print(text(news))
            run = run.wait(progress=progress)
        if progress and not target.is_on_cluster:
            ended = call(target, lambda client: client.cluster.get(EXPERIMENT, Key.of(stored)))
            with python_errors():
                whereabouts = ended and describe_best_files(target.state, ended)
            if whereabouts:
                stderr.print(text(whereabouts), soft_wrap=True)
        return run

    def submit(self, *, cluster: bool | str = True, namespace: str | None = None) -> Run:
        """Start it on a cluster, or find it there, and return at once."""
        if cluster is False:
            raise BadInput("on this machine an Experiment runs only while you wait. Use run().")
        target = self._target(cluster, namespace, DEFAULT_STATE)
        return Run(target, self._submit(target)).refresh()

    def _target(self, cluster: bool | str, namespace: str | None, state: StrPath) -> Target:
        """Return where to start it. Raises for an excluded initial trial that has not run there."""
        own = value_at(self.manifest, "metadata", "namespace")
        target = target_of(cluster, namespace or own, state)
        _refuse(self._excluded.not_run_in(target), self.manifest)
        return target

    def _location(self, mounts: Mapping[str, StrPath], config: StrPath | None) -> RunLocation:
        if not isinstance(mounts, Mapping):
            raise BadInput("mounts must be a dict, from each volume's name to its folder.")
        folders = {name: path_of(folder, f"the mount {name}") for name, folder in mounts.items()}
        file = path_of(config, "config") if config else None
        return RunLocation(self._folder or Path.cwd(), folders, file)

    @python_errors()
    def _check(self) -> list[Problem]:
        """Raise for errors, and return the warnings. Plugins' names are checked at the start."""
        manifest = _as_json(self.manifest)
        checked = check_experiment(manifest, assumed_plugins(manifest))
        _refuse(checked.errors, self.manifest)
        return checked.warnings

    def _copy(self) -> Object:
        manifest = _as_json(self.manifest)
        if self._packed:
            add_metadata(manifest, "annotations", {labels.FUNCTION_DIGEST: self._packed.digest})
            add_metadata(manifest, "annotations", {CODE_DIGEST: self._packed.code_digest})
        elif embedding.lacks_archive(manifest):
            raise BadInput(
                "this manifest calls a function, which is not in it. Edit the `manifest` of the "
                "Experiment that build() gave, and start that one, or load its to_yaml()."
            )
        return manifest

    def _for_an_image(self) -> Object:
        manifest = self._copy()
        if self._packed is None:
            return manifest
        self._packed.check_variables(embedding.container_of(manifest))
        return embedding.with_archive(manifest, self._packed.for_an_image())

    def _submit(self, target: Target) -> Object:
        _warn(self._check(), self.manifest)
        manifest, tables = self._warm_start.resolve(self._for_an_image(), target)

        async def submit(client: Client) -> Object:
            stored = await create_or_resume(client, manifest, restrict=self._is_built)
            await imports.store_imports(client.cluster, stored, tables)
            return stored

        return call(target, submit)

    def _store(
        self,
        target: Target,
        location: RunLocation,
        allow_changed_code: bool,
        take_name: TakeName | None = None,
    ) -> Object:
        state, manifest = StateFolder(target.state), self._copy()
        refuse_recursion(manifest)
        if target.namespace:
            manifest["metadata"] = {**manifest.get("metadata", {}), "namespace": target.namespace}
        _check_for_this_machine(manifest, location)
        manifest, tables = self._warm_start.resolve(manifest, target)
        if self._packed:
            manifest = embedding.for_this_machine(manifest, state.path)
        with python_errors():
            state.create()
            with state.cluster(to_run=True):
                pass

        async def store(client: Client) -> Object:
            await imports.check_all_are_here(client.cluster, manifest, tables)
            stored = await create_or_resume(
                client, manifest, location, allow_changed_code, take_name=take_name
            )
            await imports.store_imports(client.cluster, stored, tables)
            state.record_location(uid_of(stored), location)
            if self._packed:
                code = ExperimentCode(state.path, stored, location.folder)
                code.record_modules(self._packed.files)
                embedding.save_archive(state.path, stored, self._packed.for_this_machine())
                await embedding.discard_unused(state.path, client.cluster)
            return stored

        with python_errors(), state.exclusive():
            return call(target, store)


def tune(
    trainer: Trainer,
    space: Space,
    *,
    cluster: bool | str = False,
    namespace: str | None = None,
    state: StrPath = DEFAULT_STATE,
    mounts: Mapping[str, StrPath] | None = None,
    progress: bool = True,
    allow_changed_code: bool = False,
    **options: Unpack[Options],
) -> Run:
    """Search `space` for the values with which `trainer` does best, and wait for the end.

    trainer: a function that takes the parameters as keyword arguments, and returns a number or a
        dict of numbers, yields them, or calls `report`. The last value of a metric counts.
        Or a command, as a list, which gets --NAME=VALUE for each and prints METRIC=VALUE.
    space: for each parameter a Float, an Int, or its values as a list, a range or a NumPy array.
        Or a Switch, one of those in a When, a constant, or a dict of them all.
    config_file: a YAML, JSON or TOML file that the command names. Each trial gets a copy, with
        its values under the keys that the space names.
    minimize, maximize: the objective's name, or a list. With several, the result is `Run.front`.
    constraints: each metric's (min, max), as in {"latency": (None, 10)}. The best is within them.
    metrics: other metrics to read from a command's output. A function's are recorded unasked.
    noisy: results vary from run to run, so the last trials repeat the leaders, and the best is
        judged by its mean. Seed the trainer with the variable KATIB_TRIAL_SEED.
    max_trials: 20 unless given, or for a grid all of it. None is no limit.
    goal, max_seconds, max_failed_trials: when else to end.
    parallel_trials (3): how many run at once.
    algorithm ("auto"), algorithm_settings, seed: how values are chosen.
    allow_duplicates: let the same values be tried more than once.
    initial_trials: the values of trials to run first, as a list of dicts. The ending says what
        the best has gained over the first.
    warm_start: what to learn from: a Run or its name, an Optuna study, a DataFrame, the path of a
        CSV, or a list of those.
    early_stopping, early_stopping_settings: "auto", "asha" or "medianstop" ends poor trials.
    resumable: the trainer goes on from what it finds in `trial_dir()`, so the early stopping
        "auto" pauses its trials, and hyperband and pbt continue them.
    artifacts: where a cluster keeps each `trial_dir()`, as in {"claimName": "models"} or
        {"url": "s3://bucket/prefix", "secretName": "s3"}. With "keepBest": 3, only the best do.
    name: with one, the same call gives the same Experiment. Without, it resumes one that was
        interrupted, and otherwise starts a new one.
    allow_changed_code: on this machine, go on although the trainer has been edited.
    cluster: True for kubectl's current context, or a context's name. False is this machine.
    image, resources, env: of the trainer's container, as in resources={"nvidia.com/gpu": 1}.
    volumes: a claim's name or a volume's source for each folder, as in {"/data": "imagenet"}.
    mounts: on this machine, the folder that stands in for each, as in {"data": "./imagenet"}.
    service_account, node_selector, tolerations, labels: of the pods, as Kubernetes has them.
    security_context: of the pods, which run as user 1000 unless it has, say, {"runAsUser": 0}.
    job_kind, workers: "TFJob" or "PyTorchJob", and how many pods train each trial together.
    namespace, state: where on the cluster, and in which folder on this machine, it is kept.
    """
    experiment = Experiment.build(trainer, space, **options)
    return experiment.run(
        cluster=cluster,
        namespace=namespace,
        state=state,
        mounts=mounts,
        progress=progress,
        allow_changed_code=allow_changed_code,
    )


@python_errors()
def checked_manifest(manifest: Object, target: Target) -> Object:
    """Return a copy in JSON's types of a manifest that may name no plugin. Raises, or warns."""
    copy = _as_json(manifest)
    _refuse(ExcludedTrials.take_from(copy).not_run_in(target), copy)
    checked = check_experiment(copy)
    _refuse(checked.errors, copy)
    _warn(checked.warnings, copy)
    return copy


@python_errors()
def _check_for_this_machine(manifest: Object, location: RunLocation) -> None:
    beside = location.config.parent if location.config else location.folder
    plugins = LocalPlugins(read_config(location.config).runtime, beside)
    checked = check_experiment(manifest, plugins.runtime.plugin_names)
    _refuse(checked.errors, manifest)
    volumes = volume_names(submission.job_in(manifest, plugins))
    for name, folder in location.mounts.items():
        if name not in volumes:
            fix = choose_from(name, sorted(volumes)) if volumes else "Leave it out."
            raise BadInput(f"mounts: the job has no volume {name}. {fix}")
        if not folder.exists():
            raise BadInput(f"mounts: {folder} does not exist. Create it first.")
    problems = [*checked.warnings, *submission.local_problems(manifest, location.mounts, plugins)]
    _refuse([problem for problem in problems if problem.severity == "error"], manifest)
    _warn(problems, manifest)


def _as_json(manifest: Mapping[str, Any]) -> Object:
    """Return a copy made of JSON's types. NumPy's scalars become Python's."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if getattr(value, "shape", None) == ():
            return value.item()
        raise BadInput(f"{value!r:.60} cannot be in an Experiment, which holds only what JSON can.")

    if not isinstance(manifest, Mapping):
        raise BadInput("Experiment() takes a dict. For a file, use Experiment.load(path).")
    copy: Object = json.loads(json.dumps(manifest, default=plain))
    return copy


def _describe(problem: Problem, manifest: Object) -> str:
    """Describe a problem, with the parameter's name, since in Python it has no index."""
    is_of_parameter = problem.path[:2] == ("spec", "parameters")
    name = value_at(manifest, *problem.path[:3], "name") if is_of_parameter else None
    return f"{name}: {problem}" if name else str(problem)


def _refuse(errors: Iterable[Problem], manifest: Object) -> None:
    if lines := [_describe(problem, manifest) for problem in errors]:
        raise BadInput("\n".join(lines))


def _warn(problems: Iterable[Problem], manifest: Object) -> None:
    for problem in problems:
        warnings.warn(_describe(problem, manifest), stacklevel=2)
