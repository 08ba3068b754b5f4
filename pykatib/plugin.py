"""Write a search or early-stopping algorithm: a class with one method, and a call to `serve`.

    class Lowest(Suggester):
        def suggest(self, experiment, count):
            yield {parameter.name: parameter.min for parameter in experiment.parameters}

    serve(Lowest())

Every call brings the whole history, so a plugin needs no state, and a restart loses nothing.

The names in `__all__` are public, and keep working in every later release.
"""

from pykatib._plugin.types import (
    Choice,
    Double,
    Exhausted,
    Experiment,
    Int,
    InvalidSettings,
    Parameter,
    Rule,
    Stopper,
    Suggester,
    Trial,
    Value,
)

__all__ = [
    "Choice",
    "Double",
    "Exhausted",
    "Experiment",
    "Int",
    "InvalidSettings",
    "Parameter",
    "Rule",
    "Stopper",
    "Suggester",
    "Trial",
    "Value",
    "serve",
]


def serve(plugin: Suggester | Stopper) -> None:
    """Answer Katib's gRPC calls until SIGTERM or Ctrl-C. Call it in the main thread.

    The plugin's methods run in that thread too, one call at a time.
    """
    from pykatib._plugin.server import serve_until_stopped

    serve_until_stopped(plugin)
