"""Checks Kubernetes' own Job and Pod, on their own or as a trial's job.

Both go to the API server as they are written, so the models here are strict and convert nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from katib_api.models.base import Model, ObjectMeta
from katib_api.models.job_fields import normalise, value_at
from katib_api.models.kinds import JOB, POD, Object
from katib_api.models.problems import Problem
from katib_api.models.values import INT32_MAX
from katib_api.validation.checked import Checked, check_resource
from katib_api.validation.pods import check_pod_template

_Count = Annotated[int, Field(strict=True, ge=0, le=INT32_MAX)]
_PositiveCount = Annotated[int, Field(strict=True, ge=1, le=INT32_MAX)]


class _JobSpec(Model):
    template: dict[str, Any] = Field(description="It describes the Job's pods.")
    parallelism: _Count | None = None
    completions: _Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] | None = None
    active_deadline_seconds: _PositiveCount | None = None
    backoff_limit: _Count | None = None
    backoff_limit_per_index: _Count | None = None
    max_failed_indexes: _Count | None = None
    ttl_seconds_after_finished: _Count | None = None
    suspend: StrictBool | None = None
    pod_failure_policy: dict[str, Any] | None = None
    pod_replacement_policy: str | None = None
    success_policy: dict[str, Any] | None = None
    selector: dict[str, Any] | None = None
    manual_selector: StrictBool | None = None
    managed_by: str | None = None


class Job(Model):
    api_version: Literal["batch/v1"] = "batch/v1"
    kind: Literal["Job"] = "Job"
    metadata: ObjectMeta
    spec: _JobSpec


class Pod(Model):
    api_version: Literal["v1"] = "v1"
    kind: Literal["Pod"] = "Pod"
    metadata: ObjectMeta
    spec: dict[str, Any]


def check_job(raw: Any) -> Checked[Object]:
    return _tidied(raw, check_resource(raw, JOB, Job, check_job_spec))


def check_pod(raw: Any) -> Checked[Object]:
    return _tidied(raw, check_resource(raw, POD, Pod, check_pod_spec))


def check_job_spec(job: Object) -> Iterator[Problem]:
    spec = job.get("spec")
    if isinstance(template := value_at(spec, "template"), dict):
        yield from (problem.under("template") for problem in _check_run_to_completion(template))
    if value_at(spec, "completionMode") == "Indexed" and value_at(spec, "completions") is None:
        yield Problem(("completions",), "is missing", "Give an Indexed Job its number of pods.")
    if value_at(spec, "parallelism") == 0:
        yield Problem(("parallelism",), "is 0, so no pod starts", "Use 1 or more.", "warning")


def check_pod_spec(pod: Object) -> Iterator[Problem]:
    if isinstance(pod.get("spec"), dict):
        yield from (
            replace(p, path=p.path[1:]) for p in _check_run_to_completion({"spec": pod["spec"]})
        )


def _check_run_to_completion(template: dict[str, Any]) -> Iterator[Problem]:
    yield from check_pod_template(template, None)
    if value_at(template, "spec", "restartPolicy") == "Always":
        message = "under Always, the pod would never end"
        yield Problem(("spec", "restartPolicy"), message, "Use Never or OnFailure.")


def _tidied(raw: Any, checked: Checked[Any]) -> Checked[Object]:
    """Return the result with a normalised copy of `raw` as its value."""
    return Checked(None if checked.value is None else normalise(raw), checked.problems)
