"""Turns a pod's state, Events, exit code and last output into what happened and what to try.

Sentences name the replica ("worker-0") and not the pod, so that like failures of different trials
read the same and can be counted together.
"""

import re
import signal
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from katib_api.jobs import pod_layout
from katib_api.kube.conditions import ORDINARY_WAITS, STARTING, Cause
from katib_api.kube.objects import (
    is_being_deleted,
    labels_of,
    name_of,
    status_of,
    true_condition,
    version_of,
)
from katib_api.kube.pod_state import (
    container_status,
    container_statuses,
    has_final_phase,
    has_passed_own_limit,
    is_disrupted,
    termination,
)
from katib_api.models import labels
from katib_api.models.kinds import POD, Object
from katib_api.models.problems import Problem

INVALID_SPEC = "InvalidSpec"
CRASH_LOOP = "CrashLoop"
IMAGE_ERROR = "ImageError"
CONFIGURATION_ERROR = "ConfigurationError"
QUOTA_EXCEEDED = "QuotaExceeded"
LIMIT_REACHED = "MachineLimitReached"
GPUS_IN_USE = "GpusInUse"
METRICS_PATH_IN_USE = "MetricsPathInUse"
# Only a person can end these waits, so they have a deadline. Queues and pulls end by themselves.
BLOCKED = frozenset({IMAGE_ERROR, CONFIGURATION_ERROR})

PODS_STARTING = Cause(STARTING, "The pods are starting.")
_WILL_RESTART = "To be restarted: "

# A start that takes longer than this is worth a mention further up.
_SLOW_START = timedelta(minutes=2)

_IMAGE_REASONS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
)
# Warnings about a job's spec after which its operator goes on: ours, and Kubeflow's.
_HARMLESS_WARNINGS = ("Warning", "SettedPodTemplateRestartPolicy", "SettedPodTemplateSchedulerName")
_CONFIGURATION_REASONS = ("CreateContainerConfigError", "CreateContainerError")

_EXIT_ADVICE = {
    126: "the command is not executable. Check its permissions and its first line",
    127: "the command was not found. Check its spelling, and that it is installed and on PATH",
    132: "the binary probably needs CPU instructions, such as AVX, that this node lacks. "
    "Use a build without them, or another node",
    134: "the program aborted, usually on a failed check in native code. See its last output",
    135: "a bus error, usually from too little shared memory. "
    "Mount an emptyDir with medium Memory at /dev/shm",
    137: "it was killed, but not for passing its own memory limit. "
    "Look for a node that is short of memory, or a failing liveness probe",
    139: "a segmentation fault in native code. Check that the libraries and drivers fit each other",
    143: "something asked it to stop. Look for a failing liveness probe, or a node being drained",
}

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ERROR_LINE = re.compile(r"[\w.]*(Error|Exception)\b.*:|(?i:fatal|error)\b")
_QUOTE_LIMIT = 300


def who_is(pod: Object) -> str:
    """Name a pod for a message, by its replica if it has one."""
    found = labels_of(pod)
    if labels.REPLICA_TYPE in found:
        return f"{found[labels.REPLICA_TYPE]}-{found.get(labels.REPLICA_INDEX, '0')}"
    return "the pod"


def most_telling(causes: Iterable[Cause | None]) -> Cause | None:
    """Return the cause that most needs a person, and an ordinary wait last."""
    return min(
        (cause for cause in causes if cause is not None),
        key=lambda cause: (cause.reason not in BLOCKED, cause.reason in ORDINARY_WAITS),
        default=None,
    )


def invalid_spec(errors: Iterable[Problem]) -> Cause:
    return Cause(INVALID_SPEC, "\n".join(map(str, errors)))


def why_waiting(
    pod: Object, warnings: Sequence[Object], now: datetime, *, has_template: bool = True
) -> Cause | None:
    """Say why a pod is not training, given its Warning Events. None if it runs or has ended.

    A pod that pykatib writes itself has no template, which the user could be told to edit.
    """
    who = who_is(pod)
    fix = f"Create what is missing{', or correct the pod template' if has_template else ''}."
    if is_being_deleted(pod):
        return Cause(
            "PodTerminating",
            f"{who} is being deleted, which waits for its grace period and for its node.",
        )
    if has_final_phase(pod):
        return None
    if cause := most_telling(_container_wait(pod, one, fix) for one in container_statuses(pod)):
        return cause
    if status_of(pod).get("phase") == "Running":
        return None
    if cause := _unscheduled(pod, has_template) or _held_by_node(pod, warnings, fix):
        return cause
    if now >= slow_start_time(pod):
        return Cause(
            "SlowStart",
            f"{who} is taking long to start. It may be pulling a large image or running an init "
            "container: see `kubectl describe pod`.",
        )
    return PODS_STARTING


