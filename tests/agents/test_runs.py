import asyncio
import time

import httpx
import pytest
from sqlalchemy import func, select

from agent_reach.store.runs import run_keys, run_steps, runs
from agent_reach.store.transfer import copy_to_postgres
from tests.agents.watching import events, until
from tests.support.models import Turn, failure

SMALL = ("shop__refund", {"order_id": "7", "amount": 30})
IBAN = "DE02120300000000202051"
LARGE = ("shop__refund", {"order_id": "7", "amount": 500, "iban": IBAN})
KEY = {"idempotency-key": "k1"}


async def rows(agent, table):
    scope = agent.platform.runtime.store.tenant("acme").scope
    return await scope.read(lambda connection: connection.scalar(select(func.count()).select_from(table)))


async def make_due(agent):
    update = runs.update().values(due=time.time() - 1)
    await agent.platform.runtime.store.tenant("acme").scope.write(lambda connection: connection.execute(update).close())


async def test_a_parked_run_says_what_it_waits_for_and_goes_on_once_approved(desk, backend, model_server, database_url):
    agent = await desk(database_url=database_url)
    model_server.answer(Turn(calls=[LARGE, SMALL]), "Refunded.")

    text, run = await agent.answer("Refund to DE02120300000000202051")

    assert run["status"] == "pending_approval" and backend.requests == []
    assert "shop__refund has not been carried out" in text and run["pending"][0]["approval_url"] in text
    assert (await agent.settled(run))["status"] == "pending_approval"
    boss = await agent.platform.key(user="boss", approver=True)
    assert "DE0212" not in (await agent.platform.get(f"/v1/runs/{run['run_id']}", boss)).text
    await agent.decide(run)
    ended = await agent.settled(run)
    assert (ended["status"], ended["answer"]) == ("ok", "Refunded.")
    assert [request.json["amount"] for request in backend.requests] == [500, 30]
    assert [each.status for each in await agent.platform.audit(kind="run")] == ["pending_approval", "ok"]
    trace = await agent.platform.get(f"/v1/traces/{ended['trace_id']}", boss)
    assert "Refunded." in trace.text and "DE0212" not in trace.text
    assert await rows(agent, run_steps) == 0  # the client holds a chat's conversation


def written(arguments):
    call = {"id": "c1", "type": "function", "function": {"name": "shop__refund", "arguments": arguments}}
    return {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}]}


REDACTED = Turn(calls=[("shop__refund", SMALL[1] | {"iban": IBAN})])


@pytest.mark.parametrize(
    ("turns", "spec"),
    [
        ([REDACTED], {}),
        ([REDACTED], {"capabilities": ["shop__stock"]}),
        ([Turn(calls=REDACTED.calls, length=True)], {}),
        ([written(f'{{"iban": "{IBAN}", "amo')], {}),
        ([Turn(calls=[SMALL]), REDACTED], {"max_tool_rounds": 1}),
    ],
    ids=["made", "not allowed", "cut off", "broken", "too late"],
)
async def test_a_redact_value_is_in_no_event_trace_or_audit(desk, backend, model_server, turns, spec):
    agent = await desk(**spec)
    api = agent.platform
    backend.answer(lambda request: request.json)
    model_server.answer(*turns, "Done.")

    live = await api.post("/v1/runs", {"agent": "support", "input": f"Refund to {IBAN}", "stream": True})

    run, boss = events(live)[-1], await api.key(user="boss", approver=True)
    path = f"/v1/runs/{run['run_id']}"
    records = [await api.get(each, boss) for each in (f"/v1/traces/{run['trace_id']}", "/v1/audit")]
    await api.runtime.store.tenant("acme").state.delete("redacted", run["trace_id"])  # as when it expires
    records += [await api.get(path + end, key) for end in ("", "/events") for key in (None, boss)]
    assert run["status"] == "ok" and "Refund to ***" in records[-1].text
    assert [each.url.path for each in (live, *records) if IBAN in each.text or each.status_code != 200] == []


