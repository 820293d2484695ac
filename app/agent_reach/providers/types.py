"""The one internal form of a model call. Inbound doors translate to it, and protocols from it.

What a call has hundreds of is a Struct, which is built in a third of the time that a dataclass takes.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

Finish = Literal["stop", "length", "tool_calls", "content_filter"]


class Text(Struct):
    text: str
    cache: dict[str, Any] | None = None
    """A prompt-cache marker, in Anthropic's `cache_control` form."""


class Image(Struct):
    url: str
    """An https: or data: URL."""
    detail: str | None = None
    cache: dict[str, Any] | None = None


class Reasoning(Struct):
    text: str
    protocol: str | None = None
    """The protocol that made it, which alone can take `opaque` back."""
    opaque: dict[str, Any] | None = None
    """Signatures, encrypted content and the like, as JSON that must return intact on the next turn."""

    def opaque_for(self, protocol: str) -> dict[str, Any]:
        return (self.opaque or {}) if self.protocol == protocol else {}


class ToolCall(Struct):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, so it may be cut off or invalid."""
    cache: dict[str, Any] | None = None


class ToolResult(Struct):
    call_id: str
    content: list[Text | Image]
    is_error: bool = False
    cache: dict[str, Any] | None = None


Part = Text | Image | Reasoning | ToolCall | ToolResult


class Message(Struct):
    role: Literal["system", "user", "assistant", "tool"]
    """A `tool` message holds only ToolResults, one or many."""
    parts: list[Part]
    name: str | None = None


class Tool(Struct):
    name: str
    description: str
    schema: dict[str, Any]
    strict: bool | None = None
    cache: dict[str, Any] | None = None


@dataclass(slots=True)
class OutputFormat:
    schema: dict[str, Any] | None = None
    """None asks for any JSON object."""
    name: str = "output"
    strict: bool | None = None


@dataclass(slots=True)
class ChatRequest:
    """None means that the caller did not ask."""

    model: str
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] | None = None
    tool_name: str | None = None
    """With `required`, the one tool that must be called."""
    parallel_tool_calls: bool | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: list[str] | None = None
    output: OutputFormat | None = None
    reasoning_effort: str | None = None
    reasoning_budget: int | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    """Fields that the door does not know. They pass through to `dialect`, and any other protocol refuses them."""
    dialect: str = "openai"
    keep_bad_calls: bool = False
    """For a caller that tells the model its mistakes: a call with broken arguments, or to a tool that was not offered,
    comes back as it was written, and is not a malformed reply."""


@dataclass(slots=True)
class Usage:
    input: int
    """The whole prompt, cached tokens included."""
    output: int
    """The whole reply, reasoning included."""
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    estimated: bool = False

    @property
    def uncached(self) -> int:
        """The part of the prompt that was neither read from a cache nor written to one."""
        return max(self.input - self.cache_read - self.cache_write, 0)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
            self.estimated or other.estimated,
        )


@dataclass(slots=True)
class ChatResult:
    parts: list[Text | Reasoning | ToolCall]
    finish: Finish
    usage: Usage
    model: str
    """Our name for the model that answered, which after a fallback is not the one asked for."""
    stop_sequence: str | None = None
    refusal: str | None = None
    raw: Any = None
    """The provider's own reply as data or, from a stream, the JSON bytes of each event."""
    cost: float | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    """What the client is told beside the reply, such as an agent's run id. Doors send these as named fields."""
    repairs: dict[str, str] = field(default_factory=dict)
    """Each field in which the raw reply departed from the standard, and how."""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class TextDelta(Struct):
    text: str


class ReasoningDelta(Struct):
    text: str


class ReasoningEnd(Struct):
    """Closes a run of ReasoningDeltas, which may be empty."""

    part: Reasoning


class CallStart(Struct):
    index: int
    """0, 1, 2… over the whole reply."""
    id: str
    name: str


class CallDelta(Struct):
    index: int
    arguments: str


Event = TextDelta | ReasoningDelta | ReasoningEnd | CallStart | CallDelta | ChatResult
"""A stream yields a list of these for each read from the network, so that a door writes once for each read.
It ends with the whole ChatResult, or raises. Calls come one after another, never interleaved."""
