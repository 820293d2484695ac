"""Gemini's generateContent, on Google AI and on Vertex."""

import mimetypes
import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from msgspec import Raw

from agent_reach.jsonio import dumps, loads
from agent_reach.providers.errors import ModelBadRequest
from agent_reach.providers.history import alternating, arguments_of, images_in, inline_image, text_of
from agent_reach.providers.parameters import budget_of
from agent_reach.providers.protocol import Protocol, asked
from agent_reach.providers.reply import OUR_CALL_ID, Reply
from agent_reach.providers.schemas import for_gemini
from agent_reach.providers.types import ChatRequest, Image, Part, Reasoning, Text, Tool, ToolCall, ToolResult

_NAMES = {
    "max_tokens": "maxOutputTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
}
_VERSIONED = re.compile(r"//.+/v1\w*(/|$)")
# Google's documented stand-in, for a call that another model made.
_UNSIGNED = "skip_thought_signature_validator"
_MAX_CACHED_SCHEMA = 16_384


class Gemini(Protocol):
    lacks = frozenset({"parallel_tool_calls"})
    own_extras = frozenset({"safetySettings", "cachedContent", "generationConfig", "labels"})

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def path(self, stream: bool) -> str:
        version = "" if _VERSIONED.search(self.provider.base_url) else "/v1beta"
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{version}/models/{quote(self.model.id.removeprefix('models/'), safe='@')}:{method}"

    def body(self, request: ChatRequest, stream: bool) -> dict[str, Any]:
        system, turns = alternating(request.messages)
        calls: dict[str, tuple[int, str]] = {}
        contents = []
        for own, parts in turns:
            if own:
                calls = {part.id: (at, part.name) for at, part in enumerate(parts) if type(part) is ToolCall}
            sent = _model_parts(parts) if own else _user_parts(parts, calls)
            contents.append({"role": "model" if own else "user", "parts": sent or [{"text": ""}]})
        body: dict[str, Any] = {"contents": contents, "generationConfig": _generation(request)}
        if instructions := _user_parts(system, {}):
            body["systemInstruction"] = {"parts": instructions}
        if request.tools:
            body["tools"] = [{"functionDeclarations": [_declaration(tool) for tool in request.tools]}]
            if mode := _mode(request):
                only = {"allowedFunctionNames": [request.tool_name]} if request.tool_name else {}
                body["toolConfig"] = {"functionCallingConfig": {"mode": mode, **only}}
        return body

    def read(self, data: Any, reply: Reply) -> None:
        if not data.get("candidates") and "promptFeedback" not in data:
            raise KeyError("candidates")
        self.read_event(data, reply)

    def read_event(self, data: Any, reply: Reply) -> None:
        if candidates := data.get("candidates"):
            for part in (candidates[0].get("content") or {}).get("parts") or ():
                _read_part(part, reply)
            if reason := candidates[0].get("finishReason"):
                reply.finish(reason)
        elif (data.get("promptFeedback") or {}).get("blockReason"):
            reply.finish("content_filter")
        if usage := data.get("usageMetadata"):
            thoughts = usage.get("thoughtsTokenCount") or 0
            reply.count(
                input=(usage.get("promptTokenCount") or 0) + (usage.get("toolUsePromptTokenCount") or 0),
                output=(usage.get("candidatesTokenCount") or 0) + thoughts,
                cache_read=usage.get("cachedContentTokenCount"),
                reasoning=thoughts,
            )


def _generation(request: ChatRequest) -> dict[str, Any]:
    config = asked(request, _NAMES)
    # Models without penalties refuse even a zero.
    given = {"presencePenalty": request.presence_penalty, "frequencyPenalty": request.frequency_penalty}
    config |= {name: value for name, value in (given | {"stopSequences": request.stop}).items() if value}
    if request.output:
        config["responseMimeType"] = "application/json"
        if request.output.schema is not None:
            config["responseJsonSchema"] = request.output.schema
    if (budget := budget_of(request)) is not None:
        config["thinkingConfig"] = {"thinkingBudget": budget, "includeThoughts": budget != 0}
    return config


def _mode(request: ChatRequest) -> str | None:
    if request.tool_choice in ("none", "required"):
        return "NONE" if request.tool_choice == "none" else "ANY"
    return "VALIDATED" if any(tool.strict for tool in request.tools) else request.tool_choice and "AUTO"


def _declaration(tool: Tool) -> dict[str, Any]:
    schema = dumps(tool.schema)
    parameters = _rewritten(schema) if len(schema) <= _MAX_CACHED_SCHEMA else for_gemini(tool.schema)
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


@lru_cache(512)
def _rewritten(schema: bytes) -> Raw:
    """The same tools come on every turn."""
    return Raw(dumps(for_gemini(loads(schema))))


def _with_id(fields: dict[str, Any], call_id: str) -> dict[str, Any]:
    """A server that gave no id, as Vertex does, takes none."""
    if not OUR_CALL_ID.fullmatch(call_id):
        fields["id"] = call_id
    return fields


def _model_parts(parts: list[Part]) -> list[dict[str, Any]]:
    sent: list[dict[str, Any]] = []
    calls: list[dict[str, Any]] = []
    signed: list[tuple[int, dict[str, Any]]] = []
    for part in parts:
        if type(part) is Text and part.text:
            sent.append({"text": part.text})
        elif type(part) is ToolCall:
            calls.append({"functionCall": _with_id({"name": part.name, "args": arguments_of(part)}, part.id)})
            sent.append(calls[-1])
        elif type(part) is Reasoning and "signature" in (kept := part.opaque_for("gemini")):
            signed.append((len(sent), kept))
    for position, kept in signed if sent else ():
        # By the call's number where there is one, since a client may have put the parts in another order.
        on_call = kept.get("call") in range(len(calls))
        (calls[kept["call"]] if on_call else sent[min(position, len(sent) - 1)])["thoughtSignature"] = kept["signature"]
    if calls:
        calls[0].setdefault("thoughtSignature", _UNSIGNED)
    return sent


def _user_parts(parts: list[Part], calls: dict[str, tuple[int, str]]) -> list[dict[str, Any]]:
    results: list[tuple[int, dict[str, Any]]] = []
    rest: list[dict[str, Any]] = []
    for part in parts:
        if type(part) is Text and part.text:
            rest.append({"text": part.text})
        elif type(part) is Image:
            rest.append(_image(part))
        elif type(part) is ToolResult:
            if part.call_id not in calls:
                raise ModelBadRequest(f"The tool result '{part.call_id[:100]}' answers no call in the turn before it.")
            position, name = calls[part.call_id]
            response = {"name": name, "response": {"error" if part.is_error else "output": text_of(part.content)}}
            results.append((position, {"functionResponse": _with_id(response, part.call_id)}))
            rest += map(_image, images_in(part.content))
    # Without ids, results are matched to calls by their order.
    return [result for _, result in sorted(results, key=lambda each: each[0])] + rest if results else rest


def _image(image: Image) -> dict[str, Any]:
    if inline := inline_image(image):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    return {"fileData": {"mimeType": mimetypes.guess_type(image.url)[0] or "image/jpeg", "fileUri": image.url}}


def _read_part(part: dict[str, Any], reply: Reply) -> None:
    call, text, thought = part.get("functionCall"), part.get("text"), part.get("thought")
    if text and thought:
        reply.think(text)
    if signature := part.get("thoughtSignature"):
        reply.opaque = {"signature": signature} | ({"call": reply.call_count} if call else {})
        reply.end_thought()
    if call:
        reply.whole_call(call.get("id"), call["name"], call.get("args") or {})
    elif text and not thought:
        reply.text(text)
