"""What an HTTP reply means: its data, or the error that it stands for."""

import re
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal

from agent_reach.config.operations import as_text
from agent_reach.config.secrets import Masker
from agent_reach.errors import BackendError, BusinessError, TransientError
from agent_reach.jsonio import REPLY_DEPTH, TooDeep, loads
from agent_reach.outbound.messages import Response

Format = Literal["auto", "json", "xml", "text"]

TRANSIENT = frozenset({408, 429, 500, 502, 503, 504})
MAX_EXPLANATION = 1000

_EXPLAINS = (
    "message",
    "msg",
    "errmsg",
    "errormessage",
    "error",
    "errors",
    "errordescription",
    "detail",
    "details",
    "title",
    "description",
    "reason",
)
_CODES = ("code", "errcode", "errorcode")
_TEXTUAL = re.compile(r"^$|^text/|html|javascript|yaml|json|urlencoded|csv")
_MARKUP = re.compile(r"<[^<>]*>")


def media_type(response: Response) -> str:
    return (response.header("content-type") or "").partition(";")[0].strip().lower()


def json_body(response: Response) -> Any:
    declared = (response.header("content-type") or "").lower()
    try:
        other_charset = "charset" in declared and "utf-8" not in declared
        return loads(response.text() if other_charset else response.body.removeprefix(BOM_UTF8), REPLY_DEPTH)
    except TooDeep:
        raise BackendError(f"The reply is nested over the limit of {REPLY_DEPTH} levels.") from None
    except ValueError as error:
        raise BackendError(f"The reply is not valid JSON: {error}.") from None


def decode(response: Response, format: Format = "auto", lists: Collection[str] = ()) -> Any:
    """The body as JSON data: None if it is empty, and base64 if it is not text. `lists` is for XML."""
    if not response.body or response.body.isspace():
        return None
    if format == "text":
        return response.text()
    media = media_type(response)
    if format == "json" or (format == "auto" and media.endswith(("/json", "+json"))):
        return json_body(response)
    if format == "xml" or (media.endswith(("/xml", "+xml")) and "html" not in media):
        from agent_reach.capabilities.http.xml import read_xml

        return read_xml(response, lists)
    # Many backends label JSON as text, HTML or bytes.
    if response.body[:256].removeprefix(BOM_UTF8).lstrip().startswith((b"{", b"[")):
        with suppress(BackendError):
            return json_body(response)
    if _TEXTUAL.search(media):
        return response.text()
    return {"content_type": media, "base64": b64encode(response.body).decode()}


def check_status(response: Response, masker: Masker) -> None:
    if not 200 <= response.status < 300:
        raise failure(response, masker)


def failure(response: Response, masker: Masker) -> BackendError:
    """The error for a reply whose status is not 2xx."""
    return refusal(response, error_body(response), masker)


def error_body(response: Response) -> Any:
    """Whatever can be read of it, since the status already says what happened."""
    try:
        body = decode(response)
    except BackendError:
        return response.text()
    if isinstance(body, dict) and body.keys() == {"content_type", "base64"}:
        return response.text() if body["content_type"] == "application/octet-stream" else None
    return _MARKUP.sub(" ", body) if isinstance(body, str) and "html" in media_type(response) else body


def refusal(response: Response, body: Any, masker: Masker, message: Any = None, code: Any = None) -> BackendError:
    """The error for any reply that is not a success. `message` and `code` are looked for in `body` unless given."""
    status = response.status
    # A 2xx body may hold what `select` would have left out, so it is never quoted whole.
    explanation = explain(body, masker, whole=status >= 300) if message is None else explain(message, masker)
    details: dict[str, Any] = {"status": status}
    if code is None and isinstance(body, dict):
        code = next(iter(_under(body, _CODES)), None)
    if isinstance(code, str | int) and len(str(code)) <= 200:
        details["code"] = code
    if 200 <= status < 300:
        coded = f", with code {code}" if "code" in details else ""
        return BusinessError(explanation or f"The backend reported a failure{coded}.", details=details)
    if 300 <= status < 400:
        explanation = "a redirect, which is not followed; the service file should name the final address"
    said = f"The backend answered {status}" + (f": {explanation}" if explanation else ".")
    if status in TRANSIENT:
        return TransientError(said, retry_after=response.retry_after, details=details)
    if 400 <= status < 500:
        # Its own words alone, so that `retry.when` can compare `error.message` with them.
        return BusinessError(explanation or said, retry_after=response.retry_after, details=details)
    return BackendError(said, details=details)


def explain(body: Any, masker: Masker, *, whole: bool = True) -> str:
    """The backend's own words. They are masked before they are cut, or half of a secret could be left."""
    if isinstance(body, dict) and len(body) == 1 and isinstance(inner := next(iter(body.values())), dict):
        body = inner if _under(inner, _EXPLAINS) else body
    parts = _under(body, _EXPLAINS) if isinstance(body, dict) else []
    if not parts and body and (whole or isinstance(body, str)):
        parts = [body]
    text = masker.text("; ".join(dict.fromkeys(map(as_text, parts))))
    text = " ".join(text.split(maxsplit=MAX_EXPLANATION))
    return text if len(text) <= MAX_EXPLANATION else text[:MAX_EXPLANATION] + "…"


def _under(body: dict[str, Any], names: tuple[str, ...]) -> list[Any]:
    folded = {key.lower().replace("_", ""): value for key, value in body.items()}
    return [folded[name] for name in names if folded.get(name) and folded[name] is not True]
