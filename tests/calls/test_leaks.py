"""What is computed from a `redact` value, and a secret typed into a file, stay out of the records too."""

import base64
import json
import time

import pytest

from tests.calls.test_privacy import IBAN, TRACE, records

SERVICE = """
http: {base_url: "${ACME_URL}"}
capabilities:
  put:
    description: Keep a value.
    level: write
    input: {value: {redact: true}, note: {type: string, default: "No. 1742, a plain note"}}
    request: {method: POST, %s}
    %s
  plain:
    description: Keep the end of a value that is not marked.
    level: write
    input: {what: string}
    request: {method: POST, path: /plain, json: {end: "{{ what[-9:] }}"}}
"""


def service(request="path: /put", more=""):
    return SERVICE % (request, more)


def echo(request):
    return {"echo": request.body.decode("latin-1"), "target": request.target, "id": "r1", "keep": 12}


@pytest.mark.parametrize(
    ("request_", "value", "sent"),
    [
        ('json: {a: "{{ value[4:] }}"}', IBAN, IBAN[4:]),
        ('path: "/banks/{{ value[4:12] }}/x"', IBAN, IBAN[4:12]),
        ("query: {a: \"{{ value | replace('0', 'o') }}\"}", IBAN, IBAN.replace("0", "o")),
        ("form: {a: \"{{ value | split('@') | first }}\"}", "ana.lima@example.com", "ana.lima"),
        ("json: {a: \"{{ (value | split('@'))[1] }}\"}", "ana@lima.example", "lima.example"),
        ("json: \"{{ {'a': ['x' ~ value[6:] if value is defined]} }}\"", IBAN, IBAN[6:]),
        ('json: {a: "{{ value.card[-6:] }}"}', {"card": "4111111111987654"}, "987654"),
        ('json: {a: "{{ value * 100 }}"}', 8123.45, "812345"),
        ('json: {a: "{{ value[8:] }}{{ value[5:7] }}{{ value[2:4] }}"}', "1986-05-24", "240586"),
        ("json: {a: \"{{ 'high-earner' if value > 9000 else 'other' }}\"}", 9500, "high-earner"),
        ('query: {a: "{{ value[0] }}"}', "Émile", "%C3%89"),
        ('base64: "{{ value }}"', base64.b64encode(b"a private letter").decode(), "a private letter"),
    ],
)
async def test_what_a_template_computes_from_a_redact_value_is_masked(bank, backend, request_, value, sent):
    backend.answer(echo)
    app = await bank(service=service(request_))
    assert sent in json.dumps(await app.result("bank__put", {"value": value}))
    kept = await records(app)
    assert sent not in kept
    assert "No. 1742, a plain note" in kept


async def test_one_character_of_a_redact_value_blanks_nothing_else(bank, backend):
    backend.answer(echo)
    body = """json: {a: "{{ value[0] }}", b: "{{ note | upper }}", c: "{{ 'given' if value is defined }}"}"""
    app = await bank(service=service(body))
    await app.result("bank__put", {"value": "1986"}, headers=TRACE)
    *_, step = await app.runtime.store.tenant("acme").audit.trace(TRACE["x-trace-id"])
    request = step.snapshot["attempts"][0]["request"]
    assert json.loads(request["body"]) == {"a": "***", "b": "NO. 1742, A PLAIN NOTE", "c": "given"}
    assert (request["url"], step.snapshot["payload"]["result"]["keep"]) == (backend.url, 12)


async def test_a_computed_value_blanks_no_argument_that_it_happens_to_match(bank, backend):
    app = await bank(service=service("""json: {a: "{{ value[-4:] }}", b: "{{ value | length }}"}"""))
    await app.result("bank__put", {"value": IBAN, "note": "3000 for 22"}, headers=TRACE)
    *_, step = await app.runtime.store.tenant("acme").audit.trace(TRACE["x-trace-id"])
    assert step.entry.detail["arguments"] == {"value": "***", "note": "3000 for 22"}
    assert step.snapshot["attempts"][0]["request"]["body"] == '{"a":"***","b":***}'


@pytest.mark.parametrize("handed", ["value", "value[4:]", "value[REPLY.keep:]"])
async def test_a_redact_value_is_followed_through_a_step_and_an_undo(bank, backend, handed):
    backend.answer(echo)
    use = '{call: bank__plain, arguments: {what: "{{ HANDED }}"}}'.replace("HANDED", handed)
    both = f"""
  both:
    description: Do both.
    level: write
    input: {{value: {{redact: true}}}}
    steps: [{{id: one, call: bank__plain, arguments: {{what: x}}}}, {use.replace("REPLY", "steps.one")}]
"""
    app = await bank(service=service(more=f"undo: {use.replace('REPLY', 'result')}") + both)
    await app.result("bank__both", {"value": IBAN})
    done = (await app.invoke("bank__put", {"value": IBAN})).json()["call_id"]
    assert (await app.post(f"/v1/calls/{done}/undo")).status_code == 200
    assert backend.requests[1].json == backend.requests[3].json == {"end": IBAN[-9:]}
    assert IBAN[-9:] not in await records(app)


