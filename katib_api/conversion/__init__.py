"""Rewrite objects of old API versions in today's form.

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
    """Whatever is current, of another kind or malformed is left as it is, and so is `raw`."""
    content, record = deepcopy(raw), Record()
    if content.get("kind") == EXPERIMENT.name:
        upgrade_experiment(content, record)
    elif content.get("kind") == TRIAL.name:
        upgrade_trial(content, record)
    else:
        upgrade_job(content, record)
    return record.result(content)
