"""The sidecar against a proxy that sees each report before the real DB manager does."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc import StatusCode

from katib_api.metrics.scoring import score
from katib_api.rpc.results_pb2_grpc import (
    ResultsServicer,
    ResultsStub,
    add_ResultsServicer_to_server,
)
from tests.waiting import wait_until


class Proxy(ResultsServicer):
    def __init__(self, channel):
        self._behind = ResultsStub(channel)
        self.refusal = lambda batch: None
        self.authorizations = []

    def Report(self, request, context):
        self.authorizations.append(dict(context.invocation_metadata()).get("authorization"))
        if code := self.refusal(request):
            context.abort(code, "the gate says no")
        return self._behind.Report(request)


@pytest.fixture
def proxy(db_manager):
    with grpc.insecure_channel(db_manager.address) as channel, ThreadPoolExecutor() as threads:
        proxy, server = Proxy(channel), grpc.server(threads)
        add_ResultsServicer_to_server(proxy, server)
        proxy.flag = f"--db-manager=127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield proxy
        server.stop(0).wait()


@pytest.mark.parametrize("code", [StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED])
def test_every_call_has_the_token_and_a_denial_is_an_outage(
    pod, db_manager, proxy, start_process, monkeypatch, code
):
    monkeypatch.setenv("KATIB_TRIAL_TOKEN", "abc.def\n")
    proxy.refusal = lambda _: code
    pod.train("loss=0.5\n")
    start_process(proxy.flag)
    wait_until(lambda: len(proxy.authorizations) >= 3 and pod.summary())
    assert pod.summary()[0].series[0].latest == "0.5"

    proxy.refusal = lambda _: None
    db_manager.wait_until_closed()
    assert db_manager.values() == ["0.5"]
    assert set(proxy.authorizations) == {"Bearer abc.def"}
    assert pod.stderr.read_text().count("the gate says no") == 1
    assert "abc.def" not in pod.stderr.read_text()


def test_a_token_that_fits_no_header_is_refused(pod, start_process, monkeypatch):
    monkeypatch.setenv("KATIB_TRIAL_TOKEN", "abc\ndef")
    assert start_process().wait(60) == 2
    assert "KATIB_TRIAL_TOKEN must be one line" in pod.stderr.read_text()


def test_a_sidecar_in_a_thread_takes_no_token_from_the_environment(
    pod, proxy, start_thread, monkeypatch
):
    monkeypatch.setenv("KATIB_TRIAL_TOKEN", "the user's")
    pod.train("loss=0.5\n")
    start_thread(proxy.flag)()
    assert set(proxy.authorizations) == {None}


@pytest.mark.parametrize("code", [StatusCode.INVALID_ARGUMENT, StatusCode.RESOURCE_EXHAUSTED])
@pytest.mark.parametrize(
    ("is_refused", "values", "has_log"),
    [
        (lambda batch: batch.points, [], True),
        (lambda batch: batch.log, ["0.1", "0.9", "0.5"], False),
        (lambda batch: batch.points or batch.log, [], False),
    ],
    ids=["points", "log", "both"],
)
def test_the_closing_record_arrives_without_what_is_refused(
    pod, db_manager, proxy, start_thread, code, is_refused, values, has_log
):
    proxy.refusal = lambda batch: is_refused(batch) and code
    pod.train("loss=0.1\nloss=0.9\nloss=0.5\n")
    start_thread(proxy.flag)()
    scored = score(db_manager.wait_until_closed(), ["loss"], "min")
    [loss] = scored.metrics
    assert (loss.min, loss.max, loss.latest) == ("0.1", "0.9", "0.5")
    assert "the gate says no" in scored.warnings[0]
    assert db_manager.values() == values
    assert any(log.tail for log in db_manager.logs()) == has_log


def test_a_refusal_of_everything_is_not_sent_again_at_once(pod, proxy, start_thread):
    proxy.refusal = lambda _: StatusCode.INVALID_ARGUMENT
    pod.train("loss=0.5\n")
    stop = start_thread(proxy.flag, "--grace-seconds=0.5")
    wait_until(lambda: proxy.authorizations)
    stop()
    assert len(proxy.authorizations) <= 5  # The batch, and each of its smaller versions.
    assert pod.summary()[0].closed
