"""Gives each trial a folder of checkpoints on the Experiment's volume, filled from its parent's."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from katib_api.jobs import pod_layout
from katib_api.jobs.registry import main_container, pod_templates
from katib_api.jobs.template import trainers
from katib_api.models.experiment import Experiment
from katib_api.models.job_fields import walk
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.pods.trial_dir import inherit_containers
from katib_controller.suggestion.plugin_objects import object_name

_GENERATION_VARIABLE = "KATIB_PBT_GENERATION"


def add_checkpoints(
    job: Object, experiment: Experiment, parent: str | None, settings: CollectorSettings
) -> None:
    """Mount the trial's folder in each trainer, and fill it from `parent`'s if there is one.

    The layout on the volume is Katib's, so a plugin may do the copying in our place.
    """
    folder = experiment.spec.algorithm.checkpoint_folder
    own = f"{experiment.metadata.name}/{job['metadata']['name']}"
    claim = {"claimName": object_name(experiment)}
    for found in pod_templates(job) if folder else ():
        name = experiment.spec.trial_template.primary_container_name
        trainer, spec = main_container(found.template, name), found.template["spec"]
        if trainer is None:
            continue
        volume = pod_layout.CHECKPOINT_VOLUME
        spec.setdefault("volumes", []).append({"name": volume, "persistentVolumeClaim": claim})
        mount = {"name": volume, "mountPath": folder, "subPath": own}
        trainer.setdefault("volumeMounts", []).append(mount)
        if parent:
            source = f"{experiment.metadata.name}/{parent}"
            added = inherit_containers(
                spec,
                trainer,
                settings,
                name=pod_layout.INHERIT_CONTAINER,
                volume=volume,
                source=source,
                target=own,
            )
            spec["initContainers"] = [*added, *spec.get("initContainers", ())]


def add_generation(job: Object, experiment: Experiment, generation: str) -> None:
    """Tell each trainer its generation, by which it knows its parent's checkpoint from its own."""
    for _, trainer in trainers(job, experiment.spec.trial_template.primary_container_name):
        own = {"name": _GENERATION_VARIABLE, "value": generation}
        trainer["env"] = [own, *(trainer.get("env") or ())]


def check_folder_is_passed(experiment: Experiment) -> Iterator[Problem]:
    """Refuse, for one machine, a trainer that is not told its folder of checkpoints.

    Nothing is mounted there. Each trial is given its own folder in place of that path, so one that
    has the path written into its code would share it with all the others.
    """
    folder, template = experiment.spec.algorithm.checkpoint_folder, experiment.spec.trial_template
    if not folder:
        return
    path = PurePosixPath(folder)
    # A folder above it that this machine lacks is replaced too.
    above = [re.escape(str(parent)) for parent in path.parents if not os.access(parent, os.F_OK)]
    paths = "|".join([re.escape(str(path)), *(rf"{parent}/?(?!/)" for parent in above)])
    mention = re.compile(rf"(?<![\w./~*)}}-])({paths})(?![\w.-])")
    for _, trainer in trainers(template.trial_spec, template.primary_container_name):
        told = [trainer.get(key) for key in ("command", "args", "env", "workingDir")]
        if any(mention.search(text) for _, text in walk(told) if isinstance(text, str)):
            return
    yield Problem(
        ("spec", "algorithm", "algorithmSettings"),
        f"the trainer is not handed suggestion_trial_dir, {folder}, so on this machine the members "
        "of the population would not get checkpoints of their own",
        f"Pass that path in the command or in env, such as CHECKPOINTS={folder}, and have the "
        "trainer use the path that it is given.",
    )
