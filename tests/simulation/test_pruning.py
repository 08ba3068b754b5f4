"""keepBest under the faults of the random runs, and those of its own pods."""

from collections import Counter

from tests.simulation.objects import ending, name, status, uid
from tests.simulation.run import Simulation
from tests.simulation.scenario import draw

SAFE = "only files that nobody needs are deleted"
# After these, a trial that was rightly pruned may become the best.
DELETIONS = ("Trial is deleted", "Experiment is deleted and made again")


def pruning(seed):
    scenario = draw(seed, plain=True)
    scenario.experiments[1:] = []
    scenario.events = [event for event in scenario.events if event[1] not in DELETIONS]
    scenario.rates |= {"store refuses": 0.2, "deleting pod never starts": 0.2}
    spec = scenario.experiments[0]["spec"]
    spec["artifacts"] = {"claimName": "models", "keepBest": 1}
    if spec["algorithm"]["algorithmName"] == "hyperband":
        spec["maxTrialCount"], spec["trialTemplate"]["resumable"] = 6, True
        spec["objective"]["metricStrategies"][0]["value"] = "latest"
        spec.pop("earlyStopping", None)
    simulation = Simulation(scenario)

    def on_delete(path):
        trials = simulation.server.all("Trial")
        (trial,) = (t for t in trials if t["spec"]["artifacts"]["path"] == path)
        faults = {
            "is not marked": state_of(trial) != "Pruned",
            "still trains": any(not s.end_reason for s in simulation.kubelet.starts[uid(trial)]),
            "is continued": any(
                t["spec"]["artifacts"].get("parentPath") == path and not ending(t) for t in trials
            ),
        }
        for fault in filter(faults.get, faults):
            simulation.fail(SAFE, f"{name(trial)} {fault}")

    simulation.kubelet.store.on_delete = on_delete
    return simulation.run()


def state_of(trial):
    return status(trial).get("files", {}).get("state")


def test_no_fault_loses_a_needed_folder_or_leaves_a_pruned_one():
    seen = Counter()
    for seed in range(60):
        simulation = pruning(seed)

        assert not simulation.violation, (seed, simulation.violation)
        (experiment,), trials = map(simulation.server.all, ("Experiment", "Trial"))
        gone = {path.rpartition("/")[2] for path in simulation.kubelet.store.deleted}
        assert gone == {name(t) for t in trials if state_of(t) == "Pruned"}, seed
        assert gone == {name(t) for t in trials if "pruneTime" in status(t)}, seed
        assert status(experiment).get("currentOptimalTrial", {}).get("bestTrialName") not in gone
        parents = [t["spec"]["parent"] for t in trials if "parent" in t["spec"]]
        assert not any("Pruned" in parent.get("skipped", "") for parent in parents), seed
        if not experiment["spec"]["trialTemplate"].get("resumable"):
            # A pod on a lost node may still write, so its trial keeps its files.
            lost = [p for p in simulation.server.all("Pod") if "deletionTimestamp" in p["metadata"]]
            assert min(len(trials), 1) <= len(trials) - len(gone) <= 1 + len(lost), seed
        said = [e["message"] for e in simulation.server.all("Event") if "Pruning" in e["reason"]]
        seen += Counter(gone=len(gone), parents=len(parents), said="AccessDenied" in str(said))
        seen += simulation.injector.fired

    wanted = ("gone", "parents", "said", "deleting pod never starts", "controller is killed")
    assert all(seen[what] for what in wanted), seen
