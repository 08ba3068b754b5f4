"""Chooses the point of each repeat: by a model of all results, since a leader's own may be luck."""

from collections.abc import Iterator
from copy import copy
from itertools import filterfalse
from typing import Any

import numpy as np

from katib_api.models import labels
from katib_api.models.repeats import COMPARING, CONFIRMING
from katib_suggestion._algorithms import auto
from katib_suggestion._algorithms.noisy.leaders import Leaders
from katib_suggestion._algorithms.noisy.model import NoiseModel, by_knowledge_gradient
from katib_suggestion._algorithms.noisy.plan import Plan, purpose_of
from katib_suggestion._batch import Batch, Labels
from katib_suggestion._history import Outcome
from katib_suggestion._space import Point

_MOST_COMPARED = 12
_MOST_PENDING = 100
# With fewer results for each parameter, a predicted optimum is a guess.
_RESULTS_PER_PARAMETER = 2


def choose(batch: Batch[Any], plan: Plan) -> Iterator[tuple[Point, Labels | None]]:
    """Yield each further point that the batch wants, and its labels. There must be a leader."""
    repeats = _Repeats(batch, plan)
    while len(batch.points) < batch.wanted:
        point, purpose = repeats.next_point()
        batch.add(point)
        yield point, {labels.REPEAT: purpose} if purpose else None


class _Repeats:
    def __init__(self, batch: Batch[Any], plan: Plan) -> None:
        self._batch, self._leaders = batch, Leaders(batch.history)
        self._leaders.pending.update(batch.points)
        # The predicted optimum may be repeated before it has a result.
        pending = batch.history.with_outcome(Outcome.PENDING)
        started = (trial.point for trial in pending if purpose_of(trial) == CONFIRMING)
        working = filterfalse(self._leaders.often_fails, started)
        self._points = list(dict.fromkeys([*self._leaders.points, *working]))
        has_choice = len(batch.history.with_outcome(Outcome.SCORED)) > 1 and batch.space.size > 1
        self._model = NoiseModel(batch.space, batch.history) if has_choice else None
        self._confirming, self._tries_optimum = plan.confirming, plan.tries_optimum

    def next_point(self) -> tuple[Point, str | None]:
        """Return the next point and its purpose, which is None if the search chose it."""
        batch, model, leaders = self._batch, self._model, self._leaders
        purpose = COMPARING if batch.next_number < self._confirming else CONFIRMING
        may_search = batch.next_number == self._confirming and not batch.exhausted
        if model is None:
            point = self._points[0]
        elif purpose == COMPARING:
            point = leaders.unconfirmed() or self._most_telling(model)
        elif not (optimum := self._optimum(model)):
            point = leaders.unconfirmed() or self._likeliest_winner(model)
        elif leaders.trials(optimum) and may_search:
            # The optimum has its first result, so the search can have this trial.
            return next(auto.propose(copy(batch))), None
        else:
            point = optimum
        leaders.pending[point] += 1
        return point, purpose

    def _most_telling(self, model: NoiseModel) -> Point:
        process = model.expecting(self._batch.pending(_MOST_PENDING))
        rows = model.encoding.rows(self._points)
        mean, deviation, *_ = process.predict(rows)
        hopeful = np.argsort(mean - deviation, kind="stable")[:_MOST_COMPARED]
        return self._points[int(hopeful[by_knowledge_gradient(process, rows[hopeful])[0]])]

    def _optimum(self, model: NoiseModel) -> Point | None:
        """Return the predicted optimum, for the first trial that confirms."""
        is_first, self._tries_optimum = self._tries_optimum, False
        needed = _RESULTS_PER_PARAMETER * (self._batch.space.most_active + 1)
        if not is_first or len(model.process.rows) < needed:
            return None
        rng = np.random.default_rng(self._batch.rng("optimum").getrandbits(63))
        if (point := model.predicted_optimum(rng)) and point not in self._points:
            self._points.append(point)
        return point

    def _likeliest_winner(self, model: NoiseModel) -> Point:
        """Return the best point by the model, keeping to one that has been repeated if in doubt."""
        mean, deviation, *_ = model.process.predict(model.encoding.rows(self._points))
        counts = np.maximum(list(map(self._leaders.trials, self._points)), 1)
        return self._points[(mean + deviation + model.noise / counts).argmin()]
