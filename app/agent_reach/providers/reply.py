"""A reply as it is read, whole or streamed. All repair is done here, once for every protocol."""

import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from agent_reach.jsonio import REPLY_DEPTH, dumps_text, loads
from agent_reach.providers.errors import MalformedReply
from agent_reach.providers.history import json_object
from agent_reach.providers.schemas import Schema, conforms
from agent_reach.providers.tokens import Counter
from agent_reach.providers.types import (
    CallDelta,
    CallStart,
    ChatRequest,
    ChatResult,
    Event,
    Finish,
    Reasoning,
    ReasoningDelta,
    ReasoningEnd,
    Text,
    TextDelta,
    ToolCall,
    Usage,
)

_FINISHES: dict[str, Finish] = {
    word: finish  # type: ignore[misc]
    for finish, words in {
        "stop": "stop end_turn stop_sequence pause_turn eos eos_token word completed",
        "tool_calls": "tool_calls tool_use function_call",
        "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded limit",
        "content_filter": "content_filter refusal safety sensitive recitation blocklist prohibited_content spii "
        "image_safety language",
    }.items()
    for word in words.split()
}
OUR_CALL_ID = re.compile("call_[0-9a-f]{24}")
_FAILURES = frozenset({"error", "abort", "network_error", "insufficient_system_resource"})
_NOT_YET = frozenset({"null", "finish_reason_unspecified"})
_MAX_REREAD = 256
"""Pieces of a call that are read again to see if it is whole, which bounds the work for each new piece."""
_BAD_CALLS = frozenset({"malformed_function_call", "unexpected_tool_call", "malformed_response"})


@dataclass(slots=True)
class _Call:
    index: int
    part: ToolCall
    given_id: str
    pieces: list[str] = field(default_factory=list)
    live: bool = False
    """Whether its pieces go out as they come. One that may yet need repair is held until the end."""


