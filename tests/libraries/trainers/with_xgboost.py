import json
import pickle

import xgboost as xgb
from noisy_data import log_loss, x_train, x_valid, y_train, y_valid

import pykatib
from pykatib.callbacks import XGBoost

PARAMS = {"objective": "binary:logistic", "subsample": 0.8, "colsample_bytree": 0.8, "nthread": 1}


class Watch(xgb.callback.TrainingCallback):
    def __init__(self, on_epoch):
        self.on_epoch, self.trained, self.rates = on_epoch, [], []

    def before_iteration(self, model, epoch, evals_log):
        self.on_epoch(epoch + 1)
        self.trees = model.num_boosted_rounds()

    def after_iteration(self, model, epoch, evals_log):
        if model.num_boosted_rounds() > self.trees:
            self.trained.append(epoch + 1)
            booster = json.loads(model.save_config())["learner"]["gradient_booster"]
            self.rates.append(float(booster["tree_train_param"]["eta"]))


def train(on_epoch, epochs=8, rate=0.5, patience=None, **options):
    training, valid = xgb.DMatrix(x_train, y_train), xgb.DMatrix(x_valid, y_valid)
    results, watch = {}, Watch(on_epoch)
    stopping = [xgb.callback.EarlyStopping(rounds=patience, save_best=True)] if patience else []
    booster = xgb.train(
        {**PARAMS, "eta": rate},
        training,
        epochs,
        evals=[(training, "train"), (valid, "eval")],
        evals_result=results,
        callbacks=[XGBoost(**options), watch, *stopping],
    )
    record = {
        "curve": results["eval"]["logloss"],
        "training_curve": results["train"]["logloss"],
        "trained": watch.trained,
        "rates": watch.rates,
        "returned": log_loss(booster.predict(valid)),
    }
    if options.get("checkpoint"):
        kept = xgb.Booster(model_file=pykatib.trial_dir() / "model.ubj")
        record["kept"] = log_loss(kept.predict(valid))
    return record


def estimator(on_epoch, epochs=8, **options):
    stopping = xgb.callback.EarlyStopping(rounds=3)
    callbacks = [stopping, XGBoost(**options), Watch(on_epoch)]
    model = xgb.XGBClassifier(n_estimators=epochs, n_jobs=1, callbacks=callbacks)
    model.fit(x_train, y_train, eval_set=[(x_valid, y_valid)])
    callbacks.pop()
    model = pickle.loads(pickle.dumps(model))
    curve = model.evals_result()["validation_0"]["logloss"]
    return {"curve": curve, "returned": log_loss(model.predict_proba(x_valid)[:, 1])}


def cross_validate(on_epoch, **options):
    data, callbacks = xgb.DMatrix(x_train, y_train), [XGBoost(**options)]
    results = xgb.cv(PARAMS, data, 4, 2, verbose_eval=True, as_pandas=False, callbacks=callbacks)
    return {"curve": results["test-logloss-mean"]}
