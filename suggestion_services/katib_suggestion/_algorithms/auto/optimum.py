"""The search for one objective's best value, which alternates between global and local models."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from katib_suggestion._algorithms.auto.acquisition import ExpectedImprovement, Term
from katib_suggestion._algorithms.auto.candidates import Subproblem
from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.gaussian_process import Surrogate
from katib_suggestion._algorithms.auto.regions import (
    RegionModel,
    RegionModels,
    global_model,
    reachable,
)
from katib_suggestion._algorithms.auto.rivals import Rivals
from katib_suggestion._algorithms.auto.schedule import Stage
from katib_suggestion._algorithms.auto.transfer import SourceTasks
from katib_suggestion._algorithms.auto.warping import normalized_gaps

# The trust region's radius for a model with prior trials, as a share of a range.
_REACH = 0.15


class OptimumSearch:
    def __init__(
        self, encoding: Encoding, rows: Array, losses: Array, sources: SourceTasks, failed: Array
    ) -> None:
        """Take the rows and losses of scored trials, in order."""
        self._encoding, self._rows, self._losses = encoding, rows, losses
        self._sources, self._failed = sources, failed
        self._models = RegionModels(encoding, rows, losses)
        self._rivals = Rivals(encoding, rows, losses, failed)

    @property
    def uses_prior_trials(self) -> bool:
        return self._transfer is not None

    @property
    def importances(self) -> Array:
        return self._models.importances

    def subproblems(
        self, number: int, stage: Stage, pending: Array, rng: np.random.Generator
    ) -> Iterator[Subproblem]:
        for model in self._models_for(number, stage, pending, rng):
            yield Subproblem([self._improvement(model, pending)], model.region)

    def _models_for(
        self, number: int, stage: Stage, pending: Array, rng: np.random.Generator
    ) -> Iterator[RegionModel]:
        if model := self._transfer_model(number):
            yield model
        # Other categories get one trial in three, and two once the best has little more to give.
        if stage is not Stage.CLOSING and number % 3 >= 2 - self._rivals.has_leader_settled:
            yield from self._rivals.most_hopeful(pending, self._models.overall)
        yield from self._models.for_trial(number, stage, rng)

    @cached_property
    def _transfer(self) -> Surrogate | None:
        return self._sources.model(0, self._rows, normalized_gaps(self._losses))

    def _transfer_model(self, number: int) -> RegionModel | None:
        """Return the model with prior trials and its region, if this trial is to use it.

        Two trials in four stay near the best one, and one may go anywhere. Once they can, this
        Experiment's own results alone decide the fourth, in case a source misleads.
        """
        ignores_sources = number % 4 == 1 and len(self._rows) > 2 * (self._encoding.depth + 1)
        if ignores_sources or not self._transfer:
            return None
        process, region, _ = global_model(self._transfer, self._encoding)
        return RegionModel(process, region if number % 2 else region.around_best(_REACH))

    def _improvement(self, model: RegionModel, pending: Array) -> Term:
        """Return the term, taking pending trials to give the mean and failed ones no gain."""
        process = model.process
        incumbent = reachable(process, self._encoding)[1].min()
        if len(self._failed):
            mean, deviation, *_ = process.predict(self._failed)
            # A kernel that is kept cannot bend to a result that it finds implausible.
            guesses = np.clip(incumbent + deviation, mean, mean + 3 * deviation)
            process = process.conditioned_on(self._failed, guesses)
        if len(pending):
            expected = process.predict(pending).mean
            process = process.conditioned_on(pending, expected)
            incumbent = expected[model.region.holds(pending)].min(initial=incumbent)
        return ExpectedImprovement(process, incumbent, model.boldness)