class Reply:
    def __init__(self, model: str, protocol: str, request: ChatRequest, counter: Counter) -> None:
        self.model, self._protocol, self.request, self._counter = model, protocol, request, counter
        self.events: list[Event] = []
        """Those not yet handed on."""
        self.repairs: dict[str, str] = {}
        self.ended = False
        """Whether the server has said that the reply is complete."""
        self.failed: str | None = None
        """A finish reason by which the server says that it gave up."""
        self.stop_sequence: str | None = None
        self.refusal: list[str] = []
        self.opaque: dict[str, Any] = {}
        """What must go back with the reasoning now being read."""
        self.state: dict[Hashable, Any] = {}
        """For a reader's own use between events."""
        self.strict: dict[str, Schema] = {}
        """By tool, the schemas that we must hold arguments to, because the server does not."""
        self._parts: list[Text | Reasoning | ToolCall] = []
        self._text: list[str] = []
        self._thought: list[str] = []
        self._calls: list[_Call] = []
        self._by_key: dict[Hashable, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._finish: Finish | None = None
        self._counts: dict[str, int] = {}

    @property
    def call_count(self) -> int:
        return len(self._calls)

    @property
    def blank(self) -> bool:
        return not (self._parts or self._text or self._thought or self._finish or self.refusal)

    @property
    def billed(self) -> bool:
        return not self.blank or "output" in self._counts

    @property
    def cut_off(self) -> bool:
        return self._finish in ("length", "content_filter")

    def text(self, piece: str) -> None:
        if type(piece) is not str:
            raise TypeError("the text is not a string")
        if self._thought or self.opaque:
            self.end_thought()
        self._text.append(piece)
        self.events.append(TextDelta(piece))

    def think(self, piece: str) -> None:
        if type(piece) is not str:
            raise TypeError("the reasoning is not a string")
        self._end_text()
        self._thought.append(piece)
        self.events.append(ReasoningDelta(piece))

    def end_thought(self) -> None:
        if self._thought or self.opaque:
            self._end_text()
            part = Reasoning("".join(self._thought), self._protocol, self.opaque or None)
            self._thought, self.opaque = [], {}
            self._parts.append(part)
            self.events.append(ReasoningEnd(part))

    def call(self, key: Hashable, call_id: Any, name: Any, arguments: Any) -> None:
        """A call, or a piece of one. `key` is the server's index for it, or None where it gave none."""
        call_id = str(call_id or "")
        if name and type(name) is not str:
            raise TypeError("a tool's name is not a string")
        if arguments is not None and type(arguments) is not str:
            arguments = dumps_text(arguments)
        call = self._continued(key, call_id, name, arguments) or self._open(call_id)
        self._by_key[key] = self._by_key[None] = call
        if name and not (call.pieces and call.part.name):  # a name, too, may come in pieces
            call.part.name = name if name.startswith(call.part.name) else call.part.name + name
        if name and arguments and _whole(call, arguments):  # the same call, sent again in one piece
            return
        if not arguments or (not call.pieces and arguments.isspace()):
            return
        if not call.pieces and call.part.name and arguments.lstrip()[0] == "{":
            before = self._calls[call.index - 1] if call.index else None
            if before is None or (before.live and json_object("".join(before.pieces)) is not None):
                call.live = True
                self.events.append(CallStart(call.index, call.part.id, call.part.name))
        call.pieces.append(arguments)
        if call.live:
            self.events.append(CallDelta(call.index, arguments))

    def whole_call(self, call_id: Any, name: Any, arguments: Any) -> None:
        self.call(object(), call_id, name, arguments)

    def finish(self, reason: Any) -> None:
        word = str(reason).lower()
        if word in _NOT_YET:
            return
        if word in _BAD_CALLS:
            raise MalformedReply(f"The model '{self.model}' wrote a tool call that its server could not read.")
        if word in _FAILURES:
            self.failed = word
        self.ended = True
        if not self.cut_off:
            self._finish = _FINISHES.get(word, "stop")

    def count(self, **counts: Any) -> None:
        """Fields of Usage. A later figure replaces an earlier one."""
        for name, value in counts.items():
            if type(value) is int and 0 < value < 2**31:
                self._counts[name] = value

    def result(self, raw: Any) -> ChatResult:
        self.end_thought()
        self._end_text()
        for call in self._calls:
            self._close(call)
        finish: Finish = self._finish if self._finish and self.cut_off else "tool_calls" if self._calls else "stop"
        if finish != self._finish and self._protocol == "openai":
            self.repairs["finish_reason"] = f"is {self._finish or 'absent'} where it should be {finish}"
        refusal = "".join(self.refusal) or None
        return ChatResult(
            self._parts, finish, self.usage(), self.model, self.stop_sequence, refusal, raw, repairs=self.repairs
        )

    def so_far(self) -> dict[str, Any]:
        """What was read, with every value in one piece, so that a secret in it can be masked."""
        thoughts = [part.text for part in self._parts if type(part) is Reasoning]
        return {
            "text": "".join([part.text for part in self._parts if type(part) is Text] + self._text),
            "reasoning": "".join(thoughts + self._thought),
            "refusal": "".join(self.refusal),
            "tool_calls": [
                {"id": call.part.id, "name": call.part.name, "arguments": "".join(call.pieces)} for call in self._calls
            ],
            "finish_reason": self._finish,
            "usage": self._counts,
        }

    def _end_text(self) -> None:
        if self._text:
            self._parts.append(Text("".join(self._text)))
            self._text = []

    def _continued(self, key: Hashable, call_id: str, name: str | None, arguments: str | None) -> _Call | None:
        if (call := self._by_key.get(key)) is None:
            return None
        if call_id and call.given_id and call_id != call.given_id:
            if not name:  # some servers make up an id for every piece
                return self._by_id.get(call_id, call)
            self.repairs.setdefault("tool_calls[].index", "is the same for different calls")
            return self._by_id.get(call_id)
        if not name or not call.part.name:
            return call
        # With no new id to go by, another name opens a new call, and so does the same name after a whole call.
        if name != call.part.name:
            return call if call.given_id and key is not None and not call.pieces else None
        repeated = bool(call_id) and call_id == call.given_id and _whole(call, arguments)
        return None if not repeated and (arguments or "").startswith("{") and _whole(call) else call

    def _open(self, given_id: str) -> _Call:
        self.end_thought()
        self._end_text()
        call_id = given_id
        if not given_id or given_id in self._by_id:
            call_id = f"call_{os.urandom(12).hex()}"
            if self._protocol == "openai":
                self.repairs["tool_calls[].id"] = "is repeated" if given_id else "is empty"
        call = _Call(len(self._calls), ToolCall(call_id, "", ""), given_id)
        self._by_id[call_id] = call
        self._calls.append(call)
        self._parts.append(call.part)
        return call

    def _close(self, call: _Call) -> None:
        part, arguments = call.part, "".join(call.pieces)
        if not (self.cut_off and call is self._calls[-1]):
            if not part.name:
                raise MalformedReply(f"The model '{self.model}' wrote a tool call with no name.")
            try:
                arguments = self._as_object(arguments)
                if part.name in self.strict and not conforms(loads(arguments), self.strict[part.name]):
                    raise MalformedReply(f"The model '{self.model}' broke the schema of the strict tool '{part.name}'.")
            except MalformedReply:
                if not self.request.keep_bad_calls:
                    raise
        part.arguments = arguments
        if not call.live:
            self.events += [CallStart(call.index, part.id, part.name), CallDelta(call.index, arguments)]

    def _as_object(self, arguments: str) -> str:
        try:
            value = loads(arguments, REPLY_DEPTH) if arguments else None
        except ValueError:
            value = False
        if type(value) is dict:
            return arguments
        if value is None or value == "":
            if self._protocol == "openai":
                self.repairs["tool_calls[].function.arguments"] = "is empty or null where it should be {}"
            return "{}"
        if type(value) is str and json_object(value) is not None:
            self.repairs["tool_calls[].function.arguments"] = "is encoded as JSON twice"
            return value
        raise MalformedReply(f"The model '{self.model}' wrote a tool call whose arguments are not a whole JSON object.")

    def usage(self) -> Usage:
        """The server's counts so far, and estimates for those that it has not given."""
        counts: dict[str, Any] = self._counts
        guessed: dict[str, Any] = {}
        if "input" not in counts:
            guessed["input"] = self._counter.request(self.request)
        if "output" not in counts:
            read = self.so_far()
            written = [read["text"], read["reasoning"], read["refusal"]]
            written += [call["name"] + call["arguments"] for call in read["tool_calls"]]
            if any(written) or guessed:
                guessed["output"] = max(1, self._counter.text("".join(written)))
        if guessed:
            self.repairs["usage"] = f"has no count of {' or '.join(guessed)} tokens"
        return Usage(**({"output": 0} | counts | guessed), estimated=bool(guessed))


def _whole(call: _Call, same_as: str | None = None) -> bool:
    """Whether its arguments so far are a whole object and, if `same_as` is given, that very text."""
    if not call.pieces or len(call.pieces) > _MAX_REREAD or not call.pieces[-1].rstrip().endswith("}"):
        return False
    written = "".join(call.pieces)
    return same_as in (None, written) and json_object(written) is not None
