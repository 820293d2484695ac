import asyncio
import threading

import pytest

from tests.support.backend import Reply
from tests.support.platform import TENANT

ORDER = """
http:
  base_url: ${ACME_URL}/api
  auth: {bearer: "${ACME_TOKEN}"}
retry: {backoff: 0.001}
input:
  account: {type: string, value: "${ACME_ACCOUNT:-0123}"}
capabilities:
  get:
    description: Look up one order. Use when the user asks where an order is.
    level: read
    aliases: [查订单, find order]
    input:
      order_id: string
      lang: {type: string, enum: [en, zh, no], default: en}
      note: {type: string, optional: true}
      count: {type: integer, optional: true}
      store: {type: string, fallback: context.store}
      customer: {type: string, from: caller.user_id}
    request:
      path: /{{ account }}/stores/{{ store }}/orders/{{ order_id }}
      query: {lang: "{{ lang }}", note: "{{ note }}", n: "{{ count }}", customer: "{{ customer }}"}
    response:
      select: "{id: id, total: total}"
    output: {type: object, properties: {total: number}}
  refund:
    description: Refund an order. Use after the user has asked for it.
    level: write
    input: {amount: {type: number, exclusiveMinimum: 0}}
    request: {method: POST, path: /refunds, json: {cents: "{{ (amount * 100) | int }}"}}
  erase:
    description: Erase an order. Use when the law demands it.
    level: destructive
    request: {method: DELETE, path: /orders}
"""
ARGUMENTS = {"order_id": "7", "store": "s1"}


@pytest.fixture
def shop(platform, backend):
    backend.answer({"id": "7", "total": 30, "cost_price": 12})

    def start(files=None, **settings):
        env = {"ACME_URL": backend.url, "ACME_TOKEN": "tok-123456"}
        return platform({"capabilities/acme/order.yaml": ORDER} | (files or {}), env=env, **settings)

    return start


async def test_a_call_reaches_the_backend_as_its_user_and_is_on_record(shop, backend, database_url):
    app = await shop(database_url=database_url)
    response = await app.invoke("order__get", {"order_id": 7, "count": "3", "note": None}, context={"store": "s 1"})

    assert response.json() == {
        "status": "ok",
        "call_id": response.json()["call_id"],
        "result": {"id": "7", "total": 30},
    }
    (sent,) = backend.requests
    assert sent.target == "/api/0123/stores/s%201/orders/7?lang=en&n=3&customer=ana"
    assert sent.headers["authorization"] == "Bearer tok-123456"
    (entry,) = await app.audit(trace_id=response.headers["x-trace-id"])
    assert (entry.name, entry.status, entry.user_id) == ("order__get", "ok", "ana")
    assert entry.detail["arguments"] == {"order_id": "7", "lang": "en", "count": 3, "store": "s 1", "customer": "ana"}
    assert (await app.get(f"/v1/calls/{entry.call_id}")).json()["status"] == "ok"


async def test_there_is_no_way_in_without_a_key(shop, backend):
    app = await shop()
    for headers in ({}, {"authorization": "Bearer "}, {"x-api-key": "sk-1234"}):
        response = await app.http.post(
            "/v1/capabilities/order__get/invoke", headers={k: v.strip() for k, v in headers.items()}
        )
        assert response.status_code == 401
        assert len(response.headers["x-trace-id"]) == 32
    assert backend.requests == await app.audit() == []


async def test_each_role_sees_and_calls_only_its_levels(shop, backend):
    app = await shop()
    for role, names in {"reader": ["get"], "writer": ["get", "refund"], "admin": ["get", "refund", "erase"]}.items():
        tools = (await app.get("/v1/capabilities", await app.key(role))).json()["data"]
        assert [tool["function"]["name"] for tool in tools] == [f"order__{name}" for name in names]

    denied = await app.invoke("order__refund", {"wrong": 1}, await app.key("reader"))
    assert denied.status_code == 403
    assert "amount" not in denied.text
    assert backend.requests == []
    assert [entry.detail["event"] for entry in await app.audit(status="denied")] == ["security"]


@pytest.mark.parametrize(
    ("form", "key"), [("anthropic", "input_schema"), ("gemini", "parameters"), ("mcp", "inputSchema")]
)
async def test_tool_lists_hide_what_the_model_may_not_set(shop, form, key):
    app = await shop()
    schema = (await app.get(f"/v1/capabilities?format={form}")).json()["data"][0][key]
    assert list(schema["properties"]) == ["order_id", "lang", "note", "count", "store"]
    assert schema["required"] == ["order_id"]
    assert schema["properties"]["lang"]["enum"] == ["en", "zh", "no"]


async def test_a_search_finds_only_what_the_caller_may_call(shop):
    app = await shop()
    for query, role, names in (
        ("refund", "writer", ["order__refund"]),
        ("refund", "reader", []),
        ("订单", "reader", ["order__get"]),
    ):
        found = await app.get("/v1/capabilities", await app.key(role), params={"q": query, "format": "mcp"})
        assert [tool["name"] for tool in found.json()["data"]] == names


