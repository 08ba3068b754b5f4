"""Real searches of a Keras network: in full, with early stopping `auto`, and with pausing too.

The network needs milliseconds for an epoch, which is less than it takes to report and judge one, so
under early stopping each epoch also sleeps. The trainer itself counts the epochs, with any that
it trains again after a pause. It exits 1 if a search misses the target.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

import pykatib
from benchmarks.features.runs import exit_if_missed, print_heading, print_row

TRIALS, AT_ONCE, EPOCHS = 60, 4, 30
# The ledger gets a byte for each such part of an epoch, so one that is cut short counts in part.
PARTS_OF_AN_EPOCH = 10
MOST_SHARE_OF_EPOCHS = 1 / 3
FULL = "full"
SEARCHES: dict[str, dict[str, Any]] = {
    FULL: {},
    "stopping": {"early_stopping": "auto"},
    "pausing": {"early_stopping": "auto", "resumable": True},
}
SPACE: dict[str, Any] = {
    "lr": pykatib.Float(1e-4, 0.3, log=True),
    "optimizer": ["adam", "sgd"],
    "filters": pykatib.Int(2, 32, log=True),
    "dropout": pykatib.Float(0, 0.7),
    "batch": [32, 64, 128],
}


class Outcome(NamedTuple):
    epochs: float
    # Those that pykatib says were spent and saved.
    steps: float
    saved_steps: float
    validation: float
    # Of the winner's model, on rows that neither the training nor the search has seen.
    test: float


def train(
    lr: float,
    optimizer: str,
    filters: int,
    dropout: float,
    batch: int,
    seed: int,
    folder: str,
    epoch_seconds: float,
) -> None:
    data = np.load(Path(folder, "digits.npz"))
    keras.utils.set_random_seed(seed)
    model = keras.Sequential(
        [
            keras.Input([8, 8, 1]),
            keras.layers.Conv2D(filters, 3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dropout(dropout),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(lr) if optimizer == "adam" else keras.optimizers.SGD(lr, 0.9),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )

    def rows(part: str) -> Any:
        return tf.data.Dataset.from_tensor_slices((data[f"{part}_images"], data[f"{part}_labels"]))

    def take_time(epoch: int, logs: Any) -> None:
        for _ in range(PARTS_OF_AN_EPOCH):
            with Path(folder, "ledger").open("a") as ledger:
                ledger.write(".")
            time.sleep(epoch_seconds / PARTS_OF_AN_EPOCH)

    model.fit(
        rows("train").shuffle(1000).batch(batch),
        epochs=EPOCHS,
        validation_data=rows("validation").batch(1000),
        shuffle=False,
        verbose=0,
        callbacks=[
            keras.callbacks.LambdaCallback(on_epoch_begin=take_time),
            pykatib.callbacks.Keras(checkpoint=True),
        ],
    )


def split_digits(seed: int) -> dict[str, Any]:
    """Return images and labels: a third each to train on, to validate and to test."""
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    thirds = np.array_split(np.random.default_rng(seed).permutation(len(labels)), 3)
    return {
        f"{part}_{name}": array[rows]
        for part, rows in zip(("train", "validation", "test"), thirds, strict=True)
        for name, array in (("images", images), ("labels", labels))
    }


def run_search(search: str, seed: int, trials: int, epoch_seconds: float) -> Outcome:
    data = split_digits(seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(tempfile.mkdtemp(dir=folder)):
        np.savez(Path(folder, "digits.npz"), **data)
        pace = 0.0 if search == FULL else epoch_seconds
        run = pykatib.tune(
            train,
            {**SPACE, "seed": seed, "folder": folder, "epoch_seconds": pace},
            maximize="val_accuracy",
            max_trials=trials,
            parallel_trials=AT_ONCE,
            seed=seed,
            **SEARCHES[search],
        )
        model = keras.saving.load_model(run.best.files() / "model.keras")
        guesses = np.argmax(model(data["test_images"]), axis=1)
        return Outcome(
            epochs=Path(folder, "ledger").stat().st_size / PARTS_OF_AN_EPOCH,
            steps=run.compute["steps"] or 0,
            saved_steps=run.compute["saved_steps"] or 0,
            validation=run.best.value or 0,
            test=float(np.mean(guesses == data["test_labels"])),
        )


def print_outcome(search: str, seed: str, outcome: Outcome) -> None:
    counts = (f"{count:,.0f}" for count in outcome[:3])
    print_row(search, seed, *counts, f"{outcome.validation:.2%}", f"{outcome.test:.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    parser.add_argument("--epoch-seconds", type=float, default=1.5)
    parser.add_argument("--trials", type=int, default=TRIALS)
    flags = parser.parse_args()

    print_heading("Search", "Seed", "Epochs", "Shown as spent", "as saved", "Validation", "Test")
    means = {}
    for search in flags.searches:
        outcomes = []
        for seed in flags.seeds:
            outcomes.append(run_search(search, seed, flags.trials, flags.epoch_seconds))
            print_outcome(search, str(seed), outcomes[-1])
        means[search] = Outcome(*map(fmean, zip(*outcomes, strict=True)))
        print_outcome(search, "mean", means[search])
    if full := means.pop(FULL, None):
        most = MOST_SHARE_OF_EPOCHS * full.epochs
        exit_if_missed(
            [name for name, m in means.items() if m.epochs > most or m.validation < full.validation]
        )


if __name__ == "__main__":
    main()
