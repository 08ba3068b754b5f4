"""Times `katib --help`, from the start of its process to the end."""

import subprocess

from benchmarks.figures import KATIB, Table, byte_code_kept, median_run, timed

LIMIT_SECONDS = 0.3
RUNS = 11


def show_help() -> None:
    subprocess.run([*KATIB, "--help"], check=True, capture_output=True)


def main() -> None:
    with byte_code_kept(), Table() as table:
        taken = median_run([timed(show_help) for _ in range(RUNS)])
        table.add(f"katib --help, median of {RUNS}", taken, taken.wall, "s", at_most=LIMIT_SECONDS)


if __name__ == "__main__":
    main()
