"""Train LightGBM on noisy synthetic data, with a validation set and early stopping."""

import argparse
import json
from pathlib import Path

import lightgbm as lgb
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.2)
parser.add_argument("--num-leaves", type=int, default=31)
parser.add_argument("--rounds", type=int, default=40)
parser.add_argument("--api", choices=["train", "sklearn", "cv"], default="train")
parser.add_argument("--default-names", action="store_true", help="let LightGBM name the sets")
args = parser.parse_args()

x, y = make_classification(n_samples=1200, n_informative=6, flip_y=0.25, random_state=0)
x_train, x_valid, y_train, y_valid = train_test_split(x, y, test_size=0.3, random_state=0)
train_set = lgb.Dataset(x_train, label=y_train)
valid_set = lgb.Dataset(x_valid, label=y_valid, reference=train_set)

params = {
    "objective": "binary",
    "metric": ["binary_logloss", "auc"],
    "learning_rate": args.lr,
    "num_leaves": args.num_leaves,
    "seed": 0,
    "num_threads": 1,
}
results = {}
callbacks = [
    lgb.log_evaluation(),
    lgb.early_stopping(stopping_rounds=10),
    lgb.record_evaluation(results),
]

if args.api == "cv":
    lgb.cv(params, train_set, args.rounds, nfold=3, callbacks=callbacks)
elif args.api == "sklearn":
    model = lgb.LGBMClassifier(
        learning_rate=args.lr,
        num_leaves=args.num_leaves,
        n_estimators=args.rounds,
        random_state=0,
        n_jobs=1,
    )
    model.fit(x_train, y_train, eval_set=[(x_valid, y_valid)], callbacks=callbacks)
else:
    booster = lgb.train(
        params,
        train_set,
        num_boost_round=args.rounds,
        valid_sets=[train_set, valid_set],
        valid_names=None if args.default_names else ["train", "valid"],
        callbacks=callbacks,
    )
    booster.save_model("model.txt")

Path("evals_result.json").write_text(json.dumps(results))
