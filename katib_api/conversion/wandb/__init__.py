"""Converts a Weights & Biases sweep file to an Experiment. Start at `sweep.convert_sweep`.

sweep       the method, metric, budget and early termination
parameters  the distributions, and how each value is spelt
command     the command's macros, and the trainer's container
agent       runs in each trial, where it stands in for `wandb agent`
"""

from katib_api.models.kinds import Object


def is_sweep(raw: Object) -> bool:
    """Whether a document is a sweep, and not a Kubernetes object."""
    if "kind" in raw or "spec" in raw:
        return raw.get("kind") == "sweep"
    return "parameters" in raw or raw.keys() >= {"method", "program"}
