"""Builds the Experiment that a trainer, a space and some options describe."""

import inspect
import numbers
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any, TypedDict

from pydantic.alias_generators import to_camel

from katib_api.algorithms import ALGORITHMS
from katib_api.jobs.escaping import escape_dollars
from katib_api.jobs.shell_commands import find_shell_syntax, is_options, is_switch, words_of
from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.artifacts import Artifacts
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import choose_from
from katib_api.results.values import value_kinds
from pykatib._analysis.switches import refuse_booleans
from pykatib._api.added_parameters import describe_defaults
from pykatib._api.config_file import TunedConfig
from pykatib._api.job import job_around
from pykatib._api.objective import objective_from
from pykatib._api.space import FormattedSpace, Space
from pykatib._api.warm_start import Source, WarmStart
from pykatib._errors import BadInput
from pykatib._packaging.archive import BOOTSTRAP, PackedFunction
from pykatib._packaging.embedding import ARCHIVE_VARIABLE

Trainer = Callable[..., Any] | Sequence[str | os.PathLike[str]]


class SearchOptions(TypedDict, total=False):
    minimize: str | Sequence[str] | None
    maximize: str | Sequence[str] | None
    constraints: Mapping[str, tuple[float | None, float | None]] | None
    metrics: Sequence[str] | None
    goal: float | None
    noisy: bool | None
    max_trials: int | None
    max_failed_trials: int | None
    max_seconds: int | None
    algorithm: str | None
    algorithm_settings: Mapping[str, str | float] | None
    seed: int | None
    allow_duplicates: bool | None
    initial_trials: Sequence[Mapping[str, Any]] | None
    warm_start: Source | Sequence[Source] | None
    early_stopping: str | None
    early_stopping_settings: Mapping[str, str | float] | None
    config_file: str | os.PathLike[str] | None
    name: str | None


class Options(SearchOptions, total=False):
    parallel_trials: int | None
    resumable: bool | None
    artifacts: Mapping[str, str | int] | None
    image: str | None
    resources: Mapping[str, str | float] | None
    env: Mapping[str, str] | None
    volumes: Mapping[str, str | Mapping[str, Any]] | None
    service_account: str | None
    node_selector: Mapping[str, str] | None
    tolerations: Sequence[Mapping[str, Any]] | None
    security_context: Mapping[str, Any] | None
    labels: Mapping[str, str] | None
    job_kind: str | None
    workers: int | None


_COUNTS = {
    "max_trials": "maxTrialCount",
    "parallel_trials": "parallelTrialCount",
    "max_failed_trials": "maxFailedTrialCount",
    "max_seconds": "activeDeadlineSeconds",
}
_USUAL_TRIALS = 20
_MAPPINGS = (
    *("constraints", "algorithm_settings", "early_stopping_settings"),
    *("artifacts", "resources", "env", "volumes", "node_selector", "security_context", "labels"),
)
# Not the output, where a line that the function prints could be taken for its result.
_METRICS_FILE = {
    "collector": {"kind": "File"},
    "source": {
        "fileSystemPath": {"path": "/var/log/katib/metrics.jsonl", "kind": "File", "format": "JSON"}
    },
}


def build(trainer: Trainer, space: Space, given: Options) -> tuple[Object, PackedFunction | None]:
    options = checked_options(given)
    config = TunedConfig(options["config_file"], trainer) if "config_file" in options else None
    formatted = FormattedSpace(space, for_function=callable(trainer), in_file=config or ())
    listed = {} if callable(trainer) else formatted.written_values()
    container = _container(_command(trainer, formatted, listed), options)
    if callable(trainer):
        container["env"].append({"name": ARCHIVE_VARIABLE, "value": ""})
    if _needs_a_budget(given):
        options["max_trials"] = _USUAL_TRIALS
    manifest = manifest_of(formatted, options, container, listed, _prefix(trainer))
    spec = manifest["spec"]
    if config:
        spec["trialTemplate"]["configFiles"] = [config.entry(formatted)]
    if not callable(trainer):
        refuse_booleans(manifest, formatted.booleans, Path.cwd())
        return manifest, None
    # So that each default has the type that it was written with, whatever its parameter's type.
    defaults = formatted.keyword_defaults()
    function = partial(trainer, **defaults) if defaults else trainer
    _check_signature(function, formatted)
    metrics = [strategy["name"] for strategy in spec["objective"]["metricStrategies"]]
    packed = PackedFunction(trainer, value_kinds(manifest), metrics, formatted.layout, defaults)
    manifest["metadata"]["annotations"] |= describe_defaults(function, formatted)
    spec["metricsCollectorSpec"] = _METRICS_FILE
    return manifest, packed


