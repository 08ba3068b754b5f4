"""`python -m tests.simulation` runs more of the same."""

import os
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest

from tests.simulation.run import run_seed
from tests.simulation.scenario import FAULTS, draw

# Any change of timing changes which seeds reach a rare milestone, so more run until one has.
LEAST_SEEDS = 240
SEEDS = range(1500)
ENDINGS = {
    ("Experiment", "Succeeded", "ExperimentGoalReached"),
    ("Experiment", "Succeeded", "ExperimentMaxTrialsReached"),
    ("Experiment", "Succeeded", "ExperimentSuggestionEndReached"),
    ("Experiment", "Succeeded", "ExperimentStopped"),
    ("Experiment", "Succeeded", "ExperimentDeadlineReached"),
    ("Experiment", "Failed", "ExperimentStopped"),
    ("Experiment", "Failed", "ExperimentDeadlineReached"),
    ("Experiment", "Failed", "ExperimentFailed"),
    ("Experiment", "Failed", "InvalidSpec"),
    ("Experiment", "Failed", "ExperimentConstraintsNotMet"),
    ("Trial", "Succeeded", "TrialSucceeded"),
    ("Trial", "EarlyStopped", "TrialEarlyStopped"),
    ("Trial", "EarlyStopped", "ExperimentEnded"),
    ("Trial", "EarlyStopped", "ResumeFailed"),
    ("Trial", "Killed", "TrialKilled"),
    ("Trial", "Failed", "TrialFailed"),
    ("Trial", "Failed", "DeadlineExceeded"),
    ("Trial", "Failed", "StartDeadlineExceeded"),
    ("Trial", "Failed", "RetryLimitReached"),
    ("Trial", "MetricsUnavailable", "MetricsUnavailable"),
    ("Trial", "MetricsUnavailable", "Diverged"),
    ("Trial", "MetricsUnavailable", "MetricsLost"),
}
# What else must have happened, for the invariants about it to have been put to the test.
MILESTONES = {
    ("Reopened", "Succeeded", "ExperimentGoalReached"),
    ("Reopened", "Succeeded", "ExperimentMaxTrialsReached"),
    ("Reopened", "Succeeded", "ExperimentSuggestionEndReached"),
    ("Reopened", "Succeeded", "ExperimentDeadlineReached"),
    ("Reopened", "Failed", "ExperimentStopped"),
    ("Reopened", "Failed", "ExperimentFailed"),
    ("Experiment", "stays ended after a change"),
    ("Experiment", "has several trials on its front"),
    ("Experiment", "learns from", "one"),
    ("Experiment", "learns from", "history"),
    ("Suggestion", "is asked for values ahead"),
    ("Experiment", "prefers a mean to a better single result"),
    ("Trial", "is a repeat"),
    ("Trial", "is a repeat that fails"),
    ("Trial", "is withdrawn after an edit"),
    ("Trial", "has an inactive parameter"),
    ("Trial", "is paused with no pod"),
    ("Trial", "goes on after a pause"),
    ("Trial", "goes on unjudged"),
    ("Trial", "does a step again"),
    ("Trial", "is Succeeded after a pause"),
    ("Trial", "is EarlyStopped after a pause"),
}


@pytest.mark.timeout(900)
def test_invariants_hold_under_every_fault_and_up_to_every_ending():
    violations, faults, endings, milestones = {}, Counter(), Counter(), Counter()
    for result in map(run_seed, SEEDS):
        faults += result.faults
        endings += result.endings
        milestones += result.milestones
        if result.violation:
            violations[result.seed] = result.violation
        if result.seed + 1 >= LEAST_SEEDS and (violations or milestones.keys() >= MILESTONES):
            break

    assert not violations, "to see why: python -m tests.simulation --replay SEED"
    assert faults.keys() == set(FAULTS)
    assert endings.keys() == ENDINGS
    assert not MILESTONES - milestones.keys()


def test_seed_replays_exactly_in_another_process_and_after_other_seeds():
    program = (
        "import sys; from tests.simulation import run, trace\n"
        "traces = {seed: run.run_seed(int(seed)).trace for seed in sys.argv[1:]}\n"
        "for seed in sorted(traces): print(*trace.lines(traces[seed]), sep='\\n')"
    )
    # A controller that starts among many objects has the most to choose from.
    crashing = (seed for seed in SEEDS if draw(seed).rates.get("crash after a write", 0) > 0.05)
    seeds = [str(seed) for seed in islice(crashing, 4)]

    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program, *order],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            cwd=Path(__file__).parents[2],
            text=True,
        ).splitlines()
        for hash_seed, order in (("1", seeds), ("2", reversed(seeds)))
    )

    assert sum("a controller starts" in line for line in first) > 2 * len(seeds)
    assert first == second
