"""Regrets already measured. They do not depend on speed, so the peers' are committed."""

import csv
import hashlib
from importlib.metadata import version as installed
from pathlib import Path

from benchmarks.search.race import CHECKPOINTS

_ROOT = Path(__file__).parents[2]
_PEERS = Path(__file__).with_name("peers.csv")
_OURS = _ROOT / ".cache" / "search-regrets.csv"
_LIBRARIES = {"optuna-gp": "optuna", "optuna-tpe": "optuna", "tpe": "hyperopt", "random": None}


class Records:
    """The regrets of one optimizer in its present version, by problem and seed."""

    def __init__(self, optimizer: str) -> None:
        self._key = [optimizer, _version(optimizer)]
        self._path = _PEERS if optimizer in _LIBRARIES else _OURS
        self.regrets: dict[tuple[str, int], list[float]] = {}
        if self._path.exists():
            for name, version, problem, seed, *regrets in csv.reader(self._lines()):
                if [name, version] == self._key:
                    self.regrets[problem, int(seed)] = [float(regret) for regret in regrets]

    def add(self, problem: str, seed: int, regrets: list[float]) -> None:
        texts = [f"{regret:.5g}" for regret in regrets]
        self.regrets[problem, seed] = [float(text) for text in texts]
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a") as file:
            rows = csv.writer(file, lineterminator="\n")
            if not file.tell():
                rows.writerow(["optimizer", "version", "problem", "seed", *CHECKPOINTS])
            rows.writerow([*self._key, problem, seed, *texts])

    def _lines(self) -> list[str]:
        return self._path.read_text().splitlines()


def _version(optimizer: str) -> str:
    if optimizer in _LIBRARIES:
        library = _LIBRARIES[optimizer]
        return installed(library) if library else ""
    sources = sorted((_ROOT / "suggestion_services").rglob("*.py"))
    sources.append(_ROOT / "katib_api" / "algorithms" / "search.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
