"""The examples on the pages about governance, records, identity and quotas, run as they are written."""

import asyncio
import csv
import json
import re

import pytest

from tests.support.backend import HANG_UP
from tests.support.docs import blocks, config_files
from tests.support.platform import TENANT
from tests.support.programs import bash, need
from tests.support.shared import REPO

ORDER = """
http: {base_url: "${ACME_URL}"}
capabilities:
  get: {description: Read an order., level: read, request: {path: /order}}
  place: {description: Place an order., level: write, input: {sku: string}, request: {method: POST, path: /place}}
  cancel_refund:
    description: Cancel a refund.
    level: write
    input: {refund_id: string}
    request: {method: DELETE, path: "/refunds/{{ refund_id }}"}
  refund:
    description: Refund an order.
    level: write
    input: {order_id: string, amount: number}
    approval: {when: amount > 100, by: [admin]}
    request: {method: POST, path: /refunds}
"""
MAIL = """
http: {base_url: "${ACME_URL}"}
capabilities:
  send:
    description: Send a mail.
    level: write
    input: {about: string}
    request: {method: POST, path: "/mail/{{ about }}"}
"""
REFUND = {"order_id": "7", "amount": 30}


@pytest.fixture
def shop(platform, backend, tmp_path):
    """A server on the data folder that `reach` finds by default. `await app.sh(text)` runs commands beside it."""
    backend.answer({"id": "r1"})
    (undo,), (steps,) = blocks("governance.md", "yaml", "Undo"), blocks("governance.md", "yaml", "Steps")
    order = f"{ORDER}    {undo}{steps.removeprefix('capabilities:')}"

    async def start(tenant=TENANT, **variables):
        files = {
            "tenants/acme.yaml": tenant,
            "capabilities/acme/order.yaml": order,
            "capabilities/acme/mail.yaml": MAIL,
        }
        variables["ACME_URL"] = backend.url
        app = await platform(files, env=variables, data_dir=tmp_path / "config/.reach", secret_key=None)
        app.admin = await app.key(user="boss", approver=True)
        usual = variables | {"REACH_URL": app.url, "ADMIN_KEY": app.admin}

        async def sh(script, **env):
            need("curl")
            return await asyncio.to_thread(bash, script, app.folder, usual | env)

        app.sh = sh
        return app

    return start


def tenant_file(page, heading=None):
    return config_files(page, heading)["tenants/acme.yaml"]


def script(page, heading):
    return "".join(blocks(page, "sh", heading))


def assert_like(example, actual):
    """The same JSON, but for ids, times and ports."""

    def plain(data):
        return re.sub(r"(?<=call_)[0-9a-f]+…?(?=\")|[0-9]+(?=/console| s\.)|20[0-9T:-]+Z", "", data)

    spelt = (json.dumps(each, sort_keys=True, ensure_ascii=False) for each in (json.loads(example), actual))
    shown, given = map(plain, spelt)
    assert given == shown


async def test_the_policy_example_denies_and_parks(shop):
    app = await shop(TENANT + tenant_file("governance.md", "Policy"))
    assert "when amount > 5000" in await app.sh("! " + script("governance.md", "Policy"))
    assert (await app.invoke("order__get", key=await app.key("auditor"))).json()["approvers"] == [["admin"]]


async def test_a_parked_call_is_announced_and_the_snippet_tells_a_forgery(shop, backend):
    written = tenant_file("governance.md", "The webhook").replace("https://chat.internal", backend.url)
    app = await shop(written.replace("chat.internal", "127.0.0.1") + "env: [ACME_*]\n")
    parked = await app.invoke("order__refund", REFUND | {"amount": 500})
    assert_like(*blocks("governance.md", "json", "Approvals"), parked.json())
    await app.runtime.tasks.drain(30)

    (posted,), (snippet,) = backend.requests, blocks("governance.md", "python")
    secret = (await app.get("/v1/approvals/webhook", app.admin)).json()["secret"]
    for body, genuine in ((posted.body, True), (posted.body + b" ", False)):
        names = {"secret": secret, "headers": posted.headers, "body": body}
        exec(snippet, names)
        assert names["genuine"] is genuine


async def test_an_unknown_outcome_is_resolved_and_a_capability_is_switched(shop, backend):
    app = await shop()
    backend.answer(HANG_UP)
    call_id = (await app.invoke("order__refund", REFUND)).json()["call_id"]
    assert '"outcome_unknown"' in await app.sh(script("governance.md", "Unknown outcomes"), CALL_ID=call_id)
    assert (await app.get(f"/v1/calls/{call_id}")).json()["status"] == "failed"

    backend.answer({})
    for line, status in zip(script("governance.md", "The off switch").splitlines(), (403, 200), strict=True):
        await app.sh(line)
        assert (await app.invoke("order__refund", REFUND)).status_code == status


