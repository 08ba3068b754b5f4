"""Where trials' files are kept, and what has become of them."""

from typing import Literal

from pydantic import Field

from katib_api.models.base import Model, optional
from katib_api.models.values import PositiveCount, Text


class Store(Model):
    claim_name: Text | None = optional(
        "A PersistentVolumeClaim in this namespace. Pods on several nodes need ReadWriteMany."
    )
    url: Text | None = optional("Or a place in an S3-compatible store: s3://BUCKET/PREFIX.")
    secret_name: Text | None = optional(
        "For url, a Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, as needed, "
        "AWS_ENDPOINT_URL and AWS_REGION. Unless set, the pod's service account is used."
    )


class Artifacts(Store):
    keep_best: PositiveCount | None = optional(
        "Only this many of the best trials keep their files, besides the Pareto front and those "
        "that a later trial continues. Unless set, all do."
    )


class TrialFolder(Store):
    path: Text = Field(description="The trial's folder in the store.")
    parent_path: Text | None = optional("The folder there of the trial that this one continues.")


class FilesStatus(Model):
    state: Literal["Saved", "Incomplete", "Pruned"] = Field(
        description="Saved: all that the trainer wrote is in the store. Incomplete: some may be "
        "missing. Pruned: they were deleted under keepBest."
    )
    message: str = Field(default="", description="Why, unless they are Saved.")


def folder_path(namespace: str, experiment: str, trial: str) -> str:
    """Return a trial's path in a store. Its name is unique, also if the Experiment's is reused."""
    return f"{namespace}/{experiment}/{trial}"
