"""The scikit-learn function, in a module that only its searches import."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier


def train(x: float) -> float:
    """Return a pruned forest's error on the digits. It takes about the same time for any `x`."""
    images, labels = load_digits(return_X_y=True)
    model = RandomForestClassifier(n_estimators=50, ccp_alpha=10 ** (x / 2 - 3), random_state=0)
    model.fit(images[:1200], labels[:1200])
    return 1 - float(model.score(images[1200:], labels[1200:]))
