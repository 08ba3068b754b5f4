"""Converts training jobs from before `runPolicy`."""

from typing import Any

from katib_api.conversion._record import Record, replace_key
from katib_api.conversion._tfjob_v1alpha1 import is_v1alpha1, upgrade_v1alpha1
from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.models.kinds import OLD_VERSIONS, TFJOB, Object
from katib_api.models.problems import Problem

_MOVED_TO_RUN_POLICY = (
    "cleanPodPolicy",
    "ttlSecondsAfterFinished",
    "activeDeadlineSeconds",
    "backoffLimit",
)


def upgrade_job(job: Object, record: Record) -> None:
    has_old_version = is_v1alpha1(job)
    if has_old_version:
        upgrade_v1alpha1(job, record)
    kind = next((kind for kind in TRAINING_KINDS if kind.name == job.get("kind")), None)
    if kind is None:
        return
    if job.get("apiVersion") in OLD_VERSIONS.get(kind, ()):
        record.found_old(("apiVersion",), f"{job['apiVersion']} is an old version")
        job["apiVersion"], has_old_version = kind.api_version, True
    spec = job.get("spec")
    if isinstance(spec, dict) and isinstance(spec.get("runPolicy"), dict | None):
        defaults = {"cleanPodPolicy": "Running"} if has_old_version and kind == TFJOB else {}
        _gather_run_policy(spec, defaults, record.under("spec"))


def _gather_run_policy(spec: dict[str, Any], defaults: dict[str, str], record: Record) -> None:
    written = {k: v for k, v in (spec.get("runPolicy") or {}).items() if v is not None}
    outside = {key: spec[key] for key in spec if key in _MOVED_TO_RUN_POLICY}
    if not outside and not defaults:
        return
    for key, value in outside.items():
        record.found_old((key,), "is now written under runPolicy")
        if key not in written:
            record.moved((key,), ("runPolicy", key))
        elif value not in (None, written[key]):
            message = f"is overridden by runPolicy.{key}"
            record.report(Problem((key,), message, "Remove it.", "warning"))
    policy = defaults | {k: v for k, v in outside.items() if v is not None} | written
    if outside:
        replace_key(spec, next(iter(outside)), {"runPolicy": policy})
    spec["runPolicy"] = policy
    for key in outside:
        spec.pop(key, None)
