"""An Experiment with its trials: what the command line, the Python API and the UI all read."""

from datetime import UTC, datetime
from functools import cached_property
from itertools import accumulate

from katib_api.models.conditional import Defaults
from katib_api.models.declared import parameters_of
from katib_api.models.kinds import Object
from katib_api.results.best import best_trials
from katib_api.results.columns import columns_of
from katib_api.results.fields import objective_of
from katib_api.results.ranking import Ranking
from katib_api.results.rows import RowIndex
from katib_api.results.schemas import Column, TrialRow
from katib_api.results.states import State, state_of
from katib_api.results.trial_state import TrialState


class ExperimentView:
    """`idle` is the Experiment's state while no process runs it, as can happen on one machine."""

    def __init__(
        self, experiment: Object, trials: RowIndex | None = None, idle: State | None = None
    ) -> None:
        self.experiment = experiment
        self.trials = RowIndex() if trials is None else trials
        self.idle = idle
        self.read_at = datetime.now(UTC)
        self.objective = objective_of(experiment)
        self.trials.rank_by(Ranking.of(experiment))
        self.trials.use_defaults(Defaults.of(parameters_of(experiment)))

    @property
    def state(self) -> State:
        return state_of(self.experiment, self.idle)

    @property
    def rows(self) -> list[TrialRow]:
        """Every trial, in order of creation."""
        return self.trials.rows(is_idle=bool(self.idle))

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.experiment, self.rows)

    @cached_property
    def best_trials(self) -> list[TrialState]:
        """The best trial, or the Pareto front. It includes those whose Trial has been deleted."""
        return best_trials(self.experiment, self.trials)

    @property
    def best_rows(self) -> list[TrialRow]:
        return [*map(self.trials.row, self.best_trials)]

    @property
    def front(self) -> list[str]:
        """The names of the trials on the Pareto front. Empty under one objective."""
        has_front = self.objective.additional_objectives
        return [trial.name for trial in self.best_trials] if has_front else []

    @property
    def best_by_objective(self) -> dict[str, TrialRow]:
        """For each of several objectives, the trial of the front that is best by it."""
        costed = [(row.costs, row) for row in self.best_rows if row.costs]
        return {
            name: min(costed, key=lambda pair: pair[0][axis])[1]
            for axis, name in enumerate(self.objective.directions if costed else ())
        }

    @property
    def best_so_far(self) -> dict[str, float]:
        """By the name of each trial that can be the best, the best value up to and with it."""
        scores = {t.name: t.score for t in self.trials.contenders() if t.score is not None}
        bests = accumulate(scores.values(), min if self.objective.type == "minimize" else max)
        return dict(zip(scores, bests, strict=True))

    @property
    def results(self) -> list[TrialRow]:
        """The trials that have a result, feasible or not: by tier, and in each the best first."""
        sign = 1 if self.objective.type == "minimize" else -1
        scored = (row for row in self.trials.rows() if row.score is not None)
        return self.trials.cached(
            ("results", sign), lambda: sorted(scored, key=lambda r: (r.tier, sign * (r.score or 0)))
        )
