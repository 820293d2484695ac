import asyncio
import json
import threading

import pytest

from tests.support.platform import TENANT

SHOP = """
http: {base_url: "URL"}
retry: {times: 0}
capabilities:
  stock:
    description: Live stock of a product. 查询商品库存
    level: read
    input: {sku: string}
    request: {method: GET, path: "/stock/{{ sku }}"}
  refund:
    description: Refund part of an order.
    level: write
    aliases: [退款]
    timeouts: {total: 2}
    input:
      order_id: string
      amount: {type: number}
      iban: {type: string, optional: true, redact: true}
    approval: {when: "amount > 100", by: [admin]}
    request:
      method: POST
      path: "/orders/{{ order_id }}/refunds"
      json: {amount: "{{ amount }}", iban: "{{ iban }}"}
  wipe:
    description: Delete every order.
    level: write
    request: {method: POST, path: /wipe}
"""


@pytest.fixture
def files(backend, model_server):
    """`files(max_tool_rounds=2)`: a config whose agent `support` has these keys."""

    def build(protocol="openai", model=None, **agent):
        spec = {"model": "chat", "instructions": "You help {{ caller.user_id }}."}
        spec["capabilities"] = ["shop__stock", "shop__refund"]
        return {
            "tenants/acme.yaml": TENANT,
            "tenants/globex.yaml": "",
            "capabilities/acme/shop.yaml": SHOP.replace("URL", backend.url),
            "providers/models.yaml": model_server.provider(protocol, extra="retry: {times: 0}", **model or {}),
            "agents/acme/support.yaml": json.dumps(spec | agent),
        }

    return build


class Desk:
    """A platform with the agent `support`, and the model behind it."""

    def __init__(self, platform, model_server):
        self.platform, self._model_server = platform, model_server

    async def chat(self, words="Hello", key=None, headers=None, **body):
        body = {"model": "agent/support", "messages": [{"role": "user", "content": words}]} | body
        return await self.platform.post("/v1/chat/completions", body, key, headers=headers)

    async def answer(self, words="Hello", **options):
        """The text, and the named fields."""
        response = await self.chat(words, **options)
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]["message"]["content"], response.json()["reach"]

    async def start(self, words="Hello", key=None, headers=None, **body):
        body = {"agent": "support", "input": words, "wait": True} | body
        return (await self.platform.post("/v1/runs", body, key, headers=headers)).json()

    async def decide(self, run, decision="approve"):
        boss = await self.platform.key(user="boss", approver=True)
        return await self.platform.post(f"/v1/calls/{run['pending'][0]['call_id']}/{decision}", key=boss)

    async def settled(self, run, key=None):
        """Picks up what is runnable until the run has stopped."""
        async with asyncio.timeout(30):
            while True:
                await self.platform.runtime.agents.pick_up()
                read = (await self.platform.get(f"/v1/runs/{run['run_id']}", key)).json()
                if read["status"] != "running":
                    return read
                await asyncio.sleep(0.02)

    def shown(self):
        """The tool results in the model's latest request."""
        messages = self._model_server.requests[-1].json["messages"]
        return [json.loads(message["content"]) for message in messages if message["role"] == "tool"]


@pytest.fixture
def desk(platform, files, model_server):
    async def start(more=None, database_url=None, **agent):
        return Desk(await platform(files(**agent) | (more or {}), database_url=database_url), model_server)

    return start


@pytest.fixture
def held():
    """`held(answer)` is given only once `held.go` is set."""

    def hold(answer):
        return lambda _: hold.go.wait(30) and answer

    hold.go = threading.Event()
    yield hold
    hold.go.set()
