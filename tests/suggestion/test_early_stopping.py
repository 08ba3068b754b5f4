"""Rules from curves that a real DB manager holds."""

from contextlib import ExitStack

import grpc
import pytest

from katib_api.algorithms.early_stopping import AUTO, STOPPERS
from katib_api.models.tuning import Algorithm
from katib_api.rpc import api_pb2, api_pb2_grpc
from katib_api.rpc.serving import start_server
from katib_db_manager.server import serve
from katib_suggestion._early_stopping.curves import CurveQuery, DigestCache
from katib_suggestion._early_stopping.policy import policy_for
from tests.suggestion.study import required_settings
from tests.suggestion.test_service import failure


class Relay(api_pb2_grpc.DBManagerServicer):
    """Notes the reads on their way to the DB manager."""

    def __init__(self, stub):
        self.stub, self.reads, self.tokens = stub, [], []

    def GetObservationLog(self, request, context):
        self.reads.append(request.trial_name)
        self.tokens.append(dict(context.invocation_metadata()).get("authorization"))
        return self.stub.GetObservationLog(request)


def spec(name, **settings):
    pairs = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return api_pb2.EarlyStoppingSpec(algorithm_name=name, algorithm_settings=pairs)


class Trials:
    def __init__(self, channel, database, prefix):
        self.stub = api_pb2_grpc.EarlyStoppingStub(channel)
        self.relay, self.prefix, self.messages = Relay(database), prefix, []
        self.server = start_server(
            "127.0.0.1", 0, lambda s: api_pb2_grpc.add_DBManagerServicer_to_server(self.relay, s)
        )

    def add(self, curve, condition="SUCCEEDED"):
        name = f"{self.prefix}-{len(self.messages)}"
        self.messages.append(api_pb2.Trial(name=name, status={"condition": condition}))
        self.report(curve)

    def report(self, curve):
        logs = [
            {"time_stamp": "2024-01-31T12:00:00Z", "metric": {"name": name, "value": str(value)}}
            for score in curve
            for name, value in (("other", 99), ("score", score))
        ]
        request = {"trial_name": self.messages[-1].name, "observation_log": {"metric_logs": logs}}
        self.relay.stub.ReportObservationLog(api_pb2.ReportObservationLogRequest(**request))

    def request(self, algorithm, direction="MINIMIZE", **settings):
        objective = {"type": direction, "objective_metric_name": "score"}
        return api_pb2.GetEarlyStoppingRulesRequest(
            experiment={
                "spec": {"objective": objective, "early_stopping": spec(algorithm, **settings)}
            },
            trials=self.messages,
            db_manager_address=self.server.address,
        )

    def rules(self, algorithm, token=None, **settings):
        metadata = [("authorization", token)] if token else []
        reply = self.stub.GetEarlyStoppingRules(
            self.request(algorithm, **settings), metadata=metadata
        )
        signs = {api_pb2.LESS: "<", api_pb2.GREATER: ">"}
        return {
            rule.start_step: f"{rule.name} {signs[rule.comparison]} {rule.value}"
            for rule in reply.early_stopping_rules
        }


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with ExitStack() as stack:
        server = stack.enter_context(serve(f"sqlite:///{tmp_path_factory.mktemp('db')}/results.db"))
        yield api_pb2_grpc.DBManagerStub(stack.enter_context(grpc.insecure_channel(server.address)))


@pytest.fixture
def trials(channel, database, request):
    trials = Trials(channel, database, request.node.name)
    with trials.server:
        yield trials


@pytest.mark.parametrize(("direction", "sign"), [("MINIMIZE", ">"), ("MAXIMIZE", "<")])
def test_medianstop_cuts_at_the_median_of_the_first_steps_means(trials, direction, sign):
    trials.add([1, 1, 1, 1, 50])
    trials.add([3, 2, 2, 1, 50])
    for condition in ("RUNNING", "EARLYSTOPPED", "FAILED", "KILLED"):
        trials.add([7] * 5, condition)
    assert trials.rules("medianstop", direction=direction) == {}

    trials.add([900] * 5)
    assert trials.rules("medianstop", direction=direction) == {4: f"score {sign} 2.0"}
    trials.add([4, 2])
    assert trials.rules("medianstop", direction=direction) == {4: f"score {sign} 2.5"}
    assert trials.rules("medianstop", direction=direction, start_step=1) == {1: f"score {sign} 3.5"}
    assert trials.rules("medianstop", direction=direction, min_trials_required=5) == {}


@pytest.mark.parametrize(
    ("curves", "cut_off"),
    [
        ([["nan", "inf", 3, 100], ["-inf", "text", "nan", 100], []], "3.0"),
        ([[1.7e308] * 3] * 2, "1.7e+308"),
        ([[0.1] * 3], "0.1"),
    ],
    ids=["not finite", "huge", "tie"],
)
def test_medianstop_with_odd_values(trials, curves, cut_off):
    for curve in curves:
        trials.add(curve)

    assert trials.rules("medianstop", start_step=3, min_trials_required=1) == {
        3: f"score > {cut_off}"
    }


