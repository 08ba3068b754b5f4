"""The simulation can fail: each of these bugs, put into the product, breaks the right invariant."""

import re
from dataclasses import replace

import pytest

from katib_api.metrics.scoring import _selection
from katib_api.results import curves, limits, pareto, totals
from katib_api.results.points import PointIndex
from katib_api.results.ranking import Ranking
from katib_api.results.trial_index import TrialIndex
from katib_controller.config import experiment_specs
from katib_controller.early_stopping import rules
from katib_controller.experiment import decision as experiment_decision
from katib_controller.experiment import reopening
from katib_controller.suggestion import edited_search, stored_priors
from katib_controller.trial import decision, delivery, job
from katib_suggestion._early_stopping import service
from katib_suggestion._space import Space
from tests.simulation import invariants, pausing, repeats
from tests.simulation.events import REOPENED
from tests.simulation.run import run_seed
from tests.simulation.scenario import draw
from tests.simulation.test_preemption import JOBS, RESUMES, before_the_last_step, simulate

OFTEN_REOPENED = f"{REOPENED}': 0.6"


def score_before_the_closing_record(monkeypatch):
    monkeypatch.setattr(delivery, "_undelivered", lambda pod, last: None)


def rerun_without_waiting_for_the_old_pods(monkeypatch):
    start = decision._start

    def hasty_start(facts, trial, workload, now):
        return start(facts, trial, replace(workload, pods=[]), now)

    monkeypatch.setattr(decision, "_start", hasty_start)


def count_only_running_trials_against_the_parallel_budget(monkeypatch):
    monkeypatch.setattr(TrialIndex, "active", property(lambda self: self.with_any_state("Running")))


def take_the_lowest_for_the_best_whatever_the_objective(monkeypatch):
    best = TrialIndex.best
    monkeypatch.setattr(TrialIndex, "best", lambda self, lowest: best(self, lowest=True))


def rank_stopped_trials_with_full_ones(monkeypatch):
    tier = Ranking.tier
    monkeypatch.setattr(Ranking, "tier", lambda *given, is_stopped: tier(*given, is_stopped=False))


def rank_lower_rungs_with_the_top_one(monkeypatch):
    monkeypatch.setattr(Ranking, "_missing_share", lambda self, assignments: 0.0)


def let_a_partial_result_reach_the_goal(monkeypatch):
    goal = limits.goal

    def by_any_result(spec, status):
        best = status.current_optimal_trial
        full = best and best.model_copy(update={"partial": None})
        return goal(spec, status.model_copy(update={"current_optimal_trial": full}))

    monkeypatch.setattr(limits, "goal", by_any_result)


def make_cut_offs_of_the_best_values_whatever_the_strategy(monkeypatch):
    monkeypatch.setattr(service, "strategy_for_losses", lambda strategy, maximize: "min")


def hold_the_latest_value_against_an_earlier_step(monkeypatch):
    monkeypatch.setattr(rules, "was_behind", lambda rules, curve, objective: True)


def drop_the_values_from_before_a_disruption(monkeypatch):
    monkeypatch.setattr(_selection, "_was_disrupted", lambda attempt, newest_run: False)


def keep_the_values_from_before_a_crash(monkeypatch):
    monkeypatch.setattr(_selection, "_was_disrupted", lambda attempt, newest_run: True)


def let_a_jobs_time_to_live_run_from_its_end(monkeypatch):
    monkeypatch.setattr(job, "disable_cleanup", lambda obj: None)


def reopen_whatever_the_resume_policy(monkeypatch):
    reopen = reopening.reopen

    def willingly(spec, *arguments):
        reopen(spec.model_copy(update={"resume_policy": "LongRunning"}), *arguments)

    monkeypatch.setattr(reopening, "reopen", willingly)


def hold_the_old_failures_against_a_resumed_experiment(monkeypatch):
    monkeypatch.setattr(totals.Totals, "is_since_resume", lambda self, trial: True)


def take_a_widened_space_for_exhausted(monkeypatch):
    monkeypatch.setattr(experiment_specs, "search_digest", lambda spec: "the same")


def withdraw_every_waiting_trial_after_an_edit(monkeypatch):
    monkeypatch.setattr(edited_search, "is_in_space", lambda spec, values: False)


def search_an_inactive_parameter(monkeypatch):
    monkeypatch.setattr(Space, "is_active", lambda self, axis, earlier: True)


def keep_dominated_trials_on_the_front(monkeypatch):
    monkeypatch.setattr(
        TrialIndex, "front", lambda self, most: sorted(self.contenders(), key=_costs)
    )


def _costs(trial):
    return trial.evaluation.costs


