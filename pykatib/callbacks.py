"""Callbacks that report a library's exact metrics, and on request checkpoint and resume.

>>> model.fit(x, y, epochs=20, callbacks=[pykatib.callbacks.Keras(checkpoint=True)])

A library is imported when its callback is first named.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pykatib._in_trial.callbacks.keras import Keras
    from pykatib._in_trial.callbacks.lightgbm import LightGBM
    from pykatib._in_trial.callbacks.lightning import Lightning
    from pykatib._in_trial.callbacks.transformers import Transformers
    from pykatib._in_trial.callbacks.xgboost import XGBoost
else:
    from pykatib._in_trial.callbacks import __getattr__  # noqa: F401

    def __dir__():
        return __all__


__all__ = ["Keras", "LightGBM", "Lightning", "Transformers", "XGBoost"]