def test_asha_keeps_the_best_share_at_each_rung_that_enough_have_reached(trials):
    trials.add([9, 5, 4, 3, 2, 1, 1, 1])
    trials.add([4, 8, 8, 8], "RUNNING")
    trials.add([7, 7], "EARLYSTOPPED")
    trials.add([8, 6, 6, 2, 2], "EARLYSTOPPED")
    trials.add(["nan", "nan"], "RUNNING")
    trials.add([0] * 8, "FAILED")

    halves = {2: "score > 6.0", 4: "score > 3.0"}
    assert trials.rules("asha", min_resource=2, reduction_factor=2) == halves
    assert trials.rules("asha", start_step=2, reduction_factor=2) == halves
    assert trials.rules("asha") == {1: "score > 7.0", 4: "score > 2.0"}
    assert trials.rules("asha", direction="MAXIMIZE") == {1: "score < 8.0", 4: "score < 9.0"}


@pytest.mark.parametrize("algorithm", [name for name in STOPPERS if name != AUTO])
@pytest.mark.parametrize(("direction", "sign"), [("MINIMIZE", ">"), ("MAXIMIZE", "<")])
def test_every_algorithm_waits_for_results_and_cuts_among_them(trials, algorithm, direction, sign):
    settings = required_settings(STOPPERS[algorithm]) | {"direction": direction}
    assert trials.rules(algorithm, **settings) == {}

    for score in range(1, 10):
        trials.add([score] * 20)
    rules = [rule.split() for rule in trials.rules(algorithm, **settings).values()]

    assert rules and all(r[:2] == ["score", sign] and 1 <= float(r[2]) <= 9 for r in rules)


def test_asha_makes_no_rule_of_diverged_trials(trials):
    for _ in range(3):
        trials.add(["nan"], "RUNNING")

    assert trials.rules("asha") == {}


def test_only_a_short_running_curve_is_read_at_every_call(trials, monkeypatch):
    monkeypatch.setattr("katib_suggestion._early_stopping.curves._POINTS_PER_SECOND", 1e-6)
    trials.add([5] * 4)
    trials.add([6] * 1001, "RUNNING")
    trials.add([7], "RUNNING")
    assert trials.rules("asha") == {1: "score > 5.0"}

    trials.report([3, 2, 1])
    trials.relay.reads.clear()
    assert trials.rules("asha") == {1: "score > 5.0", 4: "score > 1.0"}
    assert trials.relay.reads == [trials.messages[2].name]

    trials.messages[1].status.condition = api_pb2.TrialStatus.SUCCEEDED
    trials.rules("asha")
    assert trials.relay.reads[1] == trials.messages[1].name


def test_the_callers_token_is_passed_on_and_a_cached_curve_is_its_alone(trials):
    trials.add([1])
    for token in ("Bearer a", "Bearer a", "Bearer b", None):
        trials.rules("medianstop", token)

    assert trials.relay.tokens == ["Bearer a", "Bearer b", None]


def test_a_call_that_runs_out_of_time_gives_no_rule_and_the_next_goes_on(trials, monkeypatch):
    monkeypatch.setattr("katib_suggestion._early_stopping.service._READING_SECONDS", 0)
    for value in (1, 2, 3):
        trials.add([value])

    replies = [trials.rules("medianstop", min_trials_required=1) for _ in range(3)]
    assert replies == [{}, {}, {4: "score > 2.0"}]


def test_the_cache_forgets_the_least_recently_used_curve(trials):
    for value in (1, 2, 3):
        trials.add([value])
    a, b, c = trials.messages
    curves = DigestCache(most_trials=2)
    policy = policy_for(Algorithm(algorithm_name="medianstop"))
    query = CurveQuery(trials.server.address, None, "score", False, policy)
    for trial in (a, b, a, c, a, b):
        curves.digests(query, [trial], seconds=60)

    assert trials.relay.reads == [a.name, b.name, c.name, b.name]


def test_a_db_manager_that_is_down_is_named(trials):
    trials.add([1])
    trials.server.stop()
    code, details = failure(trials.stub.GetEarlyStoppingRules, trials.request("asha"))

    assert code == grpc.StatusCode.UNAVAILABLE
    assert details.startswith(f"The DB manager at {trials.server.address} ")


@pytest.mark.parametrize(
    ("name", "settings", "field"),
    [
        ("", {}, "algorithmName"),
        ("patience", {}, "algorithmName"),
        ("auto", {}, "algorithmName"),
        ("medianstop", {"start_step": 0}, "algorithmSettings[0].value"),
    ],
)
def test_wrong_settings_are_an_invalid_argument(trials, name, settings, field):
    validate, request = (
        trials.stub.ValidateEarlyStoppingSettings,
        api_pb2.ValidateEarlyStoppingSettingsRequest,
    )
    code, details = failure(validate, request(early_stopping=spec(name, **settings)))

    assert (code, details.split(":")[0]) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        f"spec.earlyStopping.{field}",
    )
    assert failure(trials.stub.GetEarlyStoppingRules, trials.request(name, **settings)) == (
        code,
        details,
    )
    assert validate(request(early_stopping=spec("asha"))).ByteSize() == 0


def test_setting_a_status_is_left_to_the_controller(trials):
    code, details = failure(
        trials.stub.SetTrialStatus, api_pb2.SetTrialStatusRequest(trial_name="a")
    )

    assert (code, "controller" in details) == (grpc.StatusCode.UNIMPLEMENTED, True)
