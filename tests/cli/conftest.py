import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from katib_api.jobs.registry import pod_templates

ROOT = Path(__file__).resolve().parents[2]


def in_one_folder(search):
    """The Experiment, with trials that all work in its folder, where a test can signal to them."""
    for found in pod_templates(search["spec"]["trialTemplate"]["trialSpec"]):
        for container in found.template["spec"]["containers"]:
            container["workingDir"] = "."
    return search


class Katib:
    """The command, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
        self.started = []

    def in_shell(self, line):
        """For pipes and redirections: `katib` in the line is the command."""
        script = f'katib() {{ {shlex.quote(sys.executable)} -m pykatib "$@"; }}; {line}'
        return subprocess.run(
            ["sh", "-c", script],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )

    def on_terminal(self, *args, columns=100):
        """All that the command draws, without the escape codes."""
        ours, theirs = pty.openpty()
        process = subprocess.Popen(
            [sys.executable, "-m", "pykatib", *args],
            cwd=self.folder,
            env={**self.environment, "TERM": "xterm", "COLUMNS": str(columns), "LINES": "24"},
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # How a terminal reports that the other side has closed it.
            while chunk := os.read(ours, 1 << 16):
                screen += chunk
        os.close(ours)
        assert process.wait() == 0, screen
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", screen.decode())

    def __call__(self, *args, expect=0):
        return self.finish(self.start(*args), expect)

    def start(self, *args):
        return self.start_program([sys.executable, "-m", "pykatib", *map(str, args)])

    def start_program(self, argv, **variables):
        process = subprocess.Popen(
            argv,
            cwd=self.folder,
            env={**self.environment, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    @staticmethod
    def finish(process, expect):
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == expect, stdout + stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def write(self, *objects, name="file.yaml"):
        (self.folder / name).write_text(yaml.safe_dump_all(objects, sort_keys=False))
        return name


@pytest.fixture
def katib(tmp_path):
    command = Katib(tmp_path)
    yield command
    for process in command.started:
        process.kill()
        process.communicate()
