"""Results already measured. They do not depend on speed, so the peers' are committed."""

import csv
import hashlib
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version as installed
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_OURS = _ROOT / ".cache" / "search-regrets.csv"
_LIBRARIES = {
    **dict.fromkeys(["optuna-gp", "optuna-tpe", "optuna-nsga2"], "optuna"),
    "tpe": "hyperopt",
    "random": None,
}


def recorded(
    peers: Path, optimizer: str, problem: str, seed: int, run: Callable[[], Iterable[str]]
) -> list[float]:
    """Return a run's results under the optimizer's present version, running it if none are kept."""
    path = peers if optimizer in _LIBRARIES else _OURS
    key = [optimizer, _version(optimizer), problem, str(seed)]
    rows = csv.reader(path.read_text().splitlines() if path.exists() else [])
    row = next((row for row in rows if row[: len(key)] == key), None)
    if row is None:
        print(f"{optimizer} on {problem}, seed {seed}", file=sys.stderr, flush=True)
        row = [*key, *run()]
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            csv.writer(file, lineterminator="\n").writerow(row)
    return list(map(float, row[len(key) :]))


@cache
def _version(optimizer: str) -> str:
    if optimizer in _LIBRARIES:
        library = _LIBRARIES[optimizer]
        return installed(library) if library else ""
    sources = sorted((_ROOT / "suggestion_services").rglob("*.py"))
    sources.append(_ROOT / "katib_api" / "algorithms" / "search.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
