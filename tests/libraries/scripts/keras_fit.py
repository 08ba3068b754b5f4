"""Fit a Keras classifier on noisy synthetic data, then evaluate it on a test set."""

import argparse

import keras
from sklearn.datasets import make_classification

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.002)
parser.add_argument("--hidden", type=int, default=128)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--verbose", type=int, choices=[0, 1, 2], default=1)
args = parser.parse_args()

keras.utils.set_random_seed(0)
x, y = make_classification(n_samples=1200, n_informative=6, flip_y=0.25, random_state=0)
x_train, x_valid, x_test = x[:640], x[640:920], x[920:]
y_train, y_valid, y_test = y[:640], y[640:920], y[920:]

model = keras.Sequential(
    [
        keras.Input(shape=(x.shape[1],)),
        keras.layers.Dense(args.hidden, activation="relu"),
        keras.layers.Dense(args.hidden, activation="relu"),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.summary()
model.compile(
    optimizer=keras.optimizers.Adam(args.lr),
    loss="sparse_categorical_crossentropy",
    metrics=["accuracy"],
)
model.fit(
    x_train,
    y_train,
    batch_size=args.batch_size,
    epochs=args.epochs,
    validation_data=(x_valid, y_valid),
    verbose=args.verbose,
    callbacks=[
        keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True, verbose=1),
        keras.callbacks.CSVLogger("history.csv"),
    ],
)

test_loss, test_accuracy = model.evaluate(x_test, y_test, verbose=args.verbose)
print("Test loss:", test_loss)
print("Test accuracy:", test_accuracy)
