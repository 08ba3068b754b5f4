from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from grpc import StatusCode

from katib_api.rpc import results_pb2 as pb
from katib_db_manager.tables import metadata
from tests.db_manager.conftest import TRIAL, attempt, ref, serving, status_of

NOON = "2024-01-31T12:00:00Z"


def test_points_and_the_last_state_come_back_as_sent(client):
    first = pb.Point(value="0.9", step=0, time_micros=2**60)
    second = pb.Point(value="nan", time_micros=-5)
    client.report(first)
    client.report(second, batch=1, state=attempt(exit_code=0))

    assert client.attempts() == [attempt(exit_code=0)]
    assert client.points() == [
        pb.GetPointsReply(attempt=ref(), metric="loss", points=[first, second])
    ]


def test_fields_of_a_newer_collector_are_kept(client):
    field_1000 = b"\xc2\x3e\x03new"
    message = attempt().SerializeToString() + field_1000
    client.report(state=pb.Attempt.FromString(message))
    assert client.attempts()[0].SerializeToString() == message


def test_an_unknown_trial_has_nothing(client):
    assert client.attempts() == client.points() == client.logs() == []


def test_a_batch_sent_again_changes_nothing(client):
    client.report("1", log=b"a")
    client.report("2", log=b"b", batch=1, state=attempt(exit_code=0))
    client.report("2", log=b"b", batch=1, state=attempt(exit_code=0))
    client.report("1", log=b"a")

    assert client.values() == ["1", "2"]
    assert client.logs()[0].tail == b"ab"
    assert client.attempts()[0].closed


@pytest.mark.parametrize(
    "numbers", [{"batch": 2}, {"batch": 1, "reading": 1}, {"batch": 1, "state": attempt(ref(2))}]
)
def test_a_batch_after_a_gap_is_refused_and_changes_nothing(client, numbers):
    client.report("1")
    assert status_of(client.report, "2", **numbers) == StatusCode.FAILED_PRECONDITION
    assert (client.attempts(), client.values()) == ([attempt()], ["1"])


def test_a_new_reading_replaces_the_old_one_for_good(client):
    client.report("1", log=b"old", log_skipped=True, reading=5)
    client.report("2", reading=5, batch=1)
    client.report("1", log=b"new", reading=2**62)
    client.report("3", reading=5, batch=2)
    client.report("4", reading=6)

    assert client.values() == ["1"]
    assert client.logs() == [pb.GetLogsReply(attempt=ref(), tail=b"new")]


def test_a_batch_that_fails_half_way_leaves_nothing_and_can_be_sent_again(client, sql):
    client.report("1")
    sql("ALTER TABLE pykatib_log_chunks RENAME TO elsewhere")
    closing = {"batch": 1, "log": b"x", "state": attempt(exit_code=0)}
    assert status_of(client.report, "2", **closing) == StatusCode.UNAVAILABLE
    assert (client.attempts(), client.values()) == ([attempt()], ["1"])

    sql("ALTER TABLE elsewhere RENAME TO pykatib_log_chunks")
    client.report("2", **closing)
    assert client.values() == ["1", "2"]


def test_only_the_attempt_that_succeeded_counts(client):
    client.report("0.5", state=attempt(ref(2), exit_code=0))
    client.report("0.1", state=attempt(ref(1), exit_code=1))

    assert [each.ref.number for each in client.attempts()] == [1, 2]
    assert client.values() == client.katib_values() == ["0.5"]


def test_only_the_newest_run_counts_and_its_pods_are_pooled(client):
    client.report("0.1", state=attempt(ref(pod="a"), exit_code=0))
    client.report("0.2", state=attempt(ref(pod="b", run=1), exit_code=0))
    client.report("0.3", state=attempt(ref(pod="c", run=1), exit_code=0))

    pooled = [(reply.attempt.pod, reply.points[0].value) for reply in client.points()]
    assert pooled == [("b", "0.2"), ("c", "0.3")]


def test_only_counted_series_are_returned_and_under_the_sought_name(client):
    series = [
        pb.Series(id=0, metric="loss", name="loss", count=1),
        pb.Series(id=1, metric="loss", name="val/loss", count=1, form="SUFFIX"),
        pb.Series(id=2, metric="acc", name="epoch_acc", count=1, form="TAG_VARIANT"),
    ]
    points = [pb.Point(series_id=id, value=f"0.{id}") for id in range(3)]
    client.report(*points, state=attempt(series=series, exit_code=0))

    assert client.values("loss") == client.katib_values(metric_name="loss") == ["0.0"]
    assert client.values("acc") == client.katib_values(metric_name="acc") == ["0.2"]
    assert sorted(reply.metric for reply in client.points()) == ["acc", "loss"]


