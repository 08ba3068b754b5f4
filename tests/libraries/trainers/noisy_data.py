"""Data so noisy that every model overfits within a few epochs."""

import numpy as np

_random = np.random.default_rng(0)
_x = _random.normal(size=(192, 8)).astype("float32")
_y = ((_x[:, 0] + _x[:, 1] > 0) ^ (_random.random(len(_x)) < 0.25)).astype("int64")
x_train, y_train, x_valid, y_valid = _x[:128], _y[:128], _x[128:], _y[128:]


def log_loss(probabilities):
    return float(-np.log(np.where(y_valid, probabilities, 1 - probabilities)).mean())
