import pytest

from katib_api.rpc import results_pb2 as pb
from tests.db_manager.conftest import attempt, ref

MIB = 2**20


def tails(client):
    return [log.tail for log in client.logs()]


def test_each_attempt_with_output_has_a_log_oldest_first(client):
    client.report(log=b"third\n", state=attempt(ref(3)))
    client.report(state=attempt(ref(2)))
    client.report(log=b"fir\0\xff")
    client.report(log=b"st\n", batch=1)

    assert client.logs() == [
        pb.GetLogsReply(attempt=ref(1), tail=b"fir\0\xffst\n"),
        pb.GetLogsReply(attempt=ref(3), tail=b"third\n"),
    ]


def test_a_clock_set_back_does_not_reorder_a_pods_attempts(client):
    second = ref(2)
    second.start_micros = ref(1).start_micros - 1
    client.report(log=b"first")
    client.report(log=b"second", state=attempt(second))
    assert tails(client) == [b"first", b"second"]


def test_a_long_log_is_cut_to_its_last_whole_lines_on_disk_too(client, sql):
    output = b"".join(b"%099d\n" % line for line in range(40_000))
    for batch, start in enumerate(range(0, len(output), 123_456)):
        client.report(log=output[start : start + 123_456], batch=batch)

    [log] = client.logs()
    assert log.truncated
    assert log.tail == output[-(MIB // 100 * 100) :]
    assert sql("SELECT sum(length(data)) FROM pykatib_log_chunks")[0][0] <= MIB + 123_456


@pytest.mark.parametrize(
    ("output", "tail"),
    [
        (b"a\n" + b"b" * (MIB - 2), b"a\n" + b"b" * (MIB - 2)),
        (b"dropped\na\n" + b"b" * (MIB - 2), b"a\n" + b"b" * (MIB - 2)),
        (b"a" * 3 * MIB + b"\n", b"a" * (MIB - 1) + b"\n"),
    ],
    ids=["just fits", "cut at a line start", "one huge line"],
)
def test_the_edges_of_the_cap(client, output, tail):
    client.report(log=output)
    client.store_log(ref(pod="ps"), output)
    expected = (True, tail != output)
    assert [(log.tail == tail, log.truncated) for log in client.logs()] == [expected] * 2


def test_output_after_a_gap_replaces_the_tail(client):
    client.report(log=b"before\n")
    client.report(log=b"after\n", log_skipped=True, batch=1)
    client.report(log=b"more\n", batch=2)
    assert client.logs() == [pb.GetLogsReply(attempt=ref(), tail=b"after\nmore\n", truncated=True)]


def test_a_stored_log_replaces_an_earlier_one_of_its_pod(client):
    client.store_log(ref(1), b"old")
    client.store_log(ref(2), b"new", truncated=True)
    assert client.logs() == [pb.GetLogsReply(attempt=ref(2), tail=b"new", truncated=True)]


def test_a_stored_log_is_never_scored(client):
    client.report("0.5", log=b"worker", state=attempt(exit_code=0))
    client.store_log(ref(pod="ps", run=1), b"ps")

    assert client.attempts() == [attempt(exit_code=0)]
    assert client.values() == ["0.5"]
    assert tails(client) == [b"worker", b"ps"]


def test_a_stored_log_is_ignored_once_the_collector_has_delivered(client):
    client.report(log=b"collected", state=attempt(exit_code=0))
    client.store_log(ref(), b"stored")
    assert tails(client) == [b"collected"]


def test_a_stored_log_gives_way_to_a_stopped_trainers_last_words(client):
    client.report(log=b"training\n")
    client.store_log(ref(), b"training\n")
    client.report(log=b"cannot save\n", state=attempt(exit_code=143), batch=1)
    assert tails(client) == [b"training\ncannot save\n"]


def test_a_stored_log_stands_in_for_the_last_attempt_of_a_collector_that_died(client):
    client.report(log=b"first")
    client.report(log=b"sec", state=attempt(ref(2)))
    client.store_log(pb.AttemptRef(pod="worker", pod_uid="worker-uid"), b"second")
    assert client.logs() == [
        pb.GetLogsReply(attempt=ref(1), tail=b"first"),
        pb.GetLogsReply(attempt=ref(2), tail=b"second"),
    ]


def test_an_empty_stored_log_hides_nothing(client):
    client.report(log=b"collected")
    client.store_log(ref(), b"")
    assert tails(client) == [b"collected"]
