"""The terms in which a route is described."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
OBJECT: Schema = {"type": "object"}
ANYTHING: Schema = {}


def fields(required: Mapping[str, Schema] | None = None, /, **optional: Schema) -> Schema:
    return {"type": "object", "properties": {**(required or {}), **optional}, "required": list(required or ())}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def one_of(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


ERROR = fields({"type": TEXT, "message": TEXT, "retryable": FLAG}, details=ANYTHING, call_id=TEXT)
FAILURE = fields({"error": ERROR}, call_id=TEXT)
OUTCOME = fields(
    {"status": TEXT, "call_id": TEXT},
    result=ANYTHING,
    error=ERROR,
    replayed=FLAG,
    approval_url=TEXT,
    expires_at=TEXT,
    reasons=array(TEXT),
    approvers=array(array(TEXT)),
)
INVOKED = {200: OUTCOME, 202: OUTCOME}
IDEMPOTENT = {"Idempotency-Key": TEXT | {"minLength": 1, "maxLength": 255}}


@dataclass(frozen=True, slots=True)
class Operation:
    summary: str
    replies: Mapping[int, Schema | None] = field(default_factory=lambda: {200: OBJECT})
    """None is a reply that has no JSON."""
    body: Schema | type | None = None
    """A JSON Schema, or the msgspec struct or Pydantic model that the route reads it into."""
    query: Mapping[str, Schema] = field(default_factory=dict)
    headers: Mapping[str, Schema] = field(default_factory=dict)
    failure: Schema = field(default_factory=lambda: FAILURE)
    media: str | None = None
    """What else a 200 can be, such as text/event-stream."""
    keyed: bool = True
    secured_by: tuple[str, ...] = ()
    """For a route that takes no key: the document's other security schemes, of which it needs one."""