def test_points_beyond_one_grpc_message_are_streamed_in_order(client):
    values = [f"{number:0800}" for number in range(6000)]
    client.report(*values)
    assert client.values() == values


@pytest.mark.parametrize("name", ["a\0b", "x" * 100_000], ids=["NUL", "long"])
def test_odd_text_does_not_break_a_batch(client, name):
    trial = pb.TrialRef(namespace=name, name=name, uid=name)
    state = attempt(ref(pod=name), series=[pb.Series(metric=name, name=name, count=2)])
    client.report("1", "a\0b", trial=trial, state=state)
    client.katib_report((NOON, name, "2"), name=name)

    assert client.attempts(name) == [state]
    assert client.values(name, uid=name) == ["1", "a\N{REPLACEMENT CHARACTER}b", "2"]
    assert client.attempts(name + "2") == []


def test_names_that_look_alike_stay_apart(client):
    names = ["loss", "Loss", "loss ", "l\N{LATIN SMALL LETTER O WITH ACUTE}ss", "📉", "📈", "%s\\'"]
    for name in names:
        client.report(name, trial=pb.TrialRef(name=name, uid=name))
        client.katib_report((NOON, name, name), name="pushed")

    for name in names:
        assert client.values(uid=name) == client.katib_values(name) == [name]
        assert client.katib_get("pushed", metric_name=name) == [(NOON, name, name)]


def test_a_value_may_have_a_mebibyte_even_if_it_grows_when_escaped(client):
    client.report("'" * 2**20, "\0" * 2**20, log=b"\0" * 2**21)
    assert list(map(len, client.values())) == [2**20] * 2

    too_long = "x" * (2**20 + 1)
    assert status_of(client.report, too_long, batch=1) == StatusCode.INVALID_ARGUMENT
    assert status_of(client.katib_report, (NOON, "a", too_long)) == StatusCode.INVALID_ARGUMENT


def test_deleting_a_trial_removes_all_of_it_and_nothing_else(client, sql):
    client.report("1", log=b"a")
    client.store_log(ref(pod="ps"), b"b")
    client.katib_report((NOON, "loss", "2"))
    client.report("3", trial=pb.TrialRef(namespace="other", name=TRIAL.name, uid="other"))

    client.delete()
    client.delete()
    assert client.values(uid="other") == ["3"]

    client.delete("other")
    assert [table for table in metadata.tables if sql(f"SELECT * FROM {table}")] == []


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.report(trial=pb.TrialRef(name="no-uid")),
        lambda client: client.report(state=pb.Attempt(closed=True)),
        lambda client: client.report(batch=-1),
        lambda client: client.attempts(""),
        lambda client: client.points(uid=""),
        lambda client: client.store_log(pb.AttemptRef(), b"x"),
        lambda client: client.delete(""),
    ],
)
def test_bad_requests(client, call):
    assert status_of(call, client) == StatusCode.INVALID_ARGUMENT


def test_writers_on_two_managers_of_one_database_all_succeed(client, url):
    def send(target, pod):
        for batch in range(10):
            target.report(str(batch), batch=batch, state=attempt(ref(pod=pod)))

    with serving(url) as second, ThreadPoolExecutor(12) as pool:
        # Each batch goes to both, as a retry through a load balancer would.
        sends = [pool.submit(send, to, pod) for pod in "abcdef" for to in (client, second)]
        for each in sends:
            each.result()

    assert client.values() == [str(batch) for batch in range(10)] * 6


def test_a_push_that_races_its_own_retry_and_the_first_batch_is_stored_once(client):
    trials = [pb.TrialRef(name=f"tune-{number}", uid=f"uid-{number}") for number in range(20)]
    with ThreadPoolExecutor(3) as pool:
        for trial in trials:
            push = partial(client.katib_report, (NOON, "loss", "1"), name=trial.name)
            first_batch = partial(client.report, trial=trial)
            for each in [pool.submit(call) for call in (push, first_batch, push)]:
                each.result()

    assert [client.values(uid=trial.uid) for trial in trials] == [["1"]] * len(trials)


def test_a_reader_that_stalls_holds_up_no_writer(client):
    client.report(*["0" * 100_000] * 200)
    stream = client.results.GetPoints(pb.GetPointsRequest(trial_uid=TRIAL.uid))
    first = next(stream)

    client.delete()

    assert client.attempts() == []
    assert sum(len(reply.points) for reply in (first, *stream)) == 200
