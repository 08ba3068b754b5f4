"""What the edit of an Experiment starts from, and the check of it against the stored one."""

from katib_api.conversion import convert
from katib_api.kube.objects import name_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem, quote
from katib_api.results.resuming import limits_reached
from katib_api.results.states import has_ended
from katib_api.results.successor import Successor
from katib_api.results.trial_index import TrialIndex
from katib_ui import drafts


def starting_point(stored: Object) -> Object:
    """Return the Experiment as written, and if it has ended, with what lets it go on."""
    written = drafts.as_written(convert(stored).content or stored)
    if not has_ended(stored):
        return written
    spec = {key: value for key, value in written["spec"].items() if key != "stop"}
    if spec.get("resumePolicy") != "FromVolume":
        spec["resumePolicy"] = "LongRunning"
    return {**written, "spec": spec}


def check_identity(stored: Object, written: Object) -> list[Problem]:
    return [
        Problem(("metadata", key), f"must stay {quote(own)}", "Use Clone for a new Experiment.")
        for key in ("name", "namespace")
        if value_at(written, "metadata", key) not in (None, own := stored["metadata"][key])
    ]


def check_limits(stored: Object, written: Object, trials: TrialIndex) -> list[Problem]:
    """Return a warning for each limit that would keep an ended Experiment from going on."""
    # A new generation, as whether an edited space is exhausted is not known yet.
    metadata = {**stored["metadata"], "generation": stored["metadata"]["generation"] + 1}
    edited = {**stored, "metadata": metadata, "spec": written["spec"]}
    return [
        Problem(
            ("spec", "objective", "goal") if limit.field == "goal" else ("spec", limit.field),
            f"{limit.message.removesuffix('.')}, so {name_of(stored)} will stay ended",
            limit.fix,
            "warning",
        )
        for limit in limits_reached(edited, trials)
    ]


def check_stop(stored: Object, written: Object) -> list[Problem]:
    """Return a warning if the edit takes a stop back, as `starting_point` does unasked."""
    if not stored["spec"].get("stop") or written["spec"].get("stop"):
        return []
    message = f"is taken back, so {name_of(stored)} will run trials again"
    return [Problem(("spec", "stop"), message, "To keep it stopped, add stop: true.", "warning")]


def as_successor(written: Object, successor: Successor) -> Object:
    """Return the edited Experiment under a new name, with a warm start from the old one."""
    obj = drafts.as_written(written)
    spec = {key: value for key, value in obj["spec"].items() if key not in ("suspend", "stop")}
    spec["warmStart"] = {"experiments": [successor.source]}
    if successor.replaced:
        spec["algorithm"] = {"algorithmName": "auto"}
    metadata = {**obj["metadata"], "name": successor.name, "namespace": successor.namespace}
    return {**obj, "metadata": metadata, "spec": spec}
