"""What is asked of every gateway, and what the static upstream answers."""

import json
from dataclasses import dataclass, field
from pydoc_data.topics import topics

ANSWER = "The keyboard is in stock."
LAST_WORD = "word99"
ORDER = {"id": "1001", "status": "shipped", "total": 89.5, "items": [{"sku": "KB-100", "quantity": 1}]}
MCP_HEADERS = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}


@dataclass(frozen=True)
class Ask:
    """One request, repeated. A reply is correct if it is a 200 that holds `expect`."""

    path: str
    body: dict
    expect: str
    headers: dict = field(default_factory=dict)


def small_chat(model, **more):
    return {"model": model, "messages": [{"role": "user", "content": "Is the keyboard in stock?"}], **more}


def long_chat(model, turns=100, tools=30):
    """About 1 KB a turn, of one sentence over and over."""
    sentence = "The customer asked about order {n}, and we looked up its delivery, its price and what was in it. "
    messages = [{"role": "system", "content": "You help with orders."}]
    messages += [{"role": ("user", "assistant")[n % 2], "content": sentence.format(n=n) * 10} for n in range(turns + 1)]
    properties = {
        "order_id": {"type": "string", "description": "The order number"},
        "count": {"type": "integer", "description": "How many to return", "minimum": 1},
        "lang": {"type": "string", "enum": ["en", "zh"]},
    }
    schema = {"type": "object", "properties": properties, "required": ["order_id"]}
    functions = [{"name": f"tool_{n}", "description": f"Look up part {n}.", "parameters": schema} for n in range(tools)]
    offered = [{"type": "function", "function": function} for function in functions]
    return {"model": model, "messages": messages, "tools": offered, "max_tokens": 256}


def prose_chat(model):
    """The same with Python's own manual for text, which does not repeat itself and so compresses as real text does."""
    chat, text = long_chat(model), " ".join(" ".join(dict(sorted(topics.items())).values()).split()[30_000:])
    for n, message in enumerate(chat["messages"][1:]):
        message["content"] = text[n * 1000 :][: len(message["content"])]
    return chat


def mcp_call(tool):
    params = {"name": tool, "arguments": {"order_id": "1001"}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


_HEAD = {"id": "chatcmpl-1", "created": 1700000000, "model": "upstream"}
_USAGE = {"prompt_tokens": 12, "completion_tokens": 7, "total_tokens": 19}


def chunk(delta, finish=None, **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return f"data: {json.dumps(_HEAD | {'object': 'chat.completion.chunk', 'choices': choices} | more)}\n\n"


STREAM_END = chunk({}, "stop", usage=_USAGE) + "data: [DONE]\n\n"
_STREAM = chunk({"role": "assistant"}) + "".join(chunk({"content": f" word{n}"}) for n in range(100)) + STREAM_END
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
_COMPLETION = _HEAD | {"object": "chat.completion", "choices": [_CHOICE], "usage": _USAGE}
_MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "upstream",
    "content": [{"type": "text", "text": ANSWER}],
    "stop_reason": "end_turn",
    "stop_sequence": None,
    "usage": {"input_tokens": 25000, "output_tokens": 7},
}

UPSTREAM = {
    "/orders/": ("application/json", json.dumps(ORDER)),
    "/plain/": ("application/json", json.dumps(_COMPLETION)),
    "/stream/": ("text/event-stream", _STREAM),
    "/anthropic/": ("application/json", json.dumps(_MESSAGE)),
}
"""By path prefix: the content type and the body."""
