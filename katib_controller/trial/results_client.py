"""The controller's calls to the DB manager."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

import grpc

from katib_api.kube.interface import LogTail
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.rpc import api_pb2
from katib_api.rpc import results_pb2 as pb
from katib_api.rpc.api_pb2_grpc import DBManagerStub
from katib_api.rpc.results_pb2_grpc import ResultsStub
from katib_api.rpc.tokens import Grant, Signer
from katib_controller.trial.job import run_of
from katib_controller.trial.pods import replica_of
from katib_controller.trial.resumed_curve import ResumedCurve

Reply = TypeVar("Reply")

_TIMEOUT_SECONDS = 5
_REPORT_TIMEOUT_SECONDS = 60
_REFUSALS = (
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNAUTHENTICATED,
)


class ResultsUnavailable(Exception):
    pass


class ResultsClient:
    def __init__(
        self, channel: grpc.aio.Channel, address: str, signer: Signer, namespace: str = ""
    ) -> None:
        """With a `namespace`, its calls are limited to that one."""
        self._signer = signer
        self._credentials = signer.metadata(Grant("all", namespace))
        self._stub = ResultsStub(channel)
        self._katib = DBManagerStub(channel)
        self._address = address

    async def attempts(self, trial_uid: str) -> list[pb.Attempt]:
        request = pb.ListAttemptsRequest(trial_uid=trial_uid)
        return list((await self._call(self._stub.ListAttempts, request)).attempts)

    async def reported(self, trial: Trial) -> Sequence[api_pb2.MetricLog]:
        """Return what has come in through Katib's API, in order of time."""
        request = api_pb2.GetObservationLogRequest(trial_name=trial.metadata.name)
        reader = self._signer.metadata(Grant("read", trial.metadata.namespace or ""))
        with self._translating_errors():
            reply = await self._katib.GetObservationLog(
                request, metadata=reader, timeout=_REPORT_TIMEOUT_SECONDS
            )
        return reply.observation_log.metric_logs

    async def objective_values(self, trial: Trial) -> list[float]:
        """Return the objective's value at each step of training over all runs; NaN for text."""
        return (await self.curve(trial)).values

    async def curve(self, trial: Trial) -> ResumedCurve:
        metric = trial.spec.objective.objective_metric_name
        request = pb.GetPointsRequest(trial_uid=trial.metadata.uid or "", metric=metric)
        with self._translating_errors():
            pages = self._stub.GetPoints(
                request, timeout=_REPORT_TIMEOUT_SECONDS, metadata=self._credentials
            )
            return ResumedCurve.of(trial.status, [page async for page in pages])

    async def reset_reports(self, trial: Trial) -> None:
        """Make reports under the trial's name its own, and drop those so far. Logs are kept."""
        ref = trial_ref(trial)
        # Storing even an empty log makes the trial known, and gives it the reports of its name.
        claim = pb.StoreLogRequest(trial=ref, attempt=pb.AttemptRef(pod_uid=ref.uid))
        await self._call(self._stub.StoreLog, claim)
        if not (trial.status.reruns or await self.reported(trial)):
            return
        request = pb.GetLogsRequest(trial_uid=ref.uid)
        with self._translating_errors():
            logs = [
                pb.StoreLogRequest(
                    trial=ref, attempt=log.attempt, tail=log.tail, truncated=log.truncated
                )
                async for log in self._stub.GetLogs(
                    request, timeout=_REPORT_TIMEOUT_SECONDS, metadata=self._credentials
                )
            ]
        await self.delete(ref)
        for log in (claim, *logs):
            await self._call(self._stub.StoreLog, log)

    async def report(self, batch: pb.ReportRequest) -> None:
        await self._call(self._stub.Report, batch, _REPORT_TIMEOUT_SECONDS)

    async def store_log(self, trial: Trial, pod: Object, tail: LogTail) -> None:
        request = pb.StoreLogRequest(
            trial=trial_ref(trial),
            attempt=attempt_ref(trial, pod, number=1),
            tail=tail.output,
            truncated=tail.truncated,
        )
        await self._call(self._stub.StoreLog, request)

    async def delete(self, ref: pb.TrialRef) -> None:
        """Delete a trial's rows: by its UID, or with none, the unclaimed ones under its name."""
        request = pb.DeleteTrialRequest(trial_uid=ref.uid, unclaimed=None if ref.uid else ref)
        await self._call(self._stub.DeleteTrial, request)

    async def stored_trials(self) -> list[pb.TrialRef]:
        with self._translating_errors():
            pages = self._stub.ListTrials(
                pb.ListTrialsRequest(), timeout=_REPORT_TIMEOUT_SECONDS, metadata=self._credentials
            )
            return [ref async for page in pages for ref in page.trials]

    async def _call(
        self,
        method: Callable[..., Awaitable[Reply]],
        request: object,
        timeout: int = _TIMEOUT_SECONDS,
    ) -> Reply:
        with self._translating_errors():
            return await method(request, timeout=timeout, metadata=self._credentials)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as error:
            if error.code() in _REFUSALS:
                raise ResultsUnavailable(f"The DB manager refuses: {error.details()}") from error
            raise ResultsUnavailable(
                f"The DB manager at {self._address} does not answer ({error.code().name}). "
                "Check its pod and its database."
            ) from error


def trial_ref(trial: Trial) -> pb.TrialRef:
    metadata = trial.metadata
    return pb.TrialRef(
        namespace=metadata.namespace or "", name=metadata.name, uid=metadata.uid or ""
    )


def attempt_ref(trial: Trial, pod: Object, number: int) -> pb.AttemptRef:
    created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    return pb.AttemptRef(
        run=run_of(pod, default=trial.status.reruns),
        pod=name_of(pod),
        pod_uid=uid_of(pod),
        replica=replica_of(pod),
        number=number,
        start_micros=int(created.timestamp() * 1e6),
    )
