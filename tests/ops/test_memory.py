"""The server collects garbage seldom, so a request must be freed without it."""

import asyncio
import gc
import time

from agent_reach.api.open_requests import OpenRequest
from agent_reach.visit import Visit
from tests.ops.test_serving import SHOP
from tests.support.watching import eventually

CHAT = {"model": "chat", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
ASKS = [
    ("/v1/capabilities/shop__get/invoke", {}),
    ("/v1/capabilities/shop__pay/invoke", {}),
    ("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "shop__get"}}),
    ("/v1/chat/completions", CHAT),
    ("/v1/messages", CHAT | {"stream": True}),
]


async def test_a_finished_request_leaves_no_cycle_behind(platform, backend, model_server):
    model_server.answer(lambda _: time.sleep(0.15) or "Hello.")  # long enough for a hang-up to be watched for
    files = {"capabilities/acme/shop.yaml": SHOP % backend.url, "providers/chat.yaml": model_server.provider()}
    server = await platform(files)

    def alive():
        return sum(type(each) in (Visit, OpenRequest) for each in gc.get_objects())

    async def ask_all():
        for path, body in ASKS:
            assert (await server.post(path, body)).status_code == 200

    await ask_all()
    gc.collect()
    gc.disable()
    try:
        before = alive()
        await ask_all()
        await asyncio.to_thread(eventually, lambda: alive() <= before, 10)
    finally:
        gc.enable()
