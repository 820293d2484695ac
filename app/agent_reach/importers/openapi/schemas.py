"""OpenAPI's schemas as self-contained JSON Schema, for what a request may hold."""

import re
from typing import Any

import jsonschema_rs

from agent_reach.capabilities.formats import CHECKS, WANTED
from agent_reach.config.operations import as_text
from agent_reach.importers.naming import prose
from agent_reach.importers.openapi.description import Description, flag
from agent_reach.jsonio import dumps, dumps_text, loads

Schema = dict[str, Any]

MAX_SCHEMAS = 2500
"""In one parameter or body. References can multiply without any cycle, so past this the deepest are left open."""

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
# Only these are copied, so that no key of a description can turn into one of ours, such as `from` or `value`.
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_FORMATS = ("date", "date-time", "time", "duration", "email", "uuid", "uri", "hostname", "ipv4", "ipv6", "byte")
_SPELLING = re.compile(r"[<>=dm/-]{0,8}yyyy[\w/-]*(?: hh|'t')?")
_SPELT = {"date": "yyyy-mm-dd", "date-time": "yyyy-mm-dd[t '].*"}
_BYTES = re.compile(r"image/|audio/|video/|application/(octet-stream|pdf|zip)")
_DEPTHS = (24, 12, 8, 6, 5, 4, 3, 2, 1)


class _TooBig(Exception):
    pass


def types(schema: Schema) -> set[str]:
    """What it may be, other than null."""
    declared = schema.get("type", [])
    own = {declared} if isinstance(declared, str) else set(declared)
    return (own or set().union(*map(types, schema.get("anyOf", ())))) - {"null"}


def is_binary(schema: Schema) -> bool:
    return schema.get("contentEncoding") == "base64"


def accepts(schema: Schema, value: Any) -> bool:
    validator = jsonschema_rs.Draft202012Validator(loads(dumps(schema)), formats=CHECKS, validate_formats=True)
    return validator.is_valid(loads(dumps(value)))


def belies(node: Schema, form: Any) -> bool:
    """Whether its words or its example show what `form` would refuse. Twilio's `date-time` filters take a date."""
    if form not in WANTED:
        return False
    if isinstance(example := node.get("example"), str) and form != "uri" and not CHECKS[form](example):
        return True
    spellings = _SPELLING.findall(str(node.get("description")).lower()) if form in _SPELT else []
    return not all(re.fullmatch(_SPELT[form], spelling) for spelling in spellings)


def is_linear(pattern: str) -> bool:
    """Whether it can be matched without backtracking."""
    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=jsonschema_rs.RegexOptions())
    except ValueError:
        return False
    return True


def mention(default: Any) -> str:
    return f"Default: {as_text(default)}."


class Schemas:
    def __init__(self, description: Description, label: str, notes: list[str], most: int = MAX_SCHEMAS) -> None:
        self._description, self._label, self._notes, self._most = description, label, notes, most
        self._left = 0

    def convert(self, node: Any) -> Schema:
        for depth in _DEPTHS:
            self._left = self._most if depth > 1 else 100 * MAX_SCHEMAS
            try:
                schema = self._convert(node, (), depth)
            except _TooBig:
                continue
            if depth < _DEPTHS[0]:
                self._notes.append(f"{self._label}: its schema is very large, so it is checked to {depth} levels only")
            return schema
        raise ValueError("the schema is too large")

    def default(self, node: Any) -> Any:
        return self._description.follow(node).get("default") if isinstance(node, dict) else None

    def _convert(self, node: Any, trail: tuple[str, ...], depth: int) -> Schema:
        self._left -= 1
        if self._left < 0:
            raise _TooBig
        if not isinstance(node, dict):
            return {"not": {}} if node is False else {}
        if isinstance(reference := node.get("$ref"), str):
            target = self._description.target(reference)
            if not isinstance(target, dict):
                return self._convert(target, trail, depth)
            node = target | {key: value for key, value in node.items() if key != "$ref"}
            if reference in trail:
                return _open(node, f"Another {reference.rpartition('/')[2]}, with the same fields as the one above.")
            return self._convert(node, (*trail, reference), depth)
        schema = self._own(node)
        if depth == 0:
            return _open(node, schema.get("description"))
        self._children(node, schema, trail, depth)
        for part in node.get("allOf") or ():
            schema = _merged(schema, self._convert(part, trail, depth))
        # oneOf becomes anyOf: real branches overlap, and the backend tells them apart by a discriminator.
        for key in ("anyOf", "oneOf"):
            if node.get(key):
                schema = _merged(schema, _either([self._convert(part, trail, depth) for part in node[key]]))
        return _nullable(schema) if flag(node.get("nullable") or node.get("x-nullable")) else schema

    def _own(self, node: Schema) -> Schema:
        schema = _typed(node)
        if node.get("type") not in (None, "file") and not schema:
            self._unchecked("type", node["type"])
        binary = node.get("type") == "file" or "binary" in (node.get("format"), node.get("contentEncoding"))
        binary = binary or ("contentEncoding" not in node and bool(_BYTES.match(node.get("contentMediaType", ""))))
        # Sending a default would overwrite what an update leaves out, so it is only mentioned.
        default = mention(node["default"]) if node.get("default") not in (None, "") else None
        if text := prose(
            node.get("description"), "In base64." if binary or node.get("format") == "byte" else None, default
        ):
            schema["description"] = text
        if binary:
            return schema | {"type": "string", "contentEncoding": "base64"}
        if choices := [node["const"]] if "const" in node else node.get("enum"):
            textual = types(schema) == {"string"}  # unquoted, 1.10 reads as a number
            schema["enum"] = _distinct([as_text(it) if textual and it is not None else it for it in choices])
        if (form := node.get("format")) in _FORMATS and not belies(node, form):
            schema["format"] = "uri-reference" if form == "uri" else form  # many take a path, or "" to clear one
        for key in (*_LIMITS, *_COUNTS):
            if _is_limit(key, limit := node.get(key)):
                schema[key] = limit
            elif limit is not None and not isinstance(limit, bool):
                self._unchecked(key, limit)
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if node.get(exclusive) is True and bound in schema:
                schema[exclusive] = schema.pop(bound)
        if flag(node.get("uniqueItems")):
            schema["uniqueItems"] = True
        if "pattern" in node:
            if is_linear(pattern := as_text(node["pattern"])):
                schema["pattern"] = pattern
            else:
                self._unchecked("pattern", pattern)
        return schema

    def _unchecked(self, key: str, value: Any) -> None:
        self._notes.append(f"{self._label}: `{key}: {dumps_text(value)}` is not understood, so it is not checked")

    def _children(self, node: Schema, schema: Schema, trail: tuple[str, ...], depth: int) -> None:
        properties = node.get("properties") or {}
        theirs = {
            name
            for name, child in properties.items()
            if isinstance(child, dict) and flag(self._description.follow(child).get("readOnly"))
        }
        if properties:
            schema["properties"] = {
                name: self._convert(child, trail, depth - 1) for name, child in properties.items() if name not in theirs
            }
        if isinstance(node.get("required"), list) and (required := [it for it in node["required"] if it not in theirs]):
            schema["required"] = _distinct([as_text(name) for name in required])
        if (extra := node.get("additionalProperties")) is not None and "patternProperties" not in node:
            schema["additionalProperties"] = (
                extra if isinstance(extra, bool) else self._convert(extra, trail, depth - 1)
            )
        if node.get("prefixItems"):
            schema["prefixItems"] = [self._convert(item, trail, depth - 1) for item in node["prefixItems"]]
        if "items" in node:
            schema["items"] = self._convert(node["items"], trail, depth - 1)


