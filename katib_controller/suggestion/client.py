"""Calls the suggestion service, sending only the part of the history that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import grpc

from katib_api.algorithms.parents import with_trial_dir
from katib_api.models.experiment import Experiment
from katib_api.models.suggestion import TrialAssignment
from katib_api.prior_trials.selection import PriorTrials
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_api.rpc.search_pb2 import SuggestReply, SuggestRequest
from katib_api.rpc.search_pb2_grpc import SearchStub
from katib_controller.curves.curve import TrialCurve, changed_curves
from katib_controller.suggestion import wire
from katib_controller.suggestion.calls import (
    TIMEOUT_SECONDS,
    Proposal,
    SearchUnavailable,
    search_error,
)


@dataclass(frozen=True)
class _Sent:
    revision: str
    # A trial's assignments never change, and the index tells when its state or result has.
    index_revision: int
    records: set[str]
    priors: Sequence[PriorTrials]
    curves: Mapping[str, TrialCurve]


_NOTHING = _Sent("", 0, set(), [], {})


class SearchClient:
    def __init__(self, channel: grpc.aio.Channel, address: str) -> None:
        self._stub = SearchStub(channel)
        self._service = f"The suggestion service at {address}"
        self._sent: dict[str, _Sent] = {}

    async def suggest(
        self,
        experiment: Experiment,
        trials: TrialIndex,
        records: Sequence[TrialAssignment],
        count: int,
        priors: Sequence[PriorTrials],
        curves: Mapping[str, TrialCurve],
        elapsed: timedelta,
    ) -> Proposal:
        uid = experiment.metadata.uid or ""
        records = [record for record in records if record.name not in trials]
        recorded, index_revision = {record.name for record in records}, trials.revision
        sent = self._sent.pop(uid, _NOTHING)
        changed: Sequence[TrialState] | None = trials.changed_since(sent.index_revision)
        is_record_lost = not all(name in trials for name in sent.records - recorded)
        if changed is None or is_record_lost or priors != sent.priors:
            sent, changed = _NOTHING, trials.in_order
        objective = experiment.spec.objective.objective_metric_name
        resumable = experiment.spec.trial_template.resumable
        algorithm = with_trial_dir(experiment.spec.algorithm, resumable=resumable)
        request = SuggestRequest(
            namespace=experiment.metadata.namespace or "",
            uid=uid,
            experiment=wire.experiment_message(experiment, algorithm.settings),
            count=count,
            allow_duplicates=experiment.spec.allow_duplicates,
            base_revision=sent.revision,
            trials=[
                *(wire.trial_message(trial, objective) for trial in changed),
                *(
                    wire.recorded_trial_message(r, trials.defaults)
                    for r in records
                    if r.name not in sent.records
                ),
            ],
            curves=changed_curves(sent.curves, curves),
            elapsed_seconds=elapsed.total_seconds(),
        )
        wire.add_extensions(request, experiment.spec)
        for prior in () if sent.revision else priors:
            messages = map(wire.prior_trial_message, prior.trials)
            request.borrowed.add(experiment=prior.source, trials=messages)
        try:
            reply: SuggestReply = await self._stub.Suggest(request, timeout=TIMEOUT_SECONDS)
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.FAILED_PRECONDITION and sent.revision:
                return await self.suggest(
                    experiment, trials, records, count, priors, curves, elapsed
                )
            raise search_error(error, self._service) from error
        if not (reply.points or reply.exhausted or reply.awaiting):
            raise SearchUnavailable(f"{self._service} gave no values.")
        self._sent[uid] = _Sent(reply.revision, index_revision, recorded, priors, curves)
        return wire.read_proposal(reply)

    def forget(self, experiment_uid: str) -> None:
        self._sent.pop(experiment_uid, None)
