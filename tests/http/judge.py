"""Make calls from an imported service, and have other people's libraries check them against the description."""

import json
import re
from datetime import datetime
from urllib.parse import parse_qsl, unquote, urlsplit

import jsonschema
import yaml
from hypothesis import Phase, find, settings
from hypothesis import strategies as st
from jsonschema_path import SchemaPath
from openapi_core import V30RequestUnmarshaller, V31RequestUnmarshaller
from openapi_core.testing import MockRequest

from agent_reach.access.caller import Caller
from agent_reach.capabilities.kind import Invocation

ORIGIN = "http://shop.invalid"
FORMATS = {
    "byte": "aGk=",
    "date": "2020-01-02",
    "date-time": "2020-01-02T03:04:05Z",
    "uri-reference": "https://example.com/a?b=c&d",
    "email": "a@example.com",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
VENDORS = dict.fromkeys(
    ("snowflake", "nonce", "iso-country-code", "phone-number", "http-method", "endpoint", "twiml", "currency"), str
)
"""Formats that the descriptions made up, which the library must be told of."""
OR_DATE = {"date-time": lambda text: bool(datetime.fromisoformat(text))}
"""Twilio and Adyen say in words that some of theirs take a date alone."""
_matches = {}


def sample(schema, full):
    """A value that `schema` accepts: with every optional key if `full`, and otherwise with none."""
    for part in [*schema.get("allOf", ()), *schema.get("anyOf", ())[:1]]:
        own = {key: value for key, value in schema.items() if key not in ("allOf", "anyOf")}
        properties = own.get("properties", {}) | part.get("properties", {})
        required = [*own.get("required", ()), *part.get("required", ()), *{"type"}.intersection(properties)]
        return sample(own | part | {"properties": properties, "required": required}, full)  # `type` picks the branch
    if "enum" in schema:
        return schema["enum"][0]
    kinds = schema.get("type", "string")
    match kinds if isinstance(kinds, str) else kinds[0]:
        case "object" if "minProperties" in schema and not schema.get("properties"):
            return {"0": sample(schema.get("additionalProperties", {}), full)}
        case "object":
            wanted = schema.get("properties", {}) if full or "minProperties" in schema else schema.get("required", ())
            return {name: sample(schema.get("properties", {}).get(name, {}), full) for name in wanted}
        case "array":
            count = schema.get("minItems") or (1 if schema.get("uniqueItems") else min(2, schema.get("maxItems", 2)))
            item = sample(schema.get("items", {}), False)
            return [item, *(item + "0" * n if schema.get("uniqueItems") else item for n in range(1, count))]
        case "integer" | "number":
            return schema.get("minimum", min(7, schema.get("maximum", 7)))
        case "boolean":
            return True
        case "null":
            return None
    return _text(schema)


def _text(schema):
    if schema.get("contentEncoding"):
        return "aGk="
    if "format" not in schema and "yyyy-mm-dd" in schema.get("description", "").lower():
        return FORMATS["date"]
    if pattern := schema.get("pattern"):
        if pattern not in _matches:
            texts = st.from_regex(pattern, fullmatch=True, alphabet=st.characters(codec="ascii", min_codepoint=48))
            _matches[pattern] = find(
                texts, lambda text: text.strip("0"), settings=settings(phases=[Phase.generate], database=None)
            )
        return _matches[pattern]
    return (
        FORMATS.get(schema.get("format")) or "a b&c".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
    )


def prepared(capability, given):
    """The request as it would be sent, less its credentials."""
    caller = Caller("acme", "ana", "admin", "cli")
    ambient = {"caller": caller.values(), "context": {}}
    arguments = capability.arguments.bind(given, ambient)
    return capability.adapter.prepare(Invocation("c", "t", caller, {}, arguments, arguments | ambient))[1]


def _reason(error):
    found = getattr(error.__cause__, "schema_errors", ())
    return str([(each.json_path, each.message[-200:]) for each in found] or f"{error}: {error.__cause__}")


class Judge:
    def __init__(self, path):
        # Discord's has two empty enums, which no call could satisfy. The importer takes them as no constraint.
        text = re.sub(r'"enum": \[\s*\],', "", path.read_text())
        self.spec = json.loads(text) if path.suffix == ".json" else yaml.safe_load(text)
        self.spec.pop("security", None)
        self.spec["servers"] = [{"url": ORIGIN}]
        self.operations = []
        for template, item in self.spec["paths"].items():
            item.pop("servers", None)
            for method in [key for key in item if key in ("get", "put", "post", "delete", "patch")]:
                item[method].pop("security", None)
                self.operations.append((method, template))

    def faults(self, request, method, template):
        """What is wrong with `request` as a call of that operation, and every name that the library found in it."""
        url = urlsplit(request.url)
        names = re.findall(r"\{(.+?)\}", template)
        match = re.fullmatch(re.sub(r"\\\{.+?\\\}", "([^/]+)", re.escape(template)), url.path)
        if request.method != method.upper() or not match:
            return [f"{request.method} {url.path} is another operation"], set()
        slots = dict(zip(names, map(unquote, match.groups()), strict=True))
        query = parse_qsl(url.query, keep_blank_values=True)
        if "swagger" in self.spec:
            return self._swagger(request, method, template, slots, query)
        only = self.spec | {"paths": {template: self.spec["paths"][template]}}
        library = V31RequestUnmarshaller if self.spec["openapi"].startswith("3.1") else V30RequestUnmarshaller
        content_type = request.headers.get("content-type", "")
        if content_type.startswith("multipart/"):  # its multipart reader fails on `type: [string, "null"]`
            only["paths"] = json.loads(re.sub(r'\[("\w+"), "null"\]', r"\1", json.dumps(only["paths"])))
        mock = MockRequest(
            ORIGIN, method, url.path, template, query, slots, request.headers, None, request.body, content_type
        )
        found = library(
            SchemaPath.from_dict(only),
            extra_format_unmarshallers=VENDORS | {"date-time": str},
            extra_format_validators=OR_DATE,
        ).unmarshal(mock)
        seen = {*found.parameters.path, *found.parameters.query, *found.parameters.header}
        seen |= set(found.body) if isinstance(found.body, dict) else set()
        return [_reason(error) for error in found.errors], seen

    def _swagger(self, request, method, template, slots, query):
        """openapi-core reads only 3.x. The parameters of 2.0 are JSON Schema draft 4, so jsonschema judges them."""
        item, faults, seen = self.spec["paths"][template], [], set()
        for parameter in [*item.get("parameters", ()), *item[method].get("parameters", ())]:
            if "$ref" in parameter:
                parameter = self.spec["parameters"][parameter["$ref"].rpartition("/")[2]]
            name, kind = parameter["name"], parameter.get("type")
            values = [value for key, value in [*slots.items(), *query] if key == name]
            if parameter["in"] == "body":
                value, schema = json.loads(request.body), parameter["schema"]
                seen |= set(value) if isinstance(value, dict) else set()
            elif values:
                assert kind != "array" or parameter["collectionFormat"] == "multi"
                value = values if kind == "array" else values[0] if kind == "string" else json.loads(values[0])
                schema = {key: each for key, each in parameter.items() if key != "required"}
                seen.add(name)
            else:
                faults += [f"{name} is missing"] if parameter.get("required") else []
                continue
            validator = jsonschema.Draft4Validator({"allOf": [schema], "definitions": self.spec["definitions"]})
            faults += [error.message for error in validator.iter_errors(value)]
        return faults, seen
