"""A trial that is forked from a server must do what one in a fresh process does."""

import json
import os
import signal
import sys
from contextlib import suppress
from textwrap import dedent

import psutil
import pytest

import pykatib
from katib_controller.local.forking import servers
from katib_controller.local.invocation import Invocation
from katib_controller.local.process import Process
from katib_controller.local.watchdog import Watchdog
from pykatib._packaging.archive import BOOTSTRAP, PackedFunction
from tests.python_api.conftest import defined
from tests.waiting import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks trials")

IMPORTED_BY = "import os\nimporter = os.getpid()\n"


class Machine:
    """Runs trials of a function, with libraries of the test's own."""

    def __init__(self, folder):
        self.folder = folder
        self.libraries = folder / "site-packages"
        self.libraries.mkdir()
        self.watchdog = Watchdog()
        self.forks = servers.ForkServers(folder, self.watchdog)
        self._count = 0

    def install(self, **sources):
        for name, source in sources.items():
            (self.libraries / f"{name}.py").write_text(IMPORTED_BY + dedent(source))

    def pack(self, source):
        packed = PackedFunction(defined(source), {}, ["loss"])
        (self.folder / "function.zip").write_bytes(packed.for_this_machine())

    async def start(self, **variables):
        self._count += 1
        own = self.folder / f"trial-{self._count}"
        own.mkdir()
        environment = {
            **os.environ,
            "PYTHONPATH": str(self.libraries),
            "PYTHONUNBUFFERED": "1",
            "KATIB_FUNCTION": str(self.folder / "function.zip"),
            "KATIB_TRIAL_DIR": str(own),
            **variables,
        }
        invocation = Invocation([sys.executable, "-c", BOOTSTRAP], environment, own)
        spare = await self.forks.spare_for(invocation.argv, environment)
        log = (own / "log").open("wb")
        process = Process(invocation, log, self.watchdog, spare=spare)
        process.folder, process.log = own, log
        return process

    async def run(self, **variables):
        """Return what a trial that succeeds has printed last, as JSON."""
        process = await self.start(**variables)
        with process.log:
            code = await process.wait()
        self.output = (process.folder / "log").read_text()
        assert code == 0, self.output
        return json.loads(self.output.splitlines()[-1])

    def servers(self):
        found = []
        for child in psutil.Process().children():
            with suppress(psutil.Error):  # It has ended.
                if servers.PROGRAM in child.cmdline() and child.cwd() == str(self.folder):
                    found.append(child)
        return found


@pytest.fixture
async def machine(tmp_path):
    machine = Machine(tmp_path.resolve())
    yield machine
    await machine.forks.aclose()
    machine.watchdog.close()
    await eventually(lambda: not machine.servers())  # A spare that was being forked ends by itself.


ASKS_WHO_IMPORTED = """
    def train():
        import json, os, before, library
        print(json.dumps([each.importer != os.getpid() for each in (before, library)]))
"""


@pytest.mark.parametrize(
    "library",
    [
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "file = open(__file__)",
        "import mmap; memory = mmap.mmap(-1, 8)",
        "import subprocess; child = subprocess.Popen(['sleep', '9'])",
        "import tempfile; scratch = tempfile.TemporaryDirectory()",
        "folder = os.path.abspath('out')",
        "open('mine', 'w').close()",
        "folder = os.environ.get('KATIB_TRIAL_DIR')",
        "import random; random.seed(0)",
        "import numpy; numpy.random.seed(0)",
        "assert os.path.exists('log')",
    ],
)
async def test_each_trial_imports_a_library_that_is_unsafe_to_fork(machine, library):
    machine.install(before="", library=library)
    machine.pack(ASKS_WHO_IMPORTED)
    assert await machine.run() == [True, False]
    assert not (machine.folder / "mine").exists()


async def test_each_trial_imports_a_library_that_imports_the_users_module(machine):
    machine.install(before="", library="import sys; sys.path += [os.environ['OWN']]; import own")
    (machine.folder / "own.py").touch()
    machine.pack(ASKS_WHO_IMPORTED)
    variables = {"OWN": str(machine.folder), "PYTHONPYCACHEPREFIX": str(machine.folder / "cache")}
    assert await machine.run(**variables) == [True, False]


