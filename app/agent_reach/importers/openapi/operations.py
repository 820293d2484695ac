"""One operation as one capability."""

import re
from collections.abc import Collection
from string import punctuation
from typing import Any
from urllib.parse import parse_qsl, quote

from agent_reach.importers.naming import cautious_level, prose, words
from agent_reach.importers.openapi.bodies import convert_body
from agent_reach.importers.openapi.description import Description, Operation, Unconvertible, flag
from agent_reach.importers.openapi.inputs import Inputs, closed, style_of
from agent_reach.importers.openapi.schemas import Schema, Schemas, accepts, belies, mention, types
from agent_reach.importers.openapi.xml import xml_lists
from agent_reach.importers.service import Source, constant, reference
from agent_reach.outbound.headers import FRAMING, NAME

IDEMPOTENCY = re.compile(r"(x-)?idempotency[-_]key", re.IGNORECASE)

_NOT_ARGUMENTS = FRAMING | {"accept", "content-type", "authorization", "cookie"}
_SECTIONS = {"query": "query", "header": "headers", "cookie": "cookies"}
_PLAIN_SIGNS = re.sub("[{}?#]", "", punctuation)
"""They mean nothing in a service file's path. Loading it escapes those that a URL cannot hold."""
_SLOT = re.compile(r"\{([^{}]+)\}")


def convert_operation(
    description: Description, operation: Operation, credentials: Collection[tuple[str, str]], schemas: Schemas
) -> dict[str, Any]:
    """`credentials` holds the place and lower-case name of each parameter that `auth` fills."""
    if operation.method == "trace":
        raise Unconvertible("TRACE would echo the credentials")
    inputs, parameters = Inputs(), description.parameters(operation)
    # Some descriptions tell two operations on one path apart by a query or a fragment.
    path, _, fixed = operation.path.partition("#")[0].partition("?")
    request: dict[str, Any] = {"method": operation.method.upper(), "path": _path(path, parameters, schemas, inputs)}
    for name, text in parse_qsl(fixed, keep_blank_values=True):
        if not (slot := _SLOT.fullmatch(text)):
            request.setdefault("query", {})[name] = constant(text)
        elif not any(each["in"] == "query" and each["name"] == name for each in parameters):
            declared = next((each for each in parameters if each["name"] == slot[1]), {"required": True})
            _parameter(declared | {"in": "query", "name": name, "style": "form"}, request, schemas, inputs)
    for parameter in parameters:
        where, name = parameter["in"], str(parameter["name"])
        ours = where == "header" and (name.lower() in _NOT_ARGUMENTS or IDEMPOTENCY.fullmatch(name))
        if where != "path" and not ours and (where, name.lower()) not in credentials:
            _parameter(parameter, request, schemas, inputs)
    body = convert_body(description.body(operation), description, schemas, inputs)
    if styles := request.pop("styles", {}) | body.pop("styles", {}):
        body["styles"] = styles
    response = _response(description, operation, request)

    data = operation.data
    # With no id, the end of the path is the nearest thing to a verb.
    title = operation.id or _SLOT.sub("", path.rpartition("/")[2]) or _SLOT.sub("", path)
    # With no words of its own, an operation is described by its id.
    about = prose(data.get("summary"), data.get("description")) or prose(
        " ".join(words(operation.id)).capitalize(), f"({operation.label})" if operation.id else operation.label
    )
    safe = operation.method in ("get", "head", "options")
    capability = {
        "description": prose("Deprecated.", about) if flag(data.get("deprecated")) else about,
        "level": "destructive" if operation.method == "delete" else cautious_level(title, safe=safe),
        "input": inputs.declared,
        "request": request | body,
        "response": response,
    }
    return {key: value for key, value in capability.items() if value}


def _schema(parameter: dict[str, Any], schemas: Schemas) -> Schema:
    holder = next(iter(parameter["content"].values())) if parameter.get("content") else parameter
    schema = schemas.convert(holder.get("schema") or {"type": "string"})
    if belies(parameter, schema.get("format")):
        del schema["format"]
    default = schemas.default(holder.get("schema"))
    text = prose(parameter.get("description"), schema.pop("description", None))
    if default is not None and accepts(schema, default):
        text = text.removesuffix(mention(default)).rstrip()
        schema["default"] = default
    return schema | {"description": text} if text else schema


def _path(path: str, parameters: list[dict[str, Any]], schemas: Schemas, inputs: Inputs) -> Source:
    declared = {str(each["name"]): each for each in parameters if each["in"] == "path"}
    pieces = _SLOT.split(path)
    if {".", ".."} & set(path.split("/")):
        raise Unconvertible("its path has a . or .. segment")
    slots = {}
    for original in dict.fromkeys(pieces[1::2]):
        parameter = declared.get(original, {})
        schema, style = _schema(parameter, schemas), parameter.get("style")
        exploded = style in ("label", "matrix") and flag(parameter.get("explode"))
        if "object" in types(schema) or (exploded and "array" in types(schema)):
            raise Unconvertible(f"the path parameter {original} is an object, or a list of several segments")
        name = inputs.add(original, "path", schema, required=True)
        prefix = {"label": ".", "matrix": f";{quote(original, safe='')}="}.get(style or "", "")
        slots[original] = prefix + reference(f"{name} | join(',')" if "array" in types(schema) else name)
    # Braces are escaped, so none of this text can be read as a template or a variable.
    pieces[::2] = [quote(text, safe=_PLAIN_SIGNS).replace("$$", "%24%24") for text in pieces[::2]]
    pieces[1::2] = [slots[original] for original in pieces[1::2]]
    return Source("".join(pieces))


def _parameter(parameter: dict[str, Any], request: dict[str, Any], schemas: Schemas, inputs: Inputs) -> None:
    where, original, schema = parameter["in"], str(parameter["name"]), _schema(parameter, schemas)
    if where not in _SECTIONS:
        raise Unconvertible(f"its parameter {original} is `in: {where}`; write query, header, path or cookie")
    as_json = any("json" in media for media in parameter.get("content") or ())
    if where == "header" and not NAME.fullmatch(original):
        raise Unconvertible(f"'{original}' is not a header name")
    if where != "query" and "object" in types(schema) and not as_json:
        raise Unconvertible(f"the {where} {original} is an object")
    style = None if where != "query" else "json" if as_json else style_of(parameter, schema)
    if style:
        request.setdefault("styles", {})[original] = style
    name = inputs.add(original, where, closed(schema, style), required=flag(parameter.get("required")))
    if where != "query" and (as_json or (where == "cookie" and "array" in types(schema))):
        spelling = "tojson" if as_json else "join(',')"
        name = f"{name} | {spelling} if {name} is defined"
    request.setdefault(_SECTIONS[where], {})[original] = reference(name)


def _response(description: Description, operation: Operation, request: dict[str, Any]) -> dict[str, Any]:
    replies = description.replies(operation)
    if json := next((media for media in replies if re.search(r"[/+]json\b", media)), None):
        if len(replies) > 1:
            request.setdefault("headers", {})["Accept"] = constant(json)
        return {}
    schema = next((schema for media, schema in replies.items() if re.search(r"[/+]xml\b", media)), None)
    return {"lists": lists} if schema and (lists := xml_lists(description, schema)) else {}
