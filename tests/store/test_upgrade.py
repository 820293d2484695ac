"""What an earlier version stored opens whole, and goes on."""

import shutil

from agent_reach import bundled
from agent_reach.store import schema
from agent_reach.store.database import Store
from agent_reach.store.records import Entry
from tests.agents.test_waking import due, waiting_run

SHOP = """
http: {base_url: "http://127.0.0.1", auth: {bearer: tok-123456}, headers: {X-Api-Key: hdr-123456}}
capabilities:
  pay:
    description: Pay.
    level: write
    request: {method: POST, query: {api_key: Zx81secret}, json: {rate: 1.10}}
"""


async def test_a_database_of_an_earlier_schema_is_migrated_with_its_waiting_runs(settings, tmp_path, monkeypatch):
    folder = shutil.copytree(bundled.ROOT / "migrations", tmp_path / "migrations")
    later = sorted(path for path in (folder / "versions").glob("*.py") if path.name > "0005")
    for path in later:
        path.unlink()
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "_FOLDER", folder)
        async with await Store.open(settings) as store:
            acme = store.tenant("acme")
            for name in ("parked", "denied"):
                await waiting_run(acme, name, "pending_approval")
            await acme.calls.move("denied", "pending_approval", "denied", Entry("call", "n", "denied"))
            checkpoint = (await acme.verify()).reached
            assert await due(store) == []

    async with await Store.open(settings) as store:
        acme = store.tenant("acme")
        assert (store.migrated, await due(store)) == ([path.stem for path in later], [("acme", "denied")])
        assert await acme.calls.move("parked", "pending_approval", "ok", Entry("call", "n", "ok"))
        assert await due(store) == [("acme", "denied"), ("acme", "parked")]
        verdict = await acme.verify(checkpoint)
        assert (verdict.problem, verdict.reached.seq) == (None, 2)


async def test_a_capability_keeps_the_fingerprint_that_its_parked_calls_were_stored_with(platform):
    app = await platform({"capabilities/acme/shop.yaml": SHOP})
    capability = app.runtime.catalog.tenants["acme"].capabilities["shop__pay"]
    assert capability.fingerprint == "5650f34dc6662baf6a669b5915c774a3"
