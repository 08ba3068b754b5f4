"""Pipes that close, streams that are missing, and locales that are not UTF-8."""

import pytest

from tests.cli.conftest import in_one_folder
from tests.scenarios.manifests import experiment
from tests.scenarios.tuning import REPORT


@pytest.mark.parametrize("command", ["run", "validate", "convert"])
def test_reader_that_has_gone_ends_the_command_as_sigpipe_would(katib, command):
    process = katib.start(command, katib.write(experiment(REPORT)))
    process.stdout.close()

    assert process.wait() == 141
    assert "Error" not in process.stderr.read()


def test_run_whose_progress_has_no_reader_stops_and_can_resume(katib):
    file = katib.write(experiment(REPORT))
    process = katib.start("run", file)
    process.stderr.close()

    assert process.wait() == 141
    assert "loss = 1\n" in katib("run", file).stdout


def test_run_needs_no_streams(katib):
    file = katib.write(experiment(REPORT))

    assert katib.in_shell(f"katib run {file} <&- >&- 2>&-").returncode == 0
    assert "loss = 1\n" in katib("best", "search").stdout


def test_trainer_gets_utf8_in_an_ascii_locale(katib):
    katib.environment |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    file = katib.write(in_one_folder(experiment('printf %s "$1" > seen; echo loss=1', ["é✓"])))

    result = katib("run", file)

    assert (katib.folder / "seen").read_bytes() == "é✓".encode()
    assert "loss = 1\n" in result.stdout
