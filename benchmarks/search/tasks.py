"""Real tuning tasks, on scikit-learn's own data sets, small enough to train in milliseconds."""

import math
import warnings
from collections.abc import Callable, Sequence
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

from benchmarks.search.parameters import Choice, Number, Parameter, Values


@dataclass(frozen=True)
class Task:
    dataset: str
    model: Callable[..., Any]
    parameters: Sequence[Parameter]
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
        [
            Number("C", 1e-3, 1e3, log=True),
            Number("gamma", 1e-5, 10, log=True),
            Number("epsilon", 1e-3, 2, log=True),
            Number("coef0", -1, 3),
            Choice("kernel", ["rbf", "poly", "sigmoid"]),
        ],
    ),
    "sgd": Task(
        "breast_cancer",
        lambda **values: SGDClassifier(penalty="elasticnet", tol=None, random_state=0, **values),
        [
            Number("alpha", 1e-7, 1, log=True),
            Number("l1_ratio", 0, 1),
            Number("eta0", 1e-5, 10, log=True),
            Number("power_t", 0, 1),
            Number("max_iter", 1, 30, whole=True),
            Choice("learning_rate", ["constant", "invscaling", "optimal"]),
            Choice("loss", ["log_loss", "modified_huber"]),
        ],
    ),
    "mlp": Task(
        "digits",
        _mlp,
        [
            Number("learning_rate_init", 1e-4, 10, log=True),
            Number("momentum", 0, 0.99),
            Number("alpha", 1e-6, 10, log=True),
            Number("width", 4, 64, whole=True, log=True),
            Number("batch_size", 32, 256, whole=True, log=True),
            Choice("activation", ["relu", "tanh", "logistic"]),
        ],
    ),
    "adam": Task(
        "digits",
        _adam,
        [
            Number("learning_rate_init", 1e-5, 1, log=True),
            Number("forget_1", 1e-3, 1, log=True),
            Number("forget_2", 1e-4, 0.5, log=True),
            Number("epsilon", 1e-10, 0.1, log=True),
            Number("alpha", 1e-6, 10, log=True),
            Choice("activation", ["relu", "tanh", "logistic"]),
        ],
    ),
    "boosting": Task(
        "diabetes",
        lambda **values: GradientBoostingRegressor(random_state=0, **values),
        [
            Number("learning_rate", 1e-3, 2, log=True),
            Number("n_estimators", 2, 40, whole=True),
            Number("max_depth", 1, 8, whole=True),
            Number("min_samples_leaf", 1, 100, whole=True, log=True),
            Number("subsample", 0.1, 1),
            Number("max_features", 0.1, 1),
        ],
    ),
}
