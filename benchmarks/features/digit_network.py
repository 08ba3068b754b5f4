"""A network on scikit-learn's digits, trained epoch by epoch. As a script, it is a trainer."""

import argparse
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

EPOCHS = 30


class Accuracy(NamedTuple):
    validation: float
    # On rows that neither the training nor the search sees.
    test: float


class Training:
    """A training that runs only the epochs asked for. The seed sets the split and the weights."""

    def __init__(
        self, seed: int, rate: float, decay: float, width: int, batch: int, activation: str
    ) -> None:
        self._train, *self._held_out = _split(seed)
        self._model = MLPClassifier(
            (width,),
            activation,
            learning_rate_init=rate,
            alpha=decay,
            batch_size=batch,
            # With a plain number, every epoch would be shuffled alike.
            random_state=np.random.RandomState(seed),
        )
        self._curve: list[Accuracy] = []

    def curve(self, epochs: int) -> list[Accuracy]:
        while len(self._curve) < epochs:
            self._model.partial_fit(*self._train, classes=range(10))
            scores = (np.mean(self._model.predict(x) == y) for x, y in self._held_out)
            self._curve.append(Accuracy(*map(float, scores)))
        return self._curve[:epochs]


@cache
def _split(seed: int) -> list[tuple[Any, Any]]:
    """Return pixels and labels: half to train on, a quarter to validate, a quarter to test."""
    pixels, labels = load_digits(return_X_y=True)
    train, rest = train_test_split(range(len(labels)), train_size=0.5, random_state=seed)
    validation, test = train_test_split(rest, train_size=0.5, random_state=seed)
    return [(pixels[rows] / 16, labels[rows]) for rows in (train, validation, test)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the validation accuracy of each epoch.")
    kinds = {"seed": int, "rate": float, "decay": float, "width": int, "batch": int}
    for name, kind in kinds.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    parser.add_argument("--activation", required=True)
    parser.add_argument("--epoch-seconds", type=float, default=0, help="a pause in each epoch")
    parser.add_argument("--ledger", type=Path, required=True, help="gets a line for each epoch")
    values = vars(parser.parse_args())
    pause, ledger = values.pop("epoch_seconds"), values.pop("ledger")

    training = Training(**values)
    for epoch in range(1, EPOCHS + 1):
        with ledger.open("a") as file:
            print(epoch, file=file)
        time.sleep(pause)
        print(f"accuracy={training.curve(epoch)[-1].validation}", flush=True)


if __name__ == "__main__":
    main()
