"""JSON Schemas as people write them in YAML: checked, tidied, and compiled into validators."""

from itertools import islice
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from agent_reach.capabilities.formats import CHECKS, WANTED
from agent_reach.config.document import Mark, Place
from agent_reach.config.operations import as_text
from agent_reach.config.problems import suggest
from agent_reach.config.variables import Expanded
from agent_reach.config.yaml import unquoted
from agent_reach.jsonio import dumps, loads

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_ONE_SCHEMA = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE_SCHEMA |= {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
_SCHEMA_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
_SCHEMA_MAP = {"properties", "patternProperties", "dependentSchemas", "$defs"}
_INSTANCES = {"default", "const", "enum", "examples"}
_TEXT = {"description", "title", "pattern", "format", "$comment", "contentEncoding", "contentMediaType"}
KEYWORDS = frozenset(
    {"type", "required", "dependentRequired", "uniqueItems", "multipleOf", "deprecated", "readOnly", "writeOnly"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "$ref", "$schema"}
    | {f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")}
).union(_ONE_SCHEMA, _SCHEMA_LIST, _SCHEMA_MAP, _INSTANCES, _TEXT)
_ADVICE = {"nullable": "write type: [string, 'null']", "example": "write examples: [...]"}
_TYPE_NAMES = {"str": "string", "text": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPE_NAMES |= {"list": "array", "dict": "object"}
_MAX_ERRORS = 10
_MAX_CHECKS = 20_000
# In linear time: with look-arounds, one pattern can hold the whole process for seconds.
_PATTERNS = jsonschema_rs.RegexOptions()


def tidy(schema: Any, place: Place, also: frozenset[str] = frozenset()) -> Any:
    """Plain JSON Schema, with `string` spelt out. `also` names keys of the caller's own, which are left out."""
    if isinstance(schema, bool):
        return schema
    if isinstance(schema, str):
        return {"type": _types(schema, place)}
    if not isinstance(schema, dict):
        place.problem("write a type, such as string, or a JSON Schema, such as {type: string}")
        return {}
    tidied: dict[str, Any] = {}
    for key, value in schema.items():
        at = place / key
        if key in also or key.startswith("x-") or key == "$schema":
            continue
        if key not in KEYWORDS:
            at.problem(f"unknown key '{key}'; {_ADVICE.get(key) or suggest(key, KEYWORDS | also)}", at_key=True)
        elif key == "required" and isinstance(value, bool):
            at.problem("an argument is required unless it says optional: true; an object lists its required keys")
        elif key == "$ref" and not str(value).startswith("#"):
            at.problem("a $ref cannot point outside this file; write the schema here, or reuse it with a YAML anchor")
        elif key in _TEXT or not (at.partly_unknown if key in _INSTANCES else at.unresolved):
            tidied[key] = _keyword(key, value, schema, at)
    return tidied


def _keyword(key: str, value: Any, schema: dict[str, Any], place: Place) -> Any:
    if key == "type":
        return _types(value, place)
    if key in _ONE_SCHEMA:
        return tidy(value, place)
    if key in _SCHEMA_LIST and isinstance(value, list):
        return [tidy(item, place / index) for index, item in enumerate(value)]
    if key in _SCHEMA_MAP and isinstance(value, dict):
        return {name: tidy(item, place / name) for name, item in value.items()}
    if key in ("enum", "examples") and isinstance(value, list):
        items = written_as(value, {"items": schema}, place.mark)
        if types_of(schema) == {"string"}:  # no value could be null, so it is a word
            return [(place / index).mark.word or item for index, item in enumerate(items)]
        return items
    if key in _INSTANCES:
        return written_as(value, schema, place.mark)
    return written_as(value, "string" if key in _TEXT else "number", place.mark)


def _types(value: Any, place: Place) -> Any:
    if isinstance(value, list):
        return list(dict.fromkeys(_type(item, place / index) for index, item in enumerate(value)))
    return _type(value, place)


def _type(value: Any, place: Place) -> str:
    name = "null" if value is None else str(value)
    if name in TYPES:
        return name
    advice = f"did you mean '{_TYPE_NAMES[name]}'?" if name in _TYPE_NAMES else suggest(name, TYPES)
    place.problem(f"unknown type '{name}'; {advice}")
    return _TYPE_NAMES.get(name, "string")


def types_of(schema: Any) -> set[str]:
    if isinstance(schema, str):
        return {schema}
    if not isinstance(schema, dict):
        return set()
    declared = schema.get("type", [])
    if "type" in schema:
        return {str(name or "null") for name in (declared if isinstance(declared, list) else [declared])}
    branches = schema.get("anyOf") or schema.get("oneOf")
    found = [types_of(branch) for branch in branches] if isinstance(branches, list) else []
    return set().union(*found) if all(found) else set()


def written_as(value: Any, schema: Any, mark: Mark | None = None) -> Any:
    """A value from YAML as plain JSON. The schema decides whether `1.10`, `TRUE` or a variable is text."""
    inner, marks = schema if isinstance(schema, dict) else {}, mark.children if mark else {}
    if isinstance(value, list):
        return [written_as(item, inner.get("items"), marks.get(index)) for index, item in enumerate(value)]
    if isinstance(value, dict):
        properties = inner["properties"] if isinstance(inner.get("properties"), dict) else {}
        return {key: written_as(item, properties.get(key), marks.get(key)) for key, item in value.items()}
    types = types_of(schema) - {"null"}
    if value is not None and types == {"string"}:
        value = (mark and mark.word) or as_text(value)
    elif isinstance(value, Expanded) and types and "string" not in types:
        value = unquoted(value)
    return loads(dumps(value))


def moved(schema: Any, pointer: str) -> Any:
    """A schema whose `$ref`s still hold once it is put at `pointer` in a larger document."""
    if isinstance(schema, list):
        return [moved(item, pointer) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: pointer + value[1:] if key == "$ref" and isinstance(value, str) else moved(value, pointer)
        for key, value in schema.items()
    }


def pointed_at(root: Any, pointer: str) -> Any:
    """What the pointer in a `$ref` names. Raises LookupError, TypeError or ValueError if it is not there."""
    for step in unquote(pointer).split("/")[1:]:
        root = root[int(step) if isinstance(root, list) else step.replace("~1", "/").replace("~0", "~")]
    return root


def _checks(schema: Any, root: Any, known: dict[str, int]) -> int:
    """How many times one value may be checked. Through $ref, a few lines can double that again and again."""
    if not isinstance(schema, dict):
        return 1
    same = [schema[key] for key in ("not", "if", "then", "else") if key in schema]
    inside = [schema[key] for key in _ONE_SCHEMA.difference(("not", "if", "then", "else")) if key in schema]
    for key in (_SCHEMA_LIST | _SCHEMA_MAP).intersection(schema) - {"$defs"}:
        members = schema[key].values() if isinstance(schema[key], dict) else schema[key]
        (inside if key in ("properties", "prefixItems") else same).extend(members)
    count = sum(_checks(each, root, known) for each in same)
    count += max((_checks(each, root, known) for each in inside), default=1)
    if (ref := schema.get("$ref")) and ref not in known:
        known[ref] = 1  # a cycle counts once
        known[ref] = _checks(pointed_at(root, ref), root, known)
    return count + (known[ref] if ref else 0)


class Validator:
    def __init__(self, schema: Any, place: Place, *, formats: bool = False) -> None:
        """`formats` is for arguments. A backend that spells a date its own way has still answered."""
        try:
            # Masked, because a value may be redacted or huge, and the message names where it is.
            self._compiled = jsonschema_rs.validator_for(
                schema, CHECKS if formats else None, formats, offline=True, mask="the value", pattern_options=_PATTERNS
            )
            if b'"$ref"' in dumps(schema) and _checks(schema, schema, {}) > _MAX_CHECKS:
                raise ValueError(f"its $refs branch into over {_MAX_CHECKS:,} checks of one value; simplify it")
        except (ValueError, LookupError, RecursionError, jsonschema_rs.ReferencingError) as error:
            for key in getattr(error, "instance_path", []):
                place = place / key
            reason = str(error).splitlines()[0]
            if '"regex"' in reason:
                reason = "the pattern must be a regular expression with no look-around or back-reference"
            place.problem(f"not valid JSON Schema: {reason}")
            self._compiled = jsonschema_rs.validator_for(True)

    def faults(self, value: Any) -> list[str]:
        if self._compiled.is_valid(value):
            return []
        errors = islice(self._compiled.iter_errors(value), _MAX_ERRORS)
        return [_fault(_bad_format(error) or error) for error in errors]


def _fault(error: Any) -> str:
    wanted = WANTED.get(getattr(error.kind, "format", ""))
    said = f"the value must be {wanted}" if wanted else error.message[:300]
    return ": ".join(filter(None, (".".join(map(str, error.instance_path)), said)))


def _bad_format(error: Any) -> Any:
    """An optional date is an `anyOf`, whose own message would say nothing of dates."""
    if hasattr(error.kind, "format"):
        return error
    branches = getattr(error.kind, "context", ())
    return next(filter(None, (_bad_format(branch[0]) for branch in branches if len(branch) == 1)), None)