def manifest_of(
    formatted: FormattedSpace,
    options: Mapping[str, Any],
    container: Object,
    listed: Mapping[str, list[str]],
    prefix: str,
) -> Object:
    """Return the Experiment whose trials run a container. `prefix` begins a generated name."""
    name = {"name": options["name"]} if "name" in options else {"generateName": prefix}
    labels = {"labels": options["labels"]} if options.get("labels") else {}
    spec = {
        "objective": objective_from(options),
        **_algorithms(options),
        **{field: options[option] for option, field in _COUNTS.items() if option in options},
        "resumePolicy": "LongRunning",
        **({"allowDuplicates": True} if options.get("allow_duplicates") else {}),
        "parameters": formatted.parameters,
        **_initial_trials_and_warm_start(options, formatted),
        **({"artifacts": _artifacts(options["artifacts"])} if options.get("artifacts") else {}),
        "trialTemplate": {
            **({"resumable": True} if options.get("resumable") else {}),
            "commandMode": _command_mode(container, listed),
            "trialParameters": [{"name": each, "reference": each} for each in formatted.placed],
            "trialSpec": job_around(container, options),
        },
    }
    return {
        "apiVersion": EXPERIMENT.api_version,
        "kind": EXPERIMENT.name,
        "metadata": {**name, **labels, "annotations": formatted.annotations()},
        "spec": spec,
    }


def checked_options(given: Mapping[str, Any], known: type = Options) -> dict[str, Any]:
    """Return the options that are not None. Raises BadInput."""
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    for key in given:
        if key not in known.__annotations__:
            raise BadInput(f"there is no option {key}. {choose_from(key, known.__annotations__)}")
    for key in _MAPPINGS:
        if not isinstance(options.get(key, {}), Mapping):
            raise BadInput(f"{key} must be a dict, but is {options[key]!r:.60}.")
    for key in ("name", "service_account"):
        if not isinstance(options.get(key, ""), str):
            raise BadInput(f"{key} must be text, but is {options[key]!r:.60}.")
    for key in ("resumable", "allow_duplicates", "noisy"):
        if options.get(key, False) not in (True, False):
            raise BadInput(f"{key} must be True or False, but is {options[key]!r:.60}.")
    return options


def _artifacts(given: Mapping[str, Any]) -> Object:
    """Refuse an unknown key, which in YAML is only a warning: the files would not be kept."""
    known = [to_camel(name) for name in Artifacts.model_fields]
    for key in given:
        if key not in known:
            raise BadInput(f"artifacts has no key {key}. {choose_from(str(key), known)}")
    return dict(given)


def _needs_a_budget(given: Options) -> bool:
    return "max_trials" not in given and given.get("algorithm") not in ALGORITHMS.names(
        lambda spec: spec.ends_by_itself
    )


def _initial_trials_and_warm_start(options: Mapping[str, Any], formatted: FormattedSpace) -> Object:
    fields: Object = {}
    if points := formatted.initial_trials(options.get("initial_trials", ())):
        fields["initialTrials"] = points
    if sources := WarmStart(options.get("warm_start")).field(options.get("name")):
        fields["warmStart"] = sources
    return fields


def _algorithms(options: Mapping[str, Any]) -> Object:
    def described(name: str, settings: Mapping[str, Any]) -> Object:
        listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
        return {"algorithmName": name, "algorithmSettings": listed}

    seed = {"random_state": options["seed"]} if "seed" in options else {}
    settings = {**options.get("algorithm_settings", {}), **seed}
    fields = {"algorithm": described(options.get("algorithm", "auto"), settings)}
    settings = options.get("early_stopping_settings", {})
    if "early_stopping" in options:
        fields["earlyStopping"] = described(options["early_stopping"], settings)
    elif settings:
        raise BadInput('early_stopping_settings needs early_stopping="asha" or "medianstop".')
    return fields


