"""Results already measured. They do not depend on speed, so the peers' are committed."""

import csv
import hashlib
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

# In the name of a run whose result also depends on the controller.
LIVE = "-live-"

_ROOT = Path(__file__).parents[2]
_OURS = _ROOT / ".cache" / "search-regrets.csv"
_LIBRARIES = {
    **dict.fromkeys(["optuna-gp", "optuna-gp-flat", "optuna-tpe", "optuna-nsga2"], "optuna"),
    **dict.fromkeys(["syne-tune-asha", "syne-tune-cqr"], "syne-tune"),
    "hebo": "hebo",
    "tpe": "hyperopt",
    "random": None,
}


def recorded(
    peers: Path, optimizer: str, problem: str, seed: int, run: Callable[[], Iterable[str]]
) -> list[float]:
    """Return a run's results under the optimizer's present version, running it if none are kept."""
    if results := kept(peers, optimizer, problem, seed):
        return results
    print(f"{optimizer} on {problem}, seed {seed}", file=sys.stderr, flush=True)
    key, cells = _key(optimizer, problem, seed), list(run())
    path = _file(peers, optimizer)
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        csv.writer(file, lineterminator="\n").writerow([*key, *cells])
    return list(map(float, cells))


def kept(peers: Path, optimizer: str, problem: str, seed: int) -> list[float]:
    """Return a run's results under the optimizer's present version, or none."""
    path, key = _file(peers, optimizer), _key(optimizer, problem, seed)
    rows = csv.reader(path.read_text().splitlines() if path.exists() else [])
    return next(([*map(float, row[len(key) :])] for row in rows if row[: len(key)] == key), [])


def _file(peers: Path, optimizer: str) -> Path:
    return peers if optimizer in _LIBRARIES else _OURS


def _key(optimizer: str, problem: str, seed: int) -> list[str]:
    return [optimizer, _version(optimizer), problem, str(seed)]


@cache
def _version(optimizer: str) -> str:
    if optimizer in _LIBRARIES:
        library = _LIBRARIES[optimizer]
        return _library_version(library) if library else ""
    sources = sorted((_ROOT / "suggestion_services").rglob("*.py"))
    sources += sorted((_ROOT / "katib_api" / "algorithms").glob("*.py"))
    if LIVE in optimizer:
        sources += sorted((_ROOT / "katib_controller").rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def _library_version(name: str) -> str:
    """Return the version that is installed, or else the locked one, whose runs can be read."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        lock = Path(__file__).with_name("requirements.txt").read_text()
        return str(re.findall(rf"^{name}==(\S+)", lock, re.MULTILINE)[0])
