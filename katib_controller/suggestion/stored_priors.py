"""Keeps each source's prior trials in a ControllerRevision that the Experiment owns.

That is Kubernetes' kind for a controller's snapshots. It goes with the Experiment, stays in its
namespace, and is watched by nobody, so the trials add nothing to a status write or to a cache.
Unlike a ConfigMap, it takes no right of the controller over objects that users keep. Its data
cannot change, so a newer copy is created before the older is deleted.
"""

import hashlib
import json
from dataclasses import dataclass

from katib_api.kube.interface import Cluster, Selector
from katib_api.kube.objects import name_of, owner_reference, owner_uid, uid_of
from katib_api.models import labels
from katib_api.models.kinds import CONTROLLER_REVISION, Object
from katib_api.models.names import child_name
from katib_api.models.problems import Problem
from katib_api.prior_trials.selection import EarlierTrial, PriorTrials

_COMPONENT = "prior-trials"


@dataclass(frozen=True)
class Snapshot:
    """What was read from one source."""

    prior: PriorTrials
    # Changes when the source has other trials to give. None while an Experiment has not ended.
    version: str | None = None
    # A digest of the parameters and the objective that the trials were selected for.
    selected_for: str = ""


async def load(cluster: Cluster, experiment: Object) -> dict[str, Snapshot]:
    """Return an Experiment's latest snapshot of each source, by the source's name."""
    stored = sorted(await _revisions(cluster, experiment), key=lambda each: each["revision"])
    return {each["data"]["source"]: _snapshot(each["data"]) for each in stored}


async def save(cluster: Cluster, experiment: Object, snapshot: Snapshot) -> None:
    """Store a snapshot in place of any other of its source."""
    data = _data(snapshot)
    stored = await _revisions(cluster, experiment)
    older = [each for each in stored if each["data"]["source"] == snapshot.prior.source]
    revision = 1 + max((each["revision"] for each in older), default=0)
    digest = hashlib.sha256(json.dumps([uid_of(experiment), revision, data]).encode()).hexdigest()
    metadata = {
        "name": child_name(name_of(experiment), f"priors-{digest[:10]}"),
        "namespace": experiment["metadata"]["namespace"],
        "labels": _labels(experiment),
        "ownerReferences": [owner_reference(experiment)],
    }
    kind = {"apiVersion": CONTROLLER_REVISION.api_version, "kind": CONTROLLER_REVISION.name}
    new = {**kind, "metadata": metadata, "revision": revision, "data": data}
    await cluster.create(CONTROLLER_REVISION, new)
    for each in older:
        await cluster.delete(CONTROLLER_REVISION, each)


async def _revisions(cluster: Cluster, experiment: Object) -> list[Object]:
    selector = Selector(experiment["metadata"]["namespace"], _labels(experiment))
    listed = (await cluster.list(CONTROLLER_REVISION, selector)).items
    return [each for each in listed if owner_uid(each) == uid_of(experiment)]


def _labels(experiment: Object) -> dict[str, str]:
    return {labels.EXPERIMENT: name_of(experiment), labels.COMPONENT: _COMPONENT}


def _data(snapshot: Snapshot) -> Object:
    prior = snapshot.prior
    return {
        "source": prior.source,
        "version": snapshot.version,
        "selectedFor": snapshot.selected_for,
        "warnings": [[problem.message, problem.fix] for problem in prior.warnings],
        "trials": [[trial.assignments, trial.values] for trial in prior.trials],
    }


def _snapshot(data: Object) -> Snapshot:
    trials = [
        # The API server may write 1.0 as 1.
        EarlierTrial(assignments, {name: float(value) for name, value in values.items()})
        for assignments, values in data["trials"]
    ]
    warnings = [Problem((), message, fix) for message, fix in data["warnings"]]
    prior = PriorTrials(data["source"], trials, warnings)
    return Snapshot(prior, data.get("version"), data["selectedFor"])
