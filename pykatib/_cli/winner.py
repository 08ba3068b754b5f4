"""The best trial in the forms that a full training run takes: values, flags, variables or a job."""

import json
import math
from collections.abc import Mapping
from typing import Any

from katib_api.conversion import convert
from katib_api.files.yaml_writer import dump_documents
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of
from katib_api.models.experiment import OptimalTrial
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import TRIAL, Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.names import child_name
from katib_api.models.problems import quote
from katib_api.models.trial import Trial
from katib_api.models.tuning import Algorithm
from katib_api.results.shell_forms import NameClash, as_flags, as_variables
from katib_api.validation.metadata import is_dns_label
from pykatib._cli.terminal import print_data, warn
from pykatib._client.client import Source
from pykatib._errors import BadInput
from pykatib._standalone_job import standalone_job
from pykatib._values import typed, value_kinds


async def print_winner(
    source: Source, experiment: Object, best: OptimalTrial, form: str, job_name: str | None
) -> None:
    values = {assignment.name: assignment.value for assignment in best.parameter_assignments}
    experiment = convert(experiment).content or experiment
    if form == "manifest":
        content = await _manifest(source, experiment, best.best_trial_name, job_name)
    elif form == "values":
        content = as_json(typed(values, value_kinds(experiment)))
    else:
        content = _for_a_shell(experiment, values, form)
    print_data(content)


def as_json(values: Mapping[str, Any]) -> str:
    return json.dumps(_finite(values), indent=2, default=repr) + "\n"


def _for_a_shell(experiment: Object, values: Mapping[str, str], form: str) -> str:
    if form == "flags":
        return as_flags(experiment, values) + "\n"
    try:
        return as_variables(experiment, values)
    except NameClash as clash:
        raise BadInput(f"{clash} Use -o values or -o flags.") from None


async def _manifest(source: Source, experiment: Object, best: str, name: str | None) -> str:
    name = child_name(name_of(experiment), "best") if name is None else name
    if not (is_dns_label(name) and name[0].isalpha()):
        raise BadInput(
            f"--job-name {quote(name)}: use at most 63 lower-case letters, digits and dashes, "
            "and start with a letter."
        )
    algorithm = parse_lenient(Algorithm, value_at(experiment, "spec", "algorithm"))
    if algorithm and algorithm.checkpoint_folder:
        raise BadInput(
            f"{best} went on from the checkpoints of other trials, which had other values, so its "
            "job alone would not give its result. Take its checkpoint, or use -o flags."
        )
    namespace = experiment["metadata"]["namespace"]
    stored = await source.cluster.get(TRIAL, Key(namespace, best))
    if stored is None:
        raise BadInput(f"the Trial {best} has been deleted, and its job with it. Use -o flags.")
    trial = Trial.model_validate(stored)
    if trial.spec.metrics_collector.collector.kind == "Push":
        warn("this trainer pushes its metrics, and no trial will be there to take them.")
    # On one machine, `default` only stands for "none was named".
    is_unnamed = source.state_folder and namespace == "default"
    return dump_documents([standalone_job(trial, name, None if is_unnamed else namespace)])


def _finite(value: Any) -> Any:
    """JSON has no infinity, so that goes as text."""
    if isinstance(value, Mapping):
        return {str(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
