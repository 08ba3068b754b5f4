import pytest

from katib_controller.pods import diagnosis
from tests.controller.builders import NOW, being_deleted, evicted, exited, later, pod


def failed(**ended):
    return diagnosis.why_failed(pod(phase="Failed", state={"terminated": ended}), "tensorflow")


@pytest.mark.parametrize(
    ("ended", "phrases"),
    [
        ({"exitCode": 126}, ["not executable"]),
        ({"exitCode": 127}, ["not found", "PATH"]),
        ({"exitCode": 132}, ["SIGILL", "AVX", "It left no output."]),
        ({"exitCode": 134}, ["SIGABRT", "aborted"]),
        ({"exitCode": 137}, ["SIGKILL", "not for passing its own memory limit"]),
        ({"exitCode": 137, "reason": "OOMKilled"}, ["out of memory", "resources.limits.memory"]),
        ({"exitCode": 139}, ["SIGSEGV", "segmentation fault"]),
        ({"exitCode": 143}, ["SIGTERM", "asked it to stop"]),
        ({"exitCode": 255}, ["exited with code 255. It left"]),
        (
            {"exitCode": 128, "reason": "StartError", "message": "no such file"},
            ["could not start: no such file"],
        ),
    ],
)
def test_exit_is_explained(ended, phrases):
    message = failed(**ended)

    assert message.startswith("worker-0 ")
    assert [phrase for phrase in phrases if phrase not in message] == []


@pytest.mark.parametrize(
    ("output", "quoted"),
    [
        ("a\nb\n\n", "b"),
        (
            "Traceback:\n  File x\ntorch.OutOfMemoryError: CUDA\nI0101 shutting down\n",
            "torch.OutOfMemoryError: CUDA",
        ),
        (
            "OpError: Graph error:\n\nat node x\nShapes differ\n",
            "OpError: Graph error: Shapes differ",
        ),
        ("10%\r\x1b[31m90%\x1b[0m\r\n", "90%"),
        ("x" * 1000, "x" * 300 + "…"),
    ],
)
def test_last_error_line_is_quoted(output, quoted):
    assert failed(exitCode=1, message=output).endswith(f"Last output: {quoted}")


def test_failed_init_container_is_named():
    init = [{"name": "fetch", "state": {"terminated": {"exitCode": 6}}}]
    held = pod(phase="Failed", state={"waiting": {}}, initContainerStatuses=init)

    assert (
        diagnosis.why_failed(held, "tensorflow")
        == "the container fetch in worker-0 exited with code 6."
    )


def test_first_failure_is_the_one_that_took_the_others_along():
    def at(name, second):
        ended = {"exitCode": 1, "finishedAt": f"2030-01-01T00:00:0{second}Z"}
        return pod(name, "Failed", state={"terminated": ended}), "tensorflow"

    crashes = [at("worker-0", 5), at("worker-1", 2)]

    assert diagnosis.first_failure(crashes).startswith("worker-1 exited")
    assert diagnosis.first_failure([*crashes, (evicted("ps-0"), "tensorflow")]) == (
        "ps-0 lost its node (Evicted): The node was low on memory."
    )


CREATING = {"waiting": {"reason": "ContainerCreating"}}
CRASHED = {"lastState": {"terminated": {"exitCode": 1}}}


@pytest.mark.parametrize(
    ("found", "seconds", "reason"),
    [
        (pod(), 0, None),
        (exited("worker-0", 1), 0, None),
        (pod(phase="Pending", state=CREATING), 119, "Starting"),
        (pod(phase="Pending", state=CREATING), 120, "SlowStart"),
        (pod(phase="Pending", state={"waiting": {"reason": "ErrImagePull"}}), 0, "ImageError"),
        (
            pod(
                state={"waiting": {"reason": "CrashLoopBackOff"}},
                policy="OnFailure",
                container=CRASHED,
            ),
            0,
            "CrashLoop",
        ),
        (pod(policy="OnFailure", container=CRASHED), 0, None),
        (being_deleted(pod()), 0, "PodTerminating"),
    ],
)
def test_wait_has_a_reason(found, seconds, reason):
    cause = diagnosis.why_waiting(found, [], later(seconds))

    assert (cause and cause.reason) == reason


NO_SECRET = {"reason": "CreateContainerConfigError", "message": 'secret "s" not found'}
NO_ROOM = {"type": "PodScheduled", "status": "False", "message": "1 Insufficient cpu"}


@pytest.mark.parametrize(
    ("fields", "events", "ending", "advice"),
    [
        ({"state": {"waiting": NO_SECRET}}, [], "Create what is missing.", "the pod template"),
        ({}, [NO_SECRET | {"reason": "FailedMount"}], "what is missing.", "the pod template"),
        ({"conditions": [NO_ROOM]}, [], "1 Insufficient cpu.", "change its requests"),
    ],
)
def test_only_a_pod_with_a_template_is_told_to_edit_it(fields, events, ending, advice):
    found = pod(phase="Pending", **{"state": CREATING} | fields)

    assert advice in diagnosis.why_waiting(found, events, NOW).message
    assert diagnosis.why_waiting(found, events, NOW, has_template=False).message.endswith(ending)


def test_mount_failure_is_history_once_the_pod_is_set_up():
    events = [{"reason": "FailedMount", "message": 'secret "s" not found'}]
    ready = [{"type": "PodReadyToStartContainers", "status": "True"}]

    held = diagnosis.why_waiting(pod(phase="Pending", state=CREATING), events, NOW)
    pulling = diagnosis.why_waiting(
        pod(phase="Pending", state=CREATING, conditions=ready), events, NOW
    )

    assert (held.reason, pulling.reason) == ("ConfigurationError", "Starting")
