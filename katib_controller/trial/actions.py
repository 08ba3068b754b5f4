"""What a Trial's decision is made from, and the actions that it may ask for.

Some facts cost a request, or come only from trying something. A step reads such a fact with
`Facts.answer`. If it is not there yet, the decision ends in that `Query`, and is made again from
the start with the answer among its facts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

from katib_api.kube.conditions import Cause
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem
from katib_api.models.trial import Trial, TrialStatus
from katib_api.models.tuning import CountedSeries
from katib_api.results.trial_state import TrialState
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.trial.resumed_curve import ResumedCurve
from katib_controller.trial.workloads import Workload

T = TypeVar("T")


class StoredMetrics(NamedTuple):
    attempts: Sequence[Attempt]
    # Why the DB manager could not be asked.
    outage: str | None = None


@dataclass(frozen=True)
class Action:
    pods: Sequence[Object] = ()


class FollowLogs(Action):
    """Read metrics from the logs of those pods that have no sidecar."""


class StopPods(Action):
    """End the pods, and keep them."""


class RequestSave(Action):
    """Tell the pods' sidecars to save the trial's files for the last time."""


class RemovePods(Action):
    """Delete the pods, by force if their node is lost."""


class DeleteJobForRerun(Action):
    """Delete the job of an earlier run, or of a paused trial."""


class DeleteJob(Action):
    """Delete the job of a finished Trial, with an Event."""


class RetainJob(Action):
    """Keep the job of a finished Trial, under its author's own clean-up policy."""


class Query(Action, Generic[T]):
    """An action with an answer of type T."""


class ReadLive(Query[Workload]):
    """Read the job and its pods past the caches. Earlier answers are dropped."""


class ClaimSharedPath(Query[Cause | None]):
    """Claim the collector's path in a shared volume, or say who has it."""


class ReadJob(Query[Object | None]):
    """Read the job of the Trial's name past the cache."""


class ResetReports(Query[Cause | None]):
    """Delete the reports under the Trial's name, or say why that cannot be done yet."""


class CreateJob(Query[Object | Cause]):
    """Create the job, or say what stands in the way."""


class ReadAttempts(Query[StoredMetrics]):
    """Read what the sidecars and the log follower have stored."""


class ReadReports(Query[StoredMetrics]):
    """Read the reports under the Trial's name, except those of these pods' crashed attempts."""


class ReadCurve(Query[ResumedCurve | None]):
    """Read the objective's curve over all runs. None if the DB manager cannot be asked."""


class ReadCommonSeries(Query[Sequence[CountedSeries]]):
    """Look up the series on which the Experiment's trials are scored."""


class ReadLastOutput(Query[Sequence[Object]]):
    """Return the pods with the end of each failed trainer's log as its termination message."""


class ReadStoreLogs(Query[Mapping[str, str]]):
    """Read, by the pod's UID, the last line of the container that uses the artifact store."""


class StoreLogs(Query[bool]):
    """Store the pods' logs, and say whether the DB manager took them."""


class Unanswered(Exception):
    """Ends a decision early. Its arguments are the actions to take, of which a Query is last."""


@dataclass(frozen=True)
class Facts:
    obj: Object
    # The same object, parsed. None if `errors` keep it from being read.
    trial: Trial | None
    errors: Sequence[Problem]
    # Its job and pods, or why they cannot be looked for.
    workload: Workload | Cause
    controller_start: datetime
    # This controller has asked for the job, which may exist whatever the reply was.
    is_create_sent: bool = False
    answers: Mapping[type, Any] = field(default_factory=dict)

    @cached_property
    def is_finished(self) -> bool:
        return TrialState.of(self.obj).is_finished

    def answer(self, query: Query[T], *first: Action) -> T:
        """Return the query's answer, or end the decision with `first` and then the query."""
        if type(query) not in self.answers:
            raise Unanswered(*first, query)
        found: T = self.answers[type(query)]
        return found

    def with_answer(self, query: type, answer: Any) -> Self:
        if query is ReadLive:
            return replace(self, workload=answer, answers={})
        return replace(self, answers={**self.answers, query: answer})


@dataclass(frozen=True)
class Decision:
    # None leaves the stored status as it is.
    status: TrialStatus | None = None
    # In order, and before the status is written.
    actions: Sequence[Action] = ()
    look_again: datetime | None = None

    @property
    def is_final(self) -> bool:
        return not (self.actions and isinstance(self.actions[-1], Query))

    def after(self, *actions: Action) -> Self:
        """Return this decision with `actions` before its own."""
        return replace(self, actions=[*actions, *self.actions])
