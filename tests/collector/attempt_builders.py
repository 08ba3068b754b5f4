"""Attempts for tests of scoring, made by reading text."""

from katib_api.rpc.results_pb2 import AttemptRef
from katib_collector.text import TextReader


def attempt(
    output, number=1, *, pod="chief", uid=None, run=0, start=None, code=1, metrics=("acc",), **read
):
    reader = TextReader(metrics, **read)
    start = number if start is None else start
    reader.feed(f"{output}\n".encode(), written_micros=start)
    made = reader.describe()
    made.ref.CopyFrom(
        AttemptRef(run=run, pod=pod, pod_uid=uid or pod, number=number, start_micros=start)
    )
    made.closed, made.source = True, "the output"
    if code is not None:
        made.exit_code = code
    return made
