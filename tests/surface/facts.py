"""The public surface, as lines that stay true when something is added and not otherwise.

What a caller must give is one line, so that a new requirement changes it.
"""

import enum
import inspect
import json
import typing
from pathlib import Path

import typer
import yaml
from fastapi import FastAPI
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

import pykatib
import pykatib.plugin
from katib_api.algorithms import ALGORITHMS
from katib_api.algorithms.early_stopping import STOPPERS
from katib_api.models import labels
from katib_api.models.schema import schema_of
from katib_api.rpc import results_pb2, search_pb2
from katib_ui.web import api
from pykatib._api.manifest import Options
from pykatib._cli.app import app
from tests.fixtures.stored import CRDS, MODELS, OUR_KINDS

RECORD = Path(__file__).with_name("released.txt")


def released():
    return RECORD.read_text().splitlines()


def present():
    return {*_python(), *_commands(), *_resources(), *_algorithms(), *_routes(), *_rpcs()}


def _required(owner, names):
    return f"{owner} needs {', '.join(names) or 'nothing'}"


def _python():
    for module in (pykatib, pykatib.plugin):
        for name in module.__all__:
            value, path = getattr(module, name), f"python {module.__name__}.{name}"
            if inspect.isclass(value):
                yield from _class(path, value)
            else:
                yield from _function(path, value) if inspect.isfunction(value) else [path]
    yield from (f"python pykatib.tune({option}=)" for option in Options.__annotations__)


def _class(path, cls):
    yield path
    ours = [base for base in cls.__mro__ if base.__module__.startswith("pykatib")]
    yield from (f"{path} is an {base.__name__}" for base in ours[1:] if issubclass(base, Exception))
    if abstract := getattr(cls, "__abstractmethods__", None):
        yield _required(path, sorted(abstract))
    elif cls not in (pykatib.Run, pykatib.Trial) and not issubclass(cls, Exception):
        yield from _function(path, cls)
    for name in {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}:
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            path_to = f"{path}.{name}"
            yield from _function(path_to, member) if callable(member) else [path_to]


def _function(path, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind is not p.VAR_KEYWORD]
    yield _required(f"{path}()", [p.name for p in named if p.default is p.empty])
    for position, parameter in enumerate(parameters, 1):
        text = str(parameter.replace(annotation=parameter.empty))
        positions = {
            parameter.POSITIONAL_ONLY: f" is argument {position}, with no name",
            parameter.POSITIONAL_OR_KEYWORD: f" is argument {position}",
        }
        yield f"{path}({text}){positions.get(parameter.kind, '')}"


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        path = f"command katib {name}"
        yield _required(path, [p.metavar or p.opts[0] for p in command.params if p.required])
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        for option in command.params:
            if not option.opts[0].startswith("-"):
                yield f"{path} {option.metavar}"
                continue
            default = "" if option.default is None else f" = {option.default}"
            yield from (f"{path} {flag}{default}" for flag in option.opts)
            yield from (f"{path} {flag}" for flag in option.secondary_opts)
            yield from (
                f"{path} {option.opts[0]} {word}" for word in _words(hints.get(option.name))
            )


def _words(hint):
    if isinstance(hint, enum.EnumType):
        return list(hint)
    return typing.get_args(hint) if typing.get_origin(hint) is typing.Literal else []


def _resources():
    for name, kind in OUR_KINDS.items():
        crd = yaml.safe_load((CRDS / f"{kind.plural}.yaml").read_text())["spec"]
        served = [version["name"] for version in crd["versions"] if version["served"]]
        yield from (f"resource {name} is in {crd['group']}/{version}" for version in served)
        for part in ("spec", "status"):
            schema = schema_of(MODELS[name])["properties"][part]
            yield from _fields(f"resource {name}.{part}", schema, is_input=True)
    yield from (f"label {value}" for name, value in vars(labels).items() if name.isupper())


def _algorithms():
    for name, spec in [*ALGORITHMS.items(), *STOPPERS.items()]:
        fields = spec.settings.model_fields
        yield _required(f"algorithm {name}", [key for key in fields if fields[key].is_required()])
        yield from (f"algorithm {name} takes {key}" for key in fields)


def _fields(path, schema, *, is_input):
    yield f"{path}: {_type(schema)}"
    for option in [schema, *schema.get("anyOf", ())]:
        yield from (f"{path} may be {word!r}" for word in option.get("enum", ()))
    while inner := schema.get("items") or schema.get("additionalProperties"):
        if inner is True:
            break
        path, schema = f"{path}[]", inner
        yield from (f"{path} may be {word!r}" for word in schema.get("enum", ()))
    if is_input and schema.get("properties"):
        yield _required(path, sorted(schema.get("required", ())))
    for name, field in schema.get("properties", {}).items():
        yield from _fields(f"{path}.{name}", field, is_input=is_input)


def _type(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    inner = schema.get("items") or schema.get("additionalProperties")
    name = " or ".join(map(_type, schema.get("anyOf", ()))) or schema.get("type", "any")
    name += f" of {_type(inner)}" if isinstance(inner, dict) else ""
    return name + (f" = {json.dumps(schema['default'])}" if schema.get("default") else "")


def _routes():
    server = FastAPI()
    server.include_router(api.router)
    described, inputs = server.openapi(), set()
    for address, methods in described["paths"].items():
        for method, operation in methods.items():
            path = f"route {method.upper()} {address}"
            query = [p for p in operation.get("parameters", ()) if p["in"] == "query"]
            body = operation.get("requestBody", {})
            inputs.update(_bodies(body))
            bodies = _bodies(body) if body.get("required") else []
            yield _required(path, [*(p["name"] for p in query if p["required"]), *bodies])
            for parameter in query:
                yield from _fields(
                    f"{path}?{parameter['name']}", parameter["schema"], is_input=True
                )
            status, reply = min(operation["responses"].items())
            yield " ".join([path, "gives", status, *_bodies(reply)])
    for name, schema in described["components"]["schemas"].items():
        yield from _fields(f"json {name}", schema, is_input=name in inputs)


def _bodies(message):
    content = message.get("content", {}).values()
    return [_type(body["schema"]) for body in content if body.get("schema")]


def _rpcs():
    """Two releases meet in an upgrade. test_wire_contract.py holds api.proto to Katib's."""
    for file in (results_pb2.DESCRIPTOR, search_pb2.DESCRIPTOR):
        for service in file.services_by_name.values():
            for method in service.methods:
                reply = f"{'stream ' if method.server_streaming else ''}{method.output_type.name}"
                yield f"rpc {method.full_name}({method.input_type.name}) gives {reply}"
        yield from _messages(file.message_types_by_name, file.enum_types_by_name)


def _messages(messages, enums):
    for choice in enums.values():
        yield from (f"rpc {choice.full_name}.{v.name} = {v.number}" for v in choice.values)
    for message in messages.values():
        for field in message.fields:
            named = field.message_type or field.enum_type
            kind = named.name if named else FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            yield f"rpc {field.full_name} = {field.number}: {kind}{'[]' * field.is_repeated}"
        yield from _messages(message.nested_types_by_name, message.enum_types_by_name)
