"""Train XGBoost on noisy synthetic data, watching the training and validation sets."""

import argparse
import json
from pathlib import Path

import xgboost as xgb
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.3)
parser.add_argument("--max-depth", type=int, default=6)
parser.add_argument("--rounds", type=int, default=20)
parser.add_argument("--api", choices=["train", "sklearn", "cv"], default="train")
args = parser.parse_args()

x, y = make_classification(n_samples=1200, n_informative=6, flip_y=0.25, random_state=0)
x_train, x_valid, y_train, y_valid = train_test_split(x, y, test_size=0.3, random_state=0)
dtrain = xgb.DMatrix(x_train, label=y_train)
dvalid = xgb.DMatrix(x_valid, label=y_valid)

params = {
    "objective": "binary:logistic",
    "eval_metric": ["logloss", "auc"],
    "eta": args.lr,
    "max_depth": args.max_depth,
    "seed": 0,
    "nthread": 1,
}

if args.api == "cv":
    results = xgb.cv(params, dtrain, args.rounds, nfold=3, verbose_eval=True, as_pandas=False)
elif args.api == "sklearn":
    model = xgb.XGBClassifier(
        learning_rate=args.lr,
        max_depth=args.max_depth,
        n_estimators=args.rounds,
        random_state=0,
        n_jobs=1,
    )
    model.fit(x_train, y_train, eval_set=[(x_train, y_train), (x_valid, y_valid)])
    results = model.evals_result()
else:
    results = {}
    booster = xgb.train(
        params,
        dtrain,
        num_boost_round=args.rounds,
        evals=[(dtrain, "train"), (dvalid, "eval")],
        evals_result=results,
    )
    booster.save_model("model.json")

Path("evals_result.json").write_text(json.dumps(results))
