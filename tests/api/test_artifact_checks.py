"""The checks of spec.artifacts."""

import pytest

from katib_api.validation import check_experiment
from katib_api.validation.edits import forbidden_edits
from tests.api.samples import dotted
from tests.scenarios.manifests import X, batch_job, container, experiment

S3 = {"url": "s3://models/team-a/", "secretName": "store"}


def problems(artifacts, job="echo $1", **fields):
    found = check_experiment(experiment(job, artifacts=artifacts, **fields)).problems
    return [(*dotted([p]), p.severity, f"{p.message} {p.fix}") for p in found]


@pytest.mark.parametrize(
    "artifacts",
    [S3, {"url": "s3://models"}, {"claimName": "models.v2", "keepBest": 3}, {"keepBest": 1}],
)
def test_a_store_is_accepted(artifacts):
    assert problems(artifacts) == []


@pytest.mark.parametrize(
    ("artifacts", "field", "words"),
    [
        ({}, "", "names no store"),
        (S3 | {"claimName": "models"}, ".url", "second store"),
        ({"secretName": "store"}, ".secretName", "there is none"),
        ({"claimName": "My Models"}, ".claimName", "lower-case"),
        (S3 | {"secretName": "other/store"}, ".secretName", "in this namespace"),
        ({"claimName": "models", "keepBest": 0}, ".keepBest", "1"),
        *(
            ({"url": url}, ".url", "s3://BUCKET/PREFIX")
            for url in (
                "models/team",
                "gs://models",
                "https://store.example/models",
                "s3://",
                "s3://store.example:9000/models",
                "s3://key:hunter2@models",
                "s3://models/../other",
                "s3://models//team",
                "s3://models/team?region=1",
            )
        ),
    ],
)
def test_a_mistake_is_named(artifacts, field, words):
    ((path, severity, text),) = problems(artifacts)

    assert (path, severity) == (f"spec.artifacts{field}", "error")
    assert words in text
    assert "hunter2" not in text


def test_a_kind_whose_pods_are_unknown_cannot_keep_files():
    job = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": {"x": X}}
    rules = {"successCondition": "status", "failureCondition": "spec", "primaryContainerName": "m"}

    ((path, severity, text),) = problems(S3, job, template=rules)

    assert (path, severity) == ("spec.artifacts", "error")
    assert "cannot be given a folder" in text


@pytest.mark.parametrize("store", [S3, {"claimName": "models"}])
@pytest.mark.parametrize(("user", "count"), [({}, 1), ({"runAsUser": 1000}, 0)])
def test_a_user_that_the_sidecar_cannot_be_is_warned_of(store, user, count):
    pod = {"securityContext": {"runAsNonRoot": True, **user}}

    found = problems(store, batch_job(container("echo $1", X), pod=pod))

    assert [problem[:2] for problem in found] == [("spec.artifacts", "warning")] * count


def test_the_store_cannot_be_changed():
    old, new = (experiment("echo $1", artifacts={"claimName": name}) for name in "ab")

    assert dotted(forbidden_edits(old, new)) == ["spec.artifacts.claimName"]
