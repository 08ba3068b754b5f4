"""Generate the CRDs, the editor schema and the field reference from the models.

Usage: generate_crds.py [OUTPUT_ROOT]
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from katib_api.files import documents, yaml_nodes
from katib_api.jobs.registry import FRAMEWORKS
from katib_api.jobs.training.base import TrainingJob
from katib_api.models import kinds
from katib_api.models.base import Model
from katib_api.models.experiment import Experiment
from katib_api.models.schema import Schema, schema_of
from katib_api.models.suggestion import Suggestion
from katib_api.models.trial import Trial
from katib_api.models.values import INT32_MAX, fold

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "Generated from katib_api/models by scripts/generate_crds.py. Run `make generate`."
KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}


def column(name: str, path: str, type_name: str = "string", wide: bool = False) -> dict[str, Any]:
    return {"name": name, "type": type_name, "jsonPath": path} | ({"priority": 1} if wide else {})


LAST = ".status.conditions[-1:]"
TYPE_AND_STATUS = (column("Type", f"{LAST}.type"), column("Status", f"{LAST}.status"))
STATE = column("State", f"{LAST}.type")
REASON = column("Reason", f"{LAST}.reason")
AGE_AND_MESSAGE = (
    column("Age", ".metadata.creationTimestamp", "date"),
    column("Message", f"{LAST}.message", wide=True),
)


@dataclass(frozen=True)
class Resource:
    kind: kinds.Kind
    model: type[Model]
    columns: tuple[dict[str, Any], ...]
    categories: tuple[str, ...] = ("all", "kubeflow", "katib")
    scale: dict[str, str] | None = None


def training_resource(framework: type[TrainingJob]) -> Resource:
    paths = {
        "specReplicasPath": f".spec.{framework.specs_key}.Worker.replicas",
        "statusReplicasPath": ".status.replicaStatuses.Worker.active",
        "labelSelectorPath": ".status.replicaStatuses.Worker.selector",
    }
    scale = paths if framework.is_scalable else None
    return Resource(framework.kind, framework.model, (STATE, REASON), ("all", "kubeflow"), scale)


ESTIMATE = ".status.currentOptimalTrial.estimate"
RESOURCES = (
    Resource(
        kinds.EXPERIMENT,
        Experiment,
        (
            *TYPE_AND_STATUS,
            REASON,
            column("Trials", ".status.trials", "integer"),
            column("Running", ".status.trialsRunning", "integer"),
            column("Succeeded", ".status.trialsSucceeded", "integer"),
            column("Failed", ".status.trialsFailed", "integer"),
            column("Best", ".status.currentOptimalTrial.objectiveValue"),
            column("Error", f"{ESTIMATE}.standardError", "number", wide=True),
            column("Mean-Of", f"{ESTIMATE}.count", "integer", wide=True),
            column("Paused", ".status.trialsPaused", "integer", wide=True),
            column("Stopped", ".status.trialsEarlyStopped", "integer", wide=True),
        ),
    ),
    Resource(
        kinds.TRIAL,
        Trial,
        (
            *TYPE_AND_STATUS,
            REASON,
            column("Objective", ".status.objectiveValue"),
            column("Steps", ".status.steps", "integer", wide=True),
        ),
    ),
    Resource(
        kinds.SUGGESTION,
        Suggestion,
        (
            *TYPE_AND_STATUS,
            column("Requested", ".spec.requests", "integer"),
            column("Assigned", ".status.suggestionCount", "integer"),
        ),
    ),
    *map(training_resource, FRAMEWORKS.values()),
)


def crd(resource: Resource) -> dict[str, Any]:
    kind = resource.kind
    group = kind.api_version.split("/")[0]
    api_versions = (kind.api_version, *kinds.OLD_VERSIONS.get(kind, ()))
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "singular": kind.name.lower(),
                "plural": kind.plural,
                "categories": list(resource.categories),
            },
            "versions": [version(resource, api_version) for api_version in api_versions],
        },
    }


def version(resource: Resource, api_version: str) -> dict[str, Any]:
    """Return one version of a CRD. Nothing converts: an old object keeps its old fields."""
    is_current = api_version == resource.kind.api_version
    scale = {"scale": resource.scale} if resource.scale else {}
    root = root_schema(resource.model)
    entry = {"name": api_version.split("/")[1], "served": True, "storage": is_current}
    if not is_current:
        warning = f"{api_version} is an old version. Run `katib convert` on the file to rewrite it."
        entry |= {"deprecated": True, "deprecationWarning": warning}
        root = without_descriptions(root)
    if not is_current and resource.kind == kinds.TFJOB:
        # Once stored, nothing else would show that the old default applies.
        old_default = {"type": "string", "default": "Running"}
        root["properties"]["spec"]["properties"]["cleanPodPolicy"] = old_default
    return entry | {
        "subresources": {"status": {}, **scale},
        "additionalPrinterColumns": [*resource.columns, *AGE_AND_MESSAGE],
        "schema": {"openAPIV3Schema": root},
    }


def root_schema(model: type[Model]) -> Schema:
    schema = schema_of(model)
    spec = structural(schema["properties"]["spec"], constrain=True)
    if "runPolicy" in spec["properties"]:
        # The training SDK cannot read a job that has none.
        spec["properties"]["runPolicy"] |= {"default": {}, "nullable": False}
    return {
        "description": schema["description"],
        "type": "object",
        **KEEP_UNKNOWN,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            # Nothing may stand between the controller and a status that says what happened.
            "status": structural(schema["properties"]["status"], constrain=False),
        },
    }


def without_descriptions(schema: Schema) -> Schema:
    return {
        key: without_descriptions(value) if isinstance(value, dict) else value
        for key, value in schema.items()
        if not (key == "description" and isinstance(value, str))
    }


def structural(schema: Schema, constrain: bool, required: bool = True) -> Schema:
    """Return a structural schema. Defaults are only described, so that "unset" stays visible.

    There are no CEL rules here: before Kubernetes 1.33 they would block status writes to an
    object that was stored under Katib and breaks one. The admission policies hold the rules.
    """
    result: Schema = {"description": text} if (text := explanation(schema)) else {}
    if constrain and not required:
        # Server-side apply does not drop nulls.
        result["nullable"] = True
    # A CRD field has one type, or none.
    if schema.get("x-text") or schema.get("x-in-list"):
        return result | KEEP_UNKNOWN
    result |= {key: schema[key] for key in ("type", "format") if key in schema}
    if constrain:
        result |= constraints(schema, required)
    for key in ("items", "additionalProperties"):
        if key in schema:
            result[key] = structural(schema[key], constrain)
    if schema["type"] == "object" and "additionalProperties" not in schema:
        result |= KEEP_UNKNOWN
    if "properties" in schema:
        result["properties"] = {
            key: structural(field, constrain, key in schema.get("required", ()))
            for key, field in schema["properties"].items()
        }
    return result


def constraints(schema: Schema, required: bool) -> Schema:
    result: Schema = {key: schema[key] for key in ("minimum", "maximum") if key in schema}
    if keys := schema.get("required"):
        result["required"] = keys
    if "enum" in schema:
        # Unlike an enum, a pattern can ignore case and take on-failure for OnFailure.
        choices = [choice for choice in schema["enum"] if choice]
        aliases = [s for s in schema.get("x-spellings", ()) if s and s not in map(fold, choices)]
        words = (re.sub(r"(?<=[a-z])(?=[A-Z])", "[-_ ]?", word) for word in choices + aliases)
        result["pattern"] = f"(?i)^({'|'.join(words)}){'' if required else '?'}$"
    return result


def explanation(schema: Schema) -> str:
    sentences = [schema.get("description", "")]
    if "enum" in schema:
        sentences.append(f"One of: {', '.join(filter(None, schema['enum']))}.")
    if default := default_of(schema):
        sentences.append(f"The default is {default}.")
    return " ".join(sentences).strip()


def default_of(schema: Schema) -> str:
    default = schema.get("default", "")
    return default if isinstance(default, str) else json.dumps(default)


def editor_schema() -> Schema:
    written_by_users = [r for r in RESOURCES if r.kind != kinds.SUGGESTION]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": NOTICE,
        "title": "pykatib resources",
        "type": "object",
        "required": ["apiVersion", "kind"],
        "properties": {"kind": {"enum": [r.kind.name for r in written_by_users]}},
        "allOf": [
            {
                "if": {"required": ["kind"], "properties": {"kind": {"const": r.kind.name}}},
                "then": for_editors(without_status(schema_of(r.model))),
            }
            for r in written_by_users
        ],
    }


def without_status(schema: Schema) -> Schema:
    return schema | {"properties": {k: v for k, v in schema["properties"].items() if k != "status"}}


def for_editors(schema: Schema) -> Schema:
    result = {key: value for key, value in schema.items() if not key.startswith("x-")}
    if schema.get("x-text"):
        result["type"] = ["string", "number", "boolean"]
    for key in ("items", "additionalProperties", "propertyNames"):
        if key in schema:
            result[key] = for_editors(schema[key])
    if "properties" in schema:
        result["properties"] = {k: for_editors(v) for k, v in schema["properties"].items()}
    return result


REFERENCE_INTRODUCTION = f"""\
<!-- {NOTICE} -->

