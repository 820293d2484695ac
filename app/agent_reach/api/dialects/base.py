"""What every dialect does, and the checks on a request that they share."""

from abc import ABC, abstractmethod
from typing import Annotated, Any

import msgspec

from agent_reach.errors import BadRequest, ReachError, TooLarge
from agent_reach.jsonio import dumps
from agent_reach.providers.types import ChatRequest, ChatResult, Event, Image, ToolCall, ToolResult

Json = dict[str, Any]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]
Count = Annotated[int, msgspec.Meta(ge=1, le=2**31)]
Temperature = Annotated[float, msgspec.Meta(ge=0, le=2)]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]

MAX_TOOLS = 2048


class BadField(BadRequest):
    def __init__(self, param: str, problem: str) -> None:
        super().__init__(f"{param}: {problem}")
        self.parameter = param


class Dialect(ABC):
    """One exchange. Making it parses the body, and raises BadRequest."""

    request: ChatRequest
    streamed: bool

    @abstractmethod
    def __init__(self, body: Json) -> None: ...

    @abstractmethod
    def whole(self, result: ChatResult) -> Json: ...

    @abstractmethod
    def events(self, events: list[Event]) -> bytes:
        """The next piece of the stream, which may be empty."""

    @abstractmethod
    def broken(self, error: ReachError) -> bytes:
        """The end of a stream that failed after it began."""

    @staticmethod
    @abstractmethod
    def error(error: ReachError) -> Json: ...


def convert[S: msgspec.Struct](body: Json, shape: type[S]) -> S:
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        if not path:
            raise BadField(problem.split("`")[-2], "this field is required.") from None
        raise BadField(path.rstrip("`"), f"{problem[:200]}.") from None


def extras(body: Json, known: frozenset[str], fixed: dict[str, tuple[Any, str]]) -> Json:
    """The fields to pass through. `fixed` has those of which we can honour one value only, each with the remedy."""
    rest = {}
    for key, value in body.items():
        if key in known or value is None:
            continue
        if key not in fixed:
            rest[key] = value
        elif value != fixed[key][0]:
            raise BadField(key, f"this is not supported. {fixed[key][1]}")
    return rest


def pass_on_nested(request: ChatRequest, body: Json, field: str, *taken: str) -> None:
    """What is left of an object among the fields, once the keys that we have read are taken out, is an extra too."""
    if rest := {key: value for key, value in (body.get(field) or {}).items() if key not in taken and value is not None}:
        request.extras[field] = rest


def image(url: str, detail: str | None = None, cache: Json | None = None) -> Image:
    # A model server on the inside would fetch any other address on the caller's behalf.
    if not url.startswith("https://") and not (url.startswith("data:") and ";base64," in url[:200]):
        raise BadField("image", "its URL must start with https:// or data:TYPE;base64,")
    return Image(url, detail, cache)


def checked(request: ChatRequest, field: str = "messages") -> ChatRequest:
    """Refuse here what each vendor would refuse in its own words, or worse, accept."""
    if not request.messages:
        raise BadField(field, "send at least one message.")
    if len(request.tools) > MAX_TOOLS:
        raise TooLarge(f"The request has {len(request.tools):,} tools; the limit is {MAX_TOOLS:,}. Send fewer.")
    called = set()
    for message in request.messages:
        for part in message.parts:
            if type(part) is ToolCall:
                called.add(part.id)
            elif type(part) is ToolResult and part.call_id not in called:
                raise BadField(field, f"the tool result for '{part.call_id[:80]}' follows no call with that id.")
    if request.tool_name and all(tool.name != request.tool_name for tool in request.tools):
        raise BadField("tool_choice", f"'{request.tool_name}' is not one of `tools`.")
    if not request.tools:
        if request.tool_choice == "required":
            raise BadField("tool_choice", "a call is required, but `tools` is empty.")
        request.tool_choice = request.parallel_tool_calls = None
    return request


def notes(result: ChatResult) -> Json:
    """The top-level key `reach`, if there is anything to say."""
    said = result.notes | {"usage_estimated": True} if result.usage.estimated else result.notes
    return {"reach": said} if said else {}


def named_event(kind: str, fields: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), one_line({"type": kind, **fields}))


def one_line(data: Json) -> bytes:
    encoded = dumps(data)
    if encoded.isascii():
        return encoded
    # Clients that read with str.splitlines would break the line at these.
    return (
        encoded.replace(b"\xe2\x80\xa8", b"\\u2028")
        .replace(b"\xe2\x80\xa9", b"\\u2029")
        .replace(b"\xc2\x85", b"\\u0085")
    )
