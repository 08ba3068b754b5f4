"""Write the fields of a pod template as JSON, so that validation need not import `kubernetes`.

Usage: generate_pod_schema.py [OUTPUT_ROOT]
"""

import json
import re
import sys
from pathlib import Path

from kubernetes import client

ROOT = Path(__file__).resolve().parent.parent
TARGET = "katib_api/validation/pod_schema.json"
SCALARS = {"str": "string", "datetime": "string", "int": "integer", "bool": "boolean"}
# The client has these as text, but the API server takes numbers too.
QUANTITIES = {"limits", "requests", "overhead", "sizeLimit", "divisor"}


def describe(type_name: str, field: str, models: dict[str, dict[str, str]]) -> str:
    """Return a type as `[ITEM]`, `{VALUE}` or a name, and add the models it uses to `models`."""
    if listed := re.fullmatch(r"[lL]ist\[(.*)\]", type_name):
        return f"[{describe(listed[1], field, models)}]"
    if mapped := re.fullmatch(r"[dD]ict[\[(]str, (.*)[\])]", type_name):
        return f"{{{describe(mapped[1], field, models)}}}"
    if not hasattr(client, type_name):
        return "quantity" if field in QUANTITIES else SCALARS.get(type_name, "any")
    name, model = type_name.removeprefix("V1"), getattr(client, type_name)
    if name not in models:
        models[name] = {}
        for attribute, key in model.attribute_map.items():
            models[name][key] = describe(model.openapi_types[attribute], key, models)
    return name


def main() -> None:
    models: dict[str, dict[str, str]] = {}
    describe("V1PodTemplateSpec", "", models)
    lines = (f"{json.dumps(name)}: {json.dumps(models[name])}" for name in sorted(models))
    path = (Path(sys.argv[1]) if sys.argv[1:] else ROOT) / TARGET
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