def let_a_trial_outside_the_constraints_win(monkeypatch):
    monkeypatch.setattr(pareto, "excess", lambda constraint, value: 0.0)


def keep_prior_trials_only_in_memory(monkeypatch):
    async def forget(cluster, experiment, snapshot):
        pass

    monkeypatch.setattr(stored_priors, "save", forget)


def count_the_steps_that_are_done_again(monkeypatch):
    monkeypatch.setattr(curves, "_overlap", lambda earlier, later: 0)


def stop_the_paused_trials_when_the_budget_is_spent(monkeypatch):
    def ending(spec, status, totals, *_):
        is_spent = len(totals.trials) >= spec.max_trial_count and not totals.trials.active
        return (
            ("Succeeded", None)
            if is_spent and totals.unfinished
            else usual(spec, status, totals, *_)
        )

    usual = experiment_decision._ending
    monkeypatch.setattr(experiment_decision, "_ending", ending)


def show_the_luckiest_result_as_the_estimate(monkeypatch):
    monkeypatch.setattr(PointIndex, "results_like", lambda self, trial: [trial])


def give_every_trial_the_same_seed(monkeypatch):
    monkeypatch.setattr(job, "seed_of", lambda metadata: 0)


@pytest.mark.parametrize(
    ("plant", "hint", "invariant"),
    [
        (score_before_the_closing_record, "slow sidecar", invariants.VALUE),
        (rerun_without_waiting_for_the_old_pods, "job is deleted", invariants.ONCE),
        (count_only_running_trials_against_the_parallel_budget, None, invariants.BUDGET),
        (take_the_lowest_for_the_best_whatever_the_objective, None, invariants.BEST),
        (keep_the_values_from_before_a_crash, "crashes_once", invariants.VALUE),
        (rank_stopped_trials_with_full_ones, "earlyStopping", invariants.FULL_FIRST),
        (rank_lower_rungs_with_the_top_one, "hyperband", invariants.FULL_FIRST),
        (let_a_partial_result_reach_the_goal, "goal", invariants.TRUE_STATE),
        (make_cut_offs_of_the_best_values_whatever_the_strategy, "asha", invariants.BEHIND),
        (hold_the_latest_value_against_an_earlier_step, "asha", invariants.BEHIND),
        (let_a_jobs_time_to_live_run_from_its_end, None, invariants.STORED),
        (
            reopen_whatever_the_resume_policy,
            f"'resumePolicy': 'Never'.*{OFTEN_REOPENED}",
            invariants.REOPENS,
        ),
        (
            hold_the_old_failures_against_a_resumed_experiment,
            f"Consecutive.*(fails|nothing|diverges).*{OFTEN_REOPENED}",
            invariants.REOPENS,
        ),
        (take_a_widened_space_for_exhausted, f"'max': '2'.*{OFTEN_REOPENED}", invariants.REOPENS),
        (
            withdraw_every_waiting_trial_after_an_edit,
            "no room.*(widened|is added)",
            invariants.KEPT,
        ),
        (search_an_inactive_parameter, "'when'", invariants.IN_SPACE),
        (keep_dominated_trials_on_the_front, "additionalObjectives", invariants.FRONT),
        (let_a_trial_outside_the_constraints_win, "constraints", invariants.BEST),
        (keep_prior_trials_only_in_memory, "imports.*source is deleted", invariants.BORROWED),
        (count_the_steps_that_are_done_again, "pausable", pausing.STEPS_ONCE),
        (stop_the_paused_trials_when_the_budget_is_spent, "pausable", pausing.JUDGED),
        (show_the_luckiest_result_as_the_estimate, "noisy", repeats.ESTIMATE),
        (give_every_trial_the_same_seed, None, repeats.OWN_SEED),
    ],
)
def test_bug_is_caught_by_a_seed_that_passes_without_it(monkeypatch, plant, hint, invariant):
    """`hint` matches the scenario of a seed that has a chance, and spares the others' time."""
    # More than the usual seeds, as any change of timing changes which ones catch it.
    promising = (seed for seed in range(2000) if hint is None or re.search(hint, repr(draw(seed))))

    with monkeypatch.context() as patch:
        plant(patch)
        results = (result for result in map(run_seed, promising) if result.violation)
        caught = next((result for result in results if result.violation[0] == invariant), None)

    assert caught
    assert run_seed(caught.seed).violation is None


def test_dropping_the_values_from_before_a_disruption_is_caught(monkeypatch):
    """It is staged, as few seeds evict a trainer just after its best value."""
    drop_the_values_from_before_a_disruption(monkeypatch)

    simulation = simulate(JOBS["Job"](RESUMES), before_the_last_step("evict"))

    assert simulation.violation[0] == invariants.VALUE
