"""A large config: how long it takes to load and to reload, and whether its size slows calls."""

import argparse
import asyncio
import logging
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from agent_reach.config.settings import Settings
from agent_reach.runtime.loading import load_catalog
from agent_reach.runtime.runtime import open_runtime
from tests.support.platform import write_config

PER_FILE, PER_TENANT = 10, 50
UNUSED = "http://127.0.0.1:9"

TENANT = """
hosts: ["127.0.0.1"]
roles:
  support:
    - {allow: "*", level: write}
    - {deny: order__get, when: "order_id == '0'"}
"""
GET = """
  get:
    description: Look up one order. Use when the user asks where an order is.
    level: read
    input: {order_id: string}
    request: {path: "/orders/{{ order_id }}"}
"""
# Every capability has names of its own, so that no cache makes one cheap for being like another.
OTHER = """
  do_N:
    description: Change item N. Use when the user asks for that.
    level: write
    input:
      id_N: {type: string, description: The number of item N}
      amount_N: {type: number, minimum: 0, maximum: N}
      lang: {type: string, enum: [en, zh], default: en}
    request:
      method: POST
      path: /items/N/{{ id_N }}
      json: {amount: "{{ amount_N }}", lang: "{{ lang }}"}
    response: {select: "{id: id_N, status: status}"}
"""


def config(capabilities, upstream):
    """Tenants of 50 capabilities in 5 files. The first tenant is acme, and each has order__get."""
    files = {}
    for number in range(capabilities):
        index, own = divmod(number, PER_TENANT)
        tenant, service = (
            f"tenant{index}" if index else "acme",
            f"part{own // PER_FILE}" if own >= PER_FILE else "order",
        )
        file = f"capabilities/{tenant}/{service}.yaml"
        files[f"tenants/{tenant}.yaml"] = TENANT
        files.setdefault(file, f"http:\n  base_url: {upstream}\n  auth: {{bearer: backend-token}}\ncapabilities:")
        files[file] += OTHER.replace("N", str(number)) if own else GET
    return files


def _settings(folder, capabilities):
    written = write_config(Path(folder) / "config", config(capabilities, UNUSED))
    return Settings.load(config=str(written), data_dir=Path(folder) / "data")


def cold_load(capabilities):
    """CPU seconds to read and compile, with the code already imported."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        load_catalog(_settings(small, 2)).checked()
        settings = _settings(folder, capabilities)
        began = time.process_time()
        catalog = load_catalog(settings).checked()
        spent = time.process_time() - began
        assert sum(len(each.capabilities) for each in catalog.tenants.values()) == capabilities
        return spent


def reloads(capabilities):
    """CPU seconds, storing and auditing included: for one changed file, for one broken file, and for no change."""

    logging.disable(logging.WARNING)

    async def measure(settings):
        file = Path(settings.config) / "capabilities/acme/order.yaml"
        text = file.read_text()
        async with open_runtime(settings) as runtime:

            async def reload(content, broken=False):
                if content:
                    file.write_text(content)
                began = time.process_time()
                assert bool((await runtime.config.reload()).problems) == broken
                return time.process_time() - began

            await asyncio.sleep(2)  # files younger than that are read again at every look
            await reload(None)
            idle = [await reload(None) for _ in range(9)]
            changed = [await reload(text.replace("Look up", f"Find {n}")) for n in range(9)]
            assert "Find 8" in runtime.snapshot("acme").capabilities["order__get"].spec.description
            refused = [await reload(f"{text}\n[{n}", broken=True) for n in range(9)]
            return [statistics.median(each) for each in (changed, refused, idle)]

    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measure(_settings(folder, capabilities)))


def fresh(work, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def loads():
    # The small loads lie on both sides of the large ones, so that both meet the same drift in the host's speed.
    timed = [(size, fresh(cold_load, size)) for size in [1_000, 1_000, 10_000, 1_000, 1_000] * 3]
    small, large = (fmean(seconds for size, seconds in timed if size == wanted) for wanted in (1_000, 10_000))
    changed, refused, idle = fresh(reloads, 10_000)
    print(f"Cold load, 1,000 capabilities    {small:7.2f} s of CPU")
    print(f"Cold load, 10,000 capabilities   {large:7.2f} s ({large / small:.1f} times as long)")
    print(f"Reload of one changed file       {changed * 1000:7.0f} ms (1/{large / changed:.0f} of a cold load)")
    print(f"Reload of one broken file        {refused * 1000:7.0f} ms")
    print(f"A look that finds no change      {idle * 1000:7.0f} ms")
    return {"a cold load grows linearly": large < small * 12, "a reload costs under a twentieth": changed < large / 20}


def calls():
    from bench import ours
    from bench.rig import Rig, median

    with Rig(seconds=1, runs=25) as rig:  # short turns, since a tenth is less than a host drifts
        servers = {size: rig.enter_context(ours.serve(rig, config(size, rig.upstream))) for size in (1, 10_000)}
        pairs = [(server, ours.asks(server.headers)["invoke"]) for server in servers.values()]
        found = [median(runs) for runs in rig.by_turns(pairs)]
        for (size, server), load in zip(servers.items(), found, strict=True):
            print(
                f"Calls with {size:>6,} capabilities   {load.rate:7,.0f} a second, p99 {load.p99_ms:.0f} ms, "
                f"{load.wrong} wrong; ready in {server.ready:.1f} s, {server.memory_mb():.0f} MB"
            )
    print(f"The large config runs at {found[1].rate / found[0].rate:.0%} of the small one's rate")
    return {"calls keep 90% of their rate": found[1].rate >= found[0].rate * 0.9 and not found[1].wrong}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads-only", action="store_true", help="leave out the call rates")
    targets = loads() if parser.parse_args().loads_only else loads() | calls()
    sys.exit("\n".join(f"Missed: {name}" for name, met in targets.items() if not met) or 0)
