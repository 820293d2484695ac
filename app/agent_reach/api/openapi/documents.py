"""The two documents."""

import re
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from pydantic import BaseModel
from starlette.routing import Route

from agent_reach.api.openapi.described import OPERATIONS
from agent_reach.api.openapi.operation import OUTCOME, TEXT, Operation, Schema
from agent_reach.capabilities.schemas import moved
from agent_reach.catalog.capability import Capability

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "A key, or a token from the tenant's issuer"},
    "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}
_OPERATOR = {
    "metrics": {"type": "http", "scheme": "bearer", "description": "REACH_METRICS_TOKEN"},
    "github": {"type": "apiKey", "in": "header", "name": "X-Hub-Signature-256"},
    "gitlab": {"type": "apiKey", "in": "header", "name": "X-Gitlab-Token"},
    "signed": {"type": "apiKey", "in": "header", "name": "Webhook-Signature"},
}
_HEADERS = {
    "X-Reach-User": TEXT | {"description": "With a service key, the end user"},
    "X-Reach-Role": TEXT | {"description": "With a service key, the end user's role"},
    "X-Reach-Context": TEXT | {"description": "The application's context, as a JSON object"},
    "X-Trace-Id": TEXT | {"description": "32 hex digits, to join a trace"},
}


def api_document(served: Iterable[Route]) -> Json:
    """Of the routes that have a description."""
    paths: dict[str, Json] = {}
    schemas: Json = {}
    for route in served:
        for method in sorted(route.methods or ()):
            if operation := OPERATIONS.get(f"{method} {route.path_format}"):
                name = "_".join([method.lower(), *re.findall(r"\w+", route.path_format)])
                parameters = [
                    *_parameters("path", dict.fromkeys(route.param_convertors, TEXT)),
                    *_parameters("query", operation.query),
                    *_parameters("header", {**operation.headers, **(_HEADERS if operation.keyed else {})}),
                ]
                written = _operation(name, operation, schemas) | {"parameters": parameters}
                paths.setdefault(route.path_format, {})[method.lower()] = written
    return _document("Agent-Reach", "/", paths, schemas, _KEYS | _OPERATOR)


def caller_document(tenant: str, capabilities: Iterable[Capability], url: str) -> Json:
    """With no header parameters: importers such as Dify would offer them to the model as arguments."""
    paths: dict[str, Json] = {}
    schemas: Json = {}
    for each in capabilities:
        body = _shared(each.arguments.schema, f"{each.name}.input", schemas)
        result = _shared(each.output_schema or {}, f"{each.name}.output", schemas)
        done = OUTCOME | {"properties": {"status": TEXT, "call_id": TEXT, "result": result}}
        # Some importers show the model only the summary, and others only the description.
        written = _operation(each.name, Operation(each.spec.description, {200: done, 202: OUTCOME}, body), schemas)
        more = {"description": each.spec.description, "tags": [each.name.partition("__")[0]], "x-level": each.level}
        paths[f"/v1/tools/{each.name}"] = {"post": written | more}
    return _document(f"Capabilities of {tenant}", url, paths, schemas, _KEYS)


def _shared(schema: Schema, name: str, schemas: Json) -> Schema:
    """The schema, to write in place. If it has `$ref`s, they lead into a copy among the components."""
    if (placed := moved(schema, _SCHEMAS + name)) != schema:
        schemas[name] = placed
    return {key: value for key, value in placed.items() if key != "$defs"}


def _document(title: str, url: str, paths: Json, schemas: Json, schemes: Json) -> Json:
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": version("agent-reach")},
        "servers": [{"url": url}],
        "security": [{name: []} for name in _KEYS],
        "paths": paths,
        "components": {"securitySchemes": schemes, "schemas": schemas},
    }


def _parameters(place: str, named: Mapping[str, Schema]) -> list[Json]:
    return [{"name": name, "in": place, "required": place == "path", "schema": each} for name, each in named.items()]


def _content(schema: Schema | None) -> Json:
    return {} if schema is None else {"application/json": {"schema": schema}}


def _operation(name: str, operation: Operation, schemas: Json) -> Json:
    responses = {"default": {"description": "A refusal or a failure", "content": _content(operation.failure)}}
    for status, schema in operation.replies.items():
        content: Json = _content(schema) | ({operation.media: {}} if operation.media and status == 200 else {})
        responses[str(status)] = {"description": HTTPStatus(status).phrase} | ({"content": content} if content else {})
    written: Json = {"operationId": name, "summary": operation.summary, "responses": dict(sorted(responses.items()))}
    if operation.body is not None:
        body = _of_type(operation.body, name, schemas) if isinstance(operation.body, type) else operation.body
        written["requestBody"] = {"required": bool(body.get("required")), "content": _content(body)}
    return written if operation.keyed else written | {"security": [{each: []} for each in operation.secured_by]}


def _of_type(shape: type, name: str, schemas: Json) -> Schema:
    if issubclass(shape, BaseModel):
        schema = shape.model_json_schema(ref_template=f"{_SCHEMAS}{name}.{{model}}")
        parts = schema.pop("$defs", {})
    else:
        _, parts = msgspec.json.schema_components([shape], ref_template=f"{_SCHEMAS}{name}.{{name}}")
        schema = parts.pop(shape.__name__)
    schemas |= {f"{name}.{part}": each for part, each in parts.items()}
    return schema
