"""Builds the Experiment that stands for a Study in the state folder."""

from katib_api.algorithms.parents import needs_checkpoints
from katib_api.jobs.escaping import escape_dollars
from katib_api.kube.objects import add_metadata
from katib_api.models import literals, study
from katib_api.models.kinds import Object
from katib_api.models.tuning import Algorithm
from katib_api.models.values import INT32_MAX
from pykatib._api.manifest import Options, SearchOptions, checked_options, manifest_of
from pykatib._api.space import FormattedSpace
from pykatib._errors import BadInput

# An Experiment must have a template. This one is never run, except by a tool that knows no Study.
_COMMAND = ("python3", "-c", "raise SystemExit('A Study has no job: use pykatib.Study.')")


def build_study(space: FormattedSpace, given: SearchOptions) -> Object:
    for option in given:
        if option in Options.__annotations__ and option not in SearchOptions.__annotations__:
            raise BadInput(
                f"{option} is an option of tune, which runs trials as jobs. A Study's trials run "
                "in your own loop, so leave it out."
            )
    options = checked_options(given, SearchOptions)
    if needs_checkpoints(Algorithm(algorithm_name=str(options.get("algorithm") or "auto"))):
        raise BadInput(
            f"{options['algorithm']} copies checkpoints between trials, which a Study does not "
            "keep. Use tune, or another algorithm."
        )
    # In the command, so that the rules for edits hold for them as they do for a job's arguments.
    constants = (f"{name}={literals.to_text(value)}" for name, value in space.constants.items())
    flags = (f"--{name}=${{trialParameters.{name}}}" for name in space.names)
    command = [*_COMMAND, *map(escape_dollars, sorted(constants)), *flags]
    container = {"name": "trainer", "image": "python:3-slim", "command": command}
    manifest = manifest_of(space, options, container, {}, "study-")
    add_metadata(manifest, "annotations", {study.ANNOTATION: "true"})
    # The user's loop sees each failure, and ends when it will.
    manifest["spec"]["maxConsecutiveFailedTrialCount"] = INT32_MAX
    manifest["spec"]["parallelTrialCount"] = 1
    return manifest
