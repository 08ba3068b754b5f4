"""Fill in the lists of job kinds in the hand-written manifests, from the registry.

The field under a comment `# generated: TEMPLATE` is replaced by that template, filled from
`manifest_values`.

Usage: generate_manifests.py [OUTPUT_ROOT]
"""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from string import Template
from textwrap import indent

from katib_api.jobs.registry import FRAMEWORKS, JOB_KINDS, TRAINING_KINDS
from katib_api.models.kinds import EXPERIMENT, SUGGESTION, TRIAL
from katib_api.models.schema import schema_of

ROOT = Path(__file__).resolve().parent.parent
# The comment, and then the field with the more deeply indented lines of its value.
GENERATED_FIELD = re.compile(r"(?m)^(( *)# generated: (.*)\n).*\n(?:\2 .*\n)*")


def manifest_values() -> dict[str, str]:
    """Return the YAML text of each $name that a manifest's `# generated:` comment can use."""
    plurals = [kind.plural for kind in TRAINING_KINDS]
    allowed = [
        (entry.kind, *entry.kind.api_version.rpartition("/")[::2])
        for entry in JOB_KINDS
        if entry.is_in_manifests
    ]
    crds = sorted(
        f"{kind.plural}.yaml" for kind in (EXPERIMENT, TRIAL, SUGGESTION, *TRAINING_KINDS)
    )
    policies = sorted(path.name for path in (ROOT / "manifests/crds").glob("policy-*.yaml"))
    defaults = [
        f"{json.dumps(key)}: dyn({json.dumps(field.get('default'))})"
        for framework in FRAMEWORKS.values()
        for key, field in schema_of(framework.model)["properties"]["spec"]["properties"].items()
        if key not in ("runPolicy", framework.specs_key)
    ]
    return {
        "crd_files": yaml_list([*crds, *policies]),
        "trial_resources": yaml_list(f"{k.name}.{v}.{group}" for k, group, v in allowed),
        "kubeflow_trial_plurals": ", ".join(
            dict.fromkeys(kind.plural for kind, group, _ in allowed if group == "kubeflow.org")
        ),
        "training_plurals": ", ".join(plurals),
        "training_pattern": "|".join(plurals),
        "training_subresources": yaml_list(
            f"{plural}/{part}" for plural in plurals for part in ("status", "finalizers")
        ),
        "training_names": f">-\n  {json.dumps(list(FRAMEWORKS))}",
        "training_defaults": cel_map(dict.fromkeys(defaults)),
        **{
            attribute: cel_map(
                f"{json.dumps(name)}: {json.dumps(getattr(framework, attribute))}"
                for name, framework in FRAMEWORKS.items()
            )
            + "[request.kind.kind]"
            for attribute in ("specs_key", "replica_types", "deciding_types", "container_name")
        },
    }


def yaml_list(items: Iterable[str]) -> str:
    return "".join(f"\n  - {item}" for item in items)


def cel_map(entries: Iterable[str]) -> str:
    return ">-\n  {" + ",\n   ".join(entries) + "}"


def filled_manifests() -> dict[str, str]:
    """Return the new text of each hand-written manifest that has generated fields, by its path."""
    values = manifest_values()

    def fill(found: re.Match[str]) -> str:
        field = Template(found[3]).substitute(values).replace(" \n", "\n")
        return f"{found[1]}{indent(field, found[2])}\n"

    texts = {path: path.read_text(encoding="utf-8") for path in ROOT.glob("manifests/*/*.yaml")}
    return {
        str(path.relative_to(ROOT)): GENERATED_FIELD.sub(fill, text)
        for path, text in texts.items()
        if GENERATED_FIELD.search(text)
    }


def generate(root: Path) -> None:
    for name, content in filled_manifests().items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)