# Field reference

Every field of pykatib's resources. `kubectl explain experiment.spec` prints the same text. For
completion in an editor, start a file with a comment that points to
[`pykatib.schema.json`](pykatib.schema.json):

```yaml
# yaml-language-server: $schema=docs/pykatib.schema.json
```

- `[]` stands for each item of a list, and `*` for each key of a map. "Required" holds wherever the
  field's parent is present.
- A null is the same as leaving the field out.
- An unknown key is kept and ignored, with a warning that names the nearest known key.
- A value from a fixed set may be written in any case, with a warning.
- Text may be left unquoted. `katib` reads it as typed, but kubectl first turns `y`, `on`, `3.10`
  and `010` into `true`, `true`, `3.1` and `8`, so quote such values.
- `katib` reads files of up to {{limits}}.
"""


def reference() -> str:
    limits = (
        f"{documents.MAX_BYTES // 2**20} MiB, {yaml_nodes.MAX_DEPTH} levels and "
        f"{yaml_nodes.MAX_VALUES:,} values, with aliases expanded"
    )
    lines = [REFERENCE_INTRODUCTION.format(limits=limits)]
    for resource in RESOURCES:
        schema = schema_of(resource.model)
        lines += [f"## {resource.kind.name}", ""]
        lines += [f"`{resource.kind.api_version}`. {schema['description']}", ""]
        for part in ("spec", "status"):
            lines += [f"| `{part}` field | Type | Default | Meaning |", "|---|---|---|---|"]
            lines += [*rows(schema["properties"][part], ""), ""]
    return "\n".join(lines)


def rows(parent: Schema, prefix: str) -> Iterator[str]:
    for key, field in parent.get("properties", {}).items():
        default = f"`{text}`" if (text := default_of(field)) else ""
        default = "required" if key in parent.get("required", ()) else default
        yield f"| `{prefix}{key}` | {type_name(field)} | {default} | {field['description']} |"
        yield from rows(field, f"{prefix}{key}.")
        yield from rows(field.get("items", {}), f"{prefix}{key}[].")
        yield from rows(field.get("additionalProperties", {}), f"{prefix}{key}.*.")


def type_name(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"] if choice)
    if "items" in field:
        return f"list of {type_name(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {type_name(field['additionalProperties'])}"
    if "minimum" in field:
        limit = "" if field["maximum"] == INT32_MAX else f" to {field['maximum']}"
        return f"integer from {field['minimum']}{limit}"
    name: str = field["type"]
    return "time" if field.get("format") == "date-time" else name.replace("string", "text")


def generate(root: Path) -> None:
    files = {
        "docs/reference.md": reference(),
        "docs/pykatib.schema.json": json.dumps(editor_schema(), indent=2) + "\n",
    }
    for resource in RESOURCES:
        # Through JSON, so that shared parts do not become YAML aliases.
        text = yaml.safe_dump(json.loads(json.dumps(crd(resource))), sort_keys=False, width=100)
        files[f"manifests/crds/{resource.kind.plural}.yaml"] = f"# {NOTICE}\n{text}"
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)
