"""What real libraries have printed gives the curves of their own records."""

import json
from pathlib import Path

import pytest

from tests.collector.test_text import result, values

LOGS = Path(__file__).parent / "logs"
# A log, the metric as its user would name it, and the curve of the library's record.
CASES = [
    ("keras_fit", "val_loss", "val_loss"),
    ("keras_verbose2", "val_accuracy", "val_accuracy"),
    ("keras_tensorflow", "val_loss", "val_loss"),
    ("lightning_rich_env", "val_loss", "val_loss"),
    ("lightning_rich_env", "val_acc", "val_acc"),
    ("lightning_tqdm", "val_loss", "val_loss"),
    ("lightning_tqdm_env", "acc", "val_acc"),
    ("transformers_trainer", "eval_loss", "eval_loss"),
    ("transformers_trainer", "accuracy", "eval_accuracy"),
    ("lightgbm_train", "auc", "valid's auc"),
    ("lightgbm_default_names", "auc", "valid_1's auc"),
    ("lightgbm_default_names", "valid_1's binary_logloss", "valid_1's binary_logloss"),
    ("lightgbm_sklearn", "binary_logloss", "valid_0's binary_logloss"),
    ("lightgbm_cv", "auc", "valid's auc"),
    ("xgboost_train", "auc", "eval-auc"),
    ("xgboost_sklearn", "validation_1-logloss", "validation_1-logloss"),
    ("xgboost_cv", "logloss", "test-logloss-mean"),
    ("catboost_fit", "test", "Logloss"),
    ("catboost_auc", "test", "AUC"),
    ("pytorch_loop", "loss", "Average loss"),
    ("pytorch_quickstart", "loss", "Avg loss"),
    ("tqdm_postfix", "val_loss", "val_loss"),
    ("sklearn_mlp", "score", "Validation score"),
]


@pytest.mark.parametrize(("log", "metric", "curve"), CASES)
def test_the_curve_is_the_librarys_own(log, metric, curve):
    recorded = json.loads((LOGS / f"{log}.json").read_text())["curves"][curve]
    output = (LOGS / f"{log}.log").read_bytes()

    read = [float(value) for value in values(output, metric)]

    assert read[: len(recorded)] == pytest.approx(recorded, abs=5.1e-4)
    # A closing evaluation or summary says one of them again.
    assert len(read) <= len(recorded) + 2
    for strategy, best in ("min", min(recorded)), ("max", max(recorded)):
        scored = result(output, [metric], strategy)
        assert float(scored.objective_value) == pytest.approx(best, abs=5.1e-4)


def test_two_validation_sets_are_ambiguous():
    scored = result((LOGS / "xgboost_sklearn.log").read_bytes(), ["logloss"])

    assert scored.reason == "AmbiguousMetric"
    assert '"validation_1-logloss"' in scored.message
