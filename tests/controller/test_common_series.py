"""The series that an Experiment's trials are scored on."""

import pytest

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Listing
from katib_api.kube.objects import owner_reference
from katib_api.models.kinds import EXPERIMENT, TRIAL
from katib_api.results.trial_index import TrialIndexes
from katib_controller.trial.common_series import CommonSeries
from tests.controller.builders import stored
from tests.controller.test_experiment import trial

OWNER = stored({"apiVersion": EXPERIMENT.api_version, "kind": EXPERIMENT.name}, "e")


def scored(number, kind, namespace):
    obj = trial(number, "0.5")
    obj["metadata"] |= {"namespace": namespace, "ownerReferences": [owner_reference(OWNER)]}
    obj["status"]["series"] = [{"metric": "loss", "name": f"{kind} loss", "kind": kind}]
    return obj


def cache(kind, *objects):
    filled = Cache(None, kind)
    filled._replace_all(Listing(list(objects), 1))
    return filled


@pytest.mark.parametrize(("namespace", "kind"), [("ns", "validation"), ("another", "training")])
def test_only_a_trial_in_its_owners_namespace_has_a_say(namespace, kind):
    first, second = scored(1, "training", "ns"), scored(2, "validation", namespace)
    common = CommonSeries(cache(EXPERIMENT, OWNER), TrialIndexes(cache(TRIAL, first, second)))

    assert bool(common.of_owner(second)) == (namespace == "ns")
    assert [series.kind for series in common.of_owner(first)] == [kind]
