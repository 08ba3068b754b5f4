"""What each kind of caller reaches, and how much one trial may store."""

from contextlib import ExitStack

import grpc
import pytest

from katib_api.rpc import results_pb2 as pb
from katib_api.rpc.tokens import Grant, Signer
from katib_db_manager import access, limits
from katib_db_manager.access import Authorizer
from katib_db_manager.errors import UnknownCaller
from katib_db_manager.server import serve
from tests.db_manager.conftest import TRIAL, Client, attempt, ref, status_of

SIGNER = Signer(b"key")
NOON = "2024-01-31T12:00:00Z"
NAMESAKE = pb.TrialRef(namespace="rivals", name=TRIAL.name, uid="uid-2")
DENIED, UNKNOWN = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED


class Bearer(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, metadata):
        self._metadata = metadata

    def intercept_unary_unary(self, proceed, details, request):
        return proceed(details._replace(metadata=self._metadata), request)

    intercept_unary_stream = intercept_unary_unary


class SecuredDbManager:
    """A DB manager to which this machine is a pod of the namespace `here`."""

    here = None

    def __init__(self, url, stack):
        server = stack.enter_context(serve(url, authorizer=Authorizer(SIGNER, self._namespace_at)))
        self._channel = stack.enter_context(grpc.insecure_channel(server.address))

    def _namespace_at(self, host, port):
        if self.here is None:
            raise UnknownCaller(f"No pod has the address {host}.")
        return self.here

    def with_token(self, grant, signer=SIGNER):
        return Client(grpc.intercept_channel(self._channel, Bearer(signer.metadata(grant))))

    def pod_in(self, namespace):
        self.here = namespace
        return Client(self._channel)


@pytest.fixture
def secured(url, monkeypatch):
    monkeypatch.setattr(access, "_TRUSTED", ())
    with ExitStack() as stack:
        yield SecuredDbManager(url, stack)


def sidecar_of(trial):
    return Grant("report", trial.namespace, trial.name, trial.uid)


def test_pods_with_no_token_reach_only_their_own_namespace(secured):
    controller = secured.with_token(Grant("all"))
    controller.report("0.5", log=b"secret")

    rival = secured.pod_in("rivals")
    assert (rival.values(), rival.attempts(), rival.logs(), rival.katib_values()) == ([],) * 4
    rival.katib_report((NOON, "loss", "-9"))
    assert rival.katib_values() == ["-9"]
    rival.katib_delete()

    own = secured.pod_in("team")
    assert own.katib_values() == own.values() == ["0.5"]
    assert own.logs() == controller.logs() != []


def test_early_report_goes_only_to_the_trial_of_its_namespace(secured):
    secured.pod_in("rivals").katib_report((NOON, "loss", "-9"))
    secured.pod_in("team").katib_report((NOON, "loss", "-9"), (NOON, "loss", "1"))
    controller = secured.with_token(Grant("all"))

    for trial in (TRIAL, NAMESAKE):
        controller.report(trial=trial)

    assert (controller.values(), controller.values(uid=NAMESAKE.uid)) == (["-9", "1"], ["-9"])


def test_sidecars_token_writes_for_its_one_trial_and_reads_nothing(secured):
    sidecar = secured.with_token(sidecar_of(TRIAL))
    sibling = pb.TrialRef(namespace="team", name="tune-2", uid="uid-3")

    sidecar.report("0.5")

    assert secured.with_token(Grant("read", "team")).values() == ["0.5"]
    assert {status_of(sidecar.report, trial=other) for other in (NAMESAKE, sibling)} == {DENIED}
    calls = (sidecar.values, sidecar.delete, sidecar.katib_values, sidecar.katib_delete)
    assert set(map(status_of, calls)) == {DENIED}


def test_token_of_a_namespace_sees_and_changes_nothing_in_another(secured):
    secured.with_token(Grant("all")).report("0.5", log=b"secret")
    reader, owner = (secured.with_token(Grant(role, "rivals")) for role in ("read", "all"))

    owner.delete()

    assert (reader.values(), reader.attempts(), reader.logs(), reader.katib_values()) == ([],) * 4
    assert list(reader.results.ListTrials(pb.ListTrialsRequest())) == []
    assert status_of(owner.report) == status_of(reader.report, trial=NAMESAKE) == DENIED
    assert secured.with_token(Grant("read")).values() == ["0.5"]


def test_an_unknown_caller_is_told_what_is_required(secured):
    assert status_of(secured.pod_in(None).katib_values) == UNKNOWN
    assert status_of(secured.pod_in(None).values) == UNKNOWN
    assert status_of(secured.pod_in("team").delete) == UNKNOWN
    assert status_of(secured.with_token(Grant("all"), Signer(b"other")).values) == UNKNOWN
    assert secured.pod_in(None).health() == "SERVING"


def test_loopback_is_trusted(url):
    authorizer = Authorizer(SIGNER, lambda host, port: "rivals")
    with (
        serve(url, authorizer=authorizer) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        Client(channel).report("0.5")

        assert Client(channel).katib_values() == ["0.5"]


def test_token_cannot_be_widened():
    token = SIGNER.token(Grant("read", "team"))

    assert SIGNER.verify(token) == Grant("read", "team")
    assert [SIGNER.verify(text) for text in (token.replace("team", ""), "", "é/é")] == [None] * 3
    assert Signer().verify(f"all////{Signer()._signature('all///')}") is None


def test_trial_past_its_limits_is_refused_and_keeps_what_it_has(client, monkeypatch):
    monkeypatch.setattr(limits, "POINTS", 2)
    monkeypatch.setattr(limits, "ATTEMPTS", 1)
    client.report("1", "2")

    with pytest.raises(grpc.RpcError, match="at most 2 values"):
        client.report("3", batch=1)
    too_many = [
        status_of(client.report, state=attempt(ref(2))),
        status_of(client.store_log, ref(pod="other"), b"text"),
        status_of(client.katib_report, *[(NOON, "loss", value) for value in "345"]),
    ]
    client.report(batch=1, state=attempt(exit_code=0))

    assert set(too_many) == {grpc.StatusCode.RESOURCE_EXHAUSTED}
    assert (client.values(), client.attempts()[0].closed) == (["1", "2"], True)
