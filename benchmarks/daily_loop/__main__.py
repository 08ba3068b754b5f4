"""Times short trials and ask-and-tell. Arguments choose among `function`, `command` and `study`.

A search is timed from outside, with its start and its imports, in a new folder. Only ask-and-tell
is timed within its loop. Ray Tune runs once, and the rest give their median of three runs. Ray's
CPU time lacks that of its workers, which nobody waits for.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import local_run
from benchmarks.figures import Table, Time, byte_code_kept, median_run, timed

FUNCTION_TRIALS, FUNCTION_LIMIT_RATIO = 100, 1.5
STUDY_TRIALS, STUDY_LIMIT_MS = 1000, 5
RUNS = 3


def time_script(search: str, function: str, trials: int, **options: object) -> Time:
    """Return the time of a search in `scripts`."""
    script = [sys.executable, "-m", "benchmarks.daily_loop.scripts"]
    command = [*script, search, function, str(trials), json.dumps(options)]
    variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}

    def run_in(folder: Path) -> None:
        ended = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        if ended.returncode:
            sys.exit(f"{search} has failed:\n{ended.stderr[-2000:]}")

    def once() -> Time:
        with tempfile.TemporaryDirectory() as name:
            taken, within = timed(lambda: run_in(Path(name))), Path(name, "seconds")
            return taken._replace(wall=float(within.read_text())) if within.exists() else taken

    return median_run([once() for _ in range(1 if search == "ray_tune" else RUNS)])


def function(table: Table) -> None:
    loop = time_script("plain_loop", "digits", FUNCTION_TRIALS)
    each = 1000 * loop.wall / FUNCTION_TRIALS
    table.add(f"{FUNCTION_TRIALS} scikit-learn fits in a loop", loop, each, "ms each")

    def add(name: str, search: str, **options: object) -> None:
        taken = time_script(search, "digits", FUNCTION_TRIALS, **options)
        limit = FUNCTION_LIMIT_RATIO if search == "pykatib_tune" else None
        table.add(f"  {name}", taken, taken.wall / loop.wall, "times loop", at_most=limit)

    add("pykatib, defaults", "pykatib_tune")
    add("pykatib, random", "pykatib_tune", algorithm="random")
    add("pykatib, random, 1 at once", "pykatib_tune", algorithm="random", parallel_trials=1)
    add("Optuna, defaults", "optuna_optimize", is_random=False)
    add("Ray Tune, defaults", "ray_tune")
    add("Ray Tune, reuse_actors", "ray_tune", reuse_actors=True)


def command(table: Table) -> None:
    trials, parallel = local_run.TRIALS, local_run.PARALLEL
    bare = local_run.compare(table, trials, RUNS)

    def add(name: str, search: str, **options: object) -> None:
        taken = time_script(search, "command", trials, **options)
        table.add(f"  {name}", taken, taken.wall / bare.wall, "times bare")

    add("Optuna, random", "optuna_optimize", is_random=True, n_jobs=parallel)
    add("Ray Tune, reuse_actors", "ray_tune", reuse_actors=True, max_concurrent_trials=parallel)


def study(table: Table) -> None:
    def add(name: str, search: str, limit: float | None = None, **options: object) -> None:
        taken = time_script(search, "bowl", STUDY_TRIALS, **options)
        table.add(name, taken, 1000 * taken.wall / STUDY_TRIALS, "ms each", at_most=limit)

    add(f"{STUDY_TRIALS:,} asks and tells, pykatib, random", "pykatib_study", STUDY_LIMIT_MS)
    add("  Optuna, in memory", "optuna_study")
    add("  Optuna, in SQLite", "optuna_study", storage="sqlite:///optuna.db")
    add("  Ray Tune, as a Tuner with reuse_actors", "ray_tune", reuse_actors=True)


def main() -> None:
    parts = {part.__name__: part for part in (function, command, study)}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    with byte_code_kept(), Table() as table:
        time_script("ray_tune", "digits", 1)  # For the byte code.
        for name in sys.argv[1:] or parts:
            parts[name](table)


if __name__ == "__main__":
    main()
