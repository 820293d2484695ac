import asyncio

import pytest

from tests.providers.harness import completion

DOORS = ["/v1/capabilities/any/invoke", "/v1/chat/completions", "/v1/messages", "/v1/responses", "/mcp", "/v1/keys"]


async def test_every_door_refuses_a_body_that_is_too_large_or_too_deep(platform):
    server = await platform(max_body_bytes=10_000)
    key, headers = await server.key(approver=True), {"content-type": "application/json"}

    async def unannounced():
        for _ in range(3):
            yield b" " * 4000

    for door in DOORS:
        for body, cause in (
            (b" " * 10_001, "10,000 bytes"),
            (unannounced(), "10,000 bytes"),
            (nested(65), "64 levels"),
        ):
            response = await server.post(door, key=key, content=body, headers=headers)
            assert (response.status_code, cause in response.text) == (413, True), door
        assert (await server.post(door, key=key, content=nested(64), headers=headers)).status_code != 413


def nested(levels):
    return b'{"a":' * levels + b"1" + b"}" * levels


@pytest.mark.parametrize("levels", [201, 20_000])
async def test_a_models_call_that_is_nested_too_deeply_is_a_malformed_reply(platform, backend, levels):
    call = {"id": "a", "function": {"name": "f", "arguments": nested(levels).decode()}}
    backend.answer(completion("tool_calls", tool_calls=[call]))
    provider = f"protocol: openai\nbase_url: {backend.url}\nretry: {{times: 0}}\nmodels: {{m: {{}}}}"
    server = await platform({"providers/p.yaml": provider})
    tools, messages = [{"name": "f", "input_schema": {"type": "object"}}], [{"role": "user", "content": "Hi"}]
    response = await server.post("/v1/messages", {"model": "m", "messages": messages, "tools": tools})
    assert (response.status_code, "tool call" in response.text[:500]) == (502, True)


async def test_a_huge_request_head_is_refused(platform):
    server = await platform()
    reader, writer = await asyncio.open_connection("127.0.0.1", server.http.base_url.port)
    writer.write(b"GET /healthz HTTP/1.1\r\nhost: reach\r\nx-filler: " + b"a" * 150_000 + b"\r\n\r\n")
    assert (await reader.read(12)) == b"HTTP/1.1 431"
    writer.close()
    assert (await server.get("/healthz", headers={"x-filler": "a" * 60_000})).status_code == 200
