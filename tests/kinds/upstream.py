"""An MCP server on the official SDK. Run as a script, it speaks stdio."""

import asyncio
import os
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel


class Place(BaseModel):
    city: str
    floor: int | None = None


def build(done, more=()):
    server = MCPServer("desk", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def find_desk(place: Place, context: str = "none") -> dict[str, str]:
        """Find a free desk. Costs ${PRICE}."""
        return {"desk": f"{place.city}-7", "context": context}

    @server.tool(structured_output=False)
    def book(desk: str) -> str:
        if desk == "taken":
            raise ToolError("That desk is taken")
        done.append(desk)
        return f'{{"booked": "{desk}"}}'

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def delete_all(size: int = 1) -> str:
        return "x" * size

    @server.tool()
    async def process(crash: bool = False) -> dict[str, object]:
        if crash:
            os._exit(1)
        return {"pid": os.getpid(), "variables": sorted(os.environ)}

    for tool in more:
        server.add_tool(tool)
    return server


class Upstream:
    def __init__(self, port, *, sessions, more=()):
        """With `sessions`, it speaks only the protocol versions that have them. `more` are further tools."""
        self.port, self.url, self.sessions = port, f"http://127.0.0.1:{port}/mcp", sessions
        self.done, self.requests, self._more = [], [], more

    @asynccontextmanager
    async def running(self):
        inner = build(self.done, self._more).streamable_http_app()

        async def app(scope, receive, send):
            if scope["type"] == "http":
                self.requests.append(headers := {key.decode(): value.decode() for key, value in scope["headers"]})
                if self.sessions and headers.get("mcp-protocol-version", "") > "2026":
                    await send({"type": "http.response.start", "status": 400})
                    return await send({"type": "http.response.body"})
            return await inner(scope, receive, send)

        server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=self.port, log_config=None, ws="none"))
        server.capture_signals = nullcontext
        task = asyncio.create_task(server.serve())
        while not server.started:
            assert not task.done()
            await asyncio.sleep(0.01)
        try:
            yield self
        finally:
            server.should_exit = True
            await task


if __name__ == "__main__":
    build([]).run()
