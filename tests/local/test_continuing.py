"""Continuing and pruning on one machine."""

import re
from dataclasses import replace

import pytest

from katib_api.kube.objects import name_of, owner_reference, status_of
from katib_api.models.kinds import TRIAL
from katib_controller.local import node as node_module
from katib_controller.local.folders import copy_once
from tests.controller.test_ranking import ended
from tests.local.conftest import running
from tests.scenarios.early_stopping import MEDIAN
from tests.scenarios.manifests import AT_THE_GATE, X, algorithm, container, experiment, tfjob
from tests.scenarios.schedules import ContinuingScenarios, epochs_trained, hyperband, until_kept
from tests.waiting import eventually

SAVE = 'echo "$1" > "$KATIB_TRIAL_DIR/model"; echo "loss=$1"'


@pytest.fixture
async def world(idle_world, new_controller, settings, node):
    """With a controller that knows, as under `katib run`, that it is on one machine."""
    collector = replace(settings.collector, shared_volumes=frozenset())
    async with running(new_controller(collector=collector, delete_files=node.delete_files)):
        yield idle_world


@pytest.fixture
def artifacts():
    return {"claimName": "has-no-effect-here"}


@pytest.fixture
def folders(tmp_path):
    return lambda trial: tmp_path / "trials" / "default" / trial.name / "files"


class TestContinuing(ContinuingScenarios):
    pass


def test_an_absolute_link_in_a_parents_folder_leads_to_the_childs_copy(tmp_path):
    (parent := tmp_path / "parent" / "links").mkdir(parents=True)
    (parent / "best").symlink_to(tmp_path / "parent" / "model")
    (parent / "data").symlink_to(tmp_path / "data")

    copy_once(tmp_path / "parent", tmp_path / "child")

    assert (tmp_path / "child/links/best").resolve() == tmp_path / "child/model"
    assert (tmp_path / "child/links/data").resolve() == tmp_path / "data"


async def test_without_a_store_a_cluster_promotes_from_scratch_and_says_so(
    idle_world, new_controller
):
    async with running(new_controller()):
        search = await idle_world.run(hyperband(2, 2))

    assert epochs_trained(await idle_world.trials()) == 8
    assert "each promotion trains from scratch" in status_of(search)["warnings"][0]


async def test_a_promotion_is_not_judged_by_the_first_steps_of_others(world):
    # Its first report is that of the third epoch, far worse than anybody's first.
    obj = hyperband(4, 2, earlyStopping=algorithm("asha", min_trials_required=1, min_resource=1))
    obj["spec"] |= {"parallelTrialCount": 1, "maxTrialCount": 4}
    obj["spec"]["parameters"][1]["feasibleSpace"] = {"min": "2", "max": "4"}
    job = obj["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]
    # Long enough for the controller to look at it several times.
    job["containers"][0]["command"][2] += '[ "$start" = 0 ] || sleep 2'

    await world.run(obj)

    continued = [
        t for t in await world.trials() if "objectiveValue" in t.object["spec"].get("parent", {})
    ]
    assert [trial.state for trial in continued] == ["Succeeded"]


async def test_a_stopped_trial_is_pruned_only_once_it_has_saved(world, folders):
    saves = f'{AT_THE_GATE}; mkdir -p "$KATIB_TRIAL_DIR"; {SAVE}; touch /gate/saved; exit'
    script = f"trap '{saves}' TERM; {SAVE}; {SAVE}; [ $1 = 1 ] || {{ sleep 3600 & wait; }}"
    job = tfjob(Worker=world.gated(container(script, X)))
    await world.run(experiment(job, "19", earlyStopping=MEDIAN, artifacts={"keepBest": 1}))
    stopped = next(trial for trial in await world.trials() if trial.state == "EarlyStopped")

    await world.until("Trial", stopped.name, lambda trial: "files" in status_of(trial))
    world.open_gate()

    await eventually((world.shared_folder / "saved").exists)
    await until_kept(world, 1)
    assert not folders(stopped).exists()


async def test_a_failed_deletion_says_why_and_holds_nothing_up(world, folders, monkeypatch):
    def refuse(state, trial):
        raise PermissionError(13, "Permission denied", "model")

    monkeypatch.setattr(node_module, "delete_files", refuse)

    await world.run(experiment(SAVE, "123", artifacts={"keepBest": 1}, parallelTrialCount=1))

    async def said():
        return [e["message"] for e in await world.list("Event") if e["reason"] == "PruningFailed"]

    assert re.search(r"search-\w+: .*Permission denied: 'model'", (await eventually(said))[0])
    assert not any("pruneTime" in status_of(trial.object) for trial in await world.trials())


@pytest.mark.parametrize(("kind", "pruned"), [("validation", ["t2"]), ("training", [])])
async def test_a_value_that_is_about_to_be_dropped_prunes_no_other(
    idle_world, new_controller, node, kind, pruned
):
    owner = await idle_world.create(experiment(SAVE, "12", artifacts={"keepBest": 1}))
    for obj, series in ((ended(1, 0.01), kind), (ended(2, 0.6), "validation")):
        metadata = {"name": name_of(obj), "ownerReferences": [owner_reference(owner)]}
        head = {"apiVersion": TRIAL.api_version, "kind": TRIAL.name, "metadata": metadata}
        obj["status"]["series"] = [{"metric": "loss", "name": "loss", "kind": series}]
        made = await idle_world.create(obj | head)
        await idle_world.cluster.update_status(TRIAL, made | {"status": obj["status"]})

    await new_controller(delete_files=node.delete_files).pruning.finish(owner)

    assert [t.name for t in await idle_world.trials() if "files" in status_of(t.object)] == pruned
