from datetime import UTC, datetime

import pytest
from grpc import StatusCode

from katib_api.rpc import results_pb2 as pb
from tests.db_manager.conftest import TRIAL, attempt, ref, status_of

NO_TIME = "0001-01-01T00:00:00Z"
EARLY, NOON, LATE = (f"2024-01-31T{hour}:00:00Z" for hour in (11, 12, 13))


def trial_of_same_name(namespace):
    return pb.TrialRef(namespace=namespace, name=TRIAL.name, uid="namesake")


def test_entries_are_sorted_by_time_and_then_by_arrival(client):
    client.katib_report((LATE, "loss", "late"), (NOON, "loss", "9"), (NOON, "loss", "1"))
    client.katib_report((NOON, "loss", "5"), (NO_TIME, "loss", "timeless"))
    assert client.katib_values() == ["timeless", "9", "1", "5", "late"]


def test_filters_are_exact_and_inclusive(client):
    client.katib_report(
        (EARLY, "loss", "1"), (NOON, "loss", "2"), (NOON, "Loss", "3"), (LATE, "loss", "4")
    )
    assert client.katib_values(metric_name="loss") == ["1", "2", "4"]
    assert client.katib_values(start_time=NOON) == ["2", "3", "4"]
    assert client.katib_values(end_time=NOON, metric_name="loss") == ["1", "2"]
    assert client.katib_get("another-trial") == []


@pytest.mark.parametrize(
    ("sent", "returned"),
    [
        (NO_TIME, NO_TIME),
        ("2024-01-31T14:00:10+02:00", "2024-01-31T12:00:10Z"),
        ("2024-01-31T12:00:00.250Z", "2024-01-31T12:00:00.25Z"),
        ("2024-01-31T12:00:00.123456789Z", "2024-01-31T12:00:00.123456Z"),
        ("0001-01-01T00:00:00+02:00", NO_TIME),
    ],
)
def test_times_come_back_in_utc(client, sent, returned):
    client.katib_report((sent, "Best-Genotype", "free text"))
    assert client.katib_get() == [(returned, "Best-Genotype", "free text")]


@pytest.mark.parametrize("time", ["yesterday", "2024-01-31T12:00:00", "2024-02-31T12:00:00Z"])
def test_a_malformed_time_fails_the_whole_call(client, time):
    entries = (NOON, "loss", "1"), (time, "loss", "2")
    assert status_of(client.katib_report, *entries) == StatusCode.INVALID_ARGUMENT
    assert status_of(client.katib_get, start_time=time) == StatusCode.INVALID_ARGUMENT
    assert client.katib_get() == []


def test_a_trial_name_is_required(client):
    for call in (client.katib_report, client.katib_get, client.katib_delete):
        assert status_of(call, name="") == StatusCode.INVALID_ARGUMENT


def test_an_empty_report_is_fine(client):
    client.katib_report()
    assert client.katib_get() == []


def test_an_entry_with_no_timestamp_gets_the_time_of_its_arrival(client):
    before = datetime.now(UTC)
    client.katib_report(("", "loss", "2"), (NOON, "loss", "1"), ("", "loss", "3"))
    for _ in range(2):
        client.katib_report(("", "loss", "4"))

    assert client.katib_values() == ["1", "2", "3", "4", "4"]
    assert before <= datetime.fromisoformat(client.katib_get()[1][0]) <= datetime.now(UTC)


def test_a_report_can_exceed_the_engines_limit_on_placeholders(client):
    values = [str(number) for number in range(20_000)]
    client.katib_report(*((NO_TIME, "loss", value) for value in values))
    assert client.katib_values() == values


def test_a_repeated_report_is_stored_once(client):
    for _ in range(2):
        client.katib_report((NOON, "loss", "1"), (NOON, "loss", "1"))
    assert client.katib_values() == ["1", "1"]


def test_a_value_that_recurs_at_the_same_time_is_kept_each_time(client):
    for value in ("0.5", "0.7", "0.5"):
        client.katib_report((NO_TIME, "loss", value))
    assert client.katib_values() == ["0.5", "0.7", "0.5"]


def test_both_apis_see_what_came_through_either(client):
    client.katib_report((EARLY, "loss", "before"))
    state, collected = attempt(), pb.Point(value="collected", time_micros=1_706_702_400_000_000)
    state.unlisted.add(id=7, metric="lr", name="lr", count=1)
    client.report(collected, pb.Point(series_id=7, value="unlisted"), state=state)
    client.katib_report((LATE, "loss", "after"), (LATE, "acc", "other"))

    assert client.katib_get(metric_name="loss") == [
        (EARLY, "loss", "before"),
        (NOON, "loss", "collected"),
        (LATE, "loss", "after"),
    ]
    assert client.values("loss") == ["collected", "before", "after"]
    assert "unlisted" in client.values() and "unlisted" not in client.katib_values()
    assert client.katib_values(metric_name="lr") == ["unlisted"]


def test_a_name_means_the_newest_trial_of_that_name(client):
    client.report("old", state=attempt(ref(1)))
    client.katib_report((NOON, "loss", "old push"))
    client.report("new", trial=trial_of_same_name(TRIAL.namespace), state=attempt(ref(2)))
    client.katib_report((NOON, "loss", "new push"))
    client.report("old and late", batch=1)

    assert client.katib_values() == client.values(uid="namesake") == ["new", "new push"]
    assert client.values() == ["old", "old and late", "old push"]


def test_a_name_in_two_namespaces_is_refused(client):
    client.report("ours")
    client.report("theirs", trial=trial_of_same_name("other"))

    refused = StatusCode.FAILED_PRECONDITION
    assert status_of(client.katib_report, (NOON, "loss", "1")) == refused
    assert status_of(client.katib_get) == refused
    assert status_of(client.katib_delete) == refused
    assert (client.values(), client.values(uid="namesake")) == (["ours"], ["theirs"])


def test_delete_removes_everything_of_that_name_only(client):
    client.report("1")
    client.report("2", trial=trial_of_same_name(TRIAL.namespace))
    for name in (TRIAL.name, "pushed", "kept"):
        client.katib_report((NOON, "loss", "3"), name=name)

    client.katib_delete()
    client.katib_delete("pushed")

    assert client.katib_get() == client.katib_get("pushed") == client.attempts() == []
    assert client.katib_values("kept") == ["3"]
