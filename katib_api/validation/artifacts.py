"""Checks where trials' files are to be kept."""

import re
from collections.abc import Iterator
from typing import Any

from katib_api.jobs.registry import job_kind, main_container, pod_templates
from katib_api.models.artifacts import Store
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import Problem, quote

_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_URL = re.compile(r"s3://[\w.-]{3,255}(/(?!\.\.?(/|$))[^/?#\s]+)*/?", re.ASCII)


def check_store(raw: Any, *, is_required: bool = False) -> Iterator[Problem]:
    """Yield the problems of an `artifacts` field, with paths from that field."""
    store = parse_lenient(Store, raw) if isinstance(raw, dict) else None
    if store is None:
        return
    for key, name in (("claimName", store.claim_name), ("secretName", store.secret_name)):
        if name and not _OBJECT_NAME.fullmatch(name):
            fix = "Give the name of one in this namespace: lower-case letters, digits, - and dots."
            yield Problem((key,), f"{quote(name)} is not the name of an object", fix)
    if store.url and store.claim_name:
        yield Problem(("url",), "is a second store", "Remove it or claimName.")
    elif store.url and not _URL.fullmatch(store.url):
        # It is not quoted, as it may hold a password.
        fix = "Write s3://BUCKET/PREFIX, and put the server in the Secret's AWS_ENDPOINT_URL."
        yield Problem(("url",), "is not an S3 URL", fix)
    elif store.secret_name and not store.url:
        yield Problem(("secretName",), "is for a url, and there is none", "Add it, or remove this.")
    elif not (store.url or store.claim_name) and (is_required or not raw.get("keepBest")):
        yield Problem((), "names no store", "Give it a claimName, or a url and a secretName.")


def check_job_can_keep_files(raw: Any, job: Object, primary: str | None) -> Iterator[Problem]:
    """Yield the reasons why the files of this job would not reach the store in `raw`."""
    if not (value_at(raw, "url") or value_at(raw, "claimName")):
        return
    kind = job_kind(job)
    if not (kind and kind.has_pod_templates):
        yield Problem(
            (),
            f"the pods of {quote(job.get('kind'))} cannot be given a folder to keep",
            "Run the trials as a Job, a Pod or one of Kubeflow's training jobs.",
        )
    elif any(_hides_user(t.template, primary) for t in pod_templates(job)):
        yield Problem(
            (),
            "files that only the trainer's user may read cannot be fetched, as its pod has "
            "runAsNonRoot and does not name that user",
            "Add runAsUser to the pod's securityContext.",
            "warning",
        )


def _hides_user(template: Object, primary: str | None) -> bool:
    holders = (main_container(template, primary), value_at(template, "spec"))
    users, non_root = (
        [value_at(holder, "securityContext", key) for holder in holders]
        for key in ("runAsUser", "runAsNonRoot")
    )
    return users == [None, None] and any(non_root)
