"""What the API's document says of each route."""

from typing import get_args

from agent_reach.access.keys import NewKey
from agent_reach.api.dialects import anthropic, openai
from agent_reach.api.openapi.operation import (
    ANYTHING,
    ERROR,
    FAILURE,
    FLAG,
    IDEMPOTENT,
    INVOKED,
    OBJECT,
    OUTCOME,
    TEXT,
    Operation,
    Schema,
    array,
    fields,
    one_of,
)
from agent_reach.catalog.tools import FORMATS
from agent_reach.store.audit import FILTERS
from agent_reach.store.records import CallStatus
from agent_reach.store.runs import RunStatus

_EVENTS = "text/event-stream"
_PLACE = {"type": "integer", "minimum": 0}
_NEXT = {"type": ["integer", "null"]}
_LIMIT = {"type": "integer", "minimum": 1, "maximum": 1000, "default": 100}
_TIME = TEXT | {"description": "As 2026-03-01 or 2026-03-01T08:00:00Z"}
_STATUS = fields({"status": TEXT})
_COMMENT = fields(comment=TEXT)
_SWITCHED = {200: fields({"off": FLAG})}
_VENDOR_FAILURE = fields({"error": fields({"type": TEXT, "message": TEXT})})
_MODEL = fields({"id": TEXT, "status": one_of("on", "off")}, description=TEXT)
_KEY = fields({"key_id": TEXT, "user_id": TEXT, "role": TEXT, "status": TEXT}, approver=FLAG, service=FLAG, key=TEXT)
_ENTRY = fields({"seq": _PLACE, "at": TEXT, "kind": TEXT, "name": TEXT, "status": TEXT, "trace_id": TEXT})
_RUN_STATUS = one_of(*get_args(RunStatus))
_RUN = fields(
    dict.fromkeys(("run_id", "agent", "user_id", "trace_id", "created_at", "updated_at"), TEXT)
    | {"status": _RUN_STATUS},
    answer=TEXT,
    error=ERROR,
    calls=array(OBJECT),
    pending=array(OBJECT),
    verification=OBJECT,
    stopped=TEXT,
    usage=OBJECT,
    cost={"type": "number"},
    times=OBJECT,
    cancelling=FLAG,
    replayed=FLAG,
)
_STEP = _PLACE | {"maximum": 10**8 - 1, "description": "The `seq` of the last step that you have"}
_UNDONE = fields({"status": TEXT, "undone": array(OUTCOME), "without_undo": array(OBJECT)})
_PROBLEM = fields({"file": TEXT, "line": _PLACE, "column": _PLACE, "message": TEXT})
_REVISION = dict.fromkeys(("applied", "attempted", "applied_at", "attempted_at"), TEXT) | {
    "problems": array(_PROBLEM),
    "stalled": FLAG,
}
_RAN = {200: _RUN, 202: _RUN}
_INPUT = {"input": {"anyOf": [TEXT | {"minLength": 1}, array(OBJECT) | {"minItems": 1}]}}
_RUN_OPTIONS = {"context": {"type": ["object", "null"]}, "wait": FLAG, "stream": FLAG}
# Not the dialect's struct, which has each item's `type` filled in before it is read.
_RESPONSES = fields({"model": TEXT} | _INPUT, instructions=TEXT, tools=array(OBJECT), stream=FLAG)
_CLOSED = {"additionalProperties": False}
_MCP_PATHS = ("/mcp", "/mcp/{tenant}")
_MCP_MESSAGE = Operation(
    "One message of the Model Context Protocol",
    {200: fields({"jsonrpc": TEXT}, result=OBJECT, error=OBJECT), 202: None},
    fields({"jsonrpc": one_of("2.0"), "method": TEXT}, id={"type": ["string", "integer"]}, params=OBJECT),
    headers=dict.fromkeys(("MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"), TEXT),
    failure=fields({"error": fields({"message": TEXT})}),
)
_MCP_RESOURCE = Operation(
    "Where an MCP client signs in (RFC 9728)",
    {200: fields({"resource": TEXT}, authorization_servers=array(TEXT))},
    keyed=False,
)


def _page(item: Schema, **more: Schema) -> dict[int, Schema]:
    return {200: fields({"data": array(item)}, **more)}


def _chat(summary: str, body: Schema | type) -> Operation:
    return Operation(summary, body=body, headers=IDEMPOTENT, failure=_VENDOR_FAILURE, media=_EVENTS)


