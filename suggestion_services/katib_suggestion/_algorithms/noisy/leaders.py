"""The points that can be repeated, with their results and the trials that they are waiting for."""

from collections import Counter

from katib_api.models.repeats import RESULTS_FOR_GOAL
from katib_api.results.leaderboard import Leaderboard
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._space import Point


class Leaders:
    def __init__(self, history: History) -> None:
        # The controller's ranking, as far as the trials' values can be given out again.
        self.board = Leaderboard[Point, int]()
        self.pending: Counter[Point] = Counter()
        exact = [trial for trial in history.trials.values() if trial.exact]
        for number, trial in enumerate(exact):
            if trial.outcome is Outcome.PENDING:
                self.pending[trial.point] += 1
            elif trial.is_complete or trial.outcome is Outcome.FAILED:
                self.board.add(trial.point, number, trial.loss if _is_result(trial) else None)
        results = list(filter(_is_result, exact))
        # A trial that was stopped early trains in full as a repeat.
        results = [trial for trial in results if trial.is_complete] or results
        points = list(dict.fromkeys(trial.point for trial in results))
        self.points = [point for point in points if not self.often_fails(point)] or points

    def trials(self, point: Point) -> int:
        """Return how many results the point has or is about to have."""
        return self.board.sample(point).count + self.pending[point]

    def unconfirmed(self) -> Point | None:
        """Return the point that would win now, if it would do so on a single result."""
        leader = self.board.leader() if self.board.noise() is not None else None
        return leader if leader in self.points and self.trials(leader) == 1 else None

    def near_goal(self, goal: float) -> Point | None:
        """Return a point that has reached the goal with too few results to be believed.

        It gets one repeat at a time, since the first is likely to show that it was luck.
        """
        samples = {point: self.board.sample(point) for point in self.points}
        reaching = [p for p, s in samples.items() if s.mean <= goal and s.count < RESULTS_FOR_GOAL]
        if any(self.pending[point] for point in reaching):
            return None
        reaching = [point for point in reaching if not self.often_fails(point)]
        return min(reaching, key=lambda p: (-samples[p].count, samples[p].mean), default=None)

    def often_fails(self, point: Point) -> bool:
        return self.board.failures(point) >= max(self.board.sample(point).count, 1)


def _is_result(trial: Trial) -> bool:
    return trial.outcome is Outcome.SCORED and trial.is_feasible
