"""One seed of the `asha` benchmark under a real `katib run`, beside its replay.

The network needs milliseconds for an epoch, which is less than it takes to report and judge one, so
the trainer pauses in each. An argument gives another pause, in seconds.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.features import asha
from benchmarks.figures import KATIB

SEED = 0
SEARCH = asha.Search(asha.TRIALS, asha.DEFAULT_RUNG)
EPOCH_SECONDS = 3.0


def run_live(epoch_seconds: float) -> tuple[int, float]:
    """Return the epochs that the trainers began, and the best validation accuracy."""
    with tempfile.TemporaryDirectory() as folder:
        file, ledger = Path(folder, "digits.yaml"), Path(folder, "ledger")
        flags = [f"--epoch-seconds={epoch_seconds}", f"--ledger={ledger}"]
        file.write_text(json.dumps(asha.manifest(SEED, SEARCH, flags)))
        command = [*KATIB, "run", str(file), f"--state={folder}/state", "-o", "json"]
        _, *trials = json.loads(subprocess.check_output(command))["items"]
        best = max(float(trial["status"]["objectiveValue"]) for trial in trials)
        return len(ledger.read_text().splitlines()), best


def main() -> None:
    epochs, best = run_live(float(sys.argv[1]) if sys.argv[1:] else EPOCH_SECONDS)
    with asha.running_services() as services:
        [replayed] = asha.replay(services, SEED, [SEARCH]).values()
    print(f"katib run: {epochs} epochs, validation accuracy {best:.2%}")
    print(f"replay: {replayed.epochs} epochs, validation accuracy {replayed.best.validation:.2%}")


if __name__ == "__main__":
    main()
