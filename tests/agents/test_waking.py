from agent_reach.store.records import CallRow
from agent_reach.store.runs import RunRow, Runs, due_runs


async def waiting_run(store, name, call_status):
    row, runs = RunRow(name, "support", "trace", "ana"), Runs(store.scope)
    await store.calls.insert(CallRow(name, "trace", "shop__refund", call_status, "ana", "admin", "key"), None)
    await runs.begin(row, {"seq": 1}, None)
    row.waiting_on = name
    await runs.save(row, [])


async def due(store):
    return sorted((tenant, run_id) for tenant, run_id, _ in await due_runs(store.system, []))


async def test_a_waiting_run_is_due_only_once_its_call_has_ended_or_it_is_cancelled(platform, database_url):
    store = (await platform(database_url=database_url)).runtime.store
    acme = store.tenant("acme")
    await waiting_run(store.tenant("globex"), "denied", "pending_approval")
    await waiting_run(acme, "ended first", "ok")
    for name in ("parked", "approved", "denied", "cancelled"):
        await waiting_run(acme, name, "pending_approval")

    await acme.calls.move("approved", "pending_approval", "running")
    await acme.calls.move("denied", "pending_approval", "denied")
    await Runs(acme.scope).ask_to_cancel("cancelled", None)

    assert await due(store) == [("acme", "cancelled"), ("acme", "denied"), ("acme", "ended first")]
