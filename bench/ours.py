"""Agent-Reach as users run it: `reach serve` with default settings, so with keys, policy, snapshots and the audit."""

import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from bench import works
from bench.rig import ENV
from bench.works import Ask
from tests.support.platform import write_config
from tests.support.programs import free_port

REACH = [sys.executable, "-m", "agent_reach"]


def config(upstream):
    def provider(protocol, name, path):
        return f"protocol: {protocol}\nbase_url: {upstream}{path}\napi_key: sk-upstream-key\nmodels:\n  {name}: {{}}\n"

    return {
        "tenants/acme.yaml": """
            hosts: ["127.0.0.1"]
            models: ["*"]
            roles:
              support:
                - {allow: "order__*", level: write}
                - {deny: order__get, when: "order_id == '0'"}
        """,
        "capabilities/acme/order.yaml": f"""
            http:
              base_url: {upstream}
              auth: {{bearer: backend-token}}
            capabilities:
              get:
                description: Look up one order. Use when the user asks where an order is.
                level: read
                input: {{order_id: string}}
                request: {{path: "/orders/{{{{ order_id }}}}"}}
              ship:
                description: Ship an order. Use when it has been paid.
                level: write
                input: {{order_id: string}}
                request: {{method: POST, path: "/orders/{{{{ order_id }}}}/ship"}}
        """,
        "providers/plain.yaml": provider("openai", "plain", "/plain/v1"),
        "providers/stream.yaml": provider("openai", "stream", "/stream/v1"),
        "providers/anthropic.yaml": provider("anthropic", "claude", "/anthropic"),
    }


@contextmanager
def serve(rig, files, database_url=None, *, role="support", env=None):
    """The server, with `.ready` (seconds to start on a database that exists) and `.headers` (a key of acme's)."""
    folder = write_config(tempfile.mkdtemp(dir=rig.folder), files)
    env = dict(env or {})
    if database_url:
        env |= {"REACH_DATABASE_URL": database_url, "REACH_SECRET_KEY": secrets.token_hex(32)}

    def key_headers(tenant="acme", *options, role=role):
        create = [*REACH, "keys", "create", "--tenant", tenant, "--user", "ana", "--role", role, *options]
        made = subprocess.run(create, cwd=folder, env=ENV | env, capture_output=True, text=True)
        assert made.returncode == 0, made.stderr
        return {"authorization": f"Bearer {made.stdout.strip()}"}

    headers, port = key_headers(), free_port()
    with rig.start([*REACH, "serve", "--port", port], port, cwd=folder, env=env) as server:
        server.ready = server.wait_until_ready("/readyz")
        server.headers, server.key_headers, server.folder = headers, key_headers, folder
        yield server


def asks(headers):
    chat, arguments = "/v1/chat/completions", {"arguments": {"order_id": "1001"}}
    return {
        "chat": Ask(chat, works.small_chat("plain"), works.ANSWER, headers),
        "history": Ask(chat, works.long_chat("claude"), works.ANSWER, headers),
        "prose": Ask(chat, works.prose_chat("claude"), works.ANSWER, headers),
        "stream": Ask(chat, works.small_chat("stream", stream=True), works.LAST_WORD, headers),
        "mcp": Ask("/mcp", works.mcp_call("order__get"), "shipped", headers | works.MCP_HEADERS),
        "invoke": Ask("/v1/capabilities/order__get/invoke", arguments, "shipped", headers),
        "write": Ask("/v1/capabilities/order__ship/invoke", arguments, "shipped", headers),
    }


@contextmanager
def on_sqlite(rig):
    with serve(rig, config(rig.upstream)) as server:
        yield server, asks(server.headers)


@contextmanager
def on_postgres(rig):
    with serve(rig, config(rig.upstream), rig.postgres()) as server:
        yield server, asks(server.headers)
