"""`katib run` when it is killed, when its disk fills up, and beside another."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.cli.conftest import ROOT, in_one_folder
from tests.cli.test_run import is_alive
from tests.requirements import require
from tests.scenarios.manifests import experiment, replica, tfjob
from tests.waiting import wait_until

ON_A_SMALL_DISK = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
ON_A_SMALL_DISK += ['mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"']


def sweep(fault, folder, count, prefix=()):
    require(shutil.which("flock"), "flock (Debian: util-linux)")
    command = [*prefix, sys.executable, "-m", "tests.cli.fault_sweep", fault, folder, "0", count]
    result = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) runs were ended", result.stdout)[1]) >= count / 2


def test_a_kill_at_any_moment_changes_no_outcome(tmp_path):
    sweep("kill", tmp_path, 8)


def test_a_full_disk_stops_the_run_and_the_same_command_finishes_it(tmp_path):
    prefix = [*ON_A_SMALL_DISK, tmp_path]
    may_mount = shutil.which("unshare") and not subprocess.run([*prefix, "true"]).returncode
    sweep(*(("fill", tmp_path, 4, prefix) if may_mount else ("limit", tmp_path, 4)))


@pytest.mark.skipif(sys.platform != "linux", reason="they are found in /proc")
def test_a_worker_with_a_session_of_its_own_dies_with_the_runner(katib):
    script = "setsid sh -c 'echo $$$$ > new; mv new pid; exec sleep 100' & wait"
    runner = katib.start("run", katib.write(tfjob("elastic", Worker=replica(script))))
    wait_until((katib.folder / "pid").exists)

    runner.kill()

    wait_until(lambda: not is_alive(int((katib.folder / "pid").read_text())))


def test_of_two_runners_that_start_together_one_works_and_one_follows(katib):
    script = 'echo "$1" >> starts; until [ -e gate ]; do sleep 0.05; done; echo "loss=$1"'
    file = katib.write(in_one_folder(experiment(script, "12")))
    runners = [katib.start("run", file, "-o", "json") for _ in range(2)]

    wait_until(lambda: (katib.folder / "starts").exists())
    (katib.folder / "gate").touch()

    for runner in runners:
        first, *_ = json.loads(katib.finish(runner, expect=0).stdout)["items"]
        assert first["status"]["trialsSucceeded"] == 2
    assert sorted((katib.folder / "starts").read_text().split()) == ["1", "2"]