async def test_nobody_else_sees_a_redact_value_that_the_model_has_yet_to_name(desk, model_server, held):
    agent = await desk()
    api, boss = agent.platform, await agent.platform.key(user="boss", approver=True)
    model_server.answer(held(REDACTED), "Done.")
    path = f"/v1/runs/{(await agent.start(f'Refund to {IBAN}', wait=False))['run_id']}"

    async with api.http.stream("GET", f"{path}/events", headers={"authorization": f"Bearer {boss}"}) as following:
        theirs, own = await api.get(path, boss), await api.get(path)
        held.go.set()
        await following.aread()

    assert theirs.json()["steps"] == [] and IBAN in own.text
    assert events(following)[0]["text"] == "Refund to ***" and IBAN not in following.text


async def test_a_short_redact_value_leaves_the_numbers_of_the_steps_alone(desk, model_server):
    agent = await desk()
    model_server.answer(Turn(calls=[("shop__refund", SMALL[1] | {"iban": "2"})]), "Done.")

    stored = await agent.platform.get(f"/v1/runs/{(await agent.start())['run_id']}/events")

    assert [each.get("seq") for each in events(stored)] == [1, 2, 3, 4, 5, None]


async def test_a_run_is_cancelled_from_another_replica(desk, backend, model_server, held, monkeypatch):
    monkeypatch.setenv("REACH_RUN_LEASE_SECONDS", "1.5")
    working, other = await desk(), await desk()
    model_server.answer(held(Turn(calls=[SMALL])))
    run = await working.start(wait=False)
    await until(lambda: model_server.requests)

    await other.platform.post(f"/v1/runs/{run['run_id']}/cancel")

    assert (await other.settled(run))["status"] == "cancelled" and backend.requests == []


async def test_a_run_that_is_cut_off_a_sixth_time_is_given_up(desk, model_server, held):
    replicas = [await desk() for _ in range(7)]
    model_server.answer(held("Too late."))
    run = await replicas[0].start(wait=False)

    for turns, replica in enumerate(replicas[1:], 1):
        await until(lambda turns=turns: len(model_server.requests) == turns)
        await make_due(replica)
        await replica.platform.runtime.agents.pick_up()

    assert (await replica.settled(run))["error"]["type"] == "run_abandoned"
    held.go.set()


async def test_a_run_whose_tenant_has_gone_fails_and_is_erased(desk, backend, model_server):
    agent = await desk()
    model_server.answer(Turn(calls=[LARGE, SMALL]))
    run = await agent.start()
    await agent.decide(run)
    tenants = agent.platform.runtime.catalog.tenants

    acme = tenants.pop("acme")
    await agent.platform.runtime.agents.pick_up()
    tenants["acme"] = acme

    assert (await agent.settled(run))["error"]["type"] == "run_abandoned"
    assert (len(backend.requests), await rows(agent, run_steps)) == (1, 0)


async def test_a_parked_run_finishes_on_a_copy_of_its_database(desk, model_server, postgres_url, monkeypatch):
    monkeypatch.setenv("REACH_SECRET_KEY", "s" * 64)
    old = await desk()
    model_server.answer(Turn(calls=[LARGE]), "Refunded.")
    run = await old.start(headers=KEY)

    await copy_to_postgres(old.platform.runtime.settings, postgres_url)
    new = await desk(database_url=postgres_url)
    await new.decide(run)

    assert (await new.settled(run))["answer"] == (await new.start(headers=KEY))["answer"] == "Refunded."


async def test_a_denial_reaches_the_model_which_cannot_ask_again(desk, backend, model_server):
    agent = await desk()
    model_server.answer(Turn(calls=[LARGE]), Turn(calls=[LARGE]), "It was denied.")
    run = await agent.start()

    await agent.decide(run, "deny")

    assert (await agent.settled(run))["answer"] == "It was denied."
    assert [each["error"]["type"] for each in agent.shown()] == ["approval_denied"] * 2
    assert backend.requests == []


