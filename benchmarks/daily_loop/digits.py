"""The scikit-learn function, in a module that only its searches import."""

import warnings

from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier


def train(x: float) -> float:
    """Return a small network's error on the digits. It takes the same time for any `x`."""
    warnings.simplefilter("ignore")  # It is stopped before it converges.
    images, labels = load_digits(return_X_y=True)
    model = MLPClassifier(learning_rate_init=10 ** (x / 2 - 2.5), max_iter=20, random_state=0)
    model.set_params(n_iter_no_change=model.max_iter)
    model.fit(images[:1200] / 16, labels[:1200])
    return 1 - float(model.score(images[1200:] / 16, labels[1200:]))
