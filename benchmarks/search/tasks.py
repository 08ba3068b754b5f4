"""Real tuning tasks, on scikit-learn's own data sets, small enough to train in milliseconds."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from benchmarks.search.parameters import Choice, Float, Int, Space, Values


@dataclass(frozen=True)
class Task:
    dataset: str
    model: Callable[..., Any]
    parameters: Space
    # Decides which rows are trained on.
    split: int = 0

    def loss(self, values: Values) -> float:
        """Return a classifier's log loss, or a regressor's squared error, on held-out rows."""
        train, test, train_labels, test_labels = _split(self.dataset, self.split)
        with warnings.catch_warnings(action="ignore"):
            try:
                model = self.model(**values).fit(train, train_labels)
                if hasattr(model, "predict_proba"):
                    return float(log_loss(test_labels, model.predict_proba(test)))
                return float(mean_squared_error(test_labels, model.predict(test)))
            except ValueError:
                # scikit-learn's way to say that training diverged.
                return math.nan


@cache
def _split(dataset: str, seed: int) -> Any:
    rows, labels = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    if dataset == "diabetes":
        labels = scale(labels)
    return train_test_split(
        scale(rows), labels, train_size=min(len(rows) // 2, 400), random_state=seed
    )


def _mlp(width: int, **values: Any) -> Any:
    return MLPClassifier((width,), solver="sgd", max_iter=8, random_state=0, **values)


def _adam(forget_1: float, forget_2: float, **values: Any) -> Any:
    betas = {"beta_1": 1 - forget_1, "beta_2": 1 - forget_2}
    return MLPClassifier((24,), batch_size=100, max_iter=8, random_state=0, **betas, **values)


TASKS = {
    "svr": Task(
        "diabetes",
        lambda **values: SVR(max_iter=5000, **values),
        {
            "C": Float(1e-3, 1e3, log=True),
            "gamma": Float(1e-5, 10, log=True),
            "epsilon": Float(1e-3, 2, log=True),
            "coef0": Float(-1, 3),
            "kernel": Choice(["rbf", "poly", "sigmoid"]),
        },
    ),
    "sgd": Task(
        "breast_cancer",
        lambda **values: SGDClassifier(penalty="elasticnet", tol=None, random_state=0, **values),
        {
            "alpha": Float(1e-7, 1, log=True),
            "l1_ratio": Float(0, 1),
            "eta0": Float(1e-5, 10, log=True),
            "power_t": Float(0, 1),
            "max_iter": Int(1, 30),
            "learning_rate": Choice(["constant", "invscaling", "optimal"]),
            "loss": Choice(["log_loss", "modified_huber"]),
        },
    ),
    "mlp": Task(
        "digits",
        _mlp,
        {
            "learning_rate_init": Float(1e-4, 10, log=True),
            "momentum": Float(0, 0.99),
            "alpha": Float(1e-6, 10, log=True),
            "width": Int(4, 64, log=True),
            "batch_size": Int(32, 256, log=True),
            "activation": Choice(["relu", "tanh", "logistic"]),
        },
    ),
    "adam": Task(
        "digits",
        _adam,
        {
            "learning_rate_init": Float(1e-5, 1, log=True),
            "forget_1": Float(1e-3, 1, log=True),
            "forget_2": Float(1e-4, 0.5, log=True),
            "epsilon": Float(1e-10, 0.1, log=True),
            "alpha": Float(1e-6, 10, log=True),
            "activation": Choice(["relu", "tanh", "logistic"]),
        },
    ),
    "boosting": Task(
        "diabetes",
        lambda **values: GradientBoostingRegressor(random_state=0, **values),
        {
            "learning_rate": Float(1e-3, 2, log=True),
            "n_estimators": Int(2, 40),
            "max_depth": Int(1, 8),
            "min_samples_leaf": Int(1, 100, log=True),
            "subsample": Float(0.1, 1),
            "max_features": Float(0.1, 1),
        },
    ),
}
