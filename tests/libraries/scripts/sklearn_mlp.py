"""Fit scikit-learn's MLPClassifier on noisy synthetic data, with early stopping."""

import argparse
import json
from pathlib import Path

from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--hidden", type=int, default=128)
parser.add_argument("--epochs", type=int, default=40)
args = parser.parse_args()

x, y = make_classification(n_samples=1200, n_informative=6, flip_y=0.25, random_state=0)

model = MLPClassifier(
    hidden_layer_sizes=(args.hidden, args.hidden),
    learning_rate_init=args.lr,
    max_iter=args.epochs,
    early_stopping=True,
    validation_fraction=0.3,
    verbose=True,
    random_state=0,
)
model.fit(x, y)
print(f"Training set score: {model.score(x, y):f}")

history = {"loss_curve_": model.loss_curve_, "validation_scores_": model.validation_scores_}
Path("history.json").write_text(json.dumps(history))
