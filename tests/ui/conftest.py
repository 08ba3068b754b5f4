import re
import shutil
import signal
from contextlib import contextmanager

import httpx
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from tests.cli.conftest import Katib, katib  # noqa: F401
from tests.requirements import require
from tests.ui.odd_state import fill_with_oddities
from tests.waiting import wait_until

PATIENCE_MS = 60_000


class Ui:
    """A running `katib ui`, and a client that has its token."""

    def __init__(self, process):
        self.process = process
        line = next((line for line in process.stderr if line.startswith("Open ")), "")
        self.link, self.url, self.token = re.search(r"((http\S+/)\?token=(\S+))", line).groups()
        self.stranger = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        headers = {"Authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(
            base_url=f"{self.url}api/v1/", headers=headers, trust_env=False, timeout=60
        )

    def get(self, path, **params):
        return self.api.get(path, params=params).raise_for_status().json()

    def create(self, experiment, **draft):
        reply = self.api.post("experiments", json={"yaml": yaml.safe_dump(experiment), **draft})
        assert reply.status_code == 201, reply.text
        return "experiments/{namespace}/{name}".format(**reply.json())

    def wait_for(self, path, **fields):
        return wait_until(lambda: (now := self.get(path)).items() >= fields.items() and now)

    def stop(self, expect=0):
        self.stranger.close()
        self.api.close()
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGINT)
            return Katib.finish(self.process, expect)
        return None


@pytest.fixture
def start_ui(katib):  # noqa: F811
    started = []

    def start(*flags):
        started.append(Ui(katib.start("ui", "--port=0", *flags)))
        return started[-1]

    yield start
    for ui in started:
        ui.stop()


@pytest.fixture
def ui(start_ui):
    return start_ui()


@pytest.fixture(scope="session")
def odd_ui(tmp_path_factory):
    """Over a state folder that is only read. `odd_state.py` says what is in it."""
    command = Katib(tmp_path_factory.mktemp("odd"))
    fill_with_oddities(command.folder / ".katib")
    running = Ui(command.start("ui", "--port=0"))
    yield running
    running.stop()


@contextmanager
def chromium():
    """Not to be held across async tests: Playwright keeps an event loop running in this thread."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "Chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def watched_page(browser, **options):
    """Fails on a console error that the test has not taken off `page.errors`, or a second host."""
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.errors, hosts = [], set()
        page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
        page.on("pageerror", lambda error: page.errors.append(error.stack))
        context.on("request", lambda request: hosts.add(httpx.URL(request.url).netloc))
        try:
            yield page
        except Exception as failure:
            failure.add_note(f"The errors of {page.url}: {page.errors}")
            raise
        assert page.errors == []
        assert len(hosts) == 1


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with watched_page(browser, viewport={"width": 1280, "height": 900}) as opened:
        yield opened
