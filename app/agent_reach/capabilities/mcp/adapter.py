"""One upstream tool, and its result as JSON data."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp import Client
from mcp_types import CallToolResult

from agent_reach.capabilities.attempts import noted
from agent_reach.capabilities.http.connection import Channel
from agent_reach.capabilities.http.replies import explain
from agent_reach.capabilities.kind import Adapter, Invocation
from agent_reach.capabilities.mcp import McpConnection
from agent_reach.capabilities.mcp.sessions import Sessions
from agent_reach.capabilities.mcp.transport import Exchange
from agent_reach.config.expressions import Evaluate
from agent_reach.errors import BusinessError
from agent_reach.jsonio import REPLY_DEPTH, dumps, loads
from agent_reach.outbound.client import ReplyTooLarge
from agent_reach.outbound.messages import Request
from agent_reach.outbound.resources import Shared
from agent_reach.outbound.retry import Timeouts


@dataclass(frozen=True, slots=True)
class ToolCall:
    arguments: dict[str, Any]
    request: Request
    """The address and our headers. The SDK writes the body."""


@dataclass
class McpAdapter(Adapter[ToolCall]):
    connection: McpConnection
    tool: str
    arguments: Evaluate | None
    channel: Channel
    sessions: Shared[Sessions]
    timeouts: Timeouts
    max_bytes: int

    def __post_init__(self) -> None:
        self.repeatable = self.channel.repeatable

    def prepare(self, call: Invocation) -> ToolCall:
        arguments = loads(dumps(self.arguments(call.values) if self.arguments else call.arguments))
        return ToolCall(arguments, self.channel.prepare(Request("POST", self.connection.url or ""), call))

    def describe(self, prepared: ToolCall) -> dict[str, Any]:
        called = {"tool": self.tool, "arguments": prepared.arguments}
        if self.connection.url:
            return self.channel.describe(prepared.request, **called)
        return {"command": self.connection.command[0], **called}

    async def send(self, prepared: ToolCall, call: Invocation) -> Any:
        if self.connection.url:
            return await self._call(prepared, call, None)
        with noted(call, "STDIO", self.connection.command[0], self.describe(prepared)) as attempt:
            result = await self._call(prepared, call, self.timeouts.read)
            if len(reply := dumps(result)) > self.max_bytes:
                raise ReplyTooLarge(self.max_bytes)
            attempt.reply = reply
            return result

    async def _call(self, prepared: ToolCall, call: Invocation, timeout: float | None) -> Any:
        async def act(client: Client) -> CallToolResult:
            return await client.call_tool(self.tool, prepared.arguments, timeout)

        exchange = Exchange(self.channel, prepared.request.headers, call.attempts)
        owner = (call.caller.tenant, call.caller.user_id if self.connection.session_per == "user" else None)
        result = await self.sessions.get().run(owner, exchange, self.timeouts, act)
        texts = [block.text for block in result.content if block.type == "text"]
        if result.is_error:
            said = explain(" ".join(texts) or result.structured_content, self.channel.masker)
            raise BusinessError(said or "The tool reported a failure.")
        if result.structured_content is not None:
            return result.structured_content
        if len(texts) < len(result.content):
            return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        values = [_data(text) for text in texts]
        return values if len(values) > 1 else next(iter(values), None)


def _data(text: str) -> Any:
    """Many tools give JSON as text. Only objects and lists are read, so that "1.10" stays text."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return loads(text, REPLY_DEPTH)
    return text