async def test_the_rest_of_a_reply_that_echoes_a_redact_value_stays_legible(bank, backend):
    backend.answer({"rows": [{"id": "row-17", "iban": IBAN}]})
    both = """
  both:
    description: Keep a value, and list the rows.
    level: write
    input: {value: {redact: true}}
    steps: [{id: one, call: bank__put, arguments: {value: "{{ value }}"}}]
    result:
      - "{{ steps.one }}"
      - "{{ steps.one.rows | pluck('id') | join }}"
      - "{{ steps.one.rows[0].iban[-9:] }}"
      - "{{ steps.one.rows | length }}"
"""
    app = await bank(service=service() + both)
    await app.result("bank__both", {"value": IBAN}, headers=TRACE)
    *_, step = await app.runtime.store.tenant("acme").audit.trace(TRACE["x-trace-id"])
    assert step.snapshot["payload"]["result"] == [{"rows": [{"id": "row-17", "iban": "***"}]}, "row-17", "***", 1]


@pytest.mark.parametrize("days", [0.5, 30])
async def test_a_trace_remembers_its_redact_values_as_long_as_its_snapshots(bank, monkeypatch, days):
    monkeypatch.setenv("REACH_SNAPSHOT_DAYS", str(days))
    app, now = await bank(), time.time()
    await app.result("bank__pay", {"amount": 5, "iban": IBAN}, headers=TRACE)
    for later, remembered in ((days - 0.1, True), (days + 0.1, False)):
        monkeypatch.setattr(time, "time", lambda later=later: now + later * 86400)
        assert bool(await app.runtime.store.tenant("acme").state.get("redacted", TRACE["x-trace-id"])) is remembered


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("path: /put", "query: {api_key: Zx81secret}"),
        ("path: /put", "query: {callback: 'https://hooks.example/in?a=b&token=Zx81secret'}"),
        ("path: /put", "json: {source: 'ftp://ana:Zx81secret@files.example/a'}"),
        ("path: /put", "json: {login: [{clientSecret: Zx81secret}]}"),
        ("path: /put", "query: {key: AIzaZx81secret-4Tq}"),
        ("path: /put", "json: {sendgridApiKey: secretword}"),
        ("path: /put", "json: {app_key: Zx81secret}"),
        ("path: /put", "form: {password: secretword}"),
        ("path: /put", "xml: {Login: {'@token': Zx81secret}}"),
        ("path: /put", "cookies: {session: Zx81secret}"),
        ("path: /put", "text: 'user=ana&pwd=Zx81secret'"),
        ("path: /put", """text: '{"auth_token": "Zx81secret"}'"""),
        (
            "}}\n    request: {method: POST, path: /put",
            "}, token: {value: Zx81secret}}\n    request: {method: POST, json: ['{{ token }}']",
        ),
    ],
)
async def test_a_secret_typed_into_a_file_is_masked_for_approvers_and_in_records(bank, backend, old, new):
    backend.answer(echo)
    app = await bank(service=service(more="approval: {}").replace(old, new))
    boss, call_id = await app.key(approver=True), (await app.invoke("bank__put", {"value": 7})).json()["call_id"]
    shown = await app.get(f"/v1/calls/{call_id}", boss)
    done = await app.post(f"/v1/calls/{call_id}/approve", key=boss)
    secret = "Zx81secret" if "Zx81secret" in new else "secretword"
    assert secret in repr(backend.requests[0])
    assert secret not in shown.text + done.text + await records(app)


async def test_ordinary_values_under_a_name_like_key_stay_in_results_and_the_audit(bank, backend):
    body = {"key": "status", "group_key": "customer_id", "signature": "Best regards", "project": {"key": "BILLING"}}
    body |= {"token_limit": 100000, "max_token": 128000, "date_key": "20240101", "product_key": "SKU-104233"}
    body |= {"signature_method": "HMAC-SHA256", "auth_method": "oauth2", "reset_password": "required"}
    body |= {"file": {"key": "reports/2024/q1.pdf"}, "mail": {"signature": "Thanks, the Acme team"}}
    body |= {"token_address": "0xdAC17F958D2ee523a2206206994597C13D831ec7", "sql": "where key = 'order_2024_x1'"}
    text = service(f"cookies: {{store: berlin01}}, json: {json.dumps(body)}")
    app = await bank(service=text.replace("note: {", "password: string, note: {"))
    backend.answer(reply := body | {"store": "berlin01", "total": 1000000})
    assert await app.result("bank__put", {"value": "private", "password": "p", "note": json.dumps(reply)}) == reply
    assert (await app.audit(kind="call"))[-1].detail["arguments"]["note"] == json.dumps(reply)


async def test_a_parked_call_is_bound_to_a_value_that_only_looks_like_a_secret(bank):
    text = service("query: {key: 4f9a1c07e2b8d356}", "approval: {}")
    app = await bank(service=text)
    call_id = (await app.invoke("bank__put", {"value": 7})).json()["call_id"]
    app = await bank(service=text.replace("4f9a", "77c1"))
    refused = await app.post(f"/v1/calls/{call_id}/approve", key=await app.key(approver=True))
    assert refused.json()["error"]["type"] == "approval_void"
