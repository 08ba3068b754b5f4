"""The simulation can fail: each of these bugs, put into the product, breaks the right invariant."""

from dataclasses import replace

import pytest

from katib_api.metrics.scoring import _selection
from katib_api.results import totals
from katib_api.results.ranking import Ranking
from katib_api.results.trial_index import TrialIndex
from katib_controller.early_stopping import rules
from katib_controller.trial import decision, delivery, job
from katib_suggestion._early_stopping import service
from tests.simulation import invariants
from tests.simulation.run import run_seed
from tests.simulation.scenario import draw
from tests.simulation.test_seeds import SEEDS


def score_before_the_closing_record(monkeypatch):
    monkeypatch.setattr(delivery, "_undelivered", lambda pod, last: None)


def rerun_without_waiting_for_the_old_pods(monkeypatch):
    start = decision._start

    def hasty_start(facts, trial, workload, now):
        return start(facts, trial, replace(workload, pods=[]), now)

    monkeypatch.setattr(decision, "_start", hasty_start)


def count_only_running_trials_against_the_parallel_budget(monkeypatch):
    count = totals.Totals.__init__

    def miscount(self, *arguments):
        count(self, *arguments)
        self.unfinished = [trial for trial in self.unfinished if trial.state != "Pending"]

    monkeypatch.setattr(totals.Totals, "__init__", miscount)


def take_the_lowest_for_the_best_whatever_the_objective(monkeypatch):
    best = TrialIndex.best
    monkeypatch.setattr(TrialIndex, "best", lambda self, lowest: best(self, lowest=True))


def rank_stopped_trials_with_full_ones(monkeypatch):
    tier = Ranking.tier
    monkeypatch.setattr(Ranking, "tier", lambda *given, is_stopped: tier(*given, is_stopped=False))


def rank_lower_rungs_with_the_top_one(monkeypatch):
    monkeypatch.setattr(Ranking, "_missing_share", lambda self, assignments: 0.0)


def let_a_partial_result_reach_the_goal(monkeypatch):
    class AnyTier:
        def __eq__(self, tier):
            return True

    monkeypatch.setattr(totals, "FULL", AnyTier())


def make_cut_offs_of_the_best_values_whatever_the_strategy(monkeypatch):
    monkeypatch.setattr(service, "_strategy_for_losses", lambda context, maximize: "min")


def hold_the_latest_value_against_an_earlier_step(monkeypatch):
    monkeypatch.setattr(rules, "was_behind", lambda rules, curve, objective: True)


def drop_the_values_from_before_a_disruption(monkeypatch):
    monkeypatch.setattr(_selection, "_was_disrupted", lambda attempt, newest_run: False)


def keep_the_values_from_before_a_crash(monkeypatch):
    monkeypatch.setattr(_selection, "_was_disrupted", lambda attempt, newest_run: True)


def let_a_jobs_time_to_live_run_from_its_end(monkeypatch):
    monkeypatch.setattr(job, "disable_cleanup", lambda obj: None)


@pytest.mark.parametrize(
    ("plant", "hint", "invariant"),
    [
        (score_before_the_closing_record, "slow sidecar", invariants.VALUE),
        (rerun_without_waiting_for_the_old_pods, "job is deleted", invariants.ONCE),
        (count_only_running_trials_against_the_parallel_budget, None, invariants.BUDGET),
        (take_the_lowest_for_the_best_whatever_the_objective, None, invariants.BEST),
        (drop_the_values_from_before_a_disruption, "pod is evicted", invariants.VALUE),
        (keep_the_values_from_before_a_crash, "crashes_once", invariants.VALUE),
        (rank_stopped_trials_with_full_ones, "earlyStopping", invariants.FULL_FIRST),
        (rank_lower_rungs_with_the_top_one, "hyperband", invariants.FULL_FIRST),
        (let_a_partial_result_reach_the_goal, "goal", invariants.TRUE_STATE),
        (make_cut_offs_of_the_best_values_whatever_the_strategy, "asha", invariants.BEHIND),
        (hold_the_latest_value_against_an_earlier_step, "asha", invariants.BEHIND),
        (let_a_jobs_time_to_live_run_from_its_end, None, invariants.STORED),
    ],
)
def test_bug_is_caught_by_a_seed_that_passes_without_it(monkeypatch, plant, hint, invariant):
    """`hint` is in the scenario of a seed that has a chance, and spares the others' time."""
    promising = (seed for seed in SEEDS if hint is None or hint in repr(draw(seed)))

    with monkeypatch.context() as patch:
        plant(patch)
        results = (result for result in map(run_seed, promising) if result.violation)
        caught = next((result for result in results if result.violation[0] == invariant), None)

    assert caught
    assert run_seed(caught.seed).violation is None
