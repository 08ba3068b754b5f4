"""The race on learning curves under a real `katib run`, which is ended once the budget is spent.

The trainers count their own epochs, so those that pass before a stop takes effect are charged.
"""

import json
import socketserver
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.figures import KATIB
from benchmarks.search.published import curves, trainer
from benchmarks.search.published.contenders import BUDGET, CONTENDERS, manifest
from benchmarks.search.published.yahpo import Surrogate
from benchmarks.search.records import LIVE, recorded


def best_losses(name: str, surrogate: Surrogate, seed: int, epoch_seconds: float) -> list[float]:
    """Return the best accuracy reported by each checkpoint, negated."""
    return recorded(
        curves.KEPT,
        f"{name}{LIVE}{epoch_seconds:g}s",
        surrogate.name,
        seed,
        lambda: curves.at_checkpoints(_accuracies(name, surrogate, seed, epoch_seconds)),
    )


def _accuracies(name: str, surrogate: Surrogate, seed: int, epoch_seconds: float) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, _serving_curves(surrogate) as port:
        file, ledger, log = (Path(folder, name) for name in ("lcbench.yaml", "ledger", "log"))
        command = [
            sys.executable,
            "-S",
            "-P",
            trainer.__file__,
            str(port),
            str(ledger),
            str(epoch_seconds),
        ]
        file.write_text(json.dumps(manifest(CONTENDERS[name], surrogate.parameters, seed, command)))
        ledger.touch()
        with (
            log.open("w") as output,
            subprocess.Popen(
                [*KATIB, "run", file, f"--state={folder}/state"], stdout=output, stderr=output
            ) as run,
        ):
            try:
                while run.poll() is None and ledger.read_text().count("\n") < BUDGET:
                    with suppress(subprocess.TimeoutExpired):
                        run.wait(timeout=0.5)
            finally:
                run.terminate()
        accuracies = list(map(float, ledger.read_text().split()))
        if len(accuracies) < BUDGET:
            raise RuntimeError(
                f"`katib run` ended after {len(accuracies)} epochs:\n{log.read_text()}"
            )
        return accuracies


@contextmanager
def _serving_curves(surrogate: Surrogate) -> Iterator[int]:
    """Yield a port that answers a line of NAME=VALUE with a line of accuracies."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            pairs = [word.split("=") for word in self.rfile.readline().decode().split()]
            if not pairs:
                return  # The trainer was ended before it could ask.
            curve = surrogate.curve({name: float(value) for name, value in pairs})
            self.wfile.write(f"{' '.join(map(repr, curve))}\n".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
