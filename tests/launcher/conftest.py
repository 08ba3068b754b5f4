import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.requirements import require

SOURCES = sorted(Path(__file__).parents[2].glob("metrics_collector/launcher/*.c"))
# What the small launcher takes for a mebibyte, in all its limits.
SMALL_MIB = 8 * 1024


def build(tmp_path_factory, *extra_flags):
    require(sys.platform == "linux" and shutil.which("cc"), "Linux and a C compiler")
    program = tmp_path_factory.mktemp("build") / "katib-launcher"
    flags = ["-O2", "-static", "-Wall", "-Wextra", "-Werror", *extra_flags]
    subprocess.run(["cc", *flags, "-o", program, *SOURCES], check=True)
    return program


@pytest.fixture(scope="session")
def launcher(tmp_path_factory):
    return build(tmp_path_factory)


@pytest.fixture(scope="session")
def small_launcher(tmp_path_factory):
    """It also waits an hour for an open file to grow, as a busy machine may stall a trainer."""
    return build(tmp_path_factory, f"-DMEBIBYTE={SMALL_MIB}", "-DLOG_MS=3600000")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "run").mkdir()
    return tmp_path / "run"


@pytest.fixture
def start(launcher, folder):
    """Starts the launcher. `setup` is Python that runs in its process just before it."""
    started = []

    def start(*command, setup=None, program=launcher, **options):
        argv = [program, folder, "--", *command]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            after(setup, *argv) if setup else argv, start_new_session=True, **pipes | options
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def run(start):
    def run(*command, input=None, **options):
        process = start(*command, **options)
        stdout, stderr = process.communicate(input, timeout=60)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    return run


def python(code):
    return [sys.executable, "-S", "-c", f"import os, signal, sys\n{code}"]


def after(setup, *argv):
    return [*python(f"{setup}\nos.execvp(sys.argv[1], sys.argv[1:])"), *argv]
