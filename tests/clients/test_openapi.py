import re

import jsonschema_rs
import pytest
from openapi_spec_validator import validate

from agent_reach.api.routing import api_routes
from tests.clients.shop import ORDER, shop
from tests.support.backend import Reply

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
async def server(platform, backend, model_server):
    return await platform(shop(backend, model_server))


def fits(document, content, data):
    schema = content["content"]["application/json"]["schema"]
    return jsonschema_rs.is_valid(schema | {"components": document["components"]}, data)


def check_reply(document, operation, response):
    described = operation["responses"].get(str(response.status_code), operation["responses"]["default"])
    if response.headers.get("content-type") == "application/json":
        assert fits(document, described, response.json()), (operation["operationId"], response.text)


async def test_every_route_is_described_in_a_valid_document(server):
    document = (await server.http.get("/openapi.json")).json()
    validate(document)
    served = {f"{method} {route.path_format}" for route in api_routes() for method in route.methods - {"HEAD"}}
    described = {f"{method.upper()} {path}" for path, methods in document["paths"].items() for method in methods}
    assert served == described, "Give the route's module OPERATIONS, as api/routes/openapi.py has."


async def test_every_route_answers_as_described_with_a_key_and_without(platform, backend, model_server, monkeypatch):
    monkeypatch.setenv("REACH_GIT_WEBHOOK_SECRET", "a-secret-for-the-git-host")
    server = await platform(shop(backend, model_server))
    document, key = (await server.http.get("/openapi.json")).json(), await server.key(user="bo", approver=True)
    parked = await server.invoke("order__refund", {"order_id": "7", "amount": 500})
    values = {"name": "order__get", "call_id": parked.json()["call_id"], "trace_id": parked.headers["x-trace-id"]}
    ran = await server.post("/v1/runs", {"agent": "support", "input": "Where is order 7?", "wait": True}, key)
    check_reply(document, document["paths"]["/v1/runs"]["post"], ran)
    values["run_id"] = ran.json()["run_id"]
    for path, methods in document["paths"].items():
        url = re.sub(r"{(\w+)}", lambda found: values.get(found[1], "x"), path)
        for method, operation in methods.items():
            anonymous = await server.http.request(method, url)
            assert (anonymous.status_code == 401) == (operation.get("security") != []), path
            check_reply(document, operation, anonymous)
            check_reply(document, operation, await server.request(method, url, key))


async def test_a_traces_undo_that_parks_or_fails_answers_as_described(platform, backend):
    files = shop(backend)
    undo = 'undo: {call: order__refund, arguments: {order_id: "7", amount: "{{ amount * 50 }}"}}'
    [(name, text)] = files.items()
    server = await platform({name: text.replace("level: write", f"level: write\n            {undo}")})
    document = (await server.http.get("/openapi.json")).json()
    for amount, status in [(5, 202), (1, 409)]:
        backend.answer({"refunded": amount}, Reply(status=400))
        trace_id = (await server.invoke("order__refund", {"order_id": "7", "amount": amount})).headers["x-trace-id"]
        response = await server.post(f"/v1/traces/{trace_id}/undo")
        assert response.status_code == status
        check_reply(document, document["paths"]["/v1/traces/{trace_id}/undo"]["post"], response)


async def test_bodies_that_work_fit_the_document_and_empty_ones_do_not(server, model_server):
    document, key = (await server.http.get("/openapi.json")).json(), await server.key(approver=True)
    model_server.answer("Hello.")
    for path, body in {
        "/v1/chat/completions": {"model": "sonnet", "messages": HELLO},
        "/v1/messages": {"model": "sonnet", "messages": HELLO, "max_tokens": 5},
        "/v1/responses": {"model": "sonnet", "input": HELLO},
        "/v1/keys": {"user_id": "cy", "role": "reader", "expires_in": "12h", "quotas": {"calls": "5/minute"}},
        "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "ping"},
    }.items():
        operation, response = document["paths"][path]["post"], await server.post(path, body, key)
        assert response.is_success, response.text
        assert fits(document, operation["requestBody"], body) and not fits(document, operation["requestBody"], {}), path
        check_reply(document, operation, response)


async def test_a_callers_document_has_only_its_capabilities_and_no_hidden_argument(server, backend):
    response = await server.get("/v1/openapi.json", await server.key("reader"))
    [(path, methods)] = response.json()["paths"].items()
    assert (path, methods["post"]["operationId"]) == ("/v1/tools/order__get", "order__get")
    assert "store" not in response.text and backend.host not in response.text


async def test_a_callers_document_is_valid_and_its_operations_work_as_described(server):
    document = (await server.get("/v1/openapi.json")).json()
    validate(document)
    for name, arguments, status in [
        ("order__get", {"order_id": "7"}, 200),
        ("order__get", {}, 422),
        ("order__refund", {"order_id": "7", "amount": 500}, 202),
    ]:
        operation = document["paths"][path := f"/v1/tools/{name}"]["post"]
        response = await server.post(document["servers"][0]["url"] + path, arguments)
        assert response.status_code == status
        assert fits(document, operation["requestBody"], arguments) == response.is_success
        check_reply(document, operation, response)
    done = document["paths"]["/v1/tools/order__get"]["post"]["responses"]["200"]
    assert not fits(document, done, {"status": "ok", "call_id": "c", "result": ORDER | {"status": "lost"}})


async def test_a_bare_call_honours_its_key_and_an_unreadable_one_is_audited(server, backend):
    for _ in range(2):
        await server.post("/v1/tools/order__refund", {"order_id": "7", "amount": 5}, headers={"idempotency-key": "k"})
    assert len(backend.requests) == 1
    assert (await server.post("/v1/tools/order__get", [])).status_code == 422
    assert (await server.audit(kind="call"))[-1].status == "refused"
