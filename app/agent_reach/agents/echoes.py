"""A small model may hand a tool's result back as it got it. That is no answer."""

import json
import re
from functools import cached_property
from typing import Any

from agent_reach.agents.results import render
from agent_reach.agents.transcript import Transcript, texts

CORRECTION = (
    "Your answer was not sent: it only repeats a tool's result. "
    "Answer the user's question in your own words, in the user's language."
)
NO_ANSWER = "I have the tools' results, but could not turn them into an answer."

_FRAMED = ("<tool_response>", "Resultof", '{"tool"', '```{"tool"', '```json{"tool"')
_BARE = ("{", "[", "```")
_FRAME = re.compile(
    r"<tool_response>.*?(?:</tool_response>|\Z)|^Result of [\w.-]+:|^```(?:json|\w*$)", re.DOTALL | re.MULTILINE
)
_ENVELOPE = re.compile(r'\{\s*"tool"\s*:\s*"([^"]+)"\s*,\s*"(?:data|error)"')
_WORDLESS = re.compile(r"[^\w{\[]*")
_DATA_ASKED_FOR = re.compile(r"json|\b(?:raw|verbatim|array)\b|原始|原样", re.IGNORECASE | re.ASCII)
_HEAD = 64
_decode = json.JSONDecoder(strict=False).raw_decode


class Echoes:
    def __init__(self, transcript: Transcript, instructions: str) -> None:
        self._transcript, self._shown, self._instructions = transcript, transcript.shown, instructions

    @cached_property
    def _json_wanted(self) -> bool:
        """To one who asks for JSON, a tool's data may be the very answer. Our wrapping of it never is."""
        own = [message for message in self._transcript.messages if message.role in ("system", "user")]
        words = [self._instructions, *(text for message in own for text in texts(message.parts))]
        return bool(self._transcript.now.request.output) or any(map(_DATA_ASKED_FOR.search, words))

    def may_begin(self, text: str) -> bool:
        """Whether a text that starts so could turn out to be one."""
        head = "".join(text.lstrip()[:_HEAD].split())
        framed, bare = (any(each.startswith(head[: len(each)]) for each in some) for some in (_FRAMED, _BARE))
        return bool(self._shown) and (framed or (bare and not self._json_wanted))

    def is_one(self, text: str) -> bool:
        if not (text.strip() and self.may_begin(text)):
            return False
        rest, at = _FRAME.sub("", text.strip()), 0
        tools = {each["tool"] for each in self._shown}
        data: list[Any] = [] if self._json_wanted else json.loads(render([each.get("data") for each in self._shown]))
        while (gap := _WORDLESS.match(rest, at)) and (at := gap.end()) < len(rest):
            wrapped = (envelope := _ENVELOPE.match(rest, at)) is not None and envelope[1] in tools
            try:
                value, at = _decode(rest, at)
            except ValueError, RecursionError:
                return wrapped  # cut off
            if not (wrapped or (isinstance(value, dict | list) and value in data)):
                return False
        return True
