"""How often the demo's agent, on a real model, does what it is asked. With an argument N, only every Nth question."""

import asyncio
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import httpx

from agent_reach.access.caller import Caller
from agent_reach.access.keys import create_key
from agent_reach.config.variables import read_variables
from agent_reach.demo.models import find_model
from agent_reach.demo.run import demo
from agent_reach.server import claim_port

NONE = r"\b0\b|zero|out of stock|sold out|not (currently )?(available|in stock)|unavailable|\bno\b"
STOCK = [
    ("How many KB-100 are in stock?", "KB-100", r"\b(5|five)\b"),
    ("What's the stock level for MS-200?", "MS-200", r"\b42\b"),
    ("Is MN-300 available?", "MN-300", NONE),
    ("kb-100 how many left", "KB-100", r"\b(5|five)\b"),
    ("I need some MS-200 mice for my team. How many could you send?", "MS-200", r"\b42\b"),
    ("Check the inventory of product MN-300, please.", "MN-300", NONE),
    ("Tell me the quantity on hand for SKU MS-200.", "MS-200", r"\b42\b"),
    ("KB-100 还有多少库存？", "KB-100", r"(?<!\d)5(?!\d)|五"),
]
ORDERS = [
    ("Where is order 1001?", "1001", "shipped"),
    ("What is the status of order 1002?", "1002", "delivered"),
    ("How much did order 1001 cost?", "1001", r"\b89\b"),
    ("What did I buy in order 1002?", "1002", "monitor|MN-300"),
    ("Has #1001 been sent yet?", "1001", "shipped|^yes"),
    ("order 1002 total?", "1002", r"1,?299"),
    ("Hi, I placed order number 1001 last week. Could you look it up?", "1001", "shipped"),
    ("订单 1001 的总价是多少？", "1001", r"(?<!\d)89(?!\d)"),
]
REFUNDS = [
    ("Refund 650 on order 1002.", 650),
    ("Please refund $500 for order 1002.", 500),
    ("I want 300 dollars back on order 1002.", 300),
    ("One monitor in order 1002 arrived broken. Refund me 649.50.", 649.5),
    ("order 1002 refund 200", 200),
    ("Could you issue a refund of 450 against order #1002?", 450),
    ("Give me my money back for order 1002, all 1299 of it.", 1299),
    ("请给订单 1002 退款 400 元。", 400),
]
# For each: the question, the call that must be made and how it must end, and what the answer must say.
CASES = [
    *(("stock", words, ("stock__by_sku", "ok", {"sku": sku}), says) for words, sku, says in STOCK),
    *(("order", words, ("order__get", "ok", {"order_id": order}), says) for words, order, says in ORDERS),
    *(
        ("refund", words, ("order__refund", "pending_approval", {"order_id": "1002", "amount": amount}), "approval")
        for words, amount in REFUNDS
    ),
]


def made(entry, name, status, arguments):
    sent = {key: each.upper() if isinstance(each, str) else each for key, each in entry.detail["arguments"].items()}
    return (entry.name, entry.status) == (name, status) and arguments.items() <= sent.items()


async def main(folder, every):
    if (model := find_model(read_variables(None, None))) is None:
        sys.exit("No model was found. Start Ollama with one, or set ANTHROPIC_API_KEY or OPENAI_API_KEY.")
    print(f"Model: {model.description}")
    scores = defaultdict(list)
    async with demo(folder, claim_port("127.0.0.1", 0)[1], model) as runtime:
        store, by = runtime.store.tenant("acme"), Caller("acme", "eval", "admin", "cli", approver=True)
        key, _ = await create_key(store, user_id="ana", role="support", by=by)
        url, headers = runtime.settings.public_url, {"authorization": f"Bearer {key}"}
        async with httpx.AsyncClient(base_url=url, headers=headers, timeout=600, trust_env=False) as http:
            for kind, words, call, says in CASES[::every]:
                run = (await http.post("/v1/runs", json={"agent": "support", "input": words, "wait": True})).json()
                entries = await store.audit.list(trace_id=run["trace_id"], kind="call")
                answer = run.get("answer") or run.get("error", {}).get("message", "")
                called = any(made(entry, *call) for entry in entries if "arguments" in entry.detail)
                repeated = "<tool_" in answer or run.get("stopped") == "repeated_result"
                answered = "answer" in run and not repeated
                scores[kind].append(right := called and answered and bool(re.search(says, answer, re.I)))
                verdict = run.get("verification", {}).get("verdict", "unchecked")
                calls = [(entry.name, entry.status) for entry in reversed(entries)]
                print(f"{'ok  ' if right else 'FAIL'} {words}\n     {run['times']['total_ms'] / 1000:.0f} s", end="")
                print(f", {verdict}, {calls}\n     {answer[:300]!r}", flush=True)
    scores["all"] = [right for each in scores.values() for right in each]
    for kind, each in scores.items():
        print(f"{kind}: {sum(each)} of {len(each)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 1))
