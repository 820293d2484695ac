"""What a model's server can do wrong, and how each vendor's way of saying so is recognised."""

import re
from typing import Any

from agent_reach.errors import ReachError
from agent_reach.jsonio import dumps_text


class ModelError(ReachError):
    type, status = "model_error", 502
    upstream = ""
    """The server's own words, masked, for the log."""


class ModelAuth(ModelError):
    """The provider refused our key or account. Never 401 or 403, which would blame the caller's own key."""

    type = "provider_auth"


class ModelRateLimited(ModelError):
    type, status, retryable = "rate_limited", 429, True


class ModelTimeout(ModelError):
    """The model may still be working on the request, so it is not sent there again."""

    type, status, retryable = "timeout", 504, True


class ModelUnavailable(ModelError):
    """A 5xx, a failure to connect, or a stream that broke."""

    type, status, retryable = "model_unavailable", 503, True


class ModelBadRequest(ModelError):
    type, status = "bad_request", 400


class Unsupported(ModelBadRequest):
    """Refused by us, before anything was sent."""

    type = "unsupported_parameter"

    def __init__(self, model: str, parameter: str, remedy: str = "Leave it out, or use another model.") -> None:
        super().__init__(f"The model '{model}' cannot honour `{parameter}`. {remedy}", details={"param": parameter})
        self.parameter = parameter


class ContextOverflow(ModelError):
    type, status = "context_length_exceeded", 400

    def __init__(self, message: str, *, limit: int | None = None) -> None:
        super().__init__(message, details={"limit": limit} if limit else None)
        self.limit = limit


class MalformedReply(ModelError):
    type = "malformed_reply"


class Reported(Exception):
    """An error that a protocol found inside a 200 reply, on its way to `classify`."""

    def __init__(self, body: Any) -> None:
        self.body = body


_MAX_TEXT = 4000
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length"
    r"|input token count.{0,30}exceeds|model token limit|range of input length|prompt exceeds max length"
    r"|`inputs`.{0,40}must (be <=|have less than)|reduce the length of the messages|prompt ?超长"
    r"|too many (input|prompt) tokens|(input|prompt) length.{0,30}exceeds|exceeds the maximum (number of tokens|input)",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"(?:> (?=\d+ maximum)|maximum (?:context|prompt|model) length (?:is|of) |tokens allowed \(|token limit: "
    r"|context (?:size|length) \(|context length of (?:only )?|with (?=\d+ maximum context)|should be \[1, "
    r"|must be <= |less than |context limit: \d+ \+ \d+ > |\"n_ctx\":)(\d[\d,]{0,12})",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(
    r"(invalid|incorrect|missing|wrong|bad)[ _](x-)?api[ _-]?key|credit balance is too low"
    r"|api[ _-]?key[ _](is |has )?(not valid|invalid|incorrect|expired)"
    r'|authentication[ _](error|fail)|invalid[ _]authentication|"unauth(orized|enticated)"',
    re.IGNORECASE,
)
_BAD_GENERATION = re.compile(r'"(tool_use_failed|json_validate_failed|output_parse_failed)"|error parsing tool call')
_RATE_LIMIT = re.compile("rate.?limit|too many requests", re.IGNORECASE)
_RETRY_DELAY = re.compile(r'"retryDelay":"(\d{1,5}(?:\.\d+)?)s"')
_STATUS_OF_WORD = (
    (re.compile(r"rate.?limit|resource_exhausted|quota"), 429),
    (re.compile(r"authenticat|permission"), 401),
    (re.compile(r"invalid|validation|not_found|bad.?request"), 400),
)


def classify(model: str, status: int | None, body: Any, retry_after: float | None = None) -> ModelError:
    """`body` is the masked reply, as data or text. `status` is None for an error inside a 200 reply."""
    said = _message(body)[:_MAX_TEXT] or "no reason was given"
    whole = f"{said} {dumps_text(body)[:_MAX_TEXT]}"
    status = status or _status_in(body) or (429 if _RATE_LIMIT.search(said) else 500)
    error: ModelError
    if status in (401, 402, 403) or (status != 429 and _BAD_KEY.search(whole)):
        # Vendors quote part of the key, so their words stay out of what the caller sees.
        error = ModelAuth(
            f"The provider of the model '{model}' refused this platform's credentials or account. Your own key is "
            "fine; whoever owns the provider file must check its `api_key` and the account."
        )
    elif status == 429:
        if retry_after is None and (delay := _RETRY_DELAY.search(whole)):
            retry_after = float(delay[1])
        error = ModelRateLimited(f"The model '{model}' is rate limited: {said}", retry_after=retry_after)
    elif _BAD_GENERATION.search(whole):
        error = MalformedReply(f"The model '{model}' wrote a reply that its server rejected: {said}")
    elif _OVERFLOW.search(whole):
        limit = _LIMIT.search(whole)
        error = ContextOverflow(
            f"The request is too long for the context window of the model '{model}': {said}",
            limit=int(limit[1].replace(",", "")) if limit else None,
        )
    elif status >= 500 or status in (408, 409, 424, 498):
        error = ModelUnavailable(f"The model '{model}' is unavailable: {said}", retry_after=retry_after)
    elif status >= 400:
        hint = " (if the model lacks tool calling, give it `tools: prompt`)" if "support tools" in said else ""
        if status in (404, 405):
            hint = " (check the model's `id` and the provider's `base_url`, which often ends in /v1)"
        error = ModelBadRequest(f"The model '{model}' refused the request ({status}): {said}{hint}")
    else:
        error = ModelError(f"The model '{model}' answered {status}, a redirect, which is not followed; fix `base_url`.")
    error.upstream = said
    return error


def _message(body: Any, depth: int = 4) -> str:
    if isinstance(body, str):
        return body.strip()
    if depth and isinstance(body, list) and body:
        return _message(body[0], depth - 1)
    if depth and isinstance(body, dict):
        for key in ("message", "error", "detail"):
            if body.get(key):
                # A router's own message says only that the provider failed.
                cause = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
                return _message(body[key], depth - 1) + (f": {cause}" if isinstance(cause, str) else "")
    return dumps_text(body) if body else ""


def _status_in(body: Any) -> int | None:
    if not isinstance(body, dict):
        return None
    fields = body | body["error"] if isinstance(body.get("error"), dict) else body
    labels = [str(fields.get(key)).lower() for key in ("status_code", "code", "status", "type", "error_type")]
    for label in labels:
        if re.fullmatch("[45][0-9][0-9]", label):
            return int(label)
    return next((status for words, status in _STATUS_OF_WORD if words.search(" ".join(labels))), None)
