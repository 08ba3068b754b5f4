"""Measures the waits before and between trials, with real pods on a node that shares our clock."""

import time
from collections.abc import AsyncIterator
from itertools import pairwise
from statistics import median

from benchmarks.control_plane import manifests
from benchmarks.control_plane.testbed import Testbed
from katib_api.kube.objects import labels_of, name_of, status_of
from katib_api.models import labels
from katib_api.models.kinds import POD, TRIAL, Object

_TRAINING_SECONDS = 3


async def measure(
    testbed: Testbed, image: str, experiments: int, trials: int
) -> AsyncIterator[str]:
    # By trial, in order of creation.
    pod_created: dict[str, float] = {}
    trainer_exited: dict[str, float] = {}

    def on_pod(pod: Object) -> None:
        if trial := labels_of(pod).get(labels.JOB_NAME):
            pod_created.setdefault(trial, time.time())

    def on_trial(trial: Object) -> None:
        for metric in (status_of(trial).get("observation") or {}).get("metrics") or []:
            if metric["latest"] != "unavailable":
                trainer_exited[name_of(trial)] = float(metric["latest"])

    await testbed.watch(POD, on_pod)
    await testbed.watch(TRIAL, on_trial)
    commands, firsts, gaps = [], [], []
    for number in range(experiments):
        pod_created.clear()
        began = time.time()
        await testbed.apply(manifests.real(f"real-{number}", image, trials, _TRAINING_SECONDS))
        commands.append(time.time() - began)
        await testbed.succeeded(f"real-{number}")
        order = [trial for trial in pod_created if trial.startswith(f"real-{number}-")]
        firsts.append(pod_created[order[0]] - began)
        gaps += [pod_created[b] - trainer_exited[a] for a, b in pairwise(order)]
    yield f"kubectl apply to the first pod: {_spread(firsts)}"
    yield f"  of which the command itself: {_spread(commands)}"
    yield f"a trainer's exit to the next pod: {_spread(gaps)}"


def _spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} s (of {len(seconds)}: {min(seconds):.2f} to {max(seconds):.2f})"
