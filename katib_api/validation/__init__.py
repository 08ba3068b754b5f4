"""Checks an object, and reports all that is wrong with it at once. Start at `check_object`.

experiment, trial, training, batch   one module for each kind of resource
checked, shape, metadata             the steps that they share
edits, added_placeholders            what may change later
parameters, conditions, objective    parts of an Experiment's spec, with starting_points and noisy
metrics, artifacts                   the metrics collector, and the store of trials' files
placeholders, commands               the trial template, with stored_templates
config_files, config_edits           the trainer's config files, and their edits
credentials                          values that look like a password or a token
trial_job, primary_pods              a job as a trial
pods, pod_fields, variables          pod templates
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from katib_api.jobs.registry import FRAMEWORKS
from katib_api.models import kinds
from katib_api.models.kinds import Object
from katib_api.validation.batch import check_job, check_pod
from katib_api.validation.checked import Checked
from katib_api.validation.experiment import (
    NO_PLUGINS,
    PluginNames,
    assumed_plugins,
    check_experiment,
)
from katib_api.validation.training import check_training_job
from katib_api.validation.trial import check_trial

# By the name of the kind.
CHECKS: dict[str, Callable[[Any], Checked[Any]]] = {
    kinds.EXPERIMENT.name: check_experiment,
    kinds.TRIAL.name: check_trial,
    **{name: partial(check_training_job, framework) for name, framework in FRAMEWORKS.items()},
    kinds.JOB.name: check_job,
    kinds.POD.name: check_pod,
}


def check_object(raw: Object, plugins: PluginNames | None = None) -> Checked[Any]:
    """Check an object of a kind in CHECKS. With no `plugins`, any unknown algorithm is one."""
    if raw["kind"] == kinds.EXPERIMENT.name:
        return check_experiment(raw, plugins or assumed_plugins(raw))
    return CHECKS[raw["kind"]](raw)


__all__ = [
    "CHECKS",
    "NO_PLUGINS",
    "Checked",
    "PluginNames",
    "assumed_plugins",
    "check_experiment",
    "check_job",
    "check_object",
    "check_pod",
    "check_trial",
]