async def test_trials_share_the_import_and_nothing_else(machine):
    machine.install(
        library="""
            import random, numpy.random
            print("a notice", random.random())
            mode = os.environ["MODE"]
            own, fixed = random.Random(), random.Random(1)
            own_in_numpy, fixed_in_numpy = numpy.random.default_rng(), numpy.random.default_rng(1)
        """
    )
    machine.pack("""
        def train():
            import json, os, random, library, numpy
            unseeded = random, numpy.random, library.own, library.own_in_numpy
            seeded = library.fixed, library.fixed_in_numpy
            is_there = os.path.samefile(".", os.environ["KATIB_TRIAL_DIR"])
            print(json.dumps({
                "shared": [library.importer, *(each.random() for each in seeded)],
                "own": [os.getpid(), os.getcwd(), *(each.random() for each in unseeded)],
                "mode": library.mode,
                "is_apart": os.getsid(0) == os.getpid() and is_there,
            }))
    """)
    first, second, other = [await machine.run(MODE=mode) for mode in "aab"]
    assert first["shared"] == second["shared"]
    assert not set(first["own"]) & set(second["own"])
    assert (first["mode"], other["mode"], second["is_apart"]) == ("a", "b", True)
    assert machine.output.count("a notice") == 1


async def test_a_lazy_import_is_shared_by_later_trials(machine):
    machine.install(library="def use():\n import part\n return part.importer", part="")
    machine.pack("""
        def train():
            import library, os
            print(int(library.use() != os.getpid()))
    """)
    # The second trial's process is forked while the first runs.
    first, _, third = [await machine.run() for _ in range(3)]
    assert (first, third) == (0, 1)


@pytest.mark.parametrize(
    "work",
    [
        "import atexit; atexit.register(print, 1)",
        "import threading; threading.Timer(0.05, print, [1]).start()",
        "global kept; kept = open(os.dup(1), 'w'); kept.write('1')",
        "global kept; kept = type('Last', (), {'__del__': lambda _: os.write(1, b'1')})()",
        "global g\n def f():\n  try: yield\n  finally: os.write(1, b'1')\n next(g := f())",
        "import ctypes; ctypes.CDLL(None).printf(b'1')",
        "import multiprocessing as m; m.get_context('spawn').Process(None, print, '', [1]).start()",
    ],
)
async def test_work_that_is_left_for_the_exit_is_done(machine, work):
    machine.pack(f"def train():\n import os\n {work}")
    assert await machine.run() == 1


async def test_exit_codes_are_exact_although_the_server_is_killed(machine):
    machine.install(before="", library="")
    machine.pack("""
        def train():
            import library, os, time
            with open("importer.part", "w") as file:
                file.write(str(library.importer))
            os.rename("importer.part", "importer")
            while not os.path.exists("go"):
                time.sleep(0.01)
            os._exit(7)
    """)
    trials = exiting, stopped = await machine.start(), await machine.start()
    for trial in trials:
        await eventually((trial.folder / "importer").exists)
    for process in machine.servers():  # The spare process too.
        process.kill()
    trials += (later := await machine.start(),)
    stopped.signal(signal.SIGTERM)
    for trial in (exiting, later):
        (trial.folder / "go").touch()
    assert [await trial.wait() for trial in trials] == [7, 128 + signal.SIGTERM, 7]
    for trial in trials:
        trial.log.close()


async def test_trials_start_the_plain_way_if_the_server_hangs_or_is_not_wanted(
    machine, monkeypatch
):
    monkeypatch.setattr(servers, "_IMPORT_SECONDS", 0.5)
    machine.install(before="", library="import time; os.path.exists('log') or time.sleep(99)")
    machine.pack(ASKS_WHO_IMPORTED)
    assert await machine.run(KATIB_NO_FORK="1") == await machine.run() == [False, False]


@pytest.mark.parametrize("no_overlay", ["", "1"])
def test_tune_forks_trials_into_their_own_folders(tmp_path, monkeypatch, no_overlay):
    libraries, project = tmp_path / "site-packages", tmp_path / "project"
    for folder in (libraries, project):
        folder.mkdir()
    for name in ("early", "late"):
        (libraries / f"{name}.py").write_text(f"{IMPORTED_BY}mode = os.environ.get('MODE')")
    for number in range(60):  # Enough for an overlay.
        (project / f"{number}.txt").write_text("old")
    monkeypatch.syspath_prepend(libraries)
    monkeypatch.chdir(project)
    monkeypatch.setenv("KATIB_NO_OVERLAY", no_overlay)
    train = defined("""
        def train(x):
            import early, os
            os.environ["MODE"] = str(x)
            import late
            with open("1.txt", "a") as file:
                file.write("new")
            with open("1.txt") as file:
                assert (file.read(), early.mode) == ("oldnew", None)
            return {"loss": int(late.mode), "importer": early.importer}
    """)
    run = pykatib.tune(
        train, {"x": [1, 2, 3, 4]}, minimize="loss", algorithm="grid", progress=False
    )
    assert sorted((t.parameters["x"], t.value) for t in run.trials) == [
        (n, n) for n in (1, 2, 3, 4)
    ]
    assert len({trial.metrics["importer"] for trial in run.trials}) == 1
    assert (project / "1.txt").read_text() == "old"