async def test_a_run_whose_key_was_revoked_does_not_resume(desk, backend, model_server):
    agent = await desk()
    model_server.answer(Turn(calls=[LARGE, SMALL]))
    run = await agent.start()
    await agent.decide(run)
    keys = agent.platform.runtime.store.tenant("acme").keys
    await keys.revoke(next(row.key_id for row in await keys.list() if row.user_id == "ana"), None)

    ended = await agent.settled(run, await agent.platform.key(user="boss", approver=True))

    assert (ended["status"], ended["error"]["type"]) == ("failed", "forbidden")
    assert [each["status"] for each in ended["calls"]] == ["ok", "failed"]
    assert (len(backend.requests), len(model_server.requests)) == (1, 1)


async def test_a_run_streams_its_steps_and_is_continued_followed_and_erased(desk, model_server, database_url):
    agent = await desk(database_url=database_url)
    api = agent.platform
    model_server.answer(Turn(calls=[SMALL]), "Refunded.", "You are welcome.")

    live = events(await api.post("/v1/runs", {"agent": "support", "input": "Refund 30", "stream": True}))
    path = f"/v1/runs/{live[0]['run_id']}"
    again = [await api.post(f"{path}/continue", {"input": "Thanks", "wait": True}, headers=KEY) for _ in range(2)]
    rest = events(await api.get(f"{path}/events", headers={"last-event-id": "5"}))

    assert [each["type"] for each in live if "seq" in each] == ["turn", "tool_result", "turn", "end"]
    assert "".join(each["text"] for each in live if each["type"] == "text") == live[-1]["answer"] == "Refunded."
    assert [each.json()["answer"] for each in again] == ["You are welcome."] * 2
    roles = [message["role"] for message in model_server.requests[-1].json["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert [each["type"] for each in rest] == ["input", "turn", "end", "run"]
    assert (await api.request("DELETE", path)).status_code == 204
    assert [await rows(agent, table) for table in (runs, run_steps, run_keys)] == [0, 0, 0]


async def test_a_run_is_encrypted_hidden_from_others_and_erased_in_time(desk, tmp_path):
    agent = await desk()
    api = agent.platform
    path = f"/v1/runs/{(await agent.start('A private matter', headers=KEY))['run_id']}"
    scope = api.runtime.store.tenant("acme").scope

    stored = await scope.read(lambda connection: connection.scalars(select(run_steps.c.data)).all())
    assert stored and b"private" not in b"".join(stored)
    for key in (await api.key(user="bob"), await api.key(tenant="globex", approver=True)):
        assert (await api.get("/v1/runs", key)).json() == {"data": []}
        for method, end in (("GET", ""), ("GET", "/events"), ("POST", "/cancel"), ("DELETE", "")):
            assert (await api.request(method, path + end, key)).status_code == 404
        assert (await api.post(f"{path}/continue", {"input": "Hi"}, key)).status_code == 404
    await make_due(agent)
    await api.runtime.agents.pick_up()
    assert [await rows(agent, table) for table in (runs, run_steps, run_keys)] == [0, 0, 0]


async def test_cancelling_withdraws_a_parked_call_and_interrupts_a_model(desk, backend, model_server, held):
    agent = await desk()
    model_server.answer(Turn(calls=[LARGE]), held("Too late."))
    parked, thinking = await agent.start(), await agent.start(wait=False)
    await until(lambda: len(model_server.requests) == 2)

    for run in (parked, thinking):
        assert (await agent.platform.post(f"/v1/runs/{run['run_id']}/continue", {"input": "Hi"})).status_code == 409
        assert (await agent.platform.post(f"/v1/runs/{run['run_id']}/cancel")).json()["status"] == "cancelled"

    assert (await agent.decide(parked)).status_code == 409
    assert backend.requests == []


async def test_a_client_that_hangs_up_before_any_write_stops_its_run(desk, model_server, held):
    agent = await desk()
    model_server.answer(held(Turn(calls=[SMALL])))
    asking = asyncio.create_task(agent.chat())
    await until(lambda: model_server.requests)

    asking.cancel()

    [run] = (await agent.platform.get("/v1/runs")).json()["data"]
    assert (await agent.settled(run))["status"] == "cancelled"


async def test_a_tenants_active_runs_are_gated(desk, model_server, held, monkeypatch):
    monkeypatch.setenv("REACH_ACTIVE_RUNS", "1")
    agent = await desk()
    model_server.answer(Turn(calls=[LARGE]), held("One."), "Two.")
    await agent.start()  # a parked run holds no slot
    await agent.start(wait=False)

    second = asyncio.create_task(agent.start())
    await asyncio.sleep(0.2)
    assert await rows(agent, runs) == 2
    held.go.set()

    assert (await second)["answer"] == "Two."


@pytest.mark.parametrize("model", ["agent/support", "chat"])
async def test_an_idempotency_key_replays_the_first_answer(desk, backend, model_server, held, model):
    agent = await desk()
    model_server.answer(failure(503), *[Turn(calls=[SMALL])] * (model != "chat"), held("First."), "Second.")
    assert (await agent.chat(model=model, headers=KEY)).status_code >= 500  # which did nothing, so the key is free

    first = asyncio.create_task(agent.chat(model=model, headers=KEY))
    await until(lambda: len(model_server.requests) == (2 if model == "chat" else 3))
    assert (await agent.chat(model=model, headers=KEY)).status_code == 409
    held.go.set()
    assert "First." in (await first).text

    text, notes = await agent.answer(model=model, headers=KEY)
    assert text == "First." and notes["replayed"]
    assert "First." in (await agent.chat(model=model, headers=KEY, stream=True)).text
    assert (await agent.chat("Other words", model=model, headers=KEY)).status_code == 422
    assert "Second." in (await agent.chat(model=model, headers=KEY, key=await agent.platform.key(user="bob"))).text
    assert len(backend.requests) == (model != "chat")


async def test_a_replica_that_has_lost_its_lease_can_change_nothing(desk, backend, model_server, held, database_url):
    slow, other = await desk(database_url=database_url), await desk(database_url=database_url)
    model_server.answer(held(Turn(calls=[("shop__refund", {"order_id": "7", "amount": 1})])), Turn(calls=[SMALL]), "Ok")
    asking = asyncio.create_task(slow.start())
    await until(lambda: model_server.requests)
    [run] = (await other.platform.get("/v1/runs")).json()["data"]

    await make_due(other)
    assert (await other.settled(run))["answer"] == "Ok"
    held.go.set()

    assert (await asking)["error"]["type"] == "run_moved"
    assert [request.json["amount"] for request in backend.requests] == [30]
    assert len(await other.platform.audit(kind="model")) == 3  # the lost turn was paid for all the same


async def test_runs_survive_kill_9_and_no_write_is_made_twice(desk, reach, backend, model_server, held):
    """Three runs: one parked for approval, one cut off after its write, and one cut off during it."""
    survivor = await desk()
    model_server.answer(Turn(calls=[LARGE]), Turn(calls=[SMALL]), held("Lost."), Turn(calls=[SMALL]), "Finished.")
    backend.answer({"id": "r1"}, held({"id": "r2"}), {"id": "r3"})
    doomed = reach.serve(env={"REACH_RUN_LEASE_SECONDS": "1.5"})
    headers = {"authorization": f"Bearer {await survivor.platform.key()}"}
    async with httpx.AsyncClient(base_url=doomed.url, headers=headers, verify=False, timeout=60) as http:

        async def start(**options):
            return (await http.post("/v1/runs", json={"agent": "support", "input": "Refund"} | options)).json()

        parked, written = await start(wait=True), await start()
        await until(lambda: len(model_server.requests) == 3)
        writing = await start()
        await until(lambda: len(backend.requests) == 2)
    doomed.kill()
    doomed.wait()

    assert (await survivor.decide(parked)).status_code == 200
    ended = [await survivor.settled(run) for run in (parked, written)]
    while (last := (await survivor.platform.get(f"/v1/runs/{writing['run_id']}")).json())["status"] == "running":
        await survivor.platform.runtime.upkeep()
        await survivor.platform.runtime.agents.pick_up()
        await asyncio.sleep(0.5)

    assert [run["answer"] for run in (*ended, last)] == ["Finished."] * 3
    assert [run["calls"][0]["status"] for run in (*ended, last)] == ["ok", "ok", "outcome_unknown"]
    assert [request.json["amount"] for request in backend.requests] == [30, 30, 500]
