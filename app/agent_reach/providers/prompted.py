"""Tool calling for a model that has none: tools go into the prompt, and calls are parsed out of the text."""

import json
import re
from dataclasses import replace
from typing import Any

from agent_reach.jsonio import dumps_text
from agent_reach.providers.errors import MalformedReply
from agent_reach.providers.history import arguments_of, images_in, result_text, text_of
from agent_reach.providers.reply import Reply
from agent_reach.providers.tokens import Counter
from agent_reach.providers.types import ChatRequest, ChatResult, Message, Part, Text, Tool, ToolCall, ToolResult

# Short and plain, for the small models that need it.
_INSTRUCTIONS = """You can call these tools:
{tools}

To call a tool, reply with only this:
<tool_call>{{"name": "tool name", "arguments": {{"argument name": "value"}}}}</tool_call>
{rule}"""
_FREE = "When you have the tool's result, or no tool is needed, answer in plain text."
_FORCED = "You must call a tool now."

_TAG = re.compile(r"<(?=/?tool_(?:call|response))")
_SPACE = 8
_OPENING = re.compile(
    rf"\s{{0,{_SPACE}}}(?:```\w{{0,12}}\s{{0,8}})?(?:(?P<tag><tool_call>)\s*(?:```\w{{0,12}}\s*)?"
    r'|(?=(?:\[\s{0,12})?\{\s{0,12}"(?:name|arguments|parameters)"))'
)
_LONGEST_OPENING = 64
_FIRST_MARK = re.compile(r"[<`\[{]")
_CLOSING = re.compile(r"(?:\s*(?:</tool_call>|```(?!\w)))*\s*")
_NAMED = re.compile(r'"name"\s*:\s*"([^"]*)"')
_MAX_FALSE_STARTS = 100
_decode = json.JSONDecoder(strict=False).raw_decode
_encode = json.JSONEncoder(ensure_ascii=False).encode


def offered(request: ChatRequest) -> list[Tool]:
    if request.tool_choice == "none":
        return []
    return [tool for tool in request.tools if request.tool_name in (None, tool.name)]