def _is_limit(key: str, limit: Any) -> bool:
    """One that JSON Schema forbids, such as `maxLength: -1`, would stop the whole file from loading."""
    if isinstance(limit, bool) or not isinstance(limit, int | float):
        return False
    return 0 <= limit < 2**63 and limit == int(limit) if key in _COUNTS else key != "multipleOf" or limit > 0


def _typed(node: Schema) -> Schema:
    if node.get("format") == "int-or-string" or node.get("x-kubernetes-int-or-string"):
        return {"type": ["string", "integer"]}  # to Kubernetes, the port "80" is a name
    declared = node.get("type") or ("object" if "properties" in node else "array" if "items" in node else [])
    known = [name for name in _TYPES if name in (declared if isinstance(declared, list) else [declared])]
    return {"type": known[0] if len(known) == 1 else known} if known else {}


def _open(node: Schema, description: str | None) -> Schema:
    """Where a schema is cut, anything of its type is accepted."""
    schema = _typed(node) | ({"description": description} if description else {})
    return _nullable(schema) if flag(node.get("nullable") or node.get("x-nullable")) else schema


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def _nullable(schema: Schema) -> Schema:
    schema = dict(schema)
    if "type" in schema:
        schema["type"] = [*(name for name in _TYPES if name in types(schema)), "null"]
    for key, null in (("enum", None), ("anyOf", {"type": "null"})):
        if key in schema and null not in schema[key]:
            schema[key] = [*schema[key], null]
    if "allOf" in schema:
        schema["allOf"] = [_nullable(part) for part in schema["allOf"]]
    return schema


def _either(branches: list[Schema]) -> Schema:
    if len(branches) == 1:
        return branches[0]
    if len(real := [branch for branch in branches if branch != {"type": "null"}]) == 1:
        return _nullable(real[0])
    if all("enum" in branch and branch.keys() <= {"enum", "description"} for branch in branches):
        meanings = [f"{as_text(it['enum'][0])}: {it['description']}" for it in branches if "description" in it]
        choices = {"enum": _distinct([value for branch in branches for value in branch["enum"]])}
        return choices | ({"description": prose("; ".join(meanings))} if meanings else {})
    return {"anyOf": branches}


def _merged(first: Schema, second: Schema) -> Schema:
    """One schema that means both, as far as that can be said without allOf, which models follow badly."""
    merged, clashing = dict(first), {}
    for key, value in second.items():
        if key not in merged:
            merged[key] = value
        elif key == "properties":
            merged[key] = merged[key] | {name: _merged(merged[key].get(name, {}), it) for name, it in value.items()}
        elif key in ("required", "allOf"):
            merged[key] = _distinct([*merged[key], *value])
        elif key in ("enum", "type") and (both := [it for it in _listed(merged[key]) if it in _listed(value)]):
            merged[key] = both[0] if key == "type" and len(both) == 1 else both
        elif key not in ("description", "additionalProperties") and merged[key] != value:
            clashing[key] = value
    return merged | {"allOf": [*merged.get("allOf", ()), clashing]} if clashing else merged


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
