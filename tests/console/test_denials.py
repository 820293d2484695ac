"""Refusals of rights reach the security log, and the overview names what is down."""

from agent_reach.errors import StoreUnavailable


def denials(caplog):
    lines = [each for each in caplog.records if each.name == "agent_reach.security"]
    assert all(each.trace_id for each in lines)
    return [(each.getMessage().partition(":")[0], getattr(each, "user_id", None)) for each in lines]


async def test_refused_key_management_is_in_the_security_log(bank, person, caplog):
    server = await bank()
    assert (await server.post("/v1/keys", {"user_id": "eve", "role": "admin"})).status_code == 403
    assert (await server.request("DELETE", "/v1/keys/key_1")).status_code == 403
    assert (await server.get("/v1/audit", await server.key("reader"))).status_code == 403
    assert (await (await person(server, "writer", "bo")).post("/keys", user_id="eve")).status_code == 403
    assert denials(caplog) == [
        ("denied keys.create", "ana"),
        ("denied keys.revoke", "ana"),
        ("denied audit", "ana"),
        ("denied console.create_key", "bo"),
    ]


async def test_a_refused_sign_in_is_in_the_security_log_without_its_credential(bank, person, caplog):
    server = await bank()
    one, key = await person(server), await server.key()
    await one.post("/sign-in", key=key)
    await one.post("/sign-in", key=key[:-1])
    await one.get("/link", ticket="used.acme")
    await one.get("/sso/callback", code="c")
    await one.post("/sign-in", key=await server.key(approver=True))
    assert denials(caplog) == [("denied console.sign_in", user) for user in ("ana", None, None, None)]
    assert key[:-1] not in caplog.text


async def test_the_overview_blames_the_database_for_counts_that_are_kept_there(bank, person, monkeypatch):
    async def down(*_):
        raise StoreUnavailable("down")

    server = await bank("quotas: {calls: 5/minute}")
    monkeypatch.setattr(server.runtime.quotas, "standing", down)
    assert "Ask the operator to check the database." in await (await person(server, "admin")).reads()