def into_prompt(request: ChatRequest) -> ChatRequest:
    """The same request with no tools, calls or results, only text."""
    messages: list[Message] = []
    names: dict[str, str] = {}
    for message in request.messages:
        role, parts = message.role, message.parts
        if role == "tool":
            results = [_result(part, names) for part in parts if type(part) is ToolResult]
            role, parts = "user", [Text("\n".join(results)), *images_in(parts)]
        elif calls := [part for part in parts if type(part) is ToolCall]:
            names |= {call.id: call.name for call in calls}
            parts = [Text("\n".join(filter(None, [text_of(parts), *map(_call, calls)])))]
        if messages and messages[-1].role == role == "user":  # many chat templates insist that turns alternate
            messages[-1].parts += parts
        else:
            messages.append(Message(role, list(parts), message.name))
    if tools := offered(request):
        listed = [{"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in tools]
        rule = _FORCED if request.tool_choice == "required" else _FREE
        text = _INSTRUCTIONS.format(tools="\n".join(map(dumps_text, listed)), rule=rule)
        own: list[Part] = messages.pop(0).parts if messages and messages[0].role == "system" else []
        messages.insert(0, Message("system", [Text(f"{text_of(own)}\n\n{text}".lstrip())]))
    return replace(request, messages=messages, tools=[], tool_choice=None, tool_name=None, parallel_tool_calls=None)


def _call(call: ToolCall) -> str:
    written = _encode({"name": call.name, "arguments": arguments_of(call)})
    return f"<tool_call>{_inert(written)}</tool_call>"


def _result(result: ToolResult, names: dict[str, str]) -> str:
    name = names.get(result.call_id, "the tool")
    return f"Result of {name}:\n<tool_response>{_inert(result_text(result))}</tool_response>"


def _inert(text: str) -> str:
    """So that a backend's text cannot close its own tag, or pose as a call."""
    return _TAG.sub(r"\\u003c", text)


class PromptedReply(Reply):
    """Text flows on until something opens like a call. All from there is held and parsed at the end, in one
    piece, so the way in which it was chunked cannot matter."""

    def __init__(self, model: str, protocol: str, sent: ChatRequest, counter: Counter, asked: ChatRequest) -> None:
        super().__init__(model, protocol, sent, counter)
        self._asked, self._names = asked, {tool.name for tool in offered(asked)}
        self._undecided = ""
        self._held: list[str] = []

    def text(self, piece: str) -> None:
        text = self._undecided + piece  # raises if the piece is not text
        if self._held:
            self._held.append(text)
            return
        mark = _FIRST_MARK.search(text)  # every opening has one, and this is much the quicker search
        if mark and (opening := _OPENING.search(text, max(0, mark.start() - _SPACE))):
            safe, self._undecided = opening.start(), ""
            self._held.append(text[safe:])
        else:
            mark = mark and _FIRST_MARK.search(text, max(0, len(text) - _LONGEST_OPENING))
            end = mark.start() if mark else len(text)
            if (safe := len(text[:end].rstrip())) < end - _SPACE:
                safe = end - _SPACE
            self._undecided = text[safe:]
        if safe:
            super().text(text[:safe])

    def result(self, raw: Any) -> ChatResult:
        self._parse(self._undecided + "".join(self._held))
        self._undecided, self._held = "", []
        if self._asked.tool_choice == "required" and not self.call_count and not self.cut_off:
            raise MalformedReply(f"The model '{self.model}' was required to call a tool, and did not.")
        result = super().result(raw)
        # These describe the server's own tool calling, which was not used.
        for field in ("finish_reason", "tool_calls[].id") if self.call_count else ():
            result.repairs.pop(field, None)
        return result

    @property
    def blank(self) -> bool:
        return super().blank and not (self._undecided or self._held)

    def so_far(self) -> dict[str, Any]:
        read = super().so_far()
        return read | {"text": read["text"] + self._undecided + "".join(self._held)}

    def _parse(self, text: str) -> None:
        # What follows a result that the model made up is made up too.
        if "</tool_call>" in (real := text.partition("<tool_response>")[0]):
            text = real
        said: list[str] = []
        calls: list[dict[str, Any]] = []
        done = position = false_starts = 0
        # A call that the model only drafts while it thinks aloud must not be run.
        if (before := "".join(self._text)).lstrip().startswith("<think>") and "</think>" not in before:
            position = len(text.partition("</think>")[0])
        while false_starts < _MAX_FALSE_STARTS and (opening := _OPENING.search(text, position)):
            found, end = self._calls_at(text, opening)
            if found is None:
                position, false_starts = end, false_starts + 1
                continue
            said.append(text[done : opening.start()])
            calls += found
            closing = _CLOSING.match(text, end)
            done = position = closing.end() if closing else end
        said.append(text[done:])
        gap = "\n" if done and self._text and not said[0] else ""
        if rest := "\n".join(filter(None, said)):
            super().text(gap + rest)
        for call in calls[: 1 if self._asked.parallel_tool_calls is False else None]:
            self.whole_call(None, call["name"], call.get("arguments", call.get("parameters")) or "{}")

    def _calls_at(self, text: str, opening: re.Match[str]) -> tuple[list[dict[str, Any]] | None, int]:
        """The calls here, or None if this is ordinary text after all, and where to go on from."""
        start, tagged = opening.end(), bool(opening["tag"])
        try:
            value, end = _decode(text, start)
        except ValueError, RecursionError:
            named = _NAMED.search(text, start, start + 200)
            meant = text[start : start + 1] in ("{", "[", "") if tagged else named and named[1] in self._names
            if meant and named and named[1] and self._asked.keep_bad_calls:
                return [{"name": named[1], "arguments": text[start:]}], len(text)
            if meant and not self.cut_off:
                raise MalformedReply(f"The model '{self.model}' wrote a tool call that is not whole JSON.") from None
            return None, start + (not tagged)
        items = value if type(value) is list else [value]
        if all(type(item) is dict and type(item.get("name") or "") is str for item in items):
            calls = [item for item in items if item.get("name")]
            unknown = [call["name"] for call in calls if call["name"] not in self._names]
            if unknown and tagged and not self._asked.keep_bad_calls:
                raise MalformedReply(f"The model '{self.model}' called '{unknown[0][:100]}', which was not offered.")
            # Without the tag, data that merely has a `name` must not be taken for a call.
            shaped = all("name" in item and item.keys() <= {"name", "arguments", "parameters", "id"} for item in items)
            if tagged or (shaped and not unknown):
                return calls, end
        elif tagged:
            raise MalformedReply(f"The model '{self.model}' wrote a tool call with no name and arguments.")
        return None, end
