"""`pykatib.callbacks`. In an image that has no pykatib, this package stands in for it.

keras, lightning, transformers, lightgbm, xgboost   one callback each
fit          one training's reports and checkpoints, and the options of every callback
output       writes a report where the collector reads it
files        writes and reads a checkpoint, whole or not at all
libraries    imports a library, and reaches the parts of its loop that no hook is given
generators   the state of the global random generators
optimizers   restores PyTorch's optimizers without overriding new hyperparameters
"""

from importlib import import_module
from typing import Any

__all__ = ["Keras", "LightGBM", "Lightning", "Transformers", "XGBoost"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pykatib.callbacks' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
