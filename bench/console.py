"""Time every console page over a small audit and a large one. It fails if any is more than twice as slow.

Both audits cover the same 30 days, with 20 capabilities, 3 models and 25 users, so the large one is only denser.
The two servers are asked in turn, so that whatever else the machine does falls on both alike.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import httpx

from agent_reach.access.caller import Caller
from agent_reach.config.settings import Settings
from agent_reach.console.sessions import one_time_link
from agent_reach.ids import new_id
from agent_reach.runtime.runtime import open_runtime
from agent_reach.server import build_app, claim_port, listening
from agent_reach.store.export import timestamp
from agent_reach.store.records import Entry
from tests.support.platform import SECRET_KEY, write_config
from tests.support.postgres import PostgresServer

DAYS, BATCH, ROUNDS, MOST = 30, 5000, 15, 2
TOOLS, MODELS, USERS = ([f"{stem}{n}" for n in range(many)] for stem, many in (("t", 20), ("m", 3), ("u", 25)))
# Nothing is sent to these addresses: every call that is made here is parked.
FILES = {
    "capabilities/acme/shop.yaml": "http: {base_url: 'http://127.0.0.1'}\ncapabilities:\n"
    + "".join(f"  {name}: {{description: A tool., level: destructive, request: {{path: /}}}}\n" for name in TOOLS),
    "providers/p.yaml": "protocol: openai\nbase_url: http://127.0.0.1\nmodels:\n"
    + "".join(f"  {name}: {{}}\n" for name in MODELS),
    "tenants/acme.yaml": "hosts: [127.0.0.1]\nmodels: ['*']\nquotas: {tokens: 9000000000/month}",
}


def entry(chance, at):
    status = chance.choices(("ok", "failed", "denied"), (96, 2, 2))[0]
    user = chance.choice(USERS)
    who = {"trace_id": new_id(), "user_id": user, "role": "writer", "key_id": f"key_{user}", "at": at}
    if chance.random() < 0.3:
        used = {"input_tokens": 900, "output_tokens": 200, "cost": 0.005}
        return Entry("model", chance.choice(MODELS), status, duration_ms=900, **who, **used)
    name, detail = f"shop__{chance.choice(TOOLS)}", {"arguments": {"id": "7"}}
    return Entry("call", name, status, call_id=new_id("call_"), duration_ms=40, detail=detail, **who)


async def start(stack, rows, database_url):
    """A signed-in client of a server with this many entries, and the address of each page."""
    root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    host, port = claim_port("127.0.0.1", 0)
    own = {"config": str(write_config(root / "config", FILES)), "data_dir": root / "data", "secret_key": SECRET_KEY}
    settings = Settings(public_url=f"http://{host}:{port}", database_url=database_url, redis_url=None, **own)
    runtime = await stack.enter_async_context(open_runtime(settings))
    await runtime.config.reload()
    store, chance, now = runtime.store.tenant("acme"), random.Random(1), time.time()
    for first in range(0, rows, BATCH):
        places = range(first, min(first + BATCH, rows))
        await store.record(*(entry(chance, now - DAYS * 86400 * (1 - place / rows)) for place in places))
    for name in TOOLS:
        visit = runtime.visit(Caller("acme", "u0", "admin", "key_u0"))
        parked = await runtime.calls.invoke(visit, f"shop__{name}", {})
    await runtime.store.sweep()
    await stack.enter_async_context(listening(build_app(runtime), host, port))
    client = await stack.enter_async_context(
        httpx.AsyncClient(base_url=settings.public_url, trust_env=False, timeout=600)
    )
    await client.get(await one_time_link(runtime, Caller("acme", "boss", "admin", "cli", approver=True)))
    lists = ("approvals", "calls", "capabilities", "playground", "traces", "audit", "keys", "models", "config")
    return client, {
        "overview": "",
        "overview, 7 days": "?period=7d",
        "overview, 30 days": "?period=30d",
        "overview, one user": "?user_id=u3",
        **{name: f"/{name}" for name in lists},
        "calls, writes": "/calls?status=any",
        "one approval": f"/approvals/{parked.call_id}",
        "one capability": "/capabilities/shop__t0",
        "one trace": f"/traces/{visit.trace_id}",
        "audit, half way back": f"/audit?before={rows // 2}",
        "audit, by user": "/audit?user_id=u3",
        "audit, by name and status": "/audit?name=shop__t3&status=ok",
        "audit, failures": "/audit?status=failed",
        "audit, one day": f"/audit?since={timestamp(now - 10 * 86400)}&until={timestamp(now - 9 * 86400)}",
        "audit, no match": "/audit?role=nobody",
    }


async def milliseconds(client, address):
    began = time.perf_counter()
    response = await client.get(f"/console{address}")
    assert response.status_code == 200, (address, response.status_code)
    return (time.perf_counter() - began) * 1000


async def main(sizes, postgres):
    async with AsyncExitStack() as stack:
        database = stack.enter_context(closing(PostgresServer())) if postgres else None
        servers = [await start(stack, rows, database and database.create_database()) for rows in sizes]
        print(f"| Page | {sizes[0]:,} entries, ms | {sizes[1]:,} entries, ms | Ratio |\n|---|---|---|---|")
        worst = 0
        for name in servers[0][1]:
            rounds = [[await milliseconds(client, pages[name]) for client, pages in servers] for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            worst = max(worst, large / small)
            print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.2f} |", flush=True)
    return worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="entries in the large audit")
    parser.add_argument("--postgres", action="store_true", help="start a Postgres, in place of SQLite")
    options = parser.parse_args()
    worst = asyncio.run(main((10_000, options.rows), options.postgres))
    sys.exit(f"A page is {worst:.2f} times as slow, and the limit is {MOST}." if worst > MOST else 0)
