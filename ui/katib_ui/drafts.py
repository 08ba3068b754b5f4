"""What a new Experiment starts from, and the check of its text."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from katib_api.conversion import convert
from katib_api.files.documents import Document, UnreadableFile, parse_documents
from katib_api.models.experiment import TrialImport
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.lenient import parse_each_lenient
from katib_api.models.problems import Problem
from katib_api.results.errors import Rejected
from katib_ui.schemas import Finding

_PACKAGE = Path(__file__).parent
# pyproject.toml puts these into the wheel.
_EXAMPLES = ("stdout", "tensorflow")
_FILE_ERROR = re.compile(r"(?::(\d+))?: error: (.*)", re.DOTALL)
_WRITTEN_METADATA = ("name", "generateName", "namespace", "labels", "annotations")
_KUBECTL_NOTE = "kubectl.kubernetes.io/last-applied-configuration"
_CLONE_NUMBER = re.compile(r"(.*)-(\d{1,4})")

BLANK = """\
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: my-search
spec:
  objective:
    type: minimize
    objectiveMetricName: loss
  algorithm:
    algorithmName: auto
  earlyStopping:
    algorithmName: auto
  maxTrialCount: 20
  parallelTrialCount: 3
  maxConsecutiveFailedTrialCount: 10
  resumePolicy: LongRunning
  parameters:
    - name: lr
      parameterType: double
      feasibleSpace: {min: "0.0001", max: "0.1", distribution: logUniform}
  trialTemplate:
    trialParameters:
      - {name: lr, reference: lr}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: trainer
                image: python:3.12-slim
                command: [python3, train.py, "--lr=${trialParameters.lr}"]
"""


class InvalidDraft(Rejected):
    """The draft is not a valid Experiment."""

    def __init__(self, findings: list[Finding]) -> None:
        first = next(finding for finding in findings if finding.severity == "error")
        super().__init__(f"{first.field}: {first.message}" if first.field else first.message)
        self.findings = findings


@cache
def examples() -> dict[str, Path]:
    """Return each example's file. A wheel has them in this package, and a checkout beside it."""
    inside = _PACKAGE / "examples"
    folder = inside if inside.is_dir() else _PACKAGE.parents[1] / "examples"
    return {name: folder / name / "experiment.yaml" for name in _EXAMPLES}


def read(text: str) -> Document:
    try:
        document, *others = parse_documents(re.sub(r"\r\n?", "\n", text), Path(), "an Experiment")
    except UnreadableFile as error:
        found = _FILE_ERROR.search(str(error))
        line, message = found.groups() if found else (None, str(error))
        finding = Finding(severity="error", line=line, path=[], field="", message=message)
        raise InvalidDraft([finding]) from None
    if others:
        fix = f"Give one {EXPERIMENT.name} here, and apply anything else with kubectl."
        raise InvalidDraft(findings(others[0], [Problem((), "this is a second object", fix)]))
    return document


def findings(document: Document, problems: Iterable[Problem]) -> list[Finding]:
    return [
        Finding(
            severity=problem.severity,
            line=document.locate(problem),
            path=list(problem.path),
            field=problem.field,
            message=str(problem).removeprefix(f"{problem.field}: "),
        )
        for problem in sorted(problems, key=document.locate)
    ]


def as_written(obj: Object) -> Object:
    """Return the object without its status and whatever else a server has added."""
    given = obj["metadata"]
    metadata = {key: given[key] for key in _WRITTEN_METADATA if given.get(key)}
    notes = {k: v for k, v in metadata.pop("annotations", {}).items() if k != _KUBECTL_NOTE}
    if notes:
        metadata["annotations"] = notes
    head = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
    return {**head, "spec": obj.get("spec")}


def clone(experiment: Object, taken: set[str]) -> Object:
    """Return a copy of the Experiment under the next free name, ready to run."""
    written = as_written(convert(experiment).content or experiment)
    if listed := list_at(written, "spec", "warmStart", "imports"):
        # Unless named, an import's ConfigMap is found by the Experiment's name.
        own = written["metadata"]["name"]
        entries = parse_each_lenient(TrialImport, listed).values()
        imports = [
            {"name": each.name, "configMapName": each.config_map_of(own)} for each in entries
        ]
        warm_start = {**written["spec"]["warmStart"], "imports": imports}
        written["spec"] = {**written["spec"], "warmStart": warm_start}
    numbered = _CLONE_NUMBER.fullmatch(name := written["metadata"]["name"])
    stem, number = (numbered[1], int(numbered[2]) + 1) if numbered else (name, 2)
    while f"{stem[:56]}-{number}" in taken:
        number += 1
    written["metadata"].pop("generateName", None)
    written["metadata"]["name"] = f"{stem[:56]}-{number}"
    spec = value_at(written, "spec") or {}
    return {**written, "spec": {k: v for k, v in spec.items() if k not in ("suspend", "stop")}}
