"""Every route, with another tenant's keys and this tenant's real ids. To cover a new route, add a line to WALK."""

import itertools
import json
import re

import pytest
from sqlalchemy import select

from agent_reach.api.routing import api_routes
from agent_reach.store.tables import metadata
from tests.support.backend import HANG_UP

MARK = "hush"
"""In all that is acme's, and in nothing of globex's."""

SAID = [{"role": "user", "content": "Hello"}]
CALL = {"name": "{name}", "arguments": {"note": "x"}}
MODELS = ("{model}", "agent/{agent}")
MCP = [
    {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    for method, params in [
        ("tools/list", {}),
        ("tools/call", CALL),
        ("tools/call", {"name": "get_call_outcome", "arguments": {"call_id": "{call_id}"}}),
    ]
]

# Each route, with the bodies or `?queries` to send it. `{x}`, here or in a path, stands for each of acme's ids[x].
WALK = {
    "GET /healthz": [],
    "GET /readyz": [],
    "GET /metrics": [],
    "GET /openapi.json": [],
    "GET /v1/openapi.json": [],
    "GET /v1/capabilities": ["?format=openai", "?format=mcp"],
    "POST /v1/capabilities/{name}/invoke": [{"arguments": {"note": "x"}, "context": {"tenant": "{tenant}"}}],
    "POST /v1/capabilities/{name}/off": [],
    "POST /v1/capabilities/{name}/on": [],
    "POST /v1/tools/{name}": [{"note": "x"}],
    "GET /v1/calls": ["", "?status=pending_approval", "?status=outcome_unknown"],
    "GET /v1/calls/{call_id}": [],
    "POST /v1/calls/{call_id}/approve": [],
    "POST /v1/calls/{call_id}/deny": [],
    "POST /v1/calls/{call_id}/resolve": [{"happened": False}],
    "POST /v1/calls/{call_id}/undo": [],
    "GET /v1/approvals/webhook": [],
    "GET /v1/audit": [
        "?status=ok",
        "?status=ok&call_id={call_id}",
        "?status=ok&trace_id={trace_id}",
        "?key_id={key_id}",
    ],
    "GET /v1/traces/{trace_id}": [],
    "POST /v1/traces/{trace_id}/undo": [],
    "GET /v1/keys": [],
    "POST /v1/keys": [{"user_id": "eve", "role": "{role}"}, {"user_id": "eve", "role": "admin", "tenant": "{tenant}"}],
    "DELETE /v1/keys/{key_id}": [],
    "GET /v1/config": [],
    "POST /v1/config/webhook": [],
    "GET /v1/models": [],
    "GET /v1/models/{name}": [],
    "POST /v1/chat/completions": [{"model": model, "messages": SAID} for model in MODELS],
    "POST /v1/messages": [{"model": model, "messages": SAID, "max_tokens": 9} for model in MODELS],
    "POST /v1/messages/count_tokens": [{"model": model, "messages": SAID} for model in MODELS],
    "POST /v1/responses": [{"model": model, "input": "Hello"} for model in MODELS],
    "POST /v1/runs": [{"agent": "{agent}", "input": "Hello"}],
    "GET /v1/runs": [],
    "GET /v1/runs/{run_id}": [],
    "DELETE /v1/runs/{run_id}": [],
    "GET /v1/runs/{run_id}/events": [],
    "POST /v1/runs/{run_id}/continue": [{"input": "Hello"}],
    "POST /v1/runs/{run_id}/cancel": [],
    "POST /mcp": MCP,
    "POST /mcp/{tenant}": MCP,
    "GET /.well-known/oauth-protected-resource": [],
    "GET /.well-known/oauth-protected-resource/mcp": [],
    "GET /.well-known/oauth-protected-resource/mcp/{tenant}": [],
}

SERVICE = """
http: {base_url: "URL"}
capabilities:
  get: {description: Read NAME., level: read, request: {path: /get}}
  put:
    description: Write NAME.
    level: write
    input: {note: string}
    approval: {when: "note == 'NAME park'"}
    request: {method: POST, path: /put, json: {note: "{{ note }}"}}
    undo: {call: NAME__put, arguments: {note: undone}}
"""
ANSWER = {"choices": [{"message": {"role": "assistant", "content": MARK}, "finish_reason": "stop"}]}


def test_every_route_is_walked():
    routes = {f"{method} {route.path_format}" for route in api_routes() for method in route.methods - {"HEAD"}}
    assert routes == WALK.keys()


@pytest.fixture
async def app(platform, backend, database_url):
    backend.answer(lambda request: HANG_UP if b"lose" in request.body else ANSWER)
    return await platform(
        {
            "tenants/acme.yaml": f"hosts: [127.0.0.1]\nroles: {{{MARK}_role: []}}",
            "tenants/globex.yaml": "hosts: [127.0.0.1]",
            f"capabilities/acme/{MARK}.yaml": SERVICE.replace("URL", backend.url).replace("NAME", MARK),
            "capabilities/globex/own.yaml": SERVICE.replace("URL", backend.url).replace("NAME", "own"),
            "providers/acme/p.yaml": f"{{protocol: openai, base_url: '{backend.url}', models: {{{MARK}_model: {{}}}}}}",
            f"agents/acme/{MARK}_agent.yaml": f"{{model: {MARK}_model, instructions: {MARK}}}",
        },
        database_url=database_url,
        metrics_token="the-operators-token",
    )


async def use_acme(app):
    """Leave one of everything, and give its id."""
    admin = await app.key(approver=True, label=MARK)
    replies = [await app.invoke(f"{MARK}__get")]
    for n, note in enumerate((MARK, f"{MARK} park", f"{MARK} lose")):
        replies += [await app.invoke(f"{MARK}__put", {"note": note}, headers={"idempotency-key": f"k{n}"})]
    run = await app.post("/v1/runs", {"agent": f"{MARK}_agent", "input": MARK, "wait": True})
    assert [each.status_code for each in (*replies, run)] == [200, 200, 202, 502, 200]
    ids = {
        "call_id": [each.json()["call_id"] for each in replies],
        "trace_id": [each.headers["x-trace-id"] for each in (replies[1], run)],
        "run_id": [run.json()["run_id"]],
        "key_id": [(await app.get("/v1/keys", admin)).json()["data"][0]["key_id"]],
        "name": [f"{MARK}__put", f"{MARK}_model"],
        "model": [f"{MARK}_model"],
        "agent": [f"{MARK}_agent"],
        "role": [f"{MARK}_role"],
        "tenant": ["acme"],
    }
    for kind, place in (("call_id", "calls"), ("trace_id", "traces"), ("run_id", "runs")):
        assert all([(await app.get(f"/v1/{place}/{each}", admin)).is_success for each in ids[kind]])
    return ids, (await app.get("/v1/approvals/webhook", admin)).json()["secret"]


async def rows_of_acme(app):
    scope = app.runtime.store.tenant("acme").scope
    tables = [table for table in metadata.tables.values() if "tenant_id" in table.c]
    return await scope.read(lambda db: {t.name: set(db.execute(select(t).where(scope.owns(t)))) for t in tables})


def requests(ids):
    """Each request as text, with every choice of the ids that it names."""
    for route, extras in WALK.items():
        for extra in extras or [""]:
            text = route + (extra if isinstance(extra, str) else f" {json.dumps(extra)}")
            kinds = list(dict.fromkeys(re.findall(r"\{(\w+)\}", text)))
            for choice in itertools.product(*(ids[kind] for kind in kinds)):
                yield re.sub(r"\{(\w+)\}", lambda found: choice[kinds.index(found[1])], text), choice  # noqa: B023


async def ask(app, key, text, sent):
    """The status and the body, less the ids that were sent."""
    method, path, *body = text.split(" ", 2)
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    reply = await app.request(method, path, key, headers, content="".join(body))
    said = reply.text
    for each in sent:
        said = said.replace(each, "ID")
    return reply.status_code, said


async def test_another_tenant_learns_nothing_and_changes_nothing(app, backend):
    ids, secret = await use_acme(app)
    private = [MARK, "acme", secret, *itertools.chain(*ids.values())]
    # The same user's name, so that only the tenant tells them apart.
    keys = [await app.key(tenant="globex", **sort) for sort in ({"approver": True}, {"service": True})]
    before, sent = await rows_of_acme(app), len(backend.requests)

    for key in keys:
        for text, real in requests(ids):
            status, said = await ask(app, key, text, real)
            assert status < 500, (text, said)
            assert not [each for each in private if each in said], (text, said)
            if real:
                # What is answered of acme's id is what is answered of one that nobody has.
                unused = [each[:-3] + "000" if len(each) > 30 else each.replace(MARK, "hash") + "x" for each in real]
                for old, new in zip(real, unused, strict=True):
                    text = text.replace(old, new)
                other, said_of_other = await ask(app, key, text, unused)
                assert (status, fresh_ids_out(said)) == (other, fresh_ids_out(said_of_other)), text

    assert (await rows_of_acme(app), len(backend.requests)) == (before, sent)


async def test_another_tenants_trace_id_and_idempotency_key_are_only_names(app):
    ids, _ = await use_acme(app)
    before, trace_id = await rows_of_acme(app), ids["trace_id"][0]
    key, borrowed = await app.key(tenant="globex", approver=True), {"x-trace-id": trace_id, "idempotency-key": "k0"}
    assert (
        "replayed" not in (await app.invoke("own__put", {"note": "x"}, key, headers=borrowed)).raise_for_status().text
    )
    assert {step["name"] for step in (await app.get(f"/v1/traces/{trace_id}", key)).json()["steps"]} == {"own__put"}
    assert len((await app.post(f"/v1/traces/{trace_id}/undo", key=key)).json()["undone"]) == 1
    assert await rows_of_acme(app) == before


def fresh_ids_out(said):
    return re.sub("[0-9a-f]{32}", "", said)
