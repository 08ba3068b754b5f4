"""A model's fields as plain JSON Schema, with no references and no nulls.

Validation, the file reader, the CRDs and the reference page all take their facts from this.
Beside the standard keywords, `x-text` marks text that may arrive as a number or a boolean, and
`x-spellings` maps the other spellings of an enum's values.
"""

from functools import cache
from typing import Any

from katib_api.models.base import Model
from katib_api.models.problems import FieldPath

Schema = dict[str, Any]


@cache
def schema_of(model: type[Model]) -> Schema:
    """Return the model's flattened schema. It is shared: do not change it."""
    schema = model.model_json_schema()
    return _flatten(schema, schema.get("$defs", {}))


def schema_at(schema: Schema, path: FieldPath) -> Schema:
    """Return the schema of the field at `path`, which is empty where nothing is known."""
    for key in path:
        if isinstance(key, int):
            schema = schema.get("items", {})
        else:
            schema = schema.get("properties", {}).get(key) or schema.get("additionalProperties", {})
    return schema


def _flatten(node: Schema, definitions: dict[str, Schema]) -> Schema:
    node = {k: v for k, v in node.items() if k not in ("title", "$defs") and v is not None}
    if "anyOf" in node:
        (present,) = (option for option in node.pop("anyOf") if option.get("type") != "null")
        return _flatten(present | node, definitions)
    if "$ref" in node:
        definition = definitions[node.pop("$ref").rpartition("/")[2]]
        return _flatten(definition | node, definitions)
    if "properties" in node:
        node["properties"] = {k: _flatten(v, definitions) for k, v in node["properties"].items()}
    if node.get("additionalProperties") is True:
        del node["additionalProperties"]
    for keyword in ("items", "additionalProperties"):
        if keyword in node:
            node[keyword] = _flatten(node[keyword], definitions)
    return node
