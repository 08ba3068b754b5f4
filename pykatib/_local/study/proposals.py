"""Chooses a Study's next values: its initial trials first, and then the algorithm's."""

from collections.abc import Sequence
from datetime import timedelta

from katib_api.algorithms.search import ALGORITHMS
from katib_api.models.experiment import Experiment
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.prior_trials.selection import PriorTrials
from katib_api.results.trial_index import TrialIndex
from katib_api.rpc.search_pb2 import SuggestRequest
from katib_controller.curves.curve import TrialCurve, changed_curves
from katib_controller.suggestion import wire
from katib_controller.suggestion.calls import Proposal
from katib_controller.suggestion.edited_search import due_initial_trials, last_number
from katib_controller.suggestion.reconciler import trial_name
from katib_suggestion.in_process import FitFailed, InProcessSearch
from pykatib._errors import Error
from pykatib._local.study.curves import Curves


class Proposals:
    def __init__(
        self, experiment: Experiment, priors: Sequence[PriorTrials], curves: Curves
    ) -> None:
        self._experiment = experiment
        algorithm = ALGORITHMS.find(experiment.spec.algorithm.algorithm_name)
        self._curves = curves if algorithm and algorithm.reads_curves else None
        self._sent_curves: dict[str, TrialCurve] = {}
        request = SuggestRequest(
            uid=experiment.metadata.uid or "",
            experiment=wire.experiment_message(experiment),
            allow_duplicates=experiment.spec.allow_duplicates,
        )
        wire.add_extensions(request, experiment.spec)
        if request.HasField("noisy"):
            request.noisy.may_wait = False  # An ask cannot wait for a tell.
        for prior in priors:
            messages = map(wire.prior_trial_message, prior.trials)
            request.borrowed.add(experiment=prior.source, trials=messages)
        self._search = InProcessSearch(request)
        # The revision of the trial index that the search has seen.
        self._revision = 0

    def next(self, trials: TrialIndex, status: SuggestionStatus, elapsed: timedelta) -> Proposal:
        """Return a proposal of at most one point, which has its trial's name and number."""
        if initial := due_initial_trials(status, self._experiment.spec, trials):
            values = initial[0].parameter_assignments
            proposal = Proposal([TrialAssignment(name="", parameter_assignments=values)])
        else:
            proposal = self._from_algorithm(trials, elapsed)
        for point in proposal.points:
            point.number = last_number(status, trials) + 1
            point.name = trial_name(self._experiment, point.number)
        return proposal

    def _from_algorithm(self, trials: TrialIndex, elapsed: timedelta) -> Proposal:
        changed = trials.changed_since(self._revision)
        objective = self._experiment.spec.objective.objective_metric_name
        curves = self._curves.history(trials).curves if self._curves else {}
        self._search.update(
            [
                wire.trial_message(t, objective)
                for t in (trials.in_order if changed is None else changed)
            ],
            changed_curves(self._sent_curves, curves),
        )
        self._revision, self._sent_curves = trials.revision, curves
        try:
            reply = self._search.suggest(elapsed.total_seconds())
        except FitFailed as error:
            raise Error(f"{error} Nothing is lost, and you may ask again.") from error
        return wire.read_proposal(reply)
