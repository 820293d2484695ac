"""One odd value at a time, in each address, query and form of the console. The rest of the request is good."""

import json
import re
from urllib.parse import quote, urlencode

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from agent_reach.console.app import ROUTES
from agent_reach.store.audit import FILTERS
from tests.clients.shop import shop

REFUND = {"order_id": "7", "amount": 500}
ASKED = json.dumps({"model": "agent/support", "messages": [{"role": "user", "content": "Hello"}]})
AUDIT = dict.fromkeys((*FILTERS, "since", "until"), "")
FIELDS = {
    "GET ": {"period": "24h", "name": "", "user_id": ""},
    "GET /static/{name}": {"v": ""},
    "GET /sign-in": {"next": ""},
    "POST /sign-in": {"key": "wrong", "next": "", "tenant": ""},
    "GET /link": {"ticket": ""},
    "POST /sso": {"tenant": "acme", "next": ""},
    "GET /sso/callback": {"code": "", "state": ""},
    "GET /approvals": {"before": ""},
    "GET /calls": {"status": "ok", "before": ""},
    "POST /calls/{call_id}/approve": {"comment": ""},
    "POST /calls/{call_id}/deny": {"comment": ""},
    "POST /calls/{call_id}/undo": {"from": ""},
    "POST /calls/{call_id}/resolve": {"happened": "yes", "comment": ""},
    "GET /capabilities": {"q": "", "start": ""},
    "POST /capabilities/{name}": {
        "mode": "call",
        "once": "",
        "context": "",
        "argument.order_id": "7",
        "argument.amount": "500",
    },
    "POST /capabilities/{name}/switch": {"reason": "", "switch": "on"},
    "POST /playground": {"request": ASKED, "context": "", "run_id": ""},
    "GET /playground/runs/{run_id}": {"after": ""},
    "GET /traces": {"id": "", "before": ""},
    "GET /traces/{trace_id}": {"after": ""},
    "GET /audit": AUDIT | {"before": ""},
    "GET /audit/export": AUDIT | {"format": "csv"},
    "GET /keys": {"q": "", "start": ""},
    "POST /keys": {"user_id": "cy", "role": "reader", "label": "", "holder": "", "expires_in": "", "csrf": None},
}
JSON = st.recursive(st.none() | st.floats() | st.text(), lambda inner: st.dictionaries(st.text(), inner), max_leaves=4)
ODD = st.binary(min_size=3) | (st.text(min_size=3) | JSON.map(json.dumps)).map(str.encode)


@pytest.fixture
async def send_everywhere(platform, backend, model_server, person, database_url):
    server = await platform(shop(backend, model_server), database_url=database_url)
    model_server.answer("Hello.")
    boss = await person(server, "admin")
    run = (await server.post("/v1/runs", {"agent": "support", "input": "Hello", "wait": True})).json()
    ids = {"name": "order__refund", "run_id": run["run_id"], "trace_id": run["trace_id"]}

    async def send(method, path, spoiled, odd):
        if "call_id" in path:
            ids["call_id"] = (await server.invoke("order__refund", REFUND)).json()["call_id"]
        url = "/console" + re.sub(r"{(\w+)}", lambda it: quote(odd if it[0] == spoiled else ids[it[1]], ""), path)
        fields = FIELDS.get(f"{method} {path}", {}) | {"csrf": boss.csrf, spoiled: odd}
        if method == "GET":
            return await boss.http.get(f"{url}?{urlencode(fields)}")
        return await boss.http.post(url, content=urlencode(fields))

    async def sweep(odd):
        for route in ROUTES:
            (method,), path = route.methods - {"HEAD"}, route.path_format.removeprefix("/console")
            for spoiled in (*re.findall(r"{\w+}", path), *FIELDS.get(f"{method} {path}", ())):
                response = await send(method, path, spoiled, odd)
                assert response.status_code < 500, f"{method} {path}, in {spoiled}"
        assert "boss" in (await boss.get("/keys")).text, "the session must last, or only the sign-in page is tried"

    return sweep


@settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
@given(odd=ODD)
@example(odd=b"a\0\r\n\xed\xa0\x80")
@example(odd=b"9" * 19)
async def test_no_odd_value_is_a_failure_of_ours(send_everywhere, caplog, odd):
    await send_everywhere(odd)
    assert not [record for record in caplog.records if record.exc_info]