def slow_start_time(pod: Object) -> datetime:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) + _SLOW_START


def crash_loop(pod: Object, main: str) -> Cause:
    return Cause(CRASH_LOOP, _WILL_RESTART + why_failed(pod, main))


def crash_message(crash_loop_message: str) -> str:
    return crash_loop_message.removeprefix(_WILL_RESTART)


def not_served(obj: Object) -> Cause:
    return Cause(
        CONFIGURATION_ERROR,
        f"This cluster does not serve {obj['kind']} ({obj['apiVersion']}). Install its CRD and its "
        "operator, or correct the apiVersion.",
    )


def why_refused(kind_name: str, refusal: str) -> Cause:
    """Explain the API server's refusal to create an object."""
    # Without the object's name, like refusals read the same.
    detail = _sentence(re.sub(r'^.*?\w+ "[^"]*" is forbidden: ', "", refusal))
    message = f"The {kind_name} cannot be created: {detail}"
    if "exceeded quota" in detail:
        advice = "It starts when the quota has room; if it never can, ask for less."
        return Cause(QUOTA_EXCEEDED, f"{message} {advice}")
    return Cause(CONFIGURATION_ERROR, message)


def why_no_pods(job_warnings: Sequence[Object]) -> Cause | None:
    """Explain missing pods by the Warning Events that another operator has put on its job."""
    obstacles = (event for event in job_warnings if event.get("reason") not in _HARMLESS_WARNINGS)
    if (event := max(obstacles, key=version_of, default=None)) is None:
        return None
    message = _shorten(event.get("message", ""))
    if event.get("reason", "").startswith("FailedCreate"):
        return why_refused(POD.name, message)
    return Cause("OperatorWarning", f"No pod is running. The operator says: {_sentence(message)}")


def first_failure(pods: Sequence[tuple[Object, str]]) -> str:
    """Explain the pod that failed first. Each comes with the name of its main container."""

    def order(failed: tuple[Object, str]) -> tuple[bool, str]:
        status = container_status(*failed)
        ended = termination(status) or termination(status, "lastState")
        return not is_disrupted(failed[0]), ended.get("finishedAt") or "~"

    return why_failed(*min(pods, key=order))


def why_failed(pod: Object, main: str) -> str:
    """Say what ended a pod, or what last ended one of its containers."""
    who = who_is(pod)
    status = status_of(pod)
    if is_disrupted(pod):
        detail = true_condition(pod, "DisruptionTarget") or status
        return f"{who} lost its node ({detail.get('reason')}): {_sentence(detail.get('message'))}"
    if has_passed_own_limit(pod):
        said = _sentence(status.get("message") or status["reason"])
        return f"{who} passed a limit of its own pod: {said} Raise that limit."
    statuses = sorted(container_statuses(pod), key=lambda found: found["name"] != main)
    for state in ("state", "lastState"):
        for container in statuses:
            name, ended = container["name"], termination(container, state)
            if ended.get("exitCode") and name not in pod_layout.SIDECARS:
                subject = who if name == main else f"the container {name} in {who}"
                is_known = "message" in ended or _reports_output(pod, name)
                return explain_exit(subject, ended, output_is_known=is_known)
    return f"{who} ended: {_sentence(status.get('message') or status.get('reason'))}"


def explain_exit(subject: str, ended: Object, *, output_is_known: bool = False) -> str:
    code, output = ended["exitCode"], ended.get("message") or ""
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        return f"{subject} could not start: {_sentence(_shorten(output))} Check its command."
    if ended.get("reason") == "OOMKilled":
        return (
            f"{subject} ran out of memory (OOMKilled, exit code {code}). "
            "Raise resources.limits.memory, or use smaller batches."
        )
    text = f"{subject} exited with code {code}"
    if code - 128 in signal.Signals.__members__.values():
        text += f" ({signal.Signals(code - 128).name})"
    text += f": {_EXIT_ADVICE[code]}." if code in _EXIT_ADVICE else "."
    if line := _error_line(output):
        return f"{text} Last output: {line}"
    return f"{text} It left no output." if output_is_known else text


