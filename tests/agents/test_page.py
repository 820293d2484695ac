"""The examples on docs/agents.md, run as they are written."""

import asyncio
import json
import os
import subprocess

import pytest

from tests.agents.conftest import Desk
from tests.support.docs import blocks, config_files, examples
from tests.support.models import Turn
from tests.support.programs import need

ORDERS = """
http: {base_url: "URL"}
capabilities:
  list: {description: List orders., level: read, request: {method: GET, path: /orders}}
  refund:
    description: Refund an order.
    level: write
    input: {order_id: string, amount: number}
    approval: {when: "amount > 500", by: [admin]}
    request: {method: POST, path: "/orders/{{ order_id }}/refunds", json: {amount: "{{ amount }}"}}
"""
STOCK = """
http: {base_url: "URL"}
capabilities:
  get: {description: Live stock., level: read, request: {method: GET, path: /stock}}
"""


@pytest.fixture
async def agent(platform, backend, model_server):
    files = {
        "capabilities/acme/order.yaml": ORDERS.replace("URL", backend.url),
        "capabilities/acme/stock.yaml": STOCK.replace("URL", backend.url),
        "providers/anthropic.yaml": model_server.provider("openai", "sonnet"),
    }
    return Desk(await platform(files | config_files("agents.md")), model_server)


def test_the_page_has_no_example_that_is_not_run_here():
    assert [each.language for each in examples("agents.md")] == ["yaml", "json", "sh"]


async def test_the_agent_has_its_instructions_and_checks_its_key_field(agent, backend, model_server):
    backend.answer({"quantity": 5})
    model_server.answer(Turn(calls=[("stock__get", {})]), "We have some.", "We have 5.")

    text, notes = await agent.answer()

    assert (text, notes["verification"]) == ("We have 5.", {"verdict": "verified", "corrected": True})
    assert model_server.requests[0].json["messages"][0]["content"].startswith("You help ana with orders.")


async def test_a_long_result_reaches_the_model_as_shown(agent, backend, model_server):
    backend.answer({"rows": [{"id": 1}, {"id": 2, "note": "n" * 20_000}, *[{"id": 3}] * 898], "total": 900})
    model_server.answer(Turn(calls=[("order__list", {})]), "There are 900.")

    await agent.answer()

    assert agent.shown() == [json.loads(each) for each in blocks("agents.md", "json")]


async def test_the_durable_run_parks_and_finishes_once_approved(agent, backend, model_server):
    need("curl")
    model_server.answer(Turn(calls=[("order__refund", {"order_id": "1002", "amount": 650})]), "Refunded 650.")
    env = os.environ | {"REACH_URL": agent.platform.url, "REACH_API_KEY": await agent.platform.key()}
    command = [need("bash"), "-ec", "".join(blocks("agents.md", "sh"))]

    run = json.loads(await asyncio.to_thread(subprocess.check_output, command, env=env))

    assert (run["status"], backend.requests) == ("pending_approval", [])
    await agent.decide(run)
    assert (await agent.settled(run))["answer"] == "Refunded 650."
    assert [request.path for request in backend.requests] == ["/orders/1002/refunds"]
