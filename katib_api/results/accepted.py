"""The record of an Experiment's last accepted version, with which an edit is compared.

The API server stores some edits that the controller refuses, so the stored version will not do.
"""

import json

from katib_api.kube.interface import Cluster, Key
from katib_api.kube.objects import annotations_of, status_of
from katib_api.models import tuned_function
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import SUGGESTION, Object


def record_of(experiment: Object) -> str:
    """Return the parts of an Experiment that edits are compared by, as JSON."""
    notes = annotations_of(experiment)
    record = {
        "annotations": {key: notes[key] for key in tuned_function.ANNOTATIONS if key in notes},
        "spec": experiment.get("spec"),
    }
    return json.dumps(record, sort_keys=True, separators=(",", ":"))


def accepted_version(experiment: Object, record: str | None) -> Object:
    """Return the Experiment as its record has it, or as it is if there is none."""
    if not record:
        return experiment
    recorded, notes = json.loads(record), annotations_of(experiment)
    others = {key: notes[key] for key in notes if key not in tuned_function.ANNOTATIONS}
    metadata = {**experiment["metadata"], "annotations": others | recorded["annotations"]}
    return {**experiment, "metadata": metadata, "spec": recorded["spec"]}


async def last_accepted(cluster: Cluster, stored: Object) -> Object:
    """Return a stored object without the edit that the controller has refused, if any."""
    if "refusedEdit" not in status_of(stored):
        return stored
    suggestion = await cluster.get(SUGGESTION, Key.of(stored))
    return accepted_version(stored, value_at(suggestion, "spec", "acceptedExperiment"))