def _command(trainer: Trainer, space: FormattedSpace, listed: Mapping[str, list[str]]) -> list[str]:
    if callable(trainer):
        words = ["python3", "-c", BOOTSTRAP]
    elif isinstance(trainer, list | tuple) and trainer:
        words = [_as_text(word, "the command") for word in trainer]
    else:
        raise BadInput(
            f"the trainer is {trainer!r:.60}. Give a function without calling it, or a command as "
            'a list, such as ["python", "train.py"].'
        )
    placed = PLACEHOLDER.findall(" ".join(words))
    for name in (
        space.names if callable(trainer) else (n for n in space.keys if n not in space.in_file)
    ):
        if name not in placed:
            flag = "" if is_switch(listed.get(name, ())) else f"--{name}="
            words.append(f"{flag}${{trialParameters.{name}}}")
    passed = () if callable(trainer) else space.constants.keys() - space.in_file
    constants = {name: _as_constant(name, space.constants[name]) for name in passed}
    return [PLACEHOLDER.sub(lambda found: constants.get(found[1], found[0]), w) for w in words]


def _as_constant(name: str, value: Any) -> str:
    if isinstance(value, bool):
        raise BadInput(
            f"{name} would be passed as --{name}={value}, which argparse refuses or takes for "
            "True. Write its flag in the command, or leave it out."
        )
    return _as_text(value, name)


def _command_mode(container: Object, listed: Mapping[str, list[str]]) -> str:
    """Return `auto` where values are whole flags, which it splits or leaves out. Else `exact`."""
    command = container["command"]
    alone = [found[1] for found in map(PLACEHOLDER.fullmatch, command) if found]
    flags = [n for n in alone if is_switch(v := listed.get(n, [])) or any(map(is_options, v))]
    if not flags:
        return "exact"
    # Nothing else may be split or joined along with them.
    clash = sign[1] if (sign := find_shell_syntax(container)) else None
    for word in command:
        for name in set(PLACEHOLDER.findall(word)).difference(flags):
            is_attached = not PLACEHOLDER.fullmatch(word)
            texts = filter(None, listed.get(name, ()))
            clash = next((v for v in texts if words_of(v, is_attached=is_attached) != [v]), clash)
    if clash is not None:
        raise BadInput(
            f"{flags[0]} is a choice of flags, which are split into words, and {clash!r} would be "
            "split along with them. Pass that through env=, or joined to its flag by =."
        )
    return "auto"


def _as_text(value: Any, holder: str) -> str:
    if not isinstance(value, str | os.PathLike | numbers.Real):
        raise BadInput(f"{holder} holds {value!r:.60}. Give text, a path or a number.")
    return escape_dollars(str(value))


def _container(command: list[str], options: Mapping[str, Any]) -> Object:
    own_python = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
    variables = options.get("env", {}).items()
    limits = {name: str(amount) for name, amount in options.get("resources", {}).items()}
    return {
        "name": "trainer",
        "image": options.get("image", own_python),
        "command": command,
        "env": [{"name": name, "value": _as_text(text, "env")} for name, text in variables],
        **({"resources": {"limits": limits}} if limits else {}),
    }


def _prefix(trainer: Trainer) -> str:
    if callable(trainer):
        own = getattr(getattr(trainer, "func", trainer), "__name__", type(trainer).__name__)
    else:
        paths = [PurePath(str(word)) for word in trainer]
        own = next((path for path in paths if path.suffix == ".py"), paths[0]).stem
    return (re.sub(r"[^a-z0-9]+", "-", own.lower())[:30].strip("-") or "tune") + "-"


def _check_signature(function: Callable[..., Any], space: FormattedSpace) -> None:
    names = list(dict.fromkeys(str(keys[0]) for keys in space.keys.values()))
    try:
        # A decorator may supply arguments of its own.
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise BadInput(
            f"the function cannot be called with the space's parameters ({', '.join(names)}): "
            f"{error}. Each arrives as a keyword argument; fix others with functools.partial."
        ) from None
    try:
        signature.bind(**{name: None for name in names if name not in space.conditions})
    except TypeError as error:
        raise BadInput(
            f"the function cannot be called without the parameters that are inactive: {error}. "
            "Give that argument a default, or give When a default=."
        ) from None
