"""Nothing migrates the objects on a cluster, so an earlier version's must fit as they are."""

import re
from functools import cache

import pytest
import yaml

from katib_api.validation import CHECKS, check_object
from tests.fixtures.stored import CRDS, FULL_GENERATIONS, MODELS, OUR_KINDS, holds, recorded_objects

TYPES = {
    "object": dict,
    "array": list,
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
}
KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
RULES = {
    "type": lambda value, name: isinstance(value, TYPES[name]),
    "required": lambda value, keys: value.keys() >= set(keys),
    "pattern": lambda value, pattern: re.search(pattern, value),
    "minimum": lambda value, least: value >= least,
    "maximum": lambda value, most: value <= most,
}
NO_RULES = {"description", "format", "nullable", "default", KEEPS_UNKNOWN}
PARTS = {"properties", "additionalProperties", "items"}


@pytest.fixture(params=FULL_GENERATIONS, ids=lambda folder: folder.name)
def objects(request):
    found = recorded_objects(request.param)
    assert {obj["kind"] for obj in found} == MODELS.keys()
    return found


@cache
def stored_schema(kind, api_version):
    crd = yaml.safe_load((CRDS / f"{OUR_KINDS[kind].plural}.yaml").read_text())
    [version] = [v for v in crd["spec"]["versions"] if api_version.endswith(f"/{v['name']}")]
    assert version["served"]
    return version["schema"]["openAPIV3Schema"]


def misfits(value, schema, path):
    """What an API server would refuse or prune. A keyword with no rule here is a KeyError."""
    for keyword in schema.keys() - NO_RULES - PARTS:
        if not RULES[keyword](value, schema[keyword]):
            yield f"{path} breaks {keyword}: {schema[keyword]}"
    if isinstance(value, list) and "items" in schema:
        for item in value:
            yield from misfits(item, schema["items"], f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if part := schema.get("properties", {}).get(key) or schema.get("additionalProperties"):
                yield from misfits(item, part, f"{path}.{key}")
            elif not schema.get(KEEPS_UNKNOWN):
                yield f"{path}.{key} would be pruned"


def test_the_crds_take_them_whole(objects):
    for obj in objects:
        schema = stored_schema(obj["kind"], obj["apiVersion"])
        assert [*misfits(obj | {"metadata": {}}, schema, obj["kind"])] == []

    trial = {"spec": {}, "status": {"conditions": 3}}
    assert "Trial.status.conditions breaks type: array" in misfits(
        trial, stored_schema("Trial", "kubeflow.org/v1beta1"), "Trial"
    )


def test_the_models_read_them_whole_and_find_no_error(objects):
    for obj in objects:
        read = MODELS[obj["kind"]].model_validate(obj).to_json()
        holds(read, {part: obj[part] for part in ("spec", "status")}, obj["metadata"]["name"])
        if obj["kind"] in CHECKS:
            assert check_object(obj).errors == []