async def test_the_steps_run_and_a_trace_is_undone(shop, backend):
    app = await shop()
    assert await app.result("order__exchange", REFUND | {"sku": "L"}) == {"order": "r1"}
    assert [each.path for each in backend.requests] == ["/refunds", "/place", "/mail/r1"]

    trace = {"x-trace-id": "c" * 32}
    await app.result("order__refund", REFUND, headers=trace)
    await app.result("mail__send", {"about": "7"}, headers=trace)
    backend.answer(b"")
    assert_like(*blocks("governance.md", "json", "Undo"), (await app.post(f"/v1/traces/{'c' * 32}/undo")).json())
    assert backend.requests[-1].path == "/refunds/r1"


async def test_records_are_listed_verified_shown_and_replayed(shop):
    app = await shop()
    trace_id = (await app.invoke("order__refund", REFUND)).headers["x-trace-id"]
    await app.invoke("order__place", {"sku": "L"}, await app.key("reader"))

    listed = await app.sh(script("records.md", "The audit"))
    assert "order__place" in listed and '"name":"order__refund"' in listed
    with (app.folder / "acme.csv").open() as rows:
        assert "order__refund" in [row["name"] for row in csv.DictReader(rows)]
    assert (await app.sh(script("records.md", "Verify"))).strip() == (
        app.folder / "acme.checkpoint"
    ).read_text().strip()
    assert "order__refund" in await app.sh(script("records.md", "Traces"), TRACE_ID=trace_id)
    copy = "mkdir next; cp -r tenants capabilities next\n"
    assert '"same"' in await app.sh(copy + script("records.md", "Replay"), TRACE_ID=trace_id)


async def test_records_are_moved_to_postgres_backed_up_and_restored(shop, postgres_server, postgres_url):
    app = await shop()
    await app.result("order__refund", REFUND)
    move = script("records.md", "Move from SQLite to Postgres")
    checkpoint = (await app.sh(move.replace("postgresql://reach@db.internal/reach", postgres_url))).split()[-1]
    assert checkpoint.startswith(f"{len(await app.audit())}:")

    page = (REPO / "docs/records.md").read_text()
    sqlite, dump, restore = re.findall(r"`((?:sqlite3|pg_dump|pg_restore) [^`]+)`", page)
    verify = f"reach audit verify --tenant acme --checkpoint {checkpoint}"
    need("sqlite3")
    put_back = "mkdir new; mv reach.backup new/reach.db; cp .reach/secret.key new"
    await app.sh(f"{sqlite}; {put_back}; {verify}", REACH_DATA_DIR="new")
    env = {"SUPERUSER_URL": postgres_url, "REACH_DATABASE_URL": postgres_server.create_database()}
    env["REACH_SECRET_KEY"] = (app.folder / ".reach/secret.key").read_text()
    await app.sh(f"PATH={postgres_server.programs}:$PATH; {dump}; {restore}; {verify}", **env)


async def test_keys_are_made_listed_and_revoked(shop):
    app = await shop()
    commands, over_http = blocks("identity.md", "sh", "Keys")
    made = json.loads(await app.sh(over_http))
    key, *listed = (await app.sh(commands.replace("KEY_ID", made["key_id"]))).splitlines()
    assert any("support bot" in line for line in listed)
    assert [(await app.invoke("order__get", key=each)).status_code for each in (key, made["key"])] == [200, 401]


async def test_the_oidc_example_gives_groups_their_roles(shop, sso):
    written = tenant_file("identity.md").replace("https://sso.example.com/realms/acme", sso.url)
    app = await shop(TENANT + written, SSO_ACME_SECRET=sso.client_secret)
    for groups, status in ((["staff", "support"], 200), (["staff"], 403)):
        assert (await app.invoke("order__refund", REFUND, sso.token(groups=groups))).status_code == status

    sso.client_id, sso.person = "reach-console", {"sub": "ana", "groups": ["platform-team"]}
    leaving = await app.http.post("/console/sso", data={"tenant": "acme"})
    address = re.search(rf'href="({sso.url}[^"]+)"', leaving.text)[1].replace("&amp;", "&")
    await app.http.get(address, follow_redirects=True)
    assert (await app.http.get("/console/keys")).status_code == 200


async def test_the_quota_examples_load_and_refuse(shop):
    app = await shop(TENANT + tenant_file("quotas.md"))
    standings = await app.runtime.quotas.standing(app.runtime.snapshot("acme").quotas, app.runtime.store.tenant("acme"))
    assert {str(each.rate) for each in standings} == {"50/second", "100000/day", "2000000/day", "50/month", "5/month"}

    app = await shop(TENANT + "quotas: {calls: 1/minute}")
    await app.result("order__get")
    (example,) = blocks("quotas.md", "json")
    assert_like(example.replace("600/", "1/"), (await app.invoke("order__get")).json())
