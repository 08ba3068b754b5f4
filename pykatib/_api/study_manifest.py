"""Builds the Experiment that stands for a Study in the state folder, and applies edits to it."""

import json
import secrets
from collections.abc import Iterator

from katib_api.algorithms.parents import needs_checkpoints
from katib_api.kube.interface import Cluster
from katib_api.kube.objects import add_metadata, annotations_of, name_of
from katib_api.models import literals, study
from katib_api.models.declared import parameters_of
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.tuned_function import ARGUMENT_DEFAULTS, fixed_arguments
from katib_api.models.tuning import Algorithm
from katib_api.models.values import INT32_MAX
from katib_api.validation.edits import INCOMPARABLE, forbidden_edits
from pykatib._api.added_parameters import with_earlier_values
from pykatib._api.manifest import Options, SearchOptions, checked_options, manifest_of
from pykatib._api.space import FormattedSpace
from pykatib._client.imports import Tables, store_imports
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
    flags = (f"--{name}=${{trialParameters.{name}}}" for name in space.names)
    container = {"name": "trainer", "image": "python:3-slim", "command": [*_COMMAND, *flags]}
    # Long enough never to be an earlier Study's, which this one would go on from.
    options.setdefault("name", f"study-{secrets.token_hex(5)}")
    manifest = manifest_of(space, options, container, {}, prefix="")
    defaults = {name: literals.to_text(value) for name, value in space.keyword_defaults().items()}
    notes = {study.ANNOTATION: "true", ARGUMENT_DEFAULTS: json.dumps(defaults)}
    add_metadata(manifest, "annotations", notes)
    # The user's loop sees each failure, and ends when it will.
    manifest["spec"]["maxConsecutiveFailedTrialCount"] = INT32_MAX
    manifest["spec"]["parallelTrialCount"] = 1
    return manifest


async def revise_study(cluster: Cluster, stored: Object, written: Object, tables: Tables) -> Object:
    """Store a call's edits and its warm start's tables. Raises BadInput for a forbidden edit."""
    written = with_earlier_values(written, stored)
    if problems := [*map(str, forbidden_edits(stored, written)), *_changed_values(stored, written)]:
        name = name_of(stored)
        raise BadInput(
            "\n".join([f"{name} exists, and cannot go on like this:", *problems])
            + f'\nTo start anew and learn from it, use another name and warm_start="{name}".'
        )
    metadata = {**stored["metadata"], "annotations": annotations_of(written)}
    revised = {**stored, "metadata": metadata, "spec": written["spec"]}
    revised = await cluster.update(EXPERIMENT, revised)
    await store_imports(cluster, revised, tables)
    return revised


def _changed_values(stored: Object, written: Object) -> Iterator[str]:
    """Describe each constant, or default of an inactive parameter, that has a new value."""
    before, after = fixed_arguments(stored), fixed_arguments(written)
    was_searched = {parameter.name for parameter in parameters_of(stored)}
    is_searched = {parameter.name for parameter in parameters_of(written)}
    for name, text in before.items():
        has_become_parameter = name in is_searched - was_searched
        if after.get(name, text) != text and not has_become_parameter:
            yield f"{name} cannot be changed from {text} to {after[name]}. {INCOMPARABLE}"