OPERATIONS = {
    "GET /v1/capabilities": Operation(
        "The caller's tools, ready to pass to a model",
        _page(OBJECT),
        query={
            "format": one_of(*FORMATS) | {"default": "openai"},
            "q": TEXT | {"description": "Words to search for. The best matches come first."},
            "limit": _LIMIT | {"default": 10, "description": "With `q`, the most matches to give"},
        },
    ),
    "POST /v1/capabilities/{name}/invoke": Operation(
        "Call a capability", INVOKED, fields(arguments=OBJECT, context=OBJECT) | _CLOSED, headers=IDEMPOTENT
    ),
    "POST /v1/tools/{name}": Operation("Call a capability with bare arguments", INVOKED, OBJECT, headers=IDEMPOTENT),
    "POST /v1/capabilities/{name}/off": Operation("Switch a capability off", _SWITCHED, fields(reason=TEXT)),
    "POST /v1/capabilities/{name}/on": Operation("Switch a capability back on", _SWITCHED, fields(reason=TEXT)),
    "GET /v1/calls": Operation(
        "Writes and parked calls, newest first",
        _page(OUTCOME),
        query={"status": one_of(*get_args(CallStatus)), "before": TEXT, "limit": _LIMIT},
    ),
    "GET /v1/calls/{call_id}": Operation("One call", {200: OUTCOME}),
    "POST /v1/calls/{call_id}/approve": Operation("Approve a parked call", INVOKED, _COMMENT),
    "POST /v1/calls/{call_id}/deny": Operation("Deny a parked call", {200: OUTCOME}, _COMMENT),
    "POST /v1/calls/{call_id}/resolve": Operation(
        "Say what became of a call whose outcome is unknown", {200: OUTCOME}, fields({"happened": FLAG}, comment=TEXT)
    ),
    "POST /v1/calls/{call_id}/undo": Operation("Undo a write", INVOKED),
    "POST /v1/traces/{trace_id}/undo": Operation(
        "Undo a trace's writes, latest first",
        {200: _UNDONE, 202: _UNDONE, 409: {"anyOf": [_UNDONE, FAILURE]}},
    ),
    "GET /v1/approvals/webhook": Operation(
        "The secret that signs the approvals webhook", {200: fields({"secret": {"type": ["string", "null"]}})}
    ),
    "POST /v1/chat/completions": _chat("A model or an agent, in OpenAI's chat format", openai._Body),
    "POST /v1/responses": _chat("A model or an agent, in OpenAI's Responses format", _RESPONSES),
    "POST /v1/messages": _chat("A model or an agent, in Anthropic's format", anthropic._Body),
    "POST /v1/messages/count_tokens": Operation(
        "Count a prompt's tokens", {200: fields({"input_tokens": _PLACE})}, anthropic._Body, failure=_VENDOR_FAILURE
    ),
    "GET /v1/models": Operation("The tenant's models and agents", _page(_MODEL), failure=_VENDOR_FAILURE),
    "GET /v1/models/{name}": Operation("One model or agent", {200: _MODEL}, failure=_VENDOR_FAILURE),
    "POST /v1/runs": Operation(
        "Start a durable run of an agent",
        _RAN,
        fields({"agent": TEXT} | _INPUT, **_RUN_OPTIONS) | _CLOSED,
        headers=IDEMPOTENT,
        media=_EVENTS,
    ),
    "GET /v1/runs": Operation(
        "Runs, newest first", _page(_RUN), query={"status": _RUN_STATUS, "before": TEXT, "limit": _LIMIT}
    ),
    "GET /v1/runs/{run_id}": Operation("One run", {200: _RUN}),
    "DELETE /v1/runs/{run_id}": Operation("Erase a run", {204: None}),
    "GET /v1/runs/{run_id}/events": Operation(
        "Follow a run's steps", {200: None}, query={"after": _STEP}, headers={"Last-Event-ID": _STEP}, media=_EVENTS
    ),
    "POST /v1/runs/{run_id}/continue": Operation(
        "Send a run another message", _RAN, fields(_INPUT, **_RUN_OPTIONS) | _CLOSED, headers=IDEMPOTENT, media=_EVENTS
    ),
    "POST /v1/runs/{run_id}/cancel": Operation("Cancel a run", _RAN),
    "GET /v1/audit": Operation(
        "The tenant's audit, newest first",
        _page(_ENTRY, next=_NEXT),
        query=dict.fromkeys(FILTERS, TEXT) | {"since": _TIME, "until": _TIME, "before": _PLACE, "limit": _LIMIT},
    ),
    "GET /v1/traces/{trace_id}": Operation(
        "One trace, with its snapshots",
        {200: fields({"trace_id": TEXT, "steps": array(_ENTRY)}, next=_NEXT)},
        query={"after": _PLACE},
    ),
    "GET /v1/keys": Operation("The tenant's keys", _page(_KEY)),
    "POST /v1/keys": Operation("Make a key, which only this reply shows", {201: _KEY}, NewKey),
    "DELETE /v1/keys/{key_id}": Operation("Revoke a key", {200: _KEY}),
    "GET /v1/config": Operation(
        "The applied revision, this tenant's errors, and its history",
        {200: fields(_REVISION | {"history": array(fields(_REVISION))})},
    ),
    "POST /v1/config/webhook": Operation(
        "A Git host's signed word that the config has changed",
        {202: _STATUS},
        ANYTHING,
        keyed=False,
        secured_by=("github", "gitlab", "signed"),
    ),
    **{f"POST {path}": _MCP_MESSAGE for path in _MCP_PATHS},
    **{f"GET /.well-known/oauth-protected-resource{path}": _MCP_RESOURCE for path in ("", *_MCP_PATHS)},
    "GET /v1/openapi.json": Operation("The caller's capabilities as an OpenAPI document"),
    "GET /openapi.json": Operation("This document", keyed=False),
    "GET /healthz": Operation("Whether the process is up", {200: _STATUS}, keyed=False),
    "GET /readyz": Operation("Whether it can serve", {200: _STATUS, 503: _STATUS}, keyed=False),
    "GET /metrics": Operation(
        "Metrics, for Prometheus", {200: None}, media="text/plain", keyed=False, secured_by=("metrics",)
    ),
}
