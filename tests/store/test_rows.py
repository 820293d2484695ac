import asyncio
import time
from dataclasses import replace

from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from agent_reach.ids import new_id
from agent_reach.store.records import CallRow, Entry, KeyRow, Usage
from agent_reach.store.snapshots import capture

DAY = 86400


def call(call_id, status="running", **fields):
    return CallRow(call_id, "t1", "order__refund", status, "ana", "writer", "k1", **fields)


def entry(status="running", **fields):
    return Entry("call", "order__refund", status, **fields)


async def test_one_of_many_racing_inserts_takes_an_idempotency_key(store, acme):
    rows = [
        call(f"c{n}", idempotency_key="same", state={"iban": "DE89"}, approval={"by": ["admin"]}) for n in range(20)
    ]
    holders = await asyncio.gather(*(acme.calls.insert(row, entry()) for row in rows))
    assert holders == [None] + [rows[0]] * 19
    assert await acme.calls.by_key("same") == rows[0]
    assert len(await acme.audit.list()) == 1
    assert await store.tenant("globex").calls.insert(rows[1], entry()) is None


async def test_one_of_many_racing_moves_wins_and_only_it_is_audited(acme):
    await acme.calls.insert(call("c1", idempotency_key="k", state={"a": 1}), entry())
    changes = {"outcome": {"result": 1}, "state": None, "idempotency_key": None}
    won = await asyncio.gather(*(acme.calls.move("c1", "running", "ok", entry("ok"), **changes) for _ in range(9)))
    assert won.count(True) == 1
    row = await acme.calls.get("c1")
    assert (row.status, row.outcome, row.state, row.idempotency_key) == ("ok", {"result": 1}, None, None)
    assert [found.status for found in await acme.audit.list()] == ["ok", "running"]
    assert await acme.audit.usage(0) == Usage(calls=1)


STATUSES = st.sampled_from(["pending_approval", "running", "ok"])


@examples(max_examples=20)
@given(keys=st.lists(st.none() | st.sampled_from("abc"), min_size=1, max_size=6), data=st.data())
async def test_changes_that_share_a_commit_end_as_they_would_one_by_one(acme, keys, data):
    run = new_id()
    rows = [call(f"{run}{n}", idempotency_key=key and run + key) for n, key in enumerate(keys)]
    firsts = [n if key is None else keys.index(key) for n, key in enumerate(keys)]
    holders = await asyncio.gather(*(acme.calls.insert(row, None) for row in rows))
    assert holders == [None if first == n else rows[first] for n, first in enumerate(firsts)]

    moves = data.draw(st.lists(st.tuples(st.sampled_from(rows), STATUSES, STATUSES), max_size=12))
    expected, wins = {rows[first].call_id: rows[first] for first in firsts}, []
    for n, (row, old, new) in enumerate(moves):
        wins.append(row.call_id in expected and expected[row.call_id].status == old)
        if wins[-1]:
            expected[row.call_id] = replace(row, status=new, outcome={"n": n}, updated_at=n)
    asked = (
        acme.calls.move(row.call_id, old, new, entry(trace_id=run, detail={"n": n}), outcome={"n": n}, updated_at=n)
        for n, (row, old, new) in enumerate(moves)
    )
    assert await asyncio.gather(*asked) == wins
    assert [await acme.calls.get(row.call_id) for row in rows] == [expected.get(row.call_id) for row in rows]
    audited = [found.detail["n"] for found in await acme.audit.list(trace_id=run)]
    assert audited[::-1] == [n for n, won in enumerate(wins) if won]


async def test_a_commit_of_many_large_rows_keeps_each_whole(acme):
    rows = [call(f"c{n:03}", state={"text": str(n) * (300_000 if n % 50 == 0 else 9)}) for n in range(200)]
    await asyncio.gather(*(acme.calls.insert(row, None) for row in rows))
    assert await acme.calls.list(limit=200) == rows[::-1]


async def test_calls_are_listed_newest_first_in_pages(store, acme):
    for n in range(5):
        await acme.calls.insert(call(f"c{n}", "ok" if n % 2 else "running", deadline=100 * n), None)
    assert [row.call_id for row in await acme.calls.list(status="running", before="c4", limit=1)] == ["c2"]
    assert await store.tenant("globex").calls.list() == []
    assert await store.tenant("globex").calls.get("c1") is None
    assert await acme.calls.get("nul\0\ud800") is None
    assert await store.system.overdue_calls(350) == [("acme", "c0"), ("acme", "c2")]


async def test_a_key_is_found_by_its_digest_and_revoked_once(store, acme):
    row = KeyRow("k1", "acme", "digest", "ana", "admin", approver=True, quotas={"calls": "5/minute"})
    await acme.keys.add(row, Entry("key", "created", "ok"))
    assert await store.system.find_key("digest") == row
    assert await store.system.find_key("other") is None
    assert not await store.tenant("globex").keys.revoke("k1", Entry("key", "revoked", "ok"))
    await acme.keys.touch("k1")
    assert [await acme.keys.revoke("k1", Entry("key", "revoked", "ok")) for _ in range(2)] == [True, False]
    [listed] = await acme.keys.list()
    assert listed.revoked_at >= listed.last_used_at > 0
    assert listed == await acme.keys.get("k1")
    assert [found.name for found in await acme.audit.list()] == ["revoked", "created"]


async def test_state_expires_and_is_taken_once(store, acme):
    state = acme.state
    await state.put("links", "old", 1, -1)
    await state.put("links", "a", 1, None)
    await state.put("links", "a", {"user": "安娜\0"}, 60)
    assert await state.items("links") == {"a": {"user": "安娜\0"}}
    assert [await state.add("links", key, 2, 60) for key in ("a", "old")] == [False, True]
    assert await state.get_many("links", ["old", *map(str, range(1200))]) == {"old": 2}
    assert await store.tenant("globex").state.get("links", "old") is None
    assert await asyncio.gather(*(state.take("links", "old") for _ in range(3))) == [2, None, None]
    assert await state.delete("links", "a")
    assert await state.items("links") == {}


async def test_the_sweep_keeps_the_audit_and_every_call_that_is_not_settled(store, acme):
    old = time.time() - 8 * DAY
    for status in ("pending_approval", "running", "outcome_unknown", "ok", "failed", "denied", "expired"):
        await acme.calls.insert(call(status, status, updated_at=old), None)
    await acme.calls.insert(call("recent", "ok", created_at=old), None)
    fresh = entry("ok", trace_id="t", snapshot=capture([], {"a": 1}, []))
    await acme.record(*(replace(fresh, at=old) for _ in range(600)), fresh)
    await store.sweep()
    assert {row.call_id for row in await acme.calls.list()} == {
        "pending_approval",
        "running",
        "outcome_unknown",
        "recent",
    }
    assert [step.snapshot for step in await acme.audit.trace("t")] == [None] * 600 + [
        {"payload": {"a": 1}, "attempts": []}
    ]
    assert (await acme.audit.usage(old - 1)).calls == 601


async def test_the_platforms_own_records_are_not_a_tenants(store):
    for name in ("acme", "_operator"):
        await store.tenant(name).record(Entry("config", "revision", "ok"))
    assert await store.system.tenants() == ["acme"]
    assert await store.system.tenants(reserved=True) == ["_operator", "acme"]
