"""`make test-frameworks`: the docs' examples for the frameworks that cannot share our environment."""

import asyncio
import os
import subprocess

import pytest

from tests.clients.shop import ANSWER, shop
from tests.support.docs import blocks

QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "false",
}


@pytest.mark.parametrize("heading", ["CrewAI", "LlamaIndex"])
async def test_the_example_finishes_a_tool_conversation(platform, backend, model_server, tmp_path, heading):
    server = await platform(shop(backend, model_server))
    env = QUIET | {"HOME": str(tmp_path), "REACH_URL": server.url, "REACH_API_KEY": await server.key("writer")}
    command = [os.environ["FRAMEWORKS_PYTHON"], "-c", *blocks("frameworks.md", "python", heading)]
    options = {"env": env, "cwd": tmp_path, "input": "", "capture_output": True, "text": True, "timeout": 300}
    done = await asyncio.to_thread(subprocess.run, command, **options)
    assert done.returncode == 0 and ANSWER in done.stdout.splitlines(), done.stdout + done.stderr
    assert [request.path for request in backend.requests] == ["/orders/7"]
    assert [entry.status for entry in await server.audit(kind="call")] == ["ok"]
