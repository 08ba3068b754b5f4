"""Times the page of an Experiment with 10,000 trials in Chromium. Exits 1 above 2 s. Needs Linux.

The trials are written straight into a state folder, and a real `katib ui` serves them. Each visit
has a new browser profile, so nothing is cached. "Usable" is the time from the request until the
best trial and the table are there, and the parallel coordinates are drawn and can be brushed.
"""

import asyncio
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from playwright.sync_api import Page, Request, expect, sync_playwright

from katib_api.files.documents import load_documents
from katib_api.kube.interface import Key
from katib_api.kube.objects import owner_reference, uid_of
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_ui.drafts import examples
from pykatib._local.state_folder import StateFolder

TRIALS = 10_000
VISITS = 5
LIMIT_SECONDS = 2
KEY = Key("default", "digits")
TIMES = {"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:01:00Z"}
# Evaluates to the page's age in milliseconds once the selector has matched and a frame is painted.
WHEN_SHOWN = """selector => new Promise(resolve => {
    const look = () => document.querySelector(selector)
        ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""


def new_trial(experiment: Object, number: int) -> Object:
    rng = random.Random(number)
    rate, units = 0.001 * 500 ** rng.random(), rng.randint(4, 64)
    values = {"learning-rate": f"{rate:.7g}", "hidden-units": str(units)}
    values["activation"] = rng.choice(["relu", "tanh", "sigmoid"])
    accuracy = 0.9 - 0.1 * (math.log10(rate) + 1.5) ** 2 + units / 1000 + rng.gauss(0, 0.01)
    results = {"accuracy": str(accuracy), "loss": str(1 - accuracy)}
    metrics = [{"name": k, "min": v, "max": v, "latest": v} for k, v in results.items()]
    return {
        "apiVersion": TRIAL.api_version,
        "kind": TRIAL.name,
        "metadata": {
            "namespace": KEY.namespace,
            "name": f"digits-{number}",
            "annotations": {labels.TRIAL_NUMBER: str(number)},
            "ownerReferences": [owner_reference(experiment)],
        },
        "spec": {
            "objective": experiment["spec"]["objective"],
            "parameterAssignments": [{"name": k, "value": v} for k, v in values.items()],
            "runSpec": experiment["spec"]["trialTemplate"]["trialSpec"],
        },
        "status": {
            "conditions": [{"type": "Succeeded", "status": "True"}],
            "objectiveValue": results["accuracy"],
            "observation": {"metrics": metrics},
            **TIMES,
        },
    }


async def add_trials(state: StateFolder, numbers: range) -> str:
    with state.cluster() as cluster:
        written = load_documents(examples()["tensorflow"])[0].content
        written["metadata"]["namespace"] = KEY.namespace
        written["spec"]["maxTrialCount"] = 2 * TRIALS
        stored = await cluster.get(EXPERIMENT, KEY) or await cluster.create(EXPERIMENT, written)
        trials = [new_trial(stored, number) for number in numbers]
        for trial in trials:
            await cluster.update_status(TRIAL, trial | await cluster.create(TRIAL, trial))
        best = max(trials, key=lambda trial: float(trial["status"]["objectiveValue"]))
        status = {
            "conditions": [{"type": "Running", "status": "True"}],
            "currentOptimalTrial": {
                "bestTrialName": best["metadata"]["name"],
                "objectiveValue": best["status"]["objectiveValue"],
                "parameterAssignments": best["spec"]["parameterAssignments"],
            },
            **stored.get("status", {}),
            "trialsSucceeded": numbers[-1],
        }
        return uid_of(await cluster.update_status(EXPERIMENT, {**stored, "status": status}))


def visit(page: Page, url: str) -> dict[str, float]:
    """Open the page, and return the seconds until each of its parts is shown."""
    page.wait_for_timeout(2000)  # The start of a browser is no part of the page's time.
    page.goto(url, wait_until="commit")
    parts = {
        "Best trial and table shown": "#matching",
        "Usable": "#parallel .grip",
        "History plot drawn too": "#history .scatterlayer .point",
    }
    seconds = {name: page.evaluate(WHEN_SHOWN, selector) / 1000 for name, selector in parts.items()}
    page.get_by_role("slider", name="Highest learning-rate").focus()
    began = time.monotonic()
    page.keyboard.press("PageDown")
    page.evaluate(WHEN_SHOWN, "#trials .chip")
    return seconds | {"From a brush to the filtered table": time.monotonic() - began}


def is_for_changes(request: Request) -> bool:
    return "/changes" in request.url


def traffic(page: Page, url: str, state: StateFolder) -> dict[str, int]:
    """Return the sizes of the page's replies as they are sent, in bytes."""
    done: list[Request] = []
    page.on("requestfinished", lambda request: done.append(request))

    def size_of_next_poll() -> int:
        page.wait_for_event("requestfinished", is_for_changes)
        size = sum(request.sizes()["responseBodySize"] for request in done[-2:])
        done.clear()
        return size

    page.goto(url)
    page.evaluate(WHEN_SHOWN, "#history .scatterlayer .point")
    first = next(filter(is_for_changes, done)).sizes()["responseBodySize"]
    sizes = {"All trials, once": first, "A poll with nothing new": size_of_next_poll()}
    with ThreadPoolExecutor() as elsewhere:  # Playwright has this thread's event loop.
        elsewhere.submit(asyncio.run, add_trials(state, range(TRIALS + 1, TRIALS + 2))).result()
    sizes["Two polls after one more trial"] = size_of_next_poll() + size_of_next_poll()
    expect(page.locator("#matching")).to_have_text(f"{TRIALS + 1:,} trials")
    return sizes


def main() -> int:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("This needs Chromium on the PATH.")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        state = StateFolder(Path(folder))
        with state.cluster():
            state.db_manager().stop()  # A folder with trials and no metrics.db counts as damaged.
        stack.enter_context(state.running(asyncio.run(add_trials(state, range(1, TRIALS + 1)))))
        command = [sys.executable, "-m", "pykatib", "ui", "--port=0", "--state", folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                url = re.findall(r"http\S+/", server.stderr.readline())[0] + f"experiments/{KEY}"
                with sync_playwright() as playwright:
                    browser = playwright.chromium.launch(executable_path=chromium)
                    visits = []
                    for _ in range(VISITS):
                        with browser.new_page() as page:
                            visits.append(visit(page, url))
                    sizes = traffic(browser.new_page(), url, state)
            finally:
                server.terminate()
    print(f"{TRIALS:,} trials, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for name in visits[0]:
        times = [each[name] for each in visits]
        print(f"{name:<36} {median(times):5.2f} s (median of {VISITS}; worst {max(times):.2f} s)")
    for name, size in sizes.items():
        print(f"{name:<36} {size:9,} bytes")
    return int(median(each["Usable"] for each in visits) > LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
