"""OpenAI's Responses API, used without state: every request carries the whole history."""

from collections.abc import Iterator, Sequence
from typing import Any

from agent_reach.providers.errors import Reported
from agent_reach.providers.history import images_in, mapped_id, result_text, text_of
from agent_reach.providers.openai import function_of, named_schema
from agent_reach.providers.parameters import effort_of
from agent_reach.providers.protocol import Protocol, asked
from agent_reach.providers.reply import Reply
from agent_reach.providers.types import ChatRequest, Image, Message, Part, Reasoning, Text, ToolCall, ToolResult

_NAMES = {"max_tokens": "max_output_tokens", "temperature": "temperature", "top_p": "top_p"}
_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIResponses(Protocol):
    lacks = frozenset({"top_k", "seed", "stop", "presence_penalty", "frequency_penalty"})
    own_extras = frozenset({"service_tier", "prompt_cache_key", "prompt_cache_retention", "safety_identifier"})

    def path(self, stream: bool) -> str:
        return "/responses"

    def body(self, request: ChatRequest, stream: bool) -> dict[str, Any]:
        items = [item for message in request.messages for item in _items(message)]
        body = {"model": self.model.id, "input": items, "store": request.extras.get("store", False)}
        body |= asked(request, _NAMES)
        body["include"] = list(dict.fromkeys(["reasoning.encrypted_content", *(request.extras.get("include") or ())]))
        if request.tools:
            # Here strict is the default, which would make optional arguments required.
            body["tools"] = [{"type": "function", "strict": False, **function_of(tool)} for tool in request.tools]
            body |= asked(request, {"tool_choice": "tool_choice", "parallel_tool_calls": "parallel_tool_calls"})
            if request.tool_name:
                body["tool_choice"] = {"type": "function", "name": request.tool_name}
        if output := request.output:
            with_schema = {"type": "json_schema", **named_schema(output)}
            body["text"] = {"format": {"type": "json_object"} if output.schema is None else with_schema}
        if effort := effort_of(request):
            body["reasoning"] = {"effort": effort}
        if stream:
            body["stream"] = True
        return body

    def read(self, data: Any, reply: Reply) -> None:
        for item in data["output"]:
            _read_item(item, reply)
        _read_ending(data, reply)

    def read_event(self, data: Any, reply: Reply) -> None:
        kind = data["type"]
        if kind == "response.output_text.delta":
            reply.text(data["delta"])
        elif kind == "response.function_call_arguments.delta":
            reply.call(data.get("output_index"), None, None, data["delta"])
        elif kind in _THOUGHTS:
            reply.think(data["delta"])
        elif kind == "response.refusal.delta":
            reply.refusal.append(str(data["delta"]))
        else:
            _read_structure(kind, data, reply)
            return
        reply.state["had_deltas"] = True


def _call_id(call_id: str) -> str:
    return call_id if 0 < len(call_id) <= 64 else mapped_id(call_id)


def _content(parts: Sequence[Part]) -> str | list[dict[str, Any]]:
    if not any(type(part) is Image for part in parts):
        return text_of(parts)
    return [
        {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}
        if isinstance(part, Image)
        else {"type": "input_text", "text": part.text}
        for part in parts
        if isinstance(part, Text | Image)
    ]


def _items(message: Message) -> Iterator[dict[str, Any]]:
    if message.role in ("system", "user"):
        yield {"role": message.role, "content": _content(message.parts)}
        return
    for part in message.parts:
        if type(part) is Text and part.text:
            yield {"role": "assistant", "content": part.text}
        elif type(part) is ToolCall:
            arguments = part.arguments or "{}"
            yield {"type": "function_call", "call_id": _call_id(part.id), "name": part.name, "arguments": arguments}
        elif type(part) is ToolResult:
            output = _content(part.content) if images_in(part.content) else result_text(part)
            yield {"type": "function_call_output", "call_id": _call_id(part.call_id), "output": output}
        elif type(part) is Reasoning and (state := part.opaque_for("openai-responses")):
            # An id alone points at something that the vendor did not store.
            kept = {key: state[key] for key in ("id", "encrypted_content") if state.get(key)}
            if "encrypted_content" in kept:
                summary = [{"type": "summary_text", "text": part.text}] if part.text else []
                yield {"type": "reasoning", "summary": summary, **kept}


def _read_structure(kind: str, data: dict[str, Any], reply: Reply) -> None:
    """Some servers send no deltas for an item, or no items before the end, so each is a fallback for the last."""
    if kind == "response.output_item.added":
        item, reply.state["had_deltas"] = data["item"], False
        if item["type"] == "function_call":
            reply.call(data.get("output_index"), item.get("call_id"), item["name"], None)
            reply.state["open_call"] = True
    elif kind == "response.output_item.done":
        item, streamed = data["item"], reply.state.pop("had_deltas", False)
        if reply.state.pop("open_call", False):
            reply.call(data.get("output_index"), None, None, None if streamed else item.get("arguments"))
        elif streamed:
            _keep_reasoning(item, reply)
        else:
            _read_item(item, reply)
        reply.state["had_items"] = True
    elif kind == "response.reasoning_summary_part.added" and data.get("summary_index"):
        reply.think("\n\n")
    elif kind in _ENDINGS:
        if not reply.state.keys() & {"had_items", "had_deltas"}:
            for item in data["response"].get("output") or ():
                _read_item(item, reply)
        _read_ending(data["response"], reply)
    elif kind == "error":
        raise Reported(data)


def _read_item(item: dict[str, Any], reply: Reply) -> None:
    if item["type"] == "message":
        for content in item["content"]:
            if content.get("text"):
                reply.text(content["text"])
            elif content.get("refusal"):
                reply.refusal.append(str(content["refusal"]))
    elif item["type"] == "function_call":
        reply.whole_call(item.get("call_id"), item["name"], item.get("arguments"))
    elif item["type"] == "reasoning":
        if text := "\n\n".join(each["text"] for each in item.get("summary") or item.get("content") or ()):
            reply.think(text)
        _keep_reasoning(item, reply)


def _keep_reasoning(item: dict[str, Any], reply: Reply) -> None:
    if item.get("encrypted_content"):
        reply.opaque = {key: str(item[key]) for key in ("id", "encrypted_content") if item.get(key)}
    reply.end_thought()


def _read_ending(response: dict[str, Any], reply: Reply) -> None:
    if response.get("error") or response.get("status") in ("failed", "cancelled"):
        raise Reported({"error": response.get("error") or f"the response is {response['status']}"})
    filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
    reply.finish("content_filter" if filtered else "length" if response.get("status") == "incomplete" else "stop")
    usage = response.get("usage") or {}
    cache = usage.get("input_tokens_details") or {}
    reply.count(
        input=usage.get("input_tokens"),
        output=usage.get("output_tokens"),
        cache_read=cache.get("cached_tokens"),
        cache_write=cache.get("cache_write_tokens"),
        reasoning=(usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
    )
