"""What is deleted stops being served, whatever else its owner has broken."""

import json
import shutil

import pytest

from tests.gitops.parts import BROKEN, service, tenant, tools, two_tenants

ORDER, PAID, OTHER = (f"capabilities/acme/{name}.yaml" for name in ("order", "paid", "other"))
ALL = {"order__get", "order__refund", "paid__get", "shared__get"}


@pytest.fixture
async def server(platform, backend):
    return await platform(two_tenants(backend.url) | {PAID: service(backend.url, aliases=["bill"])}, serving=True)


@pytest.mark.parametrize("broken", [ORDER, OTHER, "tenants/acme.yaml", "capabilities/acme/_roles.yaml"])
async def test_a_deleted_file_is_not_served_while_another_is_broken(server, backend, change, broken):
    assert (await change(server, {PAID: None, broken: BROKEN})).problems
    assert await tools(server) == ALL - {"paid__get"}
    assert [(await server.invoke(name)).status_code for name in ("paid__get", "bill")] == [404, 404]
    assert not backend.requests


async def test_a_removed_capability_stays_away_until_the_config_is_good(server, platform, backend, change):
    await change(server, {ORDER: service(backend.url, "get", "new"), OTHER: BROKEN})
    assert await tools(server) == ALL - {"order__refund"}
    await change(server, {ORDER: BROKEN, PAID: None})
    assert await tools(server) == {"order__get", "shared__get"}

    away = shutil.move(server.folder, server.folder.with_name("away"))
    assert await tools(await platform({"tenants/.keep": ""}, serving=True)) == {"order__get", "shared__get"}

    shutil.copytree(away, server.folder, dirs_exist_ok=True)
    assert not (await change(server, {ORDER: service(backend.url, "get", "refund"), OTHER: None})).problems
    assert await tools(server) == ALL - {"paid__get"}


async def test_the_operators_deleted_file_is_withdrawn_from_every_tenant(server, change):
    await change(server, {"capabilities/shared.yaml": None, "providers/new.yaml": BROKEN})
    assert await tools(server) == ALL - {"shared__get"}
    assert await tools(server, tenant="globex") == {"stock__get"}


async def test_a_capability_goes_even_if_others_still_name_it(server, backend, change):
    steps = {"description": "Use for both.", "level": "read", "steps": [{"call": "order__get"}, {"call": "paid__get"}]}
    assert not (await change(server, {OTHER: json.dumps({"capabilities": {"both": steps}})})).problems
    assert "there is no capability 'paid__get'" in str((await change(server, {PAID: None})).problems)
    assert await tools(server) == ALL - {"paid__get"}


async def test_a_deleted_agent_is_not_served_while_another_file_is_broken(server, backend, change):
    files = {f"agents/acme/{name}.yaml": "{model: m, capabilities: ['*']}" for name in ("kept", "gone")}
    files["providers/m.yaml"] = f"{{protocol: openai, base_url: '{backend.url}', models: {{m: {{}}}}}}"
    await change(server, files | {"tenants/acme.yaml": tenant(models=["m"])})
    await change(server, {"agents/acme/gone.yaml": None, ORDER: BROKEN})
    assert {each["id"] for each in (await server.get("/v1/models")).json()["data"]} == {"m", "agent/kept"}


async def test_a_slip_is_not_taken_for_a_deletion(server, backend, change):
    misspelt = service(backend.url, "get", "refund").replace("capabilities", "tools")
    await change(server, {ORDER: misspelt, PAID: None, "capabilities/acme/paid.yml": BROKEN})
    assert await tools(server) == ALL
    (server.folder / ORDER).unlink()
    (server.folder / ORDER).symlink_to("gone.yaml")
    assert "broken link" in str((await change(server, {})).problems)
    assert await tools(server) == ALL


async def test_a_file_that_was_away_for_a_moment_is_served_again(server, backend, change):
    paid = (server.folder / PAID).read_text()
    await change(server, {OTHER: BROKEN, PAID: None})
    await change(server, {PAID: service(backend.url, approval={"by": "admin"})})
    assert await tools(server) == ALL - {"paid__get"}
    await change(server, {PAID: f"# Saved again.\n{paid}"})
    assert await tools(server) == ALL


async def test_what_has_only_moved_keeps_its_old_name_until_the_new_one_is_served(server, backend, change):
    order, refunds = (server.folder / ORDER).read_text(), "capabilities/acme/refunds.yaml"
    for moved in ("orders.yaml", "order copy.yaml", "billing/order.yaml"):
        assert (await change(server, {ORDER: None, f"capabilities/acme/{moved}": order, OTHER: BROKEN})).problems
        assert await tools(server) == ALL
        await change(server, {ORDER: order, f"capabilities/acme/{moved}": None})

    half = service(backend.url, "refund")
    assert (await change(server, {ORDER: service(backend.url), refunds: half.replace("base_url", "url")})).problems
    assert await tools(server) == ALL
    await change(server, {refunds: None})
    assert await tools(server) == ALL - {"order__refund"}
    await change(server, {refunds: half, OTHER: None})
    assert await tools(server) == ALL - {"order__refund"} | {"refunds__refund"}