def _container_wait(pod: Object, status: Object, fix: str) -> Cause | None:
    who = who_is(pod)
    waiting = (status.get("state") or {}).get("waiting") or {}
    if waiting.get("reason") in _IMAGE_REASONS:
        # The kubelet's own message flips between two forms with every try.
        return Cause(
            IMAGE_ERROR,
            f"{who} cannot get the image {status.get('image')}. Check its name and tag, and the "
            "pod's imagePullSecrets.",
        )
    if waiting.get("reason") in _CONFIGURATION_REASONS:
        return Cause(
            CONFIGURATION_ERROR,
            f"{who} cannot start {status['name']}: {_sentence(waiting.get('message'))} {fix}",
        )
    if waiting.get("reason") == LIMIT_REACHED:
        return Cause(
            LIMIT_REACHED,
            f"{who} cannot start yet: {_sentence(waiting.get('message'))} It starts when another "
            "has ended. To run more at once, raise that limit.",
        )
    crash = termination(status, "lastState") if waiting else termination(status)
    is_ours = status["name"] in pod_layout.SIDECARS
    if is_ours and waiting and crash and status_of(pod).get("phase") == "Pending":
        return Cause(CONFIGURATION_ERROR, explain_exit(f"the metrics collector of {who}", crash))
    if not is_ours and crash.get("exitCode") and pod["spec"].get("restartPolicy") != "Never":
        return crash_loop(pod, likely_main(pod))
    return None


def _reports_output(pod: Object, name: str) -> bool:
    policies = {c["name"]: c.get("terminationMessagePolicy") for c in pod["spec"]["containers"]}
    return policies.get(name) == "FallbackToLogsOnError"


def likely_main(pod: Object) -> str:
    """Name the container whose last output was asked for, as a trainer's is, or else the first."""
    names = [container["name"] for container in pod["spec"]["containers"]]
    return str(next((name for name in names if _reports_output(pod, name)), names[0]))


def _unscheduled(pod: Object, has_template: bool) -> Cause | None:
    for condition in status_of(pod).get("conditions") or []:
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            if (reason := condition.get("reason")) in (GPUS_IN_USE, METRICS_PATH_IN_USE):
                return Cause(reason, f"{who_is(pod)} waits: {_sentence(condition['message'])}")
            # The scheduler goes on to explain why preemption would not help either.
            detail = re.split(r" (?:no new claims|preemption:)", condition.get("message") or "")[0]
            advice = (
                "It starts when that claim is there and bound. Create it, or correct its name."
                if "persistentvolumeclaim" in detail.lower()
                else "It starts when one has room; if none ever can, change its requests, "
                "selectors or tolerations."
            )
            finding = f"{who_is(pod)} has no node: {_sentence(detail)}"
            return Cause("Unschedulable", f"{finding} {advice}" if has_template else finding)
    return None


def _held_by_node(pod: Object, warnings: Sequence[Object], fix: str) -> Cause | None:
    if true_condition(pod, "PodReadyToStartContainers"):
        return None  # Volumes and network are set up, so these Events are history.
    for event in sorted(warnings, key=lambda event: event.get("lastTimestamp") or "", reverse=True):
        detail = _sentence(_shorten(event.get("message", "").replace(name_of(pod), "the pod")))
        if event.get("reason") == "FailedMount" and re.search("not found|non-existent", detail):
            return Cause(
                CONFIGURATION_ERROR, f"{who_is(pod)} cannot mount a volume: {detail} {fix}"
            )
        if event.get("reason") in ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"):
            return Cause(event["reason"], f"{who_is(pod)} is held by its node: {detail}")
    return None


def _error_line(output: str) -> str:
    """Return the last line that reads like an error, since libraries chatter as they shut down."""
    drawn = (line.rstrip("\r").rpartition("\r")[2] for line in _COLOUR.sub("", output).split("\n"))
    lines = [line.strip() for line in drawn if line.strip()][-10:]
    errors = [line for line in lines if _ERROR_LINE.match(line)]
    line = (errors or lines or [""])[-1]
    # TensorFlow announces an error, and gives its cause further down.
    return _shorten(f"{line} {lines[-1]}" if line.endswith(":") and line != lines[-1] else line)


def _shorten(text: str) -> str:
    text = "".join(c if c.isprintable() else " " for c in text).strip()
    return text if len(text) <= _QUOTE_LIMIT else f"{text[:_QUOTE_LIMIT]}…"


def _sentence(text: str | None) -> str:
    return f"{(text or 'no reason was given').strip().rstrip('.,')}."
