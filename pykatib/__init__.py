"""Hyperparameter tuning on Kubernetes or on one machine, with Katib's API.

>>> run = pykatib.tune(train, {"lr": pykatib.Float(1e-4, 1, log=True)}, minimize="loss")
>>> run.best.parameters

The names in `__all__`, here and in `pykatib.callbacks` and `pykatib.plugin`, are public, and keep
working in every later release. All other modules, also of the packages that are installed with this
one, are internal.
"""

# The sidecar and the command import this package, so nothing is imported before its first use.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from pykatib import callbacks as callbacks
    from pykatib._api.experiment import Experiment, tune
    from pykatib._api.run import ExperimentFailed, Run, get
    from pykatib._api.space import Float, Int, Switch, When
    from pykatib._api.study import NoMoreTrials, Study
    from pykatib._api.trial import Trial
    from pykatib._errors import Error
    from pykatib._in_trial.folder import trial_dir
    from pykatib._in_trial.reporting import report
else:
    _HOMES = {
        "Error": "_errors",
        "Experiment": "_api.experiment",
        "ExperimentFailed": "_api.run",
        "Float": "_api.space",
        "Int": "_api.space",
        "NoMoreTrials": "_api.study",
        "Run": "_api.run",
        "Study": "_api.study",
        "Switch": "_api.space",
        "Trial": "_api.trial",
        "When": "_api.space",
        "get": "_api.run",
        "report": "_in_trial.reporting",
        "trial_dir": "_in_trial.folder",
        "tune": "_api.experiment",
    }

    def __getattr__(name):
        from importlib import import_module

        if name == "callbacks":
            return import_module(f"{__name__}.callbacks")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return [*__all__, "callbacks"]


__all__ = [
    "Error",
    "Experiment",
    "ExperimentFailed",
    "Float",
    "Int",
    "NoMoreTrials",
    "Run",
    "Study",
    "Switch",
    "Trial",
    "When",
    "get",
    "report",
    "trial_dir",
    "tune",
]
