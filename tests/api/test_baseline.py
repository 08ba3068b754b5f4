"""What the result says of the starting values."""

import pytest

from katib_api.results.baseline import describe_gain

STOPPED = {"partial": "It was stopped early."}


def gain(before, after, baseline=(), best=()):
    record = {"trialName": "first", "state": "Succeeded", "objectiveValue": before}
    status = {
        "baseline": record | dict(baseline),
        "currentOptimalTrial": {"bestTrialName": "best", "objectiveValue": after} | dict(best),
    }
    objective = {"type": "minimize", "objectiveMetricName": "loss"}
    return describe_gain({"spec": {"objective": objective}, "status": status})


@pytest.mark.parametrize(
    ("said", "ending"),
    [
        (gain("0.5", "0.4"), "(first) gave loss = 0.5. The best is 0.1 (20%) lower."),
        (gain("0.8", "0.9"), "0.1 (12.5%) higher."),
        (gain("1", "0.00001"), "(99.9%) lower."),
        (gain("0", "-2"), "The best is 2 lower."),
        (gain("-1", "-3"), "The best is 2 lower."),
        (gain("1", "-1"), "The best is 2 lower."),
        (gain("1", "1.0"), "The best has the same."),
        (gain("1", "1", best={"bestTrialName": "first"}), "has beaten the starting values."),
        (gain(None, "1", {"state": "Running"}), "have no result yet."),
        (gain(None, "1", {"state": "Failed"}), "no number to compare with: that trial is Failed."),
        (gain("2", "1", STOPPED), "That result is partial, so the two cannot be compared."),
        (gain("2", "1", best=STOPPED), "The best is partial, so the two cannot be compared."),
        (gain("1", "2", {"feasible": False}), "the constraints. The best is 1 (100%) higher."),
    ],
)
def test_the_gain_is_told_only_where_there_is_one(said, ending):
    assert said.endswith(ending)
