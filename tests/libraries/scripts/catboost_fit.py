"""Fit CatBoost on noisy synthetic data. It keeps its own record in catboost_info/."""

import argparse

from catboost import CatBoostClassifier
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.4)
parser.add_argument("--depth", type=int, default=6)
parser.add_argument("--iterations", type=int, default=30)
parser.add_argument("--eval-metric", default="Logloss")
args = parser.parse_args()

x, y = make_classification(n_samples=1200, n_informative=6, flip_y=0.25, random_state=0)
x_train, x_valid, y_train, y_valid = train_test_split(x, y, test_size=0.3, random_state=0)

model = CatBoostClassifier(
    iterations=args.iterations,
    learning_rate=args.lr,
    depth=args.depth,
    loss_function="Logloss",
    eval_metric=args.eval_metric,
    random_seed=0,
    thread_count=1,
)
model.fit(x_train, y_train, eval_set=(x_valid, y_valid))
model.save_model("model.cbm")
