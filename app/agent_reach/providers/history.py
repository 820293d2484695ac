"""Earlier turns, put into the shapes that several protocols share."""

import hashlib
from collections.abc import Iterable
from typing import Any

from agent_reach.jsonio import REPLY_DEPTH, loads
from agent_reach.providers.errors import Unsupported
from agent_reach.providers.types import Image, Message, Part, Text, ToolCall, ToolResult


def text_of(parts: Iterable[Part], separator: str = "\n") -> str:
    return separator.join([part.text for part in parts if type(part) is Text])


def images_in(parts: Iterable[Part]) -> list[Image]:
    """Those inside tool results too."""
    return [
        each
        for part in parts
        for each in (part.content if type(part) is ToolResult else (part,))
        if type(each) is Image
    ]


def result_text(result: ToolResult) -> str:
    """For a protocol with no flag for a failed call."""
    text = text_of(result.content)
    return f"Error: {text}" if result.is_error and "error" not in text[:20].lower() else text


def mapped_id(call_id: str, length: int = 24) -> str:
    """An id that every vendor takes, the same for a call and its result, and on every turn."""
    return hashlib.sha256(call_id.encode()).hexdigest()[:length]


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = loads(text, REPLY_DEPTH)
    except ValueError:
        return None
    return value if type(value) is dict else None


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """For a protocol that takes only an object. A call that was cut off is shown as what it was."""
    found = json_object(call.arguments or "{}")
    return {"invalid_json": call.arguments} if found is None else found


def inline_image(image: Image) -> tuple[str, str] | None:
    """The media type and base64 of a data: URL."""
    if not image.url.startswith("data:"):
        return None
    head, _, data = image.url.partition(",")
    return head[5:].partition(";")[0], data


def inline_only(image: Image, model: str) -> str:
    """We never fetch a caller's URL, which could point inside the network."""
    if inline := inline_image(image):
        return inline[1]
    raise Unsupported(model, "image_url", "Send the image itself, as a base64 data: URL.")


def alternating(messages: list[Message]) -> tuple[list[Part], list[tuple[bool, list[Part]]]]:
    """The system prompt, and turns that alternate, each marked True if it is the assistant's.
    So the results of parallel calls end up in one turn."""
    system: list[Part] = []
    turns: list[tuple[bool, list[Part]]] = []
    last = None
    for message in messages:
        if message.role == "system":
            system += message.parts
        elif (own := message.role == "assistant") is last:
            turns[-1][1].extend(message.parts)
        else:
            turns.append((last := own, [*message.parts]))
    return system, turns
