"""A search that crashes goes on once its trainer is mended, from the command line and Python."""

import sys

from pykatib._local import submission
from tests.cli.test_trial_folder import python_job
from tests.scenarios.manifests import X, experiment

CRASHES, WORKS = "raise MemoryError", "print('loss=1')"

TUNES = """
import pykatib

def tune(train, **more):
    space = {"x": list(range(9))}
    return pykatib.tune(
        train, space, minimize="loss", algorithm="grid", name="search", parallel_trials=1, **more
    )

try:
    tune(lambda x: 1 / 0, max_trials=2, max_failed_trials=1)
except pykatib.ExperimentFailed as failure:
    print(failure)
run = tune(lambda x: x, max_trials=2, max_failed_trials=2, allow_changed_code=True)
tune(lambda x: x, max_trials=2, max_failed_trials=9)
try:
    run.resume()
except pykatib.Error as error:
    print(error)
print([trial.state for trial in run.resume(max_trials=3).trials])
"""


def test_a_mended_script_goes_on_and_its_old_failures_do_not_end_it(katib):
    script = katib.folder / "train.py"
    limits = {"maxConsecutiveFailedTrialCount": 1, "maxTrialCount": 2, "parallelTrialCount": 1}
    file = katib.write(
        experiment(
            python_job(sys.executable, "train.py", X), "12345", resumePolicy="LongRunning", **limits
        )
    )
    script.write_text(CRASHES)

    assert "Mend the cause and use `katib resume`" in katib("run", file, expect=1).stderr
    script.write_text(WORKS)
    assert "--allow-changed-code" in katib("resume", "search", expect=2).stderr
    assert "loss = 1" in katib("run", file, "--allow-changed-code").stdout
    resumed = katib("resume", "search", "--max-trials=3").stderr

    assert resumed.count("Succeeded: loss") == 1
    assert "The maxTrialCount of 3 is reached" in resumed


def test_a_mended_function_goes_on_with_higher_limits(katib):
    (katib.folder / "search.py").write_text(TUNES)

    result = katib.finish(katib.start_program([sys.executable, "search.py"]), 0)
    printed = result.stdout

    assert "The maxFailedTrialCount of 1 is reached. Raise it above 1" in printed
    assert result.stderr.count("started no trial.\nTo go on:\n  The maxTrialCount of 2") == 1
    assert "Raise it above 2. Pass max_trials=." in printed
    assert printed.endswith("['Failed', 'Succeeded', 'Succeeded']\n")


def test_a_stop_stays_until_the_file_takes_it_back():
    obj = submission.as_stored(experiment('echo "loss=$1"', "12"))
    stopped = {**obj, "spec": obj["spec"] | {"stop": True}}

    for edit, stop in [({"parallelTrialCount": 1}, True), ({"stop": False}, False)]:
        edited = submission.as_edited(stopped, {**obj, "spec": obj["spec"] | edit})
        assert edited["spec"] == obj["spec"] | edit | {"stop": stop}
