"""Converts objects of old API versions to the current one. Start at `convert`.

    _experiment                   v1alpha3 Experiments, with _raw_template and _go_template
    _training, _tfjob_v1alpha1    old training jobs
    wandb/                        sweep files of Weights & Biases, for `katib convert` alone
    _record                       what a conversion moved, and its problems

The API server returns an old object under the new version with its old fields, so age is told by
shape wherever that is possible.
"""

from copy import deepcopy

from katib_api.conversion._experiment import upgrade_experiment, upgrade_trial
from katib_api.conversion._record import Converted, Record
from katib_api.conversion._training import upgrade_job
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object

__all__ = ["Converted", "convert"]


def convert(raw: Object) -> Converted:
    """Return a copy in the current form. What is current, unknown or malformed stays as it is."""
    content, record = deepcopy(raw), Record()
    if content.get("kind") == EXPERIMENT.name:
        upgrade_experiment(content, record)
    elif content.get("kind") == TRIAL.name:
        upgrade_trial(content, record)
    else:
        upgrade_job(content, record)
    return record.result(content)
