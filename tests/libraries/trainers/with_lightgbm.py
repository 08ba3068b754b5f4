import lightgbm as lgb
import numpy as np
from noisy_data import log_loss, x_train, x_valid, y_train, y_valid

import pykatib
from pykatib.callbacks import LightGBM

PARAMS = {"objective": "binary", "min_data_in_leaf": 2, "num_threads": 1, "verbose": -1}


def train(on_epoch, epochs=8, rate=0.3, patience=None, **options):
    results, trained = {}, []

    def count(predictions, dataset):
        """A metric, because only a round that is trained is evaluated."""
        if dataset is training:
            trained.append(len(results.get("valid_1", {}).get("binary_logloss", ())) + 1)
            on_epoch(trained[-1])
        return "rounds", -np.abs(predictions - 0.5).mean(), False

    training, valid = lgb.Dataset(x_train, y_train), lgb.Dataset(x_valid, y_valid)
    callbacks = [LightGBM(**options), lgb.log_evaluation(), lgb.record_evaluation(results)]
    callbacks += [lgb.early_stopping(patience, first_metric_only=True)] if patience else []
    params = {**PARAMS, "learning_rate": rate}
    booster = lgb.train(
        params, training, epochs, [training, valid], None, count, callbacks=callbacks
    )
    record = {
        "curve": results["valid_1"]["binary_logloss"],
        "training_curve": results["training"]["binary_logloss"],
        "trained": trained,
        "returned": log_loss(booster.predict(x_valid)),
    }
    if options.get("checkpoint"):
        kept = lgb.Booster(model_file=pykatib.trial_dir() / "model.txt")
        record["kept"] = log_loss(kept.predict(x_valid))
        record["rates"] = [booster.dump_model()["tree_info"][-1]["shrinkage"]]
    return record


def estimator(on_epoch, epochs=8, **options):
    model = lgb.LGBMClassifier(n_estimators=epochs, n_jobs=1, verbose=-1)
    watch = lambda env: on_epoch(env.iteration + 1)  # noqa: E731
    model.fit(
        x_train, y_train, eval_set=[(x_valid, y_valid)], callbacks=[LightGBM(**options), watch]
    )
    curve = model.evals_result_["valid_0"]["binary_logloss"]
    return {"curve": curve, "returned": log_loss(model.predict_proba(x_valid)[:, 1])}


def cross_validate(on_epoch, **options):
    callbacks = [LightGBM(**options), lgb.log_evaluation()]
    results = lgb.cv(PARAMS, lgb.Dataset(x_train, y_train), 4, nfold=2, callbacks=callbacks)
    return {"curve": results["valid binary_logloss-mean"]}
