"""Start the shop and the platform, show the job being done once, and say what to try next."""

import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from agent_reach import bundled
from agent_reach.access.caller import LOCAL, Caller
from agent_reach.access.keys import create_key
from agent_reach.config.settings import Settings
from agent_reach.config.variables import read_variables
from agent_reach.console.sessions import one_time_link
from agent_reach.demo.models import Found, find_model
from agent_reach.demo.shop import build_shop, write_products
from agent_reach.errors import SetupError
from agent_reach.jsonio import dumps_text
from agent_reach.runtime.runtime import Runtime, open_runtime
from agent_reach.server import build_app, claim_port, listening, until_stopped

_HOST = "127.0.0.1"
_KEYS = {
    "AGENT": ("acme", "ana", "support", False, "The key of an agent that acts for the user ana"),
    "ADMIN": ("acme", "boss", "admin", True, "The key of a person, which approves and administers"),
    "GLOBEX": ("globex", "gus", "reader", False, "A key of another tenant"),
}
_NO_MODEL = """\
No model was found, so the agents are off; everything else works. To add one, start Ollama with a model
(ollama pull qwen3:4b), or set ANTHROPIC_API_KEY or OPENAI_API_KEY, and run the demo again."""


def if_free(port: int) -> int:
    """Or else 0, which picks one: `make demo` takes no options."""
    try:
        return claim_port(_HOST, port)[1]
    except SetupError:
        return 0


@asynccontextmanager
async def demo(folder: Path, port: int, model: Found | None) -> AsyncIterator[Runtime]:
    """The shop and the platform, both listening. Its records stay in `folder`, apart from any real ones."""
    _, port = claim_port(_HOST, port)
    _, shop_port = claim_port(_HOST, 0)
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.resolve()
    write_products(folder / "products.db")
    variables = {"SHOP_DATABASE": f"sqlite:///{(folder / 'products.db').as_posix()}"}
    for tenant in ("ACME", "GLOBEX"):
        variables[f"{tenant}_SHOP_URL"] = f"http://{_HOST}:{shop_port}"
        variables |= {f"{tenant}_MODEL": model.model, **model.variables} if model else {}
    own = {"config": str(bundled.ROOT), "data_dir": str(folder), "public_url": f"http://{_HOST}:{port}"}
    # So that `reach` commands run in that folder meet the same shop and the same records.
    lines = variables | {f"REACH_{name.upper()}": value for name, value in own.items()}
    (folder / ".env").write_text("".join(f"{name}={dumps_text(value)}\n" for name, value in lines.items()), "utf-8")
    settings = Settings.load(**own).model_copy(update=dict.fromkeys(("database_url", "redis_url", "secret_key")))
    async with (
        listening(build_shop(), _HOST, shop_port),
        open_runtime(settings, serving=True, variables=variables) as runtime,
        listening(build_app(runtime), _HOST, port),
    ):
        yield runtime


async def run_demo(folder: Path, port: int) -> None:
    model = find_model(read_variables(None, None))
    async with demo(folder, port, model) as runtime:
        url, keys = runtime.settings.public_url, {}
        for name, (tenant, user, role, approver, _) in _KEYS.items():
            by, store = Caller(tenant, "demo", "admin", LOCAL, approver=True), runtime.store.tenant(tenant)
            keys[name], _ = await create_key(store, user_id=user, role=role, approver=approver, by=by, label="demo")
        print(f"Agent-Reach is running on {url}, with the config in {bundled.ROOT}\n")
        await _show_one_call(runtime, keys["AGENT"])
        print(_guide(url, keys, folder, model))
        admin = await runtime.identities.identify(keys["ADMIN"], runtime.catalog.tenants)
        print(f"The console, signed in as the admin (the link works once):\n{await one_time_link(runtime, admin)}")
        print("\nPress Ctrl-C to stop.", flush=True)
        await until_stopped()


async def _show_one_call(runtime: Runtime, key: str) -> None:
    async with httpx.AsyncClient(base_url=runtime.settings.public_url, trust_env=False) as client:
        body, headers = {"arguments": {"sku": "KB-100"}}, {"authorization": f"Bearer {key}"}
        response = await client.post("/v1/capabilities/stock__by_sku/invoke", json=body, headers=headers)
    print(f"A first call, stock__by_sku(sku=KB-100):\n  {response.text}")
    for entry in await runtime.store.tenant("acme").audit.list(trace_id=response.headers["x-trace-id"]):
        print(f"Its record:\n  #{entry.seq} {entry.user_id} {entry.name} {entry.status}, by {entry.decision}\n")


def _guide(url: str, keys: dict[str, str], folder: Path, model: Found | None) -> str:
    def curl(key: str, path: str, body: str = "") -> str:
        data = f" -d '{body}'" if body else ""
        return f'curl -s {url}{path} -H "Authorization: Bearer ${key}"{data}; echo'

    exports = "\n".join(f"# {about[-1]}\nexport {name}={keys[name]}" for name, about in _KEYS.items())
    question = '{"model": "agent/support", "messages": [{"role": "user", "content": "How many KB-100 are in stock?"}]}'
    agent = f"\n{_NO_MODEL}"
    if model:
        agent = f"# Ask the agent. Its model is {model.description}\n{curl('AGENT', '/v1/chat/completions', question)}"
    reach = shlex.quote(str(Path(sys.executable).with_name("reach")))
    return f"""\
Paste these into another terminal:

{exports}

# The tools that this key may call, ready for a model
{curl("AGENT", "/v1/capabilities")}
# A read, and the same tool as another tenant has it
{curl("AGENT", "/v1/capabilities/order__get/invoke", '{"arguments": {"order_id": "1002"}}')}
{curl("GLOBEX", "/v1/capabilities/stock__by_sku/invoke", '{"arguments": {"sku": "KB-100"}}')}
# A refund above 100 waits until an admin approves it
{curl("AGENT", "/v1/capabilities/order__refund/invoke", '{"arguments": {"order_id": "1002", "amount": 650}}')}
# The record of all that
{curl("ADMIN", "/v1/audit")}
# The exact request, without sending it
(cd {shlex.quote(str(folder.resolve()))} && {reach} call order__get order_id=1001 --tenant acme --dry-run)
{agent}
"""
