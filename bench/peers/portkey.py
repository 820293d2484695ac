"""Portkey's open-source gateway, headless. No authentication and no records: headers name the provider."""

from contextlib import contextmanager
from pathlib import Path

from bench import works
from bench.peers._install import from_npm
from bench.works import Ask
from tests.support.programs import free_port, need

_PINNED = ("@hono/node-server@1.13.8", "@hono/node-ws@1.2.0")
"""With the newest of these, every stream is a 500: https://github.com/Portkey-AI/gateway/issues/1389"""


@contextmanager
def start(rig):
    (package, version), port = from_npm("@portkey-ai/gateway", *_PINNED), free_port()
    node = [need("node"), "--require", Path(__file__).with_name("_loopback.cjs")]
    command = [*node, package / "build/start-server.js", "--headless", f"--port={port}"]

    def ask(provider, path, body, expect):
        headers = {"x-portkey-provider": provider, "x-portkey-custom-host": rig.upstream + path}
        return Ask("/v1/chat/completions", body, expect, headers | {"authorization": "Bearer sk-upstream-key"})

    asks = {
        "chat": ask("openai", "/plain/v1", works.small_chat("plain"), works.ANSWER),
        "history": ask("anthropic", "/anthropic/v1", works.long_chat("claude"), works.ANSWER),
        "prose": ask("anthropic", "/anthropic/v1", works.prose_chat("claude"), works.ANSWER),
        "stream": ask("openai", "/stream/v1", works.small_chat("stream", stream=True), works.LAST_WORD),
    }
    with rig.start(command, port, env={"NODE_ENV": "production"}) as server:
        server.ready, server.version = server.wait_until_ready("/"), version
        yield server, asks