async def test_aliases_resolve_and_near_misses_are_only_suggested(shop, backend):
    app = await shop()
    for name in ("查订单", "Find-Order", "ＦＩＮＤ＿ORDER", "order.get"):
        assert await app.result(name, ARGUMENTS) == {"id": "7", "total": 30}

    backend.requests.clear()
    missed = await app.invoke("order__gett", ARGUMENTS)
    assert missed.status_code == 404
    assert "Did you mean order__get" in missed.json()["error"]["message"]
    assert "order__refund" not in (await app.invoke("order__refnd", key=await app.key("reader"))).text
    assert backend.requests == []


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"store": "s1"}, "'order_id' is required"),
        ({"order_id": "7"}, "'store' is required"),
        (ARGUMENTS | {"customer": "bob"}, "'customer' is not an argument"),
        (ARGUMENTS | {"account": "other"}, "'account' is not an argument"),
        (ARGUMENTS | {"langg": "en"}, "did you mean 'lang'"),
        (ARGUMENTS | {"lang": "fr"}, "lang: the value is not one of"),
        (ARGUMENTS | {"count": "007"}, "count: the value is not of type"),
        (ARGUMENTS | {"count": 1.5}, "count: the value is not of type"),
        (ARGUMENTS | {"count": True}, "count: the value is not of type"),
        (ARGUMENTS | {"order_id": 1.10}, "order_id: the value is not of type"),
        (["7"], "must be a JSON object"),
    ],
)
async def test_a_bad_call_is_refused_with_its_reason_and_recorded(shop, backend, arguments, reason):
    app = await shop()
    response = await app.invoke("order__get", arguments)
    assert response.status_code == 422
    assert reason in response.json()["error"]["message"]
    assert backend.requests == []
    assert [entry.call_id for entry in await app.audit(status="refused")] == [response.json()["call_id"]]


async def test_an_unreadable_body_is_refused_and_recorded(shop):
    app = await shop(max_body_bytes=100_000)
    bodies = {b"{": 422, b"[]": 422, b'{"order_id": 7}': 422, b"\xff": 422, b" " * 100_001: 413}
    bodies |= {b'{"arguments": %s}' % (b"[" * levels + b"]" * levels): 413 for levels in (70, 45_000)}
    for body, status in bodies.items():
        assert (await app.post("/v1/capabilities/order__get/invoke", content=body)).status_code == status
    assert len(await app.audit(status="refused")) == len(bodies)


async def test_money_is_worked_out_in_decimal(shop, backend):
    await (await shop()).result("order__refund", {"amount": "19.99"})
    assert backend.requests[0].body == b'{"cents":1999}'


async def test_a_reply_that_breaks_the_output_schema_is_not_passed_on(shop, backend):
    backend.answer({"total": "thirty"})
    response = await (await shop()).invoke("order__get", ARGUMENTS)
    assert response.status_code == 502
    assert "total: the value is not of type" in response.text


async def test_a_secret_that_the_backend_echoes_goes_nowhere(shop, backend):
    app = await shop()
    backend.answer({"id": "Bearer tok-123456", "total": 1}, Reply({"message": "bad token tok-123456"}, 400))
    responses = [await app.invoke("order__get", ARGUMENTS) for _ in range(2)]
    traces = [await app.runtime.store.tenant("acme").audit.trace(each.headers["x-trace-id"]) for each in responses]

    assert responses[0].json()["result"]["id"] == "Bearer ***"
    assert "bad token ***" in responses[1].text
    assert "tok-123456" not in repr([traces, responses[1].text])


async def test_tenants_do_not_see_each_other(shop, backend):
    app = await shop({"tenants/acme.yaml": TENANT, "tenants/globex.yaml": ""})
    call_id = (await app.invoke("order__refund", {"amount": 1})).json()["call_id"]
    other = await app.key(tenant="globex", approver=True)

    assert (await app.get("/v1/capabilities", other)).json() == {"data": []}
    assert (await app.invoke("order__get", ARGUMENTS, other)).status_code == 404
    assert (await app.get(f"/v1/calls/{call_id}", other)).status_code == 404


async def test_a_cached_read_is_kept_apart_by_caller_and_arguments(shop, backend):
    app = await shop({"capabilities/acme/order.yaml": ORDER.replace("    aliases:", "    cache: 30s\n    aliases:")})
    for _ in range(3):
        await app.result("order__get", ARGUMENTS)
    assert len(backend.requests) == 1

    await app.result("order__get", ARGUMENTS, key=await app.key(user="bob"))
    await app.result("order__get", ARGUMENTS | {"order_id": "8"})
    assert len(backend.requests) == 3
    assert len(await app.audit(kind="call", status="ok")) == 5


async def test_no_more_calls_are_in_flight_than_the_gate_allows(shop, backend):
    release, app = threading.Event(), await shop({"capabilities/acme/order.yaml": "concurrency: 2" + ORDER})
    backend.answer(lambda _: release.wait(30) and {"total": 1})
    await app.key()
    calls = [asyncio.create_task(app.result("order__get", ARGUMENTS)) for _ in range(6)]
    gate = app.runtime.snapshot("acme").capabilities["order__get"].gate.get()
    while gate.waiting < 4 or len(backend.requests) < 2:
        await asyncio.sleep(0.01)

    assert len(backend.requests) == 2
    release.set()
    assert len(await asyncio.gather(*calls)) == len(backend.requests) == 6
